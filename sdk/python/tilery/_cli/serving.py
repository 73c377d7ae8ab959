"""`tilery serving`. It imports no PyTorch while the cache has the model's graphs."""

from __future__ import annotations

import argparse
import json

from tilery import _native
from tilery._base.chip import Chip
from tilery._workloads.serving.estimate import estimate_spec


def serving(arguments: argparse.Namespace, chip: Chip) -> str:
    result = estimate_spec(arguments.spec, chip, arguments.settings, arguments.rivals)
    if arguments.html is not None:
        _native.write_file(str(arguments.html), result.to_html(), "page")
    if arguments.json:
        facts = result.to_dict()
        if arguments.explain_cost:
            facts["derivation"] = json.loads(result._report.explained_json())["derivation"]
        return json.dumps(facts, indent=2)
    return f"{result}\n\n{result.explain_cost()}" if arguments.explain_cost else str(result)
