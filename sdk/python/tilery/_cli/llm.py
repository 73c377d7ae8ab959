"""`tilery llm`. It imports no PyTorch while the cache has the model's graphs."""

from __future__ import annotations

import argparse
import json

from tilery._base.chip import Chip
from tilery._cli.outputs import write_page
from tilery._workloads.llm.estimate import estimate_llm
from tilery._workloads.llm.graphs import Graphs
from tilery._workloads.llm.text import to_text


def llm(arguments: argparse.Namespace, chip: Chip) -> str:
    settings = arguments.settings
    graphs = Graphs(
        arguments.model,
        arguments.dtype,
        int8_weights=arguments.weight_dtype == "int8",
        use_cache=settings.to_dict()["compiler.cache"] == "true",
    )
    result = estimate_llm(
        graphs, chip, arguments.input_tokens, arguments.output_tokens, arguments.batch, settings
    )
    write_page(result.to_dict, arguments)
    if arguments.json:
        facts = result.to_dict()
        if arguments.explain_cost:
            facts["derivation"] = json.loads(result.whole._native.explained_json())["derivation"]
        return json.dumps(facts, indent=2)
    text = to_text(result)
    return f"{text}\n\n{result.whole.explain_cost()}" if arguments.explain_cost else text
