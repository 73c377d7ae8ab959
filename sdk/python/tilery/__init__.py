"""Run unmodified PyTorch models on a simulated ML chip.

    model = torch.compile(model, backend="tilery")
    with tilery.profile() as run:
        y = model(x)
    print(run.report)

Importing this package does not import PyTorch.
"""

from tilery._chip import Chip
from tilery._estimate import estimate
from tilery._native import Error
from tilery._native import version as __version__
from tilery._profile import Profile, profile
from tilery._report import Report

__all__ = ["Chip", "Error", "Profile", "Report", "__version__", "estimate", "profile"]
