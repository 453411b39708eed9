"""The fast path for T5: an encoder with no padding on a CPU, and one decoder step that never forms keys or values."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from curatedecide.backend import Read, give_way
from curatedecide_transformers import devices
from curatedecide_transformers.head import apply_head
from curatedecide_transformers.layers import use_lean_layers
from curatedecide_transformers.plain import padded, passes, tokens_per_pass

# The decoder's one step is bound by reading its weights, so several encoder passes share it.
ENCODER_PASSES_PER_STEP = 4
# A longer prompt attends this many queries at a time, which bounds its memory and lets other calls run between.
MOST_QUERIES = 512


def covers(network: Any) -> bool:
    # In float16, T5's own forward pass clamps overflows between layers.
    return bool(network.config.model_type == "t5" and network.dtype != torch.float16)


def _bias(by_distance: Tensor, start: int, end: int, length: int) -> Tensor:
    """(1, heads, queries, keys), for the queries from `start` up to `end` of a prompt of this length."""
    middle = by_distance.shape[-1] // 2
    return by_distance[..., middle - end + 1 : middle - start + length].unfold(-1, length, 1).flip(-2).contiguous()


class PackedT5Path:
    def __init__(self, network: Any) -> None:
        self.network, self.heads = network, network.config.num_heads
        self.scale = network.config.d_model**-0.5 if network.config.scale_decoder_outputs else 1.0
        use_lean_layers(network.encoder)

    def run(self, reads: Sequence[Read]) -> Iterator[tuple[int, list[float]]]:
        budget = tokens_per_pass(self.network.device)
        for group in passes([len(read.prompt) for read in reads], budget * ENCODER_PASSES_PER_STEP):
            prompts = [reads[index].prompt for index in group]
            encoded = [
                states
                for part in passes([len(prompt) for prompt in prompts], budget)
                for states in self._encode([prompts[place] for place in part])
            ]
            hidden = self._first_step(encoded)
            for place, (index, states) in enumerate(zip(group, encoded, strict=True)):
                if reply := reads[index].reply:
                    ids = devices.indices([[self.network.config.decoder_start_token_id, *reply]], states.device)
                    decoded = self.network.decoder(ids, encoder_hidden_states=states[None], use_cache=False)
                    hidden[place] = decoded[0][0, -1]
            values = apply_head(self.network.lm_head, hidden * self.scale, [reads[index] for index in group])
            yield from zip(group, values, strict=True)

    def _encode(self, prompts: Sequence[list[int]]) -> Sequence[Tensor]:
        encoder, lengths = self.network.encoder, [len(prompt) for prompt in prompts]
        device, longest = self.network.device, max(lengths)
        if devices.sizes(device).padding_beats_calls and longest <= MOST_QUERIES:
            give_way()
            ids, mask = padded(prompts, device)
            rows = encoder(input_ids=ids, attention_mask=mask).last_hidden_state
            return [row[:length] for row, length in zip(rows, lengths, strict=True)]
        hidden = encoder.embed_tokens(devices.indices([token for prompt in prompts for token in prompt], device))
        compute_bias = encoder.block[0].layer[0].SelfAttention.compute_bias
        # The bias depends only on how far the key is from the query: from 1 - longest up to longest - 1.
        by_distance = compute_bias(1, 2 * longest - 1, past_seen_tokens=longest - 1)[:, :, 0].contiguous()
        biases = {length: _bias(by_distance, 0, length, length) for length in set(lengths) if length <= MOST_QUERIES}

        def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Iterator[Tensor]:
            length = queries.shape[2]
            for start in range(0, length, MOST_QUERIES):
                end = min(start + MOST_QUERIES, length)
                bias = biases[length] if length in biases else _bias(by_distance, start, end, length)
                attended = functional.scaled_dot_product_attention(
                    queries[:, :, start:end], keys, values, bias, scale=1.0
                )
                yield attended[0].transpose(0, 1).flatten(1)
                if length not in biases:
                    give_way()

        for number, block in enumerate(encoder.block):
            give_way(number / len(encoder.block))
            mixing, feed_forward = block.layer
            attention, normed = mixing.SelfAttention, mixing.layer_norm(hidden)
            projected = [
                project(normed).unflatten(-1, (self.heads, -1)).transpose(0, 1)[None].split(lengths, 2)
                for project in (attention.q, attention.k, attention.v)
            ]
            attended = [part for own in zip(*projected, strict=True) for part in attend(*own)]
            hidden = feed_forward(hidden + attention.o(torch.cat(attended)))
        states: Sequence[Tensor] = encoder.final_layer_norm(hidden).split(lengths)
        return states

    def _first_step(self, encoded: list[Tensor]) -> Tensor:
        decoder, device = self.network.decoder, self.network.device
        states = pad_sequence(encoded, batch_first=True)
        lengths = devices.indices([len(one) for one in encoded], device)
        padding = (torch.arange(states.shape[1], device=device) >= lengths[:, None])[:, None]
        hidden = decoder.embed_tokens(torch.full_like(lengths, self.network.config.decoder_start_token_id))
        for block in decoder.block:
            own, cross, feed_forward = block.layer
            # A lone token attends only to itself.
            hidden = hidden + own.SelfAttention.o(own.SelfAttention.v(own.layer_norm(hidden)))
            # With one query, q·(Kx) = (Kᵀq)·x and Σ p Vx = V Σ p x, so K and V never meet every token.
            attention = cross.EncDecAttention
            keys, values = (part.weight.unflatten(0, (self.heads, -1)) for part in (attention.k, attention.v))
            query = attention.q(cross.layer_norm(hidden)).unflatten(-1, (self.heads, -1))
            scores = torch.einsum("bhe,hed->bhd", query, keys) @ states.mT
            mixed = scores.masked_fill(padding, -torch.inf).softmax(-1, dtype=torch.float32).to(states.dtype) @ states
            hidden = feed_forward(hidden + attention.o(torch.einsum("bhd,hed->bhe", mixed, values).flatten(1)))
        result: Tensor = decoder.final_layer_norm(hidden)
        return result
