"""`litellm:` and `litellm-embed:` members."""

from curatedecide_litellm.embedder import LiteLLMEmbedder
from curatedecide_litellm.scorer import LiteLLMScorer

__all__ = ["LiteLLMEmbedder", "LiteLLMScorer"]
