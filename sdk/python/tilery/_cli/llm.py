"""`tilery llm`. It imports no PyTorch while the cache has the model's graphs."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable

from tilery._chip import Chip
from tilery._llm.decoder import BUILT_IN
from tilery._llm.estimate import estimate_llm
from tilery._llm.graphs import Graphs
from tilery._llm.text import to_text

SUMMARY = "time and price a language model's generation, without its weights"


def add_flags(parser: argparse.ArgumentParser, positive: Callable[[str], int]) -> None:
    def batch(text: str) -> int | None:
        return None if text == "max" else positive(text)

    add = parser.add_argument
    add("model", metavar="MODEL", help=f"{', '.join(BUILT_IN)}, hf:NAME_OR_FOLDER or a config.json")
    for flag, what in (("--input-tokens", "of each prompt"), ("--output-tokens", "of each answer")):
        add(flag, type=positive, default=128, metavar="N", help=f"{what}; default: %(default)s")
    add("--batch", type=batch, default=1, metavar="N|max", help="sequences at once; default: 1")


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
    if arguments.json:
        facts = result.to_dict()
        if arguments.explain_cost:
            facts["derivation"] = json.loads(result.whole._native.explained_json())["derivation"]
        return json.dumps(facts, indent=2)
    text = to_text(result)
    return f"{text}\n\n{result.whole.explain_cost()}" if arguments.explain_cost else text
