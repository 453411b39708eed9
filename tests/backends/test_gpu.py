"""What a GPU needs of the forward paths. All but the comparison with the CPU run without one.

The `meta` device stands in: it is not the host, and its tensors have no values, so that any look at one raises.
"""

import numpy as np
import pytest
import torch
import transformers
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from curatedecide import BackendSettings
from curatedecide_transformers import causal, devices, t5
from curatedecide_transformers.loading import load_weights
from tests.backends import tiny_models
from tests.backends.test_forward_paths import random_reads, together
from tests.backends.test_loading import WRITING
from tests.backends.test_transformers import engines

MANY = random_reads(np.random.default_rng(0).integers(40, 160, 60))


class Watch(TorchFunctionMode):
    """Counts transfers to the host, keeps attention's arguments, and refuses a call that mixes devices."""

    def __init__(self):
        super().__init__()
        self.transfers, self.attention = 0, []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor) and one.ndim]
        assert len({one.device for one in tensors}) <= 1, function
        if function is torch.Tensor.tolist:
            self.transfers += 1
            return np.zeros(args[0].shape).tolist()
        if function is functional.scaled_dot_product_attention:
            self.attention.append(tensors)
        return function(*args, **kwargs or {})


@pytest.fixture
def gpu_sizes(monkeypatch):
    monkeypatch.setattr(devices, "CPU", devices.GPU)


def watched(family, reads, kind=causal.SharedPrefixPath):
    path = kind(tiny_models.build(family, pad_token_id=None).to("meta", torch.bfloat16))
    with Watch() as watch:
        together(path, reads)
    return watch


@pytest.mark.parametrize("family", sorted(causal.FAMILIES))
def test_a_pass_stays_on_its_device_and_comes_back_in_one_transfer(family, gpu_sizes):
    assert watched(family, MANY).transfers == 1


def test_so_does_t5s(gpu_sizes):
    reads = [read._replace(reply=()) for read in random_reads([600, 700])]
    assert watched("t5", reads, t5.PackedT5Path).transfers == 1


@pytest.mark.parametrize("shared", [0, 600])
def test_attention_is_in_few_calls_that_cudas_memory_efficient_kernel_takes(shared, gpu_sizes):
    lengths = [len(read.prompt) for read in MANY]
    calls = watched("qwen3", random_reads(lengths, shared)).attention
    for query, key, value, mask in calls:
        assert query.shape[:2] == key.shape[:2] == value.shape[:2]
        for one in (query, key, value, mask):
            assert (one.ndim, one.dtype, one.stride(-1)) == (4, torch.bfloat16, 1)
            assert not any(step % 8 for step in (*one.stride()[:-1], one.storage_offset()))
    layers, groups = 3, 2
    assert layers * groups <= len(calls) <= 3 * layers * groups
    # One mask over the whole pass would have 60 times the pairs that the prompts have.
    pairs = sum(mask.numel() for *_, mask in calls) / (layers * groups)
    assert pairs < 3 * sum(length * (shared + length) for length in lengths)


@pytest.mark.parametrize(("free_gib", "slots"), [(60, 32_768), (9, 16_384), (4.5, 8_192)])
def test_an_8b_models_cache_follows_the_gpus_free_memory(free_gib, slots, monkeypatch):
    with torch.device("meta"):
        network = tiny_models.build(
            "qwen3", num_hidden_layers=36, num_attention_heads=32, num_key_value_heads=8, head_dim=128
        )
    path = causal.SharedPrefixPath(network.bfloat16())
    path.device = torch.device("cuda")
    # torch holds 1 GiB that it does not use, which the driver does not count as free.
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: ((free_gib - 1) * 2**30, 80 * 2**30))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 17 * 2**30)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 16 * 2**30)
    assert path.cache.capacity == slots


def test_weights_go_straight_to_the_device_and_no_kernel_is_fetched(tmp_path, monkeypatch):
    folder = tiny_models.save(tmp_path, "llama", tie_word_embeddings=True)
    monkeypatch.setattr(torch.nn.Module, "to", lambda *_, **__: pytest.fail("the model was loaded and then moved"))
    monkeypatch.setattr("transformers.modeling_utils.kernelize", lambda *_, **__: pytest.fail("kernels were fetched"))
    network, loaded = load_weights(transformers.AutoModelForCausalLM, folder, BackendSettings(device="meta"))
    assert not loaded["missing_keys"]
    assert {one.device.type for one in (*network.parameters(), *network.buffers())} == {"meta"}


def test_cudnns_attention_is_off_only_while_a_gpu_runs_our_pass():
    with devices.attention_for_any_shape(torch.device("cuda")):
        assert not torch.backends.cuda.cudnn_sdp_enabled()
        assert torch.backends.cuda.mem_efficient_sdp_enabled()
    assert torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU to compare with the CPU")
@pytest.mark.parametrize("family", tiny_models.FAST | tiny_models.PLAIN)
def test_cuda_gives_the_cpus_scores(family, tmp_path):
    folder, reads = tiny_models.save(tmp_path, family), MANY + random_reads(range(1, 90, 3), shared=600)
    _, cpu = engines(folder, device="cpu", dtype="float32")
    expected = together(cpu.path, reads)
    for engine in engines(folder, device="cuda", dtype="float32"):
        assert together(engine.path, reads) == pytest.approx(expected, abs=1e-3)
        assert dict(engine([WRITING])) == dict(cpu([WRITING]))
    fast, own = (abs(together(one.path, reads) - expected).mean() for one in engines(folder, dtype="bfloat16"))
    assert fast <= 2 * own
