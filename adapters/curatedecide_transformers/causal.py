"""The fast path for causal models: shared prefixes run once, and nothing is padded.

The model's own layers run on the new tokens of many prompts laid end to end. Only attention is ours.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from curatedecide.backend import Read, give_way
from curatedecide_transformers import attention, devices
from curatedecide_transformers.attention import Queries
from curatedecide_transformers.head import apply_head
from curatedecide_transformers.layers import use_lean_layers
from curatedecide_transformers.plain import tokens_per_pass
from curatedecide_transformers.prefix_cache import PrefixCache

# Each of these is checked against the plain path in the tests.
FAMILIES = frozenset(
    [
        "gemma",
        "gemma2",
        "gemma3_text",
        "gpt2",
        "granite",
        "granitemoe",
        "llama",
        "mistral",
        "mixtral",
        "olmo2",
        "phi",
        "phi3",
        "qwen2",
        "qwen3",
        "qwen3_moe",
    ]
)
# The parts of a layer on which its keys and values do not depend, by their names in those families.
_NOT_FOR_KEYS = ("self_attn.q_proj", "self_attn.o_proj", "self_attn.dense", "attn.c_proj", "mlp", "block_sparse_moe")


def covers(config: Any) -> bool:
    # These rotary embeddings depend on the longest prompt in the batch, so a prefix cannot be reused.
    rope = str(getattr(config, "rope_parameters", ""))
    two_way = getattr(config, "use_bidirectional_attention", False)
    return config.model_type in FAMILIES and not two_way and "dynamic" not in rope and "longrope" not in rope


class _LastTokensOnly(nn.Module):
    """A part of the last layer, run only where a prompt ends, unless the model is writing."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, hidden: Tensor) -> Tensor:
        if (now := attention.current.get(None)) is None:
            written: Tensor = self.inner(hidden)
            return written
        ends = self.inner(hidden.index_select(1, now.last_rows))
        output: Tensor = ends.new_zeros(*hidden.shape[:2], ends.shape[-1])
        return output.index_copy_(1, now.last_rows, ends)


class SharedPrefixPath:
    def __init__(self, network: Any) -> None:
        config = self.config = network.config
        self.body, self.head, self.device = (
            network.base_model,
            network.get_output_embeddings(),
            network.device,
        )
        network.set_attn_implementation(attention.NAME)
        use_lean_layers(self.body)
        last = (self.body.h if config.model_type == "gpt2" else self.body.layers)[-1]
        for name, part in list(last.named_modules()):
            if name in _NOT_FOR_KEYS:
                last.set_submodule(name, _LastTokensOnly(part))

        heads = config.num_attention_heads
        head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
        self.slot_shape = getattr(config, "num_key_value_heads", heads), head_size
        self.dtype: torch.dtype = network.dtype
        self.memory: Tensor | None = None

    @cached_property
    def cache(self) -> PrefixCache:
        """Sized at its first use, by when a team's other members have taken their share of a GPU."""
        slot_bytes = 2 * self.config.num_hidden_layers * math.prod(self.slot_shape) * self.dtype.itemsize
        return PrefixCache(min(devices.cache_bytes(self.device) // slot_bytes, devices.sizes(self.device).most_slots))

    def _reset(self, capacity: int) -> None:
        self.cache, self.memory = PrefixCache(capacity), None

    def run(self, reads: Sequence[Read]) -> Iterator[tuple[int, list[float]]]:
        prompts = [[*read.prompt, *read.reply] for read in reads]
        longest = max(map(len, prompts), default=0)
        if longest > self.cache.capacity:
            self._reset(longest + longest // 4)
        waiting = sorted(range(len(reads)), key=prompts.__getitem__, reverse=True)
        while waiting:
            give_way()
            self._read_ahead(prompts[waiting[-1]])
            hidden = self._fill([prompts[index] for index in reversed(waiting)])
            chosen = [waiting.pop() for _ in hidden]
            values = apply_head(self.head, hidden, [reads[index] for index in chosen], self._finish_logits)
            yield from zip(chosen, values, strict=True)

    def _read_ahead(self, prompt: list[int]) -> None:
        """A prompt too long for one pass goes into the cache a piece at a time, and other calls run between."""
        known, budget = self.cache.known(prompt), tokens_per_pass(self.device)
        if len(prompt) - known > budget:
            for end in range(known + budget // 4, len(prompt), budget // 4):
                self._fill([prompt[:end]])
                give_way(end / len(prompt))

    def _fill(self, prompts: Sequence[list[int]]) -> Tensor:
        """Run as many of the first prompts as make one pass, and give the last hidden state of each."""
        runs, tokens, budget = list[Queries](), list[int](), tokens_per_pass(self.device)
        try:
            for prompt in prompts:
                is_too_long = bool(runs) and len(prompt) > budget and len(prompt) - self.cache.known(prompt) > budget
                if len(tokens) >= budget or is_too_long or (placed := self.cache.place(prompt)) is None:
                    break
                slots, filled = placed
                runs.append(Queries(len(tokens), len(slots) - filled, slots))
                tokens += prompt[filled:]
            hidden = self._forward(tokens, runs)
        except BaseException:
            # Slots were promised that will never be filled.
            self._reset(self.cache.capacity)
            raise
        self.cache.end_pass()
        return hidden

    def _forward(self, tokens: list[int], runs: Sequence[Queries]) -> Tensor:
        ends = [run.part(run.size - 1, 1) for run in runs]
        if self.memory is None:
            # In one piece: made a layer at a time, it takes the blocks that the next layer's activations would reuse.
            shape = self.config.num_hidden_layers, 2, self.cache.capacity, *self.slot_shape
            self.memory = torch.empty(shape, dtype=self.dtype, device=self.device)
        now = attention.Pass(
            self.memory,
            layers_served=set(),
            new_slots=devices.indices(np.concatenate([run.slots[-run.size :] for run in runs]), self.device),
            calls=attention.plan_calls(runs, self.device),
            last_calls=attention.plan_calls(ends, self.device),
            last_rows=devices.indices([end.start for end in ends], self.device),
        )
        ids, positions = devices.indices(
            np.stack([np.array(tokens), np.concatenate([run.positions for run in runs])]), self.device
        )
        token = attention.current.set(now)
        try:
            output = self.body(input_ids=ids[None], position_ids=positions[None], use_cache=False)
        finally:
            attention.current.reset(token)
        if len(now.layers_served) < self.config.num_hidden_layers:
            # The model's own attention would let the prompts of a pass read each other.
            raise RuntimeError("this release of transformers did not use our attention; install an earlier one")
        hidden: Tensor = output.last_hidden_state[0, now.last_rows]
        return hidden

    def _finish_logits(self, logits: Tensor) -> Tensor:
        logits = logits / getattr(self.config, "logits_scaling", 1.0)
        cap = getattr(self.config, "final_logit_softcapping", None)
        return torch.tanh(logits / cap) * cap if cap else logits
