"""Models that sentence-transformers runs: cross-encoders, and embedders that need more than pooling."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import PreTrainedTokenizerBase

from curatedecide import BackendSettings, Scores, Usage
from curatedecide.backend import (
    CHARACTERS_PER_TOKEN,
    TextKind,
    give_way,
    in_pieces,
    is_unreadable,
    unreadable_error,
    whole_vectors,
)
from curatedecide.errors import MemberError
from curatedecide_transformers.embedding_jobs import Engine
from curatedecide_transformers.kinds import declared, refuse_wrong_kind
from curatedecide_transformers.loading import bars_only_in_a_terminal, choose_device, choose_dtype, fetch_optional_files
from curatedecide_transformers.plain import give_way_between_layers

# A piece of a long text has this many characters for each token that the model reads, so that it fits.
SAFE_CHARACTERS_PER_TOKEN = 3


def _load(kind: Any, model: str, settings: BackendSettings) -> Any:
    fetch_optional_files(model, "config_sentence_transformers.json", "tokenizer_config.json")
    for module in declared(model, "modules.json"):
        filename = "sentence_bert_config.json" if module["type"].endswith("Transformer") else "config.json"
        # Normalize has no settings, and so no file.
        if not module["type"].endswith("Normalize"):
            fetch_optional_files(model, str(PurePosixPath(module["path"], filename)))
    folder = Path(model).expanduser()
    with bars_only_in_a_terminal():
        network = kind(
            str(folder) if folder.is_dir() else model, device=str(choose_device(settings)), trust_remote_code=False
        )
    give_way_between_layers(network)
    return network.to(getattr(torch, choose_dtype(settings)))


class SentenceEngine(Engine):
    def __init__(self, model: str, settings: BackendSettings) -> None:
        self.network = _load(SentenceTransformer, model, settings)
        tokenizer = getattr(self.network, "tokenizer", None)
        self.tokenizer = tokenizer if isinstance(tokenizer, PreTrainedTokenizerBase) else None
        self.longest = int(min(self.network.max_seq_length or 512, 8_192)) * SAFE_CHARACTERS_PER_TOKEN

    def encode(self, texts: list[str], kind: TextKind) -> tuple[Any, list[int]]:
        owners, pieces = in_pieces(texts, self.longest)
        encode = self.network.encode_query if kind == "query" else self.network.encode_document
        vectors = whole_vectors(encode(pieces, show_progress_bar=False), owners, list(map(len, pieces)))
        return vectors, [len(text) // CHARACTERS_PER_TOKEN + 1 for text in texts]


class RerankingEngine:
    def __init__(self, name: str, model: str, settings: BackendSettings) -> None:
        refuse_wrong_kind(name, model)
        self.name, self.network = name, _load(CrossEncoder, model, settings)
        if self.network.num_labels != 1:
            raise MemberError(name, "is a classifier with several labels, and not a reranker")

    def __call__(self, jobs: Sequence[tuple[str, list[str]]]) -> Iterator[tuple[int, Scores | Exception]]:
        for index, (query, documents) in enumerate(jobs):
            give_way()
            question, *lost = (is_unreadable(self.network.tokenizer, text) for text in (query, *documents))
            if error := unreadable_error(self.name, question, documents, lost):
                yield index, error
                continue
            pairs = [(query, document) for document in documents]
            odds = self.network.predict(pairs, activation_fn=torch.nn.Identity(), show_progress_bar=False)
            tokens = sum(len(query) + len(document) for document in documents) // CHARACTERS_PER_TOKEN
            yield index, Scores(odds.tolist(), usage=Usage(1, tokens))
