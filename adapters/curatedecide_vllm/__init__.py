"""`vllm:` members: a vLLM server, which needs no vllm package, or vLLM in this process."""

from curatedecide import BackendSettings, Scorer
from curatedecide_vllm.in_process import VllmScorer
from curatedecide_vllm.server import VllmServerScorer


def open_scorer(target: str, settings: BackendSettings) -> Scorer:
    """`NAME@URL[,URL...]` is a server and its replicas; `NAME` is this process."""
    model, at, urls = target.partition("@")
    return VllmServerScorer(model, urls, settings) if at else VllmScorer(model, settings)


__all__ = ["VllmScorer", "VllmServerScorer", "open_scorer"]
