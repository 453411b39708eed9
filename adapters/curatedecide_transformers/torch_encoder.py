"""Running any of transformers' encoders, on any device."""

from collections.abc import Iterator
from typing import Any

import torch
from transformers import AutoModel

from curatedecide import BackendSettings
from curatedecide_transformers.loading import load_weights
from curatedecide_transformers.plain import give_way_between_layers, padded, passes, tokens_per_pass
from curatedecide_transformers.recipe import Pooling


class TorchEncoder:
    def __init__(self, model: str, pooling: Pooling, settings: BackendSettings) -> None:
        self._pooling, (self.network, loaded) = pooling, load_weights(AutoModel, model, settings)
        # Weights that the files lack are left random. BERT's pooler is the one part that is never used.
        if lacking := [key for key in loaded["missing_keys"] if "pooler" not in key]:
            raise LookupError(f"its weights lack {min(lacking)}")
        give_way_between_layers(self.network)
        # RoBERTa and its like count positions from just after the padding token's number.
        padding = getattr(getattr(self.network, "embeddings", None), "padding_idx", None)
        skipped = 0 if padding is None else padding + 1
        self.most_tokens: int = getattr(self.network.config, "max_position_embeddings", 512) - skipped

    def run(self, windows: list[list[int]]) -> Iterator[tuple[list[int], Any]]:
        for indices in passes(list(map(len, windows)), tokens_per_pass(self.network.device)):
            yield indices, self._pooled([windows[index] for index in indices]).cpu().numpy()

    @torch.inference_mode()
    def _pooled(self, windows: list[list[int]]) -> torch.Tensor:
        """It pools on the device, so that one vector for each text is all that travels."""
        tokens, mask = padded(windows, device := self.network.device)
        hidden: torch.Tensor = self.network(input_ids=tokens, attention_mask=mask).last_hidden_state
        if self._pooling == "mean":
            return (hidden * mask[..., None]).sum(1, dtype=torch.float32)
        places = 0 if self._pooling == "cls" else mask.sum(1) - 1
        return hidden[torch.arange(len(windows), device=device), places].float()
