"""Tiny random models of each family, with a tokenizer that is made here."""

import copy

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SIZES = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "initializer_range": 0.3,
}
GROUPED = SIZES | {"num_key_value_heads": 2, "head_dim": 8}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
SEQ2SEQ = {"d_model": 32, "decoder_start_token_id": 0}
T5 = SEQ2SEQ | {"d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}
BART = SEQ2SEQ | {
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
    "init_std": 0.3,
}
LONGROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}

FAST = {
    "llama": GROUPED,
    "qwen2": GROUPED | {"use_sliding_window": True, "sliding_window": 16, "max_window_layers": 1},
    "qwen3": GROUPED,
    "qwen3_moe": GROUPED | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "gemma": GROUPED,
    "gemma2": GROUPED | {"sliding_window": 16, "attn_logit_softcapping": 0.5, "final_logit_softcapping": 2.0},
    "gemma3_text": GROUPED
    | {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]},
    "mistral": GROUPED | {"sliding_window": 16},
    "mixtral": GROUPED | EXPERTS,
    "phi": SIZES,
    "phi3": SIZES | {"sliding_window": 16},
    "olmo2": SIZES,
    "granite": SIZES | {"logits_scaling": 3.0, "attention_multiplier": 0.2, "residual_multiplier": 0.5},
    "granitemoe": SIZES | EXPERTS | {"logits_scaling": 3.0},
    "gpt2": {
        "n_embd": 32,
        "n_positions": 2_048,
        "n_layer": 3,
        "n_head": 4,
        "initializer_range": 0.3,
        "scale_attn_by_inverse_layer_idx": True,
    },
    "t5": T5,
    "t5 gated": T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
}
PLAIN = {
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},
    "gpt_neox": SIZES,
    "llama dynamic": GROUPED | {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}},
    "phi3 longrope": SIZES | {"original_max_position_embeddings": 40, "rope_parameters": LONGROPE},
    "opt": SIZES | {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.3},
    "mamba": SIZES | {"state_size": 4},
    "rwkv": SIZES,
    "lfm2": GROUPED | {"layer_types": ["conv", "full_attention", "conv"]},
    "bart": BART,
    "umt5": T5,
}
# Padding would change their scores.
UNPADDED = {
    "bert": SIZES,
    "gemma3_text two-way": GROUPED | {"use_bidirectional_attention": True},
    "bigbird_pegasus": BART | {"block_size": 4, "num_random_blocks": 1},
}
TEMPLATE = (
    "{% for message in messages %}<|turn|>{{ message.role }}\n{{ message.content }}@@end\n{% endfor %}"
    "<|turn|>assistant\n{% if enable_thinking is not defined or enable_thinking %}<think>{% endif %}"
)


def tokenizer(template=TEMPLATE):
    """Bytes, in which only " A" and " B" are one token, so that other labels take two in the plain prompt."""
    pieces = ["<pad>", *sorted(pre_tokenizers.ByteLevel.alphabet()), "ĠA", "ĠB"]
    core = Tokenizer(models.BPE({piece: number for number, piece in enumerate(pieces)}, [("Ġ", "A"), ("Ġ", "B")]))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.add_special_tokens(["<|turn|>", "@@end"])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>", chat_template=template)


def build(family, seed=0, **changes):
    ids = {"vocab_size": 264, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
    settings = copy.deepcopy((FAST | PLAIN | UNPADDED)[family]) | ids | changes
    config = transformers.AutoConfig.for_model(family.split()[0], **settings)
    kind = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    torch.manual_seed(seed)
    return kind.from_config(config).eval().requires_grad_(False)


def save(folder, family, seed=0, **changes):
    network = build(family, seed, **changes)
    network.save_pretrained(folder)
    tokenizer(None if network.config.is_encoder_decoder else TEMPLATE).save_pretrained(folder)
    return str(folder)
