"""Writes the lists in docs/operators.md from the lowerings and the decompositions in use.

usage: .venv/bin/python scripts/operators.py
"""

import collections
import sys
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from tilery._frontends.torch import lowerings
from tilery._frontends.torch.capture.aot import _decompositions
from tilery._frontends.torch.lowerings import complex_numbers
from tilery._frontends.torch.lowerings.registry import _LOWERINGS

PAGE = Path(__file__).resolve().parents[1] / "docs" / "operators.md"
MARK = "<!-- scripts/operators.py writes everything below. -->\n"
VERSION = "PyTorch " + ".".join(torch.__version__.split(".")[:2])

# Parts of the names of operators that belong to other devices, layouts or types.
_FOREIGN = ("sparse", "quant", "q_", "mkldnn", "nested", "indices", "values", "overrideable")


def _name(operator: object) -> str:
    """An operator's name, without its overload."""
    return str(getattr(operator, "overloadpacket", operator)).removeprefix("aten.")


def _paragraph(names: Iterable[str]) -> str:
    return textwrap.fill(" ".join(f"`{name}`" for name in sorted(names)), 100)


def _families() -> dict[str, set[str]]:
    families = collections.defaultdict(set)
    for operator, entry in _LOWERINGS.items():
        if entry.module.startswith(lowerings.__name__):  # others are of Tilery's own operators
            families[entry.module].add(_name(operator))
    lowered = set().union(*families.values())
    families[complex_numbers.__name__] = set(map(_name, complex_numbers._FORMULAS)) - lowered
    return dict(sorted(families.items()))


def _computes(operator: Any) -> bool:
    """Whether it can reach a captured graph: PyTorch rewrites composites and mutations first."""
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    kernels = ("CPU", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
    return (
        not operator._schema.is_mutable
        and any("Tensor" in str(result.type) for result in operator._schema.returns)
        and not has(operator.name(), "CompositeImplicitAutograd")
        and any(has(operator.name(), kernel) for kernel in kernels)
    )


def _is_traced(operator: Any) -> bool:
    """Whether PyTorch rewrites it while capturing, whatever decompositions it is given."""
    keys = torch._C.DispatchKey
    return bool({keys.Autograd, keys.CompositeImplicitAutograd} & operator.py_kernels.keys())


def _aten_operators() -> Iterator[Any]:
    for qualified in torch._C._dispatch_get_all_op_names():
        library, _, full_name = qualified.partition("::")
        name, _, overload = full_name.partition(".")
        if library == "aten":
            yield getattr(getattr(torch.ops.aten, name), overload or "default")


def lists() -> str:
    families = _families()
    lowered = set().union(*families.values())
    computing = [operator for operator in _aten_operators() if _computes(operator)]
    table = _decompositions()
    decomposed = {_name(each) for each in computing if each in table or _is_traced(each)} - lowered
    left = {
        name
        for name in set(map(_name, computing)) - lowered - decomposed
        if not name.startswith(("_", "cudnn", "miopen"))
        or name.startswith(("_linalg", "_fft", "_ctc", "_unique", "_histogram"))
        if not any(part in name for part in _FOREIGN)
    }
    parts = ["## Lowered directly", f"The names are ATen's, in {VERSION}."]
    for module, names in families.items():
        summary = (sys.modules[module].__doc__ or "").partition("\n")[0]
        parts += [f"### {module.rpartition('.')[2]}.py", summary, _paragraph(names)]
    parts += [
        "## Decomposed",
        "These are rewritten as other operators, and run on the chip if all of those do.",
        _paragraph(decomposed),
        "## On the host",
        "So are ATen's private operators that are not listed above.",
        _paragraph(left),
    ]
    return "\n\n".join(parts) + "\n"


def page() -> str:
    return f"{PAGE.read_text().partition(MARK)[0]}{MARK}\n{lists()}"


if __name__ == "__main__":
    PAGE.write_text(page())
