"""What has been captured of one model, in the cache on disk."""

from __future__ import annotations

import functools
import json
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tilery import _native
from tilery._base.causes import is_installed
from tilery._base.identity import code_identity, digest
from tilery._workloads.keeping import dependencies
from tilery._workloads.keeping.dependencies import Dependencies, is_own

if TYPE_CHECKING:
    from tilery._workloads.keeping.watch import Watch

# How the variables begin that steer the frameworks, or their choice of kernels.
_STEERING = (
    *("TORCH", "PYTORCH", "PT_", "PT2_", "AO_", "AOT_", "ATEN_", "FX_", "FAKE_", "TENSORIFY"),
    *("TRANSFORMERS", "HF_", "ACCELERATE", "TIMM", "ONNX", "ORT_", "NPY_", "NUMPY"),
    *("CUDA", "DNNL", "ONEDNN", "MKLDNN", "FLASH_", "FUSED_", "PYTHONOPTIMIZE", "PYTHONWARNINGS"),
    *("USE_", "DISABLE_", "ENABLE_", "FORCE_", "SKIP_", "UNSAFE_"),
)


def _torch_settings() -> object:
    """Those that a program which calls Tilery may have changed. None if it has not."""
    if (torch := sys.modules.get("torch")) is None:
        return None
    settings = (
        str(torch.get_default_dtype()),
        torch.backends.mkldnn.matmul.fp32_precision == "bf16",
        torch.is_autocast_enabled("cpu") and str(torch.get_autocast_dtype("cpu")),
    )
    return None if settings == ("torch.float32", False, False) else settings


class Store:
    """An entry is served only while all that its capture read is as it was."""

    def __init__(self, model: object, use_cache: bool = True, code: str | None = None) -> None:
        """`model` is plain data that says what is captured, and `code` any Python of the user's."""
        self._cache = _native.Cache.open() if use_cache else None
        self._model, self._code = model, code
        # A capture changes these, and a process that is served will have made none.
        self._path, self._variables = dependencies.import_path(), dependencies.environment()
        self._look = functools.cache(dependencies.state_of), functools.cache(dependencies.names_in)

    def recall(self, what: str, capture: Callable[[], Any]) -> Any:
        """The plain data that `capture` gives, or gave. It may use what earlier ones loaded."""
        if self._cache is None:
            return capture()
        steering = {
            name: value
            for name, value in self._variables.items()
            if name.startswith(_STEERING) and "CACHE" not in name  # which PyTorch sets itself
        }
        process = code_identity(), sys.prefix, sys.version, digest(steering), _torch_settings()
        key = json.dumps(["capture", process, self._model, what])
        if (text := self._cache.find(key)) is not None:
            entry = json.loads(text)
            old = Dependencies(**entry["dependencies"])
            if old.fingerprint(*self._look, self._path, self._variables) == entry["fingerprint"]:
                return entry["captured"]
        with self._watch.watching():
            captured = capture()
        if (read := self._dependencies()) is not None:
            states, listings = self._watch.states.__getitem__, self._watch.listings.__getitem__
            then = read.fingerprint(states, listings, self._path, self._variables)
            entry = {"dependencies": vars(read), "fingerprint": then, "captured": captured}
            self._cache.keep(key, json.dumps(entry))
        return captured

    @functools.cached_property
    def _watch(self) -> Watch:
        from tilery._workloads.keeping.watch import Watch

        return Watch()

    def _dependencies(self) -> Dependencies | None:
        """None if the capture may have depended on anything else."""
        from tilery._workloads.keeping.own_code import OwnCode

        watch = self._watch
        if not watch.saw_all:
            return None
        if (own := OwnCode(self._code, watch.loaded) if self._code else None) and not own.is_seen:
            return None
        searched = dict.fromkeys(map(os.path.abspath, sys.path_importer_cache))
        return Dependencies(
            paths=list(watch.states),
            listed=list(watch.listings),
            modules=sorted(watch.sought),
            packages=[x for x in searched if not (x in self._path or is_installed(x) or is_own(x))],
            reads_environment=own is not None and own.reads_environment,
        )
