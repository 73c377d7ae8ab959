"""`tilery llm`. It imports no PyTorch while the cache has the model's graphs."""

from __future__ import annotations

import argparse
import json

from tilery._base.chip import Chip
from tilery._cli.outputs import write_page
from tilery._workloads.llm.estimate import estimate_spec


def llm(arguments: argparse.Namespace, chip: Chip) -> str:
    result = estimate_spec(arguments.spec, chip, arguments.settings)
    write_page(result.to_dict, arguments)
    if arguments.json:
        facts = result.to_dict()
        if arguments.explain_cost:
            facts["derivation"] = json.loads(result.whole._native.explained_json())["derivation"]
        return json.dumps(facts, indent=2)
    return f"{result}\n\n{result.explain_cost()}" if arguments.explain_cost else str(result)
