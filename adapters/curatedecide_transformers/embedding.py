"""Which runtime and precision an embedding model gets. A CPU needs no torch for the common encoders."""

from importlib.util import find_spec
from typing import Any

from curatedecide import BackendSettings
from curatedecide.backend import EmbeddingSettings, fetch_model_file
from curatedecide.errors import MemberError, require_extra
from curatedecide_transformers.embedding_jobs import Engine
from curatedecide_transformers.kinds import declared, refuse_wrong_kind
from curatedecide_transformers.recipe import Recipe, pooling_recipe

ONNX_MODULES = ("onnxruntime", "onnx", "safetensors", "tokenizers")
# `python -m evals.routing_speed` shows that 8 bits cost each of these under 0.2 points.
INT8_BY_DEFAULT = frozenset(
    (
        "intfloat/e5-small-v2",
        "sentence-transformers/all-MiniLM-L6-v2",
        "sentence-transformers/all-mpnet-base-v2",
    )
)


class LocalEmbeddingSettings(EmbeddingSettings):
    """`int8` multiplies in 8 bits on a CPU. By default only the models for which that was measured do."""

    int8: bool | None = None


def suits_onnx(settings: BackendSettings) -> bool:
    if settings.dtype not in (None, "float32") or not all(map(find_spec, ONNX_MODULES)):
        return False
    if settings.device not in (None, "auto"):
        return settings.device == "cpu"
    if find_spec("torch") is None:
        return True
    import torch

    return not torch.cuda.is_available()


def prefers_int8(model: str, settings: BackendSettings) -> bool:
    own = LocalEmbeddingSettings.read(settings)
    # A fixed scale asks for the plain cosine, as old team files do.
    by_default = model in INT8_BY_DEFAULT and own.dtype is None and own.scale is None
    return by_default if own.int8 is None else own.int8


def embedding_engine(name: str, model: str, settings: BackendSettings) -> Engine:
    refuse_wrong_kind(name, model)
    recipe, int8 = pooling_recipe(model), prefers_int8(model, settings)
    if suits_onnx(settings):
        if recipe and (engine := _on_onnx(model, recipe, int8=int8)):
            return engine
        if int8:
            raise MemberError(name, "cannot run in 8 bits, as only BERT, RoBERTa and MPNet can; set int8=False")
    require_extra("local", "torch", "transformers", "sentence_transformers")
    return _on_torch(model, recipe, settings)


def _token_text(token: Any) -> Any:
    return token.get("content") if isinstance(token, dict) else token


def _on_onnx(model: str, recipe: Recipe, *, int8: bool) -> Engine | None:
    from tokenizers import Tokenizer

    from curatedecide_transformers.bert_weights import BertWeights, covers
    from curatedecide_transformers.onnx_encoder import OnnxEncoder
    from curatedecide_transformers.pooled_embedding import PooledEngine, TextTokenizer

    config, reading = declared(model, "config.json"), declared(model, "tokenizer_config.json")
    if not (covers(config) and (vocabulary := fetch_model_file(model, "tokenizer.json"))):
        return None
    tokenizer = Tokenizer.from_file(str(vocabulary))
    # Where a model's two tokenizer files disagree, transformers knows which one counts.
    lowers = getattr(tokenizer.normalizer, "lowercase", None)
    is_agreed = lowers is None or lowers == reading.get("do_lower_case", lowers)
    if not (is_agreed and (weights := fetch_model_file(model, "model.safetensors"))):
        return None
    unknown = getattr(tokenizer.model, "unk_token", None) or _token_text(reading.get("unk_token")) or "<unk>"
    encoder = OnnxEncoder(BertWeights(config, weights), recipe.pooling, int8=int8)
    return PooledEngine(recipe, TextTokenizer(tokenizer, unknown), encoder)


def _on_torch(model: str, recipe: Recipe | None, settings: BackendSettings) -> Engine:
    if recipe:
        from transformers import AutoTokenizer

        from curatedecide_transformers.loading import pretrained
        from curatedecide_transformers.pooled_embedding import PooledEngine, TextTokenizer
        from curatedecide_transformers.torch_encoder import TorchEncoder

        if (tokenizer := pretrained(AutoTokenizer, model)).is_fast:
            reader = TextTokenizer(tokenizer.backend_tokenizer, tokenizer.unk_token)
            return PooledEngine(recipe, reader, TorchEncoder(model, recipe.pooling, settings))
    from curatedecide_transformers.sentence_models import SentenceEngine

    return SentenceEngine(model, settings)
