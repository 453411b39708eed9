"""Attention for prompts laid end to end: keys and values are kept in slots, and a token sees its own prompt's.

The queries of a pass are cut into small blocks, each with only the slots that its prompts use, so that little work
goes on masked keys. Blocks with about as many slots are the batch of one call.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface

from curatedecide_transformers import devices
from curatedecide_transformers.plain import passes
from curatedecide_transformers.prefix_cache import Slots

NAME = "curatedecide"
# CUDA's memory-efficient kernel copies a mask whose rows are not aligned, in every layer.
KEY_ALIGNMENT = 16
# Each block gathers its own keys, so a long prompt has larger blocks and not more.
MOST_BLOCKS_IN_A_PROMPT = 8
_NEVER = np.iinfo(np.int32).max


class Queries(NamedTuple):
    """A run of one prompt's tokens: where it is in the pass, and the prompt's slots up to its end."""

    start: int
    size: int
    slots: Slots

    @property
    def rows(self) -> Slots:
        return np.arange(self.start, self.start + self.size)

    @property
    def positions(self) -> Slots:
        return np.arange(len(self.slots) - self.size, len(self.slots))

    def part(self, start: int, size: int) -> Queries:
        return Queries(self.start + start, size, self.slots[: len(self.slots) - self.size + start + size])


class Call:
    """Blocks of as many queries each, with their slots padded to one width."""

    def __init__(self, blocks: Sequence[Sequence[Queries]], slots: Sequence[Slots], device: torch.device) -> None:
        self.blocks, width = len(blocks), -(-max(map(len, slots)) // KEY_ALIGNMENT) * KEY_ALIGNMENT
        runs = [run for block in blocks for run in block]
        # Where each of a block's slots stands in a run's prompt, if it is in it.
        key_positions = np.full((len(runs), width), _NEVER, np.int32)
        owners = (own for block, own in zip(blocks, slots, strict=True) for _ in block)
        for positions, run, own in zip(key_positions, runs, owners, strict=True):
            positions[np.searchsorted(own, run.slots)] = np.arange(len(run.slots))
        # Padding repeats filled slots: an empty one may hold a NaN, which no mask hides.
        self.slots = devices.indices(np.concatenate([np.resize(own, width) for own in slots]), device)
        self.rows = devices.indices(np.concatenate([run.rows for run in runs]), device)
        self._positions = devices.indices(np.concatenate([run.positions for run in runs])[:, None], device)
        self._runs = devices.indices(np.repeat(np.arange(len(runs)), [run.size for run in runs]), device)
        self._key_positions = devices.indices(key_positions, device)
        self._masks: dict[int | None, Tensor] = {}

    def mask(self, window: int | None, dtype: torch.dtype) -> Tensor:
        """(blocks, 1, queries, keys), to add to the scores."""
        if window not in self._masks:
            keys = self._key_positions.index_select(0, self._runs)
            hidden = keys > self._positions
            if window is not None:
                hidden |= keys <= self._positions - window
            mask = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
            self._masks[window] = mask.unflatten(0, (self.blocks, 1, -1))
        return self._masks[window]


def _blocks(runs: Sequence[Queries], most: int) -> list[list[Queries]]:
    """The queries in order, in blocks of one size. The last query is repeated to fill the last block."""
    total = sum(run.size for run in runs)
    count = -(-total // most)
    size, room = -(-total // count), 0
    blocks: list[list[Queries]] = []
    for run in runs:
        done = 0
        while done < run.size:
            if not room:
                blocks.append([])
                room = size
            taken = min(room, run.size - done)
            blocks[-1].append(run.part(done, taken))
            done, room = done + taken, room - taken
    blocks[-1] += [runs[-1].part(runs[-1].size - 1, 1)] * room
    return blocks


def plan_calls(runs: Sequence[Queries], device: torch.device) -> list[Call]:
    sizes, longest = devices.sizes(device), max(len(run.slots) for run in runs)
    blocks = _blocks(runs, max(sizes.queries_per_block, longest // MOST_BLOCKS_IN_A_PROMPT))
    slots = [np.unique(np.concatenate([run.slots for run in block])) for block in blocks]
    return [
        Call([blocks[index] for index in group], [slots[index] for index in group], device)
        for group in passes([len(own) for own in slots], sizes.keys_per_call, tight=True)
    ]


class Pass(NamedTuple):
    memory: Tensor
    """(layers, keys and values, slots, heads, size)"""
    layers_served: set[int]
    new_slots: Tensor
    calls: list[Call]
    last_calls: list[Call]
    last_rows: Tensor


current: ContextVar[Pass] = ContextVar("pass")


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, scaling: float | None, softcap: float | None) -> Tensor:
    if softcap is None:
        return functional.scaled_dot_product_attention(q, k, v, mask, scale=scaling)
    scores = torch.tanh(q @ k.mT * (scaling or q.shape[-1] ** -0.5) / softcap) * softcap + mask
    return scores.softmax(-1, dtype=torch.float32).to(v.dtype) @ v


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    now, layer = current.get(), module.layer_idx
    query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))  # (tokens, heads, size)
    now.layers_served.add(layer)
    keys, values = now.memory[layer]
    keys.index_copy_(0, now.new_slots, key)
    values.index_copy_(0, now.new_slots, value)

    is_last, group = layer == len(now.memory) - 1, query.shape[1] // key.shape[1]
    output = query.new_zeros(query.shape) if is_last else query.new_empty(query.shape)
    for call in now.last_calls if is_last else now.calls:
        q, k, v = (
            states.index_select(0, chosen).unflatten(0, (call.blocks, -1)).transpose(1, 2)
            for states, chosen in ((query, call.rows), (keys, call.slots), (values, call.slots))
        )
        mask = call.mask(sliding_window, q.dtype)
        # CUDA's flash kernel takes no mask, and its memory-efficient one has no grouped heads as of torch 2.13.
        attended = [_attend(q[:, head::group], k, v, mask, scaling, softcap).transpose(1, 2) for head in range(group)]
        output.index_copy_(0, call.rows, torch.stack(attended, 3).view(-1, *query.shape[1:]))
    return output[None], None


AttentionInterface.register(NAME, _attention)
