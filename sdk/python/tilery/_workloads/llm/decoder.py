"""From the text of MODEL to a decoder's configuration."""

from __future__ import annotations

import json
from dataclasses import dataclass

from tilery._base.choice import unknown_model
from tilery._native import Error
from tilery._workloads.models.checkpoint import Checkpoint
from tilery._workloads.spec import has_ending

BUILT_IN = ("gpt2", "llama3-8b", "llama3-70b")


@dataclass(frozen=True)
class Decoder:
    """A built-in model, or else one with the text of a `config`."""

    name: str
    config: str = ""

    @staticmethod
    def find(model: str) -> Decoder:
        if model in BUILT_IN:
            return Decoder(model)
        name = model.removeprefix("hf:")
        if not name or (name == model and not has_ending(name, ".json")):
            others = "hf:NAME_OR_FOLDER or a transformers config.json"
            raise unknown_model("language model", model, BUILT_IN, others)
        checkpoint = Checkpoint.find(name)
        if not isinstance(checkpoint.config.get("model_type"), str):
            raise Error(f"{name} has no model_type, so it is not a transformers config.json")
        config = checkpoint.config
        if checkpoint.quantisation:  # wherever it was found, since only this text is kept
            config = config | {"quantization_config": {"quant_method": checkpoint.quantisation}}
        return Decoder(model, json.dumps(config))
