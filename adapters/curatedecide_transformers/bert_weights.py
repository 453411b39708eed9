"""The weights of BERT, RoBERTa, XLM-RoBERTa and MPNet, read without torch."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

type Array = NDArray[np.float32]

# The tests check each against sentence-transformers.
FAMILIES = frozenset(("bert", "mpnet", "roberta", "xlm-roberta"))
# A graph is one protobuf message, which holds 2 GB.
MOST_LAYER_WEIGHTS = 450_000_000
_OTHER_NAMES = (
    (r"^(bert|mpnet|roberta)\.", ""),
    (r"\.gamma$", ".weight"),
    (r"\.beta$", ".bias"),
    (r"attn\.q\.", "self.query."),
    (r"attn\.k\.", "self.key."),
    (r"attn\.v\.", "self.value."),
    (r"attn\.o\.", "output.dense."),
    (r"attention\.LayerNorm", "attention.output.LayerNorm"),
)


def covers(config: Mapping[str, Any]) -> bool:
    if config.get("model_type") not in FAMILIES or config.get("is_decoder") or config.get("auto_map"):
        return False
    width = config["hidden_size"]
    return bool(
        config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and config["num_hidden_layers"] * width * (4 * width + 2 * config["intermediate_size"]) <= MOST_LAYER_WEIGHTS
    )


def _berts_name(name: str) -> str:
    for pattern, replacement in _OTHER_NAMES:
        name = re.sub(pattern, replacement, name)
    return name


class Affine(NamedTuple):
    weight: Array
    bias: Array


class Layer(NamedTuple):
    query_key_value: Affine
    attention_out: Affine
    attention_norm: Affine
    up: Affine
    down: Affine
    norm: Affine


class BertWeights:
    """Layers are read one at a time, when they are wanted. A missing weight raises `LookupError`."""

    def __init__(self, config: Mapping[str, Any], file: Path) -> None:
        self._file, self._depth = file, config["num_hidden_layers"]
        with safe_open(file, "numpy") as opened:
            self._names = {_berts_name(name): name for name in opened.keys()}  # noqa: SIM118
        self.heads, self.epsilon = config["num_attention_heads"], config.get("layer_norm_eps", 1e-12)
        self.has_position_bias = config["model_type"] == "mpnet"
        self.first_norm = self._affine("embeddings.LayerNorm")
        self._words = self._read("embeddings.word_embeddings.weight")
        # All but BERT count positions from just after the padding token's number.
        first = 0 if config["model_type"] == "bert" else config.get("pad_token_id", 1) + 1
        self._positions = self._read("embeddings.position_embeddings.weight")[first:]
        if self.has_position_bias:
            self._bias_by_bucket = self._read("encoder.relative_attention_bias.weight").T
        else:
            self._positions += self._read("embeddings.token_type_embeddings.weight")[0]

    @property
    def most_tokens(self) -> int:
        return len(self._positions)

    def _read(self, name: str) -> Array:
        if name not in self._names:
            raise LookupError(f"its weights lack {name}")
        with safe_open(self._file, "numpy") as opened:
            return np.asarray(opened.get_tensor(self._names[name]), np.float32)

    def _affine(self, name: str) -> Affine:
        return Affine(self._read(f"{name}.weight"), self._read(f"{name}.bias"))

    def layers(self) -> Iterator[Layer]:
        rest = "attention.output.dense attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm"
        for layer in (f"encoder.layer.{number}" for number in range(self._depth)):
            three = [self._affine(f"{layer}.attention.self.{part}") for part in ("query", "key", "value")]
            together = Affine(*map(np.concatenate, zip(*three, strict=True)))
            yield Layer(together, *(self._affine(f"{layer}.{part}") for part in rest.split()))

    def inputs(self, tokens: list[list[int]]) -> dict[str, NDArray[Any]]:
        """For texts of one length. The table of words is an input too, so that no session keeps a copy of it."""
        length = len(tokens[0])
        inputs: dict[str, NDArray[Any]] = {"tokens": np.array(tokens, np.int64)}
        inputs |= {"words": self._words, "positions": self._positions[:length]}
        if self.has_position_bias:
            inputs["position_bias"] = self._bias_by_bucket.take(_distance_buckets(length), 1)[None]
        return inputs


def _distance_buckets(length: int) -> NDArray[np.int64]:
    """MPNet's: 16 for each direction, of which 8 are exact and 8 widen by √2 each."""
    offsets = np.arange(length) - np.arange(length)[:, None]
    starts = np.append(np.arange(1, 8), 8 * 2 ** (np.arange(8) / 2))
    buckets: NDArray[np.int64] = 16 * (offsets > 0) + np.searchsorted(starts, abs(offsets), "right")
    return buckets
