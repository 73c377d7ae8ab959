"""Host time to simulate ResNet-18 with values, after compiling, over eager PyTorch's time.

Both run on one thread, turn by turn, and the best time of each counts. Exits with 1 if the ratio
is over the limit or the outputs disagree.
"""

import argparse
import sys
import time
from collections.abc import Callable

import torch

import tilery
from tilery._cli.check import largest_error, tolerance
from tilery._models.load import BUILT_IN
from tilery._models.workload import Request


def seconds(model: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor) -> float:
    """Processor time, so that a second thread would gain nothing and other programs cost little."""
    start = time.process_time()
    model(x)
    return time.process_time() - start


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chip", default="edge")
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--limit", type=float, default=5)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    torch.manual_seed(0)
    workload = BUILT_IN["resnet18"](Request())
    model, (x,) = workload.model, workload.args
    on_chip = torch.compile(
        model, backend="tilery", options={"chip": arguments.chip, "strict": True}
    )
    with tilery.profile() as run:
        error = largest_error([on_chip(x)], [model(x)])

    times = [(seconds(model, x), seconds(on_chip, x)) for _ in range(arguments.repeats)]
    eager, simulated = map(min, zip(*times, strict=True))
    print(f"ResNet-18, 1x3x224x224, float32, on {arguments.chip}")
    print(f"{run.report.to_dict()['cycles']:,} cycles, error {error:.1e}")
    print(f"eager PyTorch {eager * 1e3:8.1f} ms")
    print(f"simulated     {simulated * 1e3:8.1f} ms")
    print(f"ratio         {simulated / eager:8.2f} (limit {arguments.limit:g})")
    return 0 if simulated <= arguments.limit * eager and error <= tolerance([x]) else 1


if __name__ == "__main__":
    sys.exit(main())
