"""The modules behind Dynamo's graph, and their own names for their parts.

Dynamo records the route by which the code reached a child, such as a list that it keeps aside.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from torch import fx, nn
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._guards import ChainedSource, Source

from tilery._frontends.torch.aten.nodes import plain_path


def _route(source: Source) -> list[Source]:
    return [*_route(source.base), source] if isinstance(source, ChainedSource) else [source]


def outermost_modules(module: fx.GraphModule) -> dict[str, nn.Module]:
    """The first module on the route to each of the graph's tensors, by its `plain_path`."""
    output = InstructionTranslator.current_tx().output
    found: dict[Source, Any] = {}
    for node in module.graph.find_nodes(op="placeholder"):
        source = getattr(node.meta.get("grapharg"), "source", None)
        for step in _route(source)[:-1] if source else ():
            if step not in found:
                try:
                    found[step] = output.resolve_source_value(step)
                except (AttributeError, LookupError, NameError):  # only Dynamo's guards know it
                    break
            if isinstance(found[step], nn.Module):
                break
    return {plain_path(s.name): x for s, x in found.items() if isinstance(x, nn.Module)}


def called_modules(node: fx.Node) -> Iterator[tuple[str, int | None]]:
    """Each key of the node's module stack, outermost first, and the `id` of that module."""
    for key in node.meta.get("nn_module_stack") or ():
        identity = key.partition("@")[0]  # which is followed by a count, if it is called again
        yield key, int(identity) if identity.isdigit() else None


def _names(root: nn.Module, path: str) -> dict[int | None, list[str]]:
    names: dict[int | None, list[str]] = {}
    for parts in (root.named_modules, root.named_parameters, root.named_buffers):
        for name, part in parts(remove_duplicate=False):
            names.setdefault(id(part), []).append(f"{path}.{name}" if name else path)
    return names


def name_as_the_model_does(module: fx.GraphModule) -> None:
    """Corrects each node's module stack, and gives each placeholder's meta its "path"."""
    roots = {path: _names(root, path) for path, root in outermost_modules(module).items()}

    def true_path(source: str, identity: int | None) -> str:
        path = plain_path(source)
        for root, names in roots.items():
            if path.startswith(f"{root}.") and identity in names:
                return path if path in names[identity] else names[identity][0]
        return path

    for node in module.graph.nodes:
        passed = node.meta.get("grapharg")
        if passed is not None and passed.source is not None:
            node.meta["path"] = true_path(passed.source.name, id(passed.example))
        for key, identity in called_modules(node):
            stack = node.meta["nn_module_stack"]
            source, kind = stack[key]
            if (path := true_path(source, identity)) != plain_path(source):
                node.meta["nn_module_stack"] = {**stack, key: (path.partition(".")[2], kind)}
