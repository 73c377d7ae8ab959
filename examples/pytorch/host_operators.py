"""An operator that the chip lacks runs on the host and is listed, or is refused with `strict`."""

import torch

import tilery


def spectrum(x: torch.Tensor) -> torch.Tensor:
    return torch.linalg.eigvalsh(x @ x.T).sqrt()


x = torch.randn(9, 16) / 4

with tilery.profile() as run:
    y = torch.compile(spectrum, backend="tilery")(x)
torch.testing.assert_close(y, spectrum(x))
print("on the host:", run.report.to_dict()["host_ops"])

try:
    torch.compile(spectrum, backend="tilery", options={"strict": True})(x)
except tilery.Error as error:
    print(error)
