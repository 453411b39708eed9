"""What a sentence-transformers model says of how to use it."""

from typing import Literal, NamedTuple

from curatedecide.backend import TextKind
from curatedecide_transformers.kinds import declared

type Pooling = Literal["mean", "cls", "lasttoken"]

_POOLINGS: dict[str, Pooling] = {
    "mean": "mean",
    "mean_tokens": "mean",
    "cls": "cls",
    "cls_token": "cls",
    "lasttoken": "lasttoken",
}


class Recipe(NamedTuple):
    pooling: Pooling
    prefixes: dict[TextKind, str]
    most_tokens: float


def pooling_recipe(model: str) -> Recipe | None:
    """None for a model that needs more than an encoder and one of the usual poolings."""
    steps = {step["type"].rpartition(".")[2] for step in declared(model, "modules.json")}
    pooling = declared(model, "1_Pooling/config.json") or ({} if steps else {"pooling_mode": "mean"})
    flags = [flag for flag, value in pooling.items() if flag.startswith("pooling_mode_") and value is True]
    mode = "+".join(flag.removeprefix("pooling_mode_") for flag in flags) or str(pooling.get("pooling_mode"))
    reading = declared(model, "sentence_bert_config.json")
    if (
        mode not in _POOLINGS
        or not steps <= {"Transformer", "Pooling", "Normalize"}
        or not pooling.get("include_prompt", True)
        or reading.get("do_lower_case")
        or declared(model, "config.json").get("is_encoder_decoder")
    ):
        return None
    # Read even where `max_seq_length` is set, so that a partial cache is an error on the torch path too.
    tokenizer_config = declared(model, "tokenizer_config.json")
    prompts = declared(model, "config_sentence_transformers.json").get("prompts") or {}
    return Recipe(
        _POOLINGS[mode],
        {"query": prompts.get("query", ""), "document": prompts.get("document", prompts.get("passage", ""))},
        reading.get("max_seq_length") or tokenizer_config.get("model_max_length") or float("inf"),
    )
