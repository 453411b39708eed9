"""The forward path that is right for every architecture, and what the fast paths share with it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import torch
from torch import Tensor

from curatedecide.backend import Read, give_way
from curatedecide_transformers import devices
from curatedecide_transformers.head import wanted_values

# As a share of a full pass.
MOST_PADDING = 1 / 16
# These choose their kind of attention, or their experts' capacity, by the padded size, which a short trial cannot show.
NEVER_PADDED = frozenset(("big_bird", "bigbird_pegasus", "nllb-moe", "reformer"))


class ForwardPath(Protocol):
    def run(self, reads: Sequence[Read]) -> Iterator[tuple[int, list[float]]]:
        """Yield each read's index and values, in any order."""


def tokens_per_pass(device: torch.device) -> int:
    return devices.sizes(device).tokens_per_pass


def passes(lengths: Sequence[int], budget: int, *, tight: bool = False) -> Iterator[list[int]]:
    """Indices in order of length, in groups that fit the budget when padded to their longest.

    `tight` also ends a group before its padding would cost more than another pass does.
    """
    group: list[int] = []
    filled = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        is_loose = tight and lengths[index] * len(group) - filled > budget * MOST_PADDING
        if group and (is_loose or lengths[index] * (len(group) + 1) > budget):
            yield group
            group, filled = [], 0
        group.append(index)
        filled += lengths[index]
    if group:
        yield group


def padded(rows: Sequence[list[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """Ids padded on the right, where no token's position moves, and their attention mask."""
    width = max(map(len, rows))
    ids = devices.indices([row + row[-1:] * (width - len(row)) for row in rows], device)
    return ids, (torch.arange(width, device=device) < devices.indices([[len(row)] for row in rows], device)).long()


def give_way_between_layers(network: torch.nn.Module, pause: Callable[[], None] = give_way) -> None:
    """For a network that keeps nothing from one forward pass to the next."""
    for module in network.modules():
        if isinstance(module, torch.nn.ModuleList):
            for layer in module:
                layer.register_forward_pre_hook(lambda *_: pause())


def _rotary_limits(config: Any) -> set[int]:
    """The lengths past which a batch's longest prompt changes the rotary embedding of every prompt in it.

    Dynamic RoPE changes only past the model's limit, where prompts are refused.
    """
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    kinds = [rope, *(one for one in rope.values() if isinstance(one, dict))]
    return {kind[key] for kind in kinds if (key := "original_max_position_embeddings") in kind}


class _HeadAtEnds:
    """Has a network's head read only the token at which each prompt ends, and not the whole batch."""

    def __init__(self, network: Any) -> None:
        self._ends: Tensor | None = None
        if (head := network.get_output_embeddings()) is not None:
            head.register_forward_pre_hook(lambda _, inputs: (self.pick(inputs[0]), *inputs[1:]))

    @contextmanager
    def at(self, ends: Tensor | None) -> Iterator[None]:
        before, self._ends = self._ends, ends
        try:
            yield
        finally:
            self._ends = before

    def pick(self, states: Tensor) -> Tensor:
        """From (prompts, tokens, size) to (prompts, 1, size)."""
        if self._ends is None or states.ndim != 3 or states.shape[1] == 1:
            return states
        return states.take_along_dim(self._ends.to(states.device)[:, None, None], 1)

    def give_way(self) -> None:
        with self.at(None):
            give_way()


class PlainPath:
    """Whole prompts through the model's own forward pass.

    Padding comes after a prompt, so only an encoder needs a mask. A causal model never sees it, whether it attends or
    keeps a state. Where padding would change the scores, only prompts of equal length share a batch.
    """

    def __init__(self, network: Any) -> None:
        self.network, self._head, self._limits = network, _HeadAtEnds(network), _rotary_limits(network.config)
        give_way_between_layers(network, self._head.give_way)
        self.pads = network.config.model_type not in NEVER_PADDED and self._ignores_padding()

    def run(self, reads: Sequence[Read]) -> Iterator[tuple[int, list[float]]]:
        is_seq2seq = self.network.config.is_encoder_decoder
        lengths = [len(read.prompt) + (0 if is_seq2seq else len(read.reply)) for read in reads]
        alike: dict[tuple[int, int], list[int]] = {}
        for index, length in enumerate(lengths):
            kind = sum(length > limit for limit in self._limits) if self.pads else length
            alike.setdefault((kind, len(reads[index].reply) if is_seq2seq else 0), []).append(index)
        for indices in alike.values():
            budget = tokens_per_pass(self.network.device)
            for places in passes([lengths[index] for index in indices], budget, tight=True):
                group = [indices[place] for place in places]
                yield from zip(group, self._values([reads[index] for index in group]), strict=True)

    def _values(self, reads: Sequence[Read]) -> list[list[float]]:
        logprobs = self._logprobs(reads)
        return wanted_values(reads, logprobs.device, lambda ids: logprobs[:, ids])

    def _logprobs(self, reads: Sequence[Read]) -> Tensor:
        device, inputs = self.network.device, {}
        if self.network.config.is_encoder_decoder:
            rows = [[self.network.generation_config.decoder_start_token_id, *read.reply] for read in reads]
            inputs["input_ids"], inputs["attention_mask"] = padded([read.prompt for read in reads], device)
            inputs["decoder_input_ids"] = devices.indices(rows, device)
        else:
            rows = [[*read.prompt, *read.reply] for read in reads]
            inputs["input_ids"], _ = padded(rows, device)
        with self._head.at(devices.indices([len(row) - 1 for row in rows], device)):
            # Not every network calls its head as a module.
            logits = self._head.pick(self.network(**inputs, use_cache=False).logits)
        return logits[:, -1].float().log_softmax(-1)

    @torch.inference_mode()
    def _ignores_padding(self) -> bool:
        """Tried, since a model that loads as causal may look ahead, and an encoder may read past its mask."""
        short, long = (Read(list(range(10, 10 + length)), (), []) for length in (5, 24))
        alone, together = self._logprobs([short])[0], self._logprobs([short, long])[0]
        rounding = max(4 * torch.finfo(self.network.dtype).eps, 2e-5)
        return bool((together - alone).abs().mean() <= rounding * alone.std())
