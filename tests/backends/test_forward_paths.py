"""Each forward path against the model's own forward pass on one prompt at a time."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from curatedecide.backend import Read
from curatedecide_transformers import causal, devices, layers, plain
from curatedecide_transformers.plain import PlainPath, passes
from tests.backends import tiny_models


def random_reads(lengths, shared=0):
    rng = np.random.default_rng(0)
    start = rng.integers(1, 250, shared).tolist()
    return [
        Read(start + rng.integers(1, 250, length).tolist(), (7,) * (number % 3 == 2), [3, 9 + number % 4, 200])
        for number, length in enumerate(lengths)
    ]


# Either side of the tiny longrope model's limit of 40, and on it.
READS = random_reads([1, 6, 11, 13, 13, 35, 39, 40, 40, 41, 44, 52])


@torch.inference_mode()
def one_at_a_time(network, reads):
    def values(read):
        inputs = {"input_ids": [*read.prompt, *read.reply]}
        if network.config.is_encoder_decoder:
            inputs = {"input_ids": read.prompt, "decoder_input_ids": [0, *read.reply]}
        logits = network(**{name: torch.tensor([ids]) for name, ids in inputs.items()}, use_cache=False).logits
        return logits[0, -1].log_softmax(-1)[read.wanted].tolist()

    return np.array([values(read) for read in reads])


@torch.inference_mode()
def together(path, reads):
    found = dict(path.run(reads))
    return np.array([found[index] for index in range(len(reads))])


@pytest.mark.parametrize("family", [*tiny_models.PLAIN, "gpt2", "mistral", "t5"])
def test_prompts_of_unequal_length_share_a_batch_and_score_as_they_would_alone(family):
    network, rows = tiny_models.build(family), []
    expected, path = one_at_a_time(network, READS), PlainPath(network)
    network.get_output_embeddings().register_forward_hook(lambda _, __, logits: rows.append(logits.shape[:2]))
    assert together(path, READS) == pytest.approx(expected, abs=1e-4)
    assert len(rows) <= 4
    assert sum(prompts * tokens for prompts, tokens in rows) == len(READS)


@pytest.mark.parametrize("family", tiny_models.UNPADDED)
def test_a_model_that_padding_would_change_is_not_padded(family):
    reads = READS[:6] if family == "bigbird_pegasus" else READS
    expected, path = one_at_a_time(tiny_models.build(family), reads), PlainPath(tiny_models.build(family))
    assert not path.pads
    assert together(path, reads) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("family", "pads"), [("gpt_neox", True), ("bart", True), ("bert", False)])
def test_half_precision_is_told_from_looking_ahead(family, pads):
    assert PlainPath(tiny_models.build(family).bfloat16()).pads == pads


def test_calls_served_between_two_layers_read_their_own_tokens(monkeypatch):
    network, ids, inner = tiny_models.build("gpt_neox"), torch.tensor([READS[5].prompt]), []
    expected, whole, path = one_at_a_time(network, READS), network(ids).logits, PlainPath(network)

    def interrupt():
        monkeypatch.setattr(plain, "give_way", lambda: None)
        inner.extend([together(path, READS[:4]), network(ids).logits])

    monkeypatch.setattr(plain, "give_way", interrupt)
    assert together(path, READS) == pytest.approx(expected, abs=1e-4)
    assert inner[0] == pytest.approx(expected[:4], abs=1e-4)
    torch.testing.assert_close(inner[1], whole)


@given(st.lists(st.integers(1, 400), max_size=30))
def test_tight_passes_hold_every_prompt_within_the_budget_and_with_little_padding(lengths):
    groups = list(passes(lengths, 320, tight=True))
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    for group in groups:
        own = [lengths[index] for index in group]
        assert len(own) == 1 or max(own) * len(own) <= min(320, sum(own) + 320 * plain.MOST_PADDING)


@pytest.mark.parametrize("sizes", [devices.CPU._replace(queries_per_block=7, keys_per_call=200), devices.GPU])
def test_blocks_that_cut_across_prompts_never_read_an_unfilled_slot(sizes, monkeypatch):
    monkeypatch.setattr(devices, "CPU", sizes)
    network, reads = tiny_models.build("qwen2"), READS + random_reads(range(1, 90, 3), shared=70) + READS
    expected = one_at_a_time(network, reads)
    path = causal.SharedPrefixPath(network)
    path.memory = torch.full((3, 2, path.cache.capacity, *path.slot_shape), torch.nan)
    assert together(path, reads) == pytest.approx(expected, abs=2e-4)


def test_lean_layers_give_what_the_models_own_do():
    changes, replaced = {"qwen3_moe": {"mlp_only_layers": [1]}, "granite": {"mlp_bias": True}}, set()
    for family in sorted(causal.FAMILIES):
        network = tiny_models.build(family, **changes.get(family, {}))
        # Norms start as ones and biases as zeros, which would hide their loss.
        for vector in (one for one in network.parameters() if one.ndim == 1):
            vector.uniform_(0.5, 1.5)
        expected, before = one_at_a_time(network, READS[3:6]), {type(one).__name__ for one in network.modules()}
        layers.use_lean_layers(network)
        replaced |= before - {type(one).__name__ for one in network.modules()}
        assert one_at_a_time(network, READS[3:6]) == pytest.approx(expected, abs=1e-4), family
    assert replaced >= layers.NORMS | layers.GATED


def test_the_norm_that_a_gpu_takes_gives_what_the_models_own_does():
    network, hidden = tiny_models.build("llama").double(), torch.randn(5, 32, dtype=torch.float64) / 1_000
    network.model.norm.weight.uniform_(0.5, 1.5)
    expected = network.model.norm(hidden)
    layers.use_lean_layers(network)
    torch.testing.assert_close(network.model.norm(hidden), expected, atol=1e-5, rtol=0)
