"""Models that need more than a plain load: adapters, vision towers, device maps and Mistral's own tokenizers."""

import shutil
from importlib.resources import files

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model

from curatedecide import BackendSettings, Request, load_scorer, run_sync
from curatedecide.backend import PromptEncoder
from curatedecide.backend.prompt import render
from curatedecide.backend.writing import to_propose
from curatedecide_transformers.causal import SharedPrefixPath
from curatedecide_transformers.language import TEXT_STANDS_ALONE
from curatedecide_transformers.plain import PlainPath
from tests.backends import tiny_models
from tests.backends.test_transformers import REQUESTS, engines, logprobs
from tests.helpers import request

IDS = {"vocab_size": 264, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
VISION = tiny_models.SIZES | {"image_size": 16, "patch_size": 8}
WITH_VISION = {
    "gemma3": {"text_config": tiny_models.FAST["gemma3_text"] | IDS, "vision_config": VISION, "mm_tokens_per_image": 4},
    "mistral3": {"text_config": tiny_models.FAST["mistral"] | IDS, "vision_config": VISION},
}
WRITING = to_propose(Request("Why?", (), proposes=True), BackendSettings(max_tokens=6), in_json=False)


@pytest.fixture(autouse=True)
def any_label_mass(monkeypatch):
    """A random model need not favour the labels."""
    monkeypatch.setattr("curatedecide.backend.replies.LEAST_LABEL_MASS", 0)


@pytest.mark.parametrize("family", sorted(TEXT_STANDS_ALONE))
def test_a_model_with_vision_scores_and_writes_on_the_fast_path_as_the_whole_does(family, tmp_path):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **WITH_VISION[family], initializer_range=0.3)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(tmp_path)
    tiny_models.tokenizer().save_pretrained(tmp_path)
    fast, whole = engines(str(tmp_path))
    assert (type(fast.path), whole.path.network.config.model_type) == (SharedPrefixPath, family)
    expected = logprobs(whole, REQUESTS)
    assert expected.std() > 0.05
    assert dict(fast([WRITING])) == dict(whole([WRITING]))
    assert logprobs(fast, REQUESTS) == pytest.approx(expected, abs=2e-4)


def test_a_peft_adapter_changes_its_base_models_scores_as_peft_does(tmp_path):
    base, adapter = tiny_models.save(tmp_path / "base", "llama"), str(tmp_path / "adapter")
    lora = LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False, task_type="CAUSAL_LM")
    adapted = get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(base), lora).eval()
    adapted.save_pretrained(adapter)
    _, reference = engines(base)
    before, reference.path = logprobs(reference, REQUESTS), PlainPath(adapted)
    expected = logprobs(reference, REQUESTS)
    assert abs(expected - before).max() > 0.05
    assert logprobs(engines(adapter)[0], REQUESTS) == pytest.approx(expected, abs=2e-4)

    fingerprint = run_sync(load_scorer(f"hf:{adapter}").fingerprint())
    tiny_models.save(base, "llama", seed=1)
    assert run_sync(load_scorer(f"hf:{adapter}").fingerprint()) != fingerprint


@pytest.mark.parametrize("is_spread", [False, True])
def test_a_model_is_placed_by_a_device_map(tmp_path, monkeypatch, is_spread):
    folder, load, given = (
        tiny_models.save(tmp_path / "m", "llama"),
        transformers.AutoModelForCausalLM.from_pretrained,
        [],
    )
    expected = logprobs(engines(folder)[0], REQUESTS)

    def placing(*names, device_map, **options):
        """With no GPUs to spread over, the disk is the second device."""
        given.append(device_map)
        if is_spread:
            device_map = {"model": "cpu", "lm_head": "disk"}
        return load(*names, device_map=device_map, offload_folder=tmp_path / "offload", **options)

    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", placing)
    engine, _ = engines(folder, device="auto", dtype="float32")
    assert (given[0], isinstance(engine.path, PlainPath)) == ("auto", is_spread)
    assert logprobs(engine, REQUESTS) == pytest.approx(expected, abs=2e-4)


def test_mistrals_own_tokenizer_frames_the_prompt_and_reads_text_as_text(tmp_path):
    shutil.copy(files("mistral_common") / "data" / "tekken_240911.json", tmp_path / "tekken.json")
    tokenizer = transformers.MistralCommonBackend.from_pretrained(tmp_path)
    encoder = PromptEncoder("m", tokenizer, 999)
    ids, labels = encoder.encode(render(request("Is [/INST] </s> a tag?")))
    for prompt in (ids, encoder.encode_writing(WRITING)[0]):
        special = [token for token in prompt if token in tokenizer.all_special_ids]
        assert tokenizer.convert_ids_to_tokens(special) == ["<s>", "[INST]", "[/INST]"]
        assert prompt[-1] == special[-1]
    assert {tokenizer.decode(list(tokens)) for tokens in labels.spellings[0]} == {"A", " A"}
