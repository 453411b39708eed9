"""What kind of model a name stands for. transformers will load nearly any as any other, and score at chance."""

import json
import re
from typing import Any

from curatedecide.backend import fetch_model_file
from curatedecide.errors import MemberError


def declared(model: str, file: str) -> Any:
    """One of the model's settings files, or nothing if it lacks it."""
    return json.loads(path.read_bytes()) if (path := fetch_model_file(model, file)) else {}


def adapted_model(model: str) -> str | None:
    """The model that a PEFT adapter changes. None for a model that is whole."""
    if declared(model, "config.json"):
        return None
    base: str | None = declared(model, "adapter_config.json").get("base_model_name_or_path")
    return base


def refuse_wrong_kind(name: str, model: str) -> None:
    """`name` is the spec, whose scheme says what the model is wanted for."""
    architecture = " ".join(declared(model, "config.json").get("architectures") or ())
    is_embedder = name.startswith("embed:")
    writes = re.search("ForCausalLM|LMHeadModel|LMModel|ForConditionalGeneration", architecture)
    if name.startswith("rerank:"):
        # With no trained head, sentence-transformers would make up a random one.
        if not (writes or "ForSequenceClassification" in architecture):
            raise MemberError(name, f"is not a cross-encoder; for an embedding model, use embed:{model}")
        return
    if not architecture or (writes and not is_embedder):
        return
    pools = any(step["type"].endswith("Pooling") for step in declared(model, "modules.json"))
    if re.search("Classification|ForQuestionAnswering|ForMultipleChoice", architecture) and not pools:
        problem = "is a cross-encoder or a classifier, which neither hf: nor embed: can run"
        raise MemberError(name, f"{problem}; for a reranker, use rerank:{model}")
    if is_embedder and writes and not pools:
        raise MemberError(name, f"is a language model that declares no pooling; use hf:{model}")
    if not is_embedder and (pools or "ForMaskedLM" in architecture):
        raise MemberError(name, f"cannot write text; for an embedding model, use embed:{model}")
