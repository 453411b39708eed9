"""The public toolkit for model backends. Ours are written with nothing else."""

from typing import TYPE_CHECKING

from curatedecide.backend.batching import Batcher, give_way
from curatedecide.backend.calls import MAX_REPLY_BYTES, TOO_LARGE, Caller, TemplateArguments, status_error
from curatedecide.backend.embeddings import RemoteEmbedder, ServerEmbedder, embeddings_from_reply
from curatedecide.backend.hub import fetch_model_file, limit_hub_timeouts, weights_identity
from curatedecide.backend.letters import LetterScorer
from curatedecide.backend.picks import Picker, pick_from_reply
from curatedecide.backend.pieces import in_pieces, whole_vectors
from curatedecide.backend.prompt import Prompt
from curatedecide.backend.reads import Read, run_jobs, score_reads
from curatedecide.backend.replies import (
    NO_VALUE,
    Json,
    answer_tokens,
    collapsed,
    hosted_answer_tokens,
    refuse_non_answer,
    reply_usage,
    resolve_bounds,
    scores_from_top,
    top_list,
    with_label_mass,
)
from curatedecide.backend.reranking import Reranker, ServerReranker
from curatedecide.backend.servers import Server, parse_servers
from curatedecide.backend.tokens import LabelTokens, PromptEncoder, Tokens
from curatedecide.backend.writing import Writing, Written, proposed, question_text, written_from_reply
from curatedecide.concurrency.backlog import Backlog
from curatedecide.concurrency.merging import Merger
from curatedecide.concurrency.processes import ProcessLock
from curatedecide.lazy import lazy_names
from curatedecide.members.embedder import EmbeddingSettings, TextKind
from curatedecide.members.model import Model
from curatedecide.members.unreadable import is_unreadable, unreadable_error
from curatedecide.members.usage import CHARACTERS_PER_TOKEN
from curatedecide.members.written import as_proposal
from curatedecide.secrets import scrubbed, without_credentials
from curatedecide.stats.parallel import usable_cores

if TYPE_CHECKING:
    from curatedecide.backend.http import JsonClient
else:
    __getattr__ = lazy_names(__name__, {"http": "JsonClient"})

__all__ = [
    "CHARACTERS_PER_TOKEN", "MAX_REPLY_BYTES", "NO_VALUE", "TOO_LARGE", "Backlog", "Batcher", "Caller",
    "EmbeddingSettings", "Json", "JsonClient", "LabelTokens", "LetterScorer", "Merger", "Model", "Picker",
    "ProcessLock", "Prompt", "PromptEncoder", "Read", "RemoteEmbedder", "Reranker", "Server", "ServerEmbedder",
    "ServerReranker", "TemplateArguments", "TextKind", "Tokens", "Writing", "Written", "answer_tokens", "as_proposal",
    "collapsed", "embeddings_from_reply", "fetch_model_file", "give_way", "hosted_answer_tokens", "in_pieces",
    "is_unreadable", "limit_hub_timeouts", "parse_servers", "pick_from_reply", "proposed", "question_text",
    "refuse_non_answer", "reply_usage", "resolve_bounds", "run_jobs", "score_reads", "scores_from_top", "scrubbed",
    "status_error", "top_list", "unreadable_error", "usable_cores", "weights_identity", "whole_vectors",
    "with_label_mass", "without_credentials", "written_from_reply",
]  # fmt: skip
