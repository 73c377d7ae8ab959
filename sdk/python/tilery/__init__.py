"""Run unmodified PyTorch models on a simulated ML chip.

    model = torch.compile(model, backend="tilery")
    with tilery.profile() as run:
        y = model(x)
    print(run.report)

Importing this package imports neither PyTorch nor JAX.
"""

import importlib
import typing

from tilery._base import libraries as _libraries  # noqa: F401 (first, for its message)

# isort: split
from tilery import jax
from tilery._base.chip import Chip
from tilery._frontends.profile import Profile, profile
from tilery._frontends.torch.api import estimate, register_kernel, verify
from tilery._native import Error
from tilery._native import version as __version__
from tilery._report.report import Report
from tilery._report.trace import trace
from tilery._report.verification import Comparison

__all__ = [
    "Chip",
    "Comparison",
    "Error",
    "Generation",
    "Profile",
    "Report",
    "Serving",
    "Sweep",
    "__version__",
    "estimate",
    "jax",
    "llm",
    "profile",
    "quantise",
    "register_kernel",
    "serving",
    "sweep",
    "trace",
    "verify",
]

# Pickles then hold the public names, which no move changes.
Chip.__module__ = Report.__module__ = __name__

if typing.TYPE_CHECKING:
    from tilery._sweep.api import Sweep, sweep
    from tilery._workloads.llm.api import Generation, llm
    from tilery._workloads.quantise.api import quantise
    from tilery._workloads.serving.api import Serving, serving
else:

    def __getattr__(name: str) -> object:
        """Sweeps bring NumPy and SQLite, which their workers and most commands do without."""
        if name in ("Generation", "llm"):
            return getattr(importlib.import_module("tilery._workloads.llm.api"), name)
        if name in ("Serving", "serving"):
            return getattr(importlib.import_module("tilery._workloads.serving.api"), name)
        if name == "quantise":
            return importlib.import_module("tilery._workloads.quantise.api").quantise
        if name in ("Sweep", "sweep"):
            return getattr(importlib.import_module("tilery._sweep.api"), name)
        raise AttributeError(f"module 'tilery' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
