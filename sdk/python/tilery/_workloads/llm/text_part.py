"""The text part of a model that takes images, where transformers has no class for that alone."""

from typing import Any

import torch
from transformers.modeling_outputs import CausalLMOutput


class TextPart(torch.nn.Module):
    def __init__(self, whole: Any) -> None:
        super().__init__()
        self.model, self.lm_head = whole.get_decoder(), whole.get_output_embeddings()
        self.config = self.model.config

    def get_output_embeddings(self) -> Any:
        return self.lm_head

    def forward(
        self, past_key_values: Any, position_ids: torch.Tensor | None = None, **others: Any
    ) -> Any:
        """The logits of each sequence's last token."""
        result = self.model(past_key_values=past_key_values, position_ids=position_ids, **others)
        return CausalLMOutput(logits=self.lm_head(result.last_hidden_state[:, -1:]))
