"""Random numbers that a checkpoint draws again in the backward pass.

AOTAutograd saves the state of the host's generator for that. Here the forward pass draws a seed on
the chip instead, and both passes draw from that seed.
"""

from __future__ import annotations

import torch
from torch import fx
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state

from tilery._frontends.torch.aten.nodes import aten
from tilery._frontends.torch.aten.seed import SEED_LAYOUT, from_seed


def seed_recomputed_draws(module: fx.GraphModule) -> None:
    """Of a forward or a backward graph."""
    graph = module.graph
    for node in graph.find_nodes(op="call_function", target=run_and_save_rng_state):
        with graph.inserting_before(node):
            bounds = 0, 2**30, [2]
            seed = graph.call_function(aten.randint.low, bounds, {"dtype": torch.int32})
        seed.meta["val"] = SEED_LAYOUT.empty()
        for item in list(node.users):  # the state, or the result
            if item.args[1]:
                node.meta = item.meta
            item.replace_all_uses_with(node if item.args[1] else seed)
            graph.erase_node(item)
        node.target, node.args = from_seed, (seed, *node.args)
    for node in graph.find_nodes(op="call_function", target=run_with_rng_state):
        (state, draw, *args), kwargs = fx.map_arg((node.args, node.kwargs), lambda n: n.meta["val"])
        with state.fake_mode:
            node.meta["val"] = draw(*args, **kwargs)
        node.all_input_nodes[0].meta["val"] = SEED_LAYOUT.empty()
        node.target = from_seed
