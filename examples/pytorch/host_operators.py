"""An operator that the chip lacks runs on the host and is listed, or is refused with `strict`."""

import torch

import tilery


def median_score(x: torch.Tensor) -> torch.Tensor:
    scores = (x @ x.T).softmax(-1)
    return scores.sort().values[:, len(x) // 2].log()


x = torch.randn(9, 16) / 4

with tilery.profile() as run:
    y = torch.compile(median_score, backend="tilery")(x)
torch.testing.assert_close(y, median_score(x))
print("on the host:", run.report.to_dict()["host_ops"])

try:
    torch.compile(median_score, backend="tilery", options={"strict": True})(x)
except tilery.Error as error:
    print(error)
