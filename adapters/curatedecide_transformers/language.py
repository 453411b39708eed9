"""From prompts to label scores: tokenise, refuse what does not fit, and choose the forward path."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
)

from curatedecide import BackendSettings, Scores
from curatedecide.backend import Prompt, PromptEncoder, Writing, Written, run_jobs
from curatedecide.errors import MemberError, require_extra
from curatedecide_transformers import causal, devices, t5
from curatedecide_transformers.kinds import adapted_model, declared, refuse_wrong_kind
from curatedecide_transformers.loading import (
    EVERY_DEVICE,
    fetch_optional_files,
    load_weights,
    pretrained,
    text_part,
    with_adapter,
)
from curatedecide_transformers.plain import ForwardPath, PlainPath
from curatedecide_transformers.writer import Writer

# For models with no position limit, such as T5, whose attention needs memory for every pair of tokens.
LONGEST_UNLIMITED_PROMPT = 8_192
# Models that see images, and that given only text do just what their text layers do. The tests check each.
TEXT_STANDS_ALONE = frozenset(("gemma3", "mistral3"))


def _auto_class(config: Any) -> Any:
    if config.is_encoder_decoder:
        return AutoModelForSeq2SeqLM
    kind = type(config)
    sees_images = kind not in MODEL_FOR_CAUSAL_LM_MAPPING and kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    return AutoModelForImageTextToText if sees_images else AutoModelForCausalLM


class LanguageEngine:
    def __init__(self, name: str, model: str, settings: BackendSettings, *, fast: bool = True) -> None:
        base = adapted_model(model) or model
        config = pretrained(AutoConfig, base)
        refuse_wrong_kind(name, base)
        is_seq2seq = bool(config.is_encoder_decoder)
        limit = getattr(config.get_text_config(), "max_position_embeddings", None) or LONGEST_UNLIMITED_PROMPT
        tokenizer = pretrained(AutoTokenizer, model if declared(model, "tokenizer_config.json") else base)
        if tokenizer.chat_template is None:
            fetch_optional_files(tokenizer.name_or_path, "tokenizer_config.json", "chat_template.jinja")
        self.encoder = PromptEncoder(name, tokenizer, limit, is_encoder_decoder=is_seq2seq)
        # Of transformers' attention kernels, only the eager one applies Gemma 2's soft cap.
        options = {"attn_implementation": "eager"} if getattr(config, "attn_logit_softcapping", None) else {}
        if settings.device == EVERY_DEVICE:
            require_extra("local", "accelerate")
            options["device_map"] = "auto"
        network, loaded = load_weights(_auto_class(config), base, settings, **options)
        if loaded["missing_keys"]:
            raise MemberError(name, "has no trained language-model head; use a model that can write text")
        if base != model:
            network = with_adapter(network, model)
        # The fast paths keep all their tensors on one device.
        fast = fast and len(set(getattr(network, "hf_device_map", {}).values())) <= 1
        if fast and config.model_type in TEXT_STANDS_ALONE and causal.covers(config.get_text_config()):
            network = text_part(network)
        devices.keep_freed_memory()
        self.device, self.writer = network.device, Writer(network, tokenizer)
        self.path: ForwardPath
        if fast and causal.covers(network.config):
            self.path = causal.SharedPrefixPath(network)
        elif fast and t5.covers(network):
            self.path = t5.PackedT5Path(network)
        else:
            self.path = PlainPath(network)

    def __call__(self, jobs: Sequence[Prompt | Writing]) -> Iterator[tuple[int, Scores | Written | Exception]]:
        with torch.inference_mode(), devices.attention_for_any_shape(self.device):
            yield from run_jobs(self.encoder, jobs, self.path.run, self.writer.run)
