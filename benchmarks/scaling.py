"""Whether another chip ever makes decoding slower. It needs transformers.

Prints the table of docs/many-chips.md. Exits with 1 if a figure is short of its goal.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import tilery
from pages import ROOT
from speed.figures import Figure, at_least, at_most, publish

PAGE = ROOT / "docs/many-chips.md"
MAX_CHIPS = 64
LINKS = {"ring": 2, "torus": 4, "switch": 2}
_CUT = {"num_hidden_layers": 1, "vocab_size": 1024, "tie_word_embeddings": False}
# One layer of Llama 3 8B, and one of Qwen3-30B-A3B.
MODELS = {
    "dense": {
        "model_type": "llama",
        "hidden_size": 4096,
        "intermediate_size": 14336,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
    },
    "experts": {
        "model_type": "qwen3_moe",
        "hidden_size": 2048,
        "head_dim": 128,
        "moe_intermediate_size": 768,
        "num_attention_heads": 32,
        "num_key_value_heads": 4,
        "num_experts": 128,
        "num_experts_per_tok": 8,
    },
}


def time_per_token(model: str, topology: str, count: int, **request: Any) -> float:
    settings = {"links.topology": topology, "links.count": LINKS[topology]}
    chip = tilery.Chip.load("server").replace(settings)
    result = tilery.llm(model, chip, output_tokens=2, num_chips=count, **request).to_dict()
    plan = result["decode"]["plans"][0]["plan"] if count > 1 else "tp=1"
    seconds: float = result["time_per_token"]
    print(f"{topology} of {count}: {seconds * 1e6:.1f} us, {plan}", file=sys.stderr, flush=True)
    return seconds


def worst_step(name: str, config: Path, topology: str, counts: list[int]) -> Figure:
    times = [time_per_token(str(config), topology, n, batch=8, input_tokens=64) for n in counts]
    worst = max(time / min(times[:i]) for i, time in enumerate(times) if i > 0)
    detail = f"{times[0] * 1e6:.0f} us on {counts[0]}, {times[-1] * 1e6:.0f} on {counts[-1]}"
    return Figure(f"{name}, {topology}", worst, at_most(1.02, "{:.3f}x fewer chips' time"), detail)


def doubling() -> Figure:
    few, many = (time_per_token("llama3-70b", "switch", count) for count in (8, 16))
    detail = f"{few * 1e3:.2f} and {many * 1e3:.2f} ms a token"
    return Figure("Llama 3 70B, switch", few / many, at_least(1.6, "{:.2f}x from 8 to 16"), detail)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--update", action="store_true", help=f"rewrite the table in {PAGE.name}")
    parser.add_argument("--chips", type=int, default=MAX_CHIPS, help="the most to try")
    arguments = parser.parse_args()
    if arguments.chips < 2 or (arguments.update and arguments.chips != MAX_CHIPS):
        parser.error(f"--chips is at least 2, and {MAX_CHIPS} with --update")
    counts = list(range(1, arguments.chips + 1))
    figures = [doubling()]
    with tempfile.TemporaryDirectory() as folder:
        for name, sizes in MODELS.items():
            config = Path(folder, f"{name}.json")
            config.write_text(json.dumps(sizes | _CUT), encoding="utf-8")
            figures += [worst_step(name, config, topology, counts) for topology in LINKS]
    return publish("decoding", figures, PAGE if arguments.update else None)


if __name__ == "__main__":
    sys.exit(main())
