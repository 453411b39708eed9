"""`hf:`, `embed:` and `rerank:` members: in this process, or for the last two, on a server."""

from curatedecide import BackendSettings, Embedder, Scorer
from curatedecide.backend import ServerEmbedder, ServerReranker
from curatedecide_transformers.scorers import TransformersEmbedder, TransformersReranker, TransformersScorer


def open_embedder(target: str, settings: BackendSettings) -> Embedder:
    model, at, rest = target.partition("@http")
    return ServerEmbedder(model, f"http{rest}", settings) if at else TransformersEmbedder(model, settings)


def open_reranker(target: str, settings: BackendSettings) -> Scorer:
    model, at, rest = target.partition("@http")
    return ServerReranker(model, f"http{rest}", settings) if at else TransformersReranker(model, settings)


__all__ = ["TransformersEmbedder", "TransformersReranker", "TransformersScorer"]
