"""Which chip and plan serve Llama 3 70B and DeepSeek-V3 for least, at 2 s to the first token and
50 ms a token? And is that less than on H200s and B200s? Takes half an hour.

usage: python serving_price.py [FOLDER FOR THE RESULTS]
"""

import json
import sys
from pathlib import Path

import tilery

DATACENTER = tilery.Chip.load("datacenter")
CHIPS = {
    "3 stacks": DATACENTER,
    "4 stacks": DATACENTER.replace({"dram.channels": 128, "dram.capacity": "144 GiB"}),
}
# The types and lengths at which the GPUs were measured.
LOAD = {"input_tokens": 1024, "output_tokens": 1024, "slo": "ttft=2s,tpot=50ms", "num_chips": 8}
TYPES = dict.fromkeys(["weight_dtype", "activation_dtype", "kv_dtype"], "fp8")
PRICE = "owning_usd_per_million_output_tokens"

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "serving_price.results")
folder.mkdir(parents=True, exist_ok=True)
findings = []
for model in "llama3-70b", "deepseek-v3":
    servers = {name: tilery.serving(model, chip, **LOAD, **TYPES) for name, chip in CHIPS.items()}
    results = {name: server.to_dict() for name, server in servers.items()}
    # A GPU's figures include its software's losses, so ours are compared with the allowance.
    fair = {name: x["comparison"]["with_allowance"] for name, x in results.items()}
    prices = {name: point[PRICE] for name, point in fair.items() if point}
    best = min(prices, key=prices.__getitem__)
    print(servers[best], end="\n\n")

    curves = {name: server.curve() for name, server in servers.items()}
    saved = {"results": results, "curves": curves}
    (folder / f"{model}.json").write_text(json.dumps(saved), encoding="utf-8")
    (folder / f"{model}.html").write_text(servers[best].to_html(), encoding="utf-8")

    rows = [x for x in results[best]["comparison"]["rivals"] if x["met"]]
    gpus = {gpu: min(x[PRICE] for x in rows if x["chip"] == gpu) for gpu in ("H200", "B200")}
    listed = ", ".join(f"${x:.3f} on {name}" for name, x in (prices | gpus).items())
    findings.append(
        f"Finding: for {model}, the cheapest of ours has {best} of HBM and runs "
        f"{results[best]['server']['plan']}. To own, a million tokens out cost {listed}."
    )
print(*findings, sep="\n")
