"""Letting a language model write, with transformers' own `generate`."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from curatedecide import Usage
from curatedecide.backend import Writing, Written, give_way
from curatedecide_transformers import devices
from curatedecide_transformers.plain import padded

# Of prompts and replies together, which bounds the cache of keys and values.
MOST_TOKENS_IN_A_BATCH = 32_768
MOST_IN_A_BATCH = 32


class Writer:
    """Made before a faster path for scoring changes the network's attention."""

    def __init__(self, network: Any, tokenizer: Any) -> None:
        self.network, self.tokenizer, self.attention = network, tokenizer, network.config._attn_implementation
        ends = network.generation_config.eos_token_id
        self.ends = sorted({*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None})
        # A causal model that is told no positions, as RWKV, may read padding on the left as text.
        self._pads = (
            network.config.is_encoder_decoder or "position_ids" in inspect.signature(network.forward).parameters
        )

    def run(self, jobs: Sequence[tuple[Writing, list[int], int]]) -> Iterator[tuple[int, Written]]:
        waiting = sorted(range(len(jobs)), key=lambda index: len(jobs[index][1]), reverse=True)
        while waiting:
            longest, ids, room = jobs[waiting[0]]
            size = min(max(MOST_TOKENS_IN_A_BATCH // (len(ids) + min(room, 2_048)), 1), MOST_IN_A_BATCH)
            alike = [one for one in waiting if (jobs[one][0].temperature, jobs[one][2]) == (longest.temperature, room)]
            alike = [one for one in alike if self._pads or len(jobs[one][1]) == len(ids)]
            waiting = [one for one in waiting if one not in alike[:size]]
            prompts = [jobs[one][1] for one in alike[:size]]
            yield from zip(alike, self._generate(prompts, longest.temperature, room), strict=False)

    def _generate(self, prompts: list[list[int]], temperature: float, room: int) -> Iterator[Written]:
        width, is_seq2seq = len(prompts[0]), self.network.config.is_encoder_decoder
        filler = self.ends[0] if self.ends else 0
        if is_seq2seq:
            # An encoder may count positions from the first column, padding or not.
            ids, mask = padded(prompts, self.network.device)
        else:
            ids = devices.indices([[filler] * (width - len(one)) + one for one in prompts], self.network.device)
            mask = devices.indices([[0] * (width - len(one)) + [1] * len(one) for one in prompts], self.network.device)
        with self._attending(self.attention) as scoring_attention:

            def pause(ids: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
                with self._attending(scoring_attention):
                    give_way()
                return ids.new_zeros(len(ids), dtype=torch.bool)

            output = self.network.generate(
                input_ids=ids,
                attention_mask=mask,
                **({"do_sample": True, "temperature": temperature} if temperature else {"do_sample": False}),
                max_new_tokens=room,
                num_beams=1,
                eos_token_id=self.ends or None,
                pad_token_id=filler,
                stopping_criteria=[pause],
            )
        for prompt, reply in zip(prompts, output[:, 1 if is_seq2seq else width :].tolist(), strict=True):
            length = next((place for place, token in enumerate(reply) if token in self.ends), len(reply))
            text = self.tokenizer.decode(reply[:length], skip_special_tokens=True, clean_up_tokenization_spaces=False)
            yield Written(text, Usage(1, len(prompt), min(length + 1, len(reply))), length == len(reply))

    @contextmanager
    def _attending(self, attention: str) -> Iterator[str]:
        before = self.network.config._attn_implementation
        self.network.config._attn_implementation = attention
        try:
            yield before
        finally:
            self.network.config._attn_implementation = before
