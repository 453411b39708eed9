"""From what a user passes as a member, be it a spec, a scorer, a function or a framework's model, to a scorer."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any

from curatedecide.errors import ConfigError, reported_as
from curatedecide.members.embedder import Embedder
from curatedecide.members.embedding_scorer import EmbeddingScorer
from curatedecide.members.functions import FunctionScorer
from curatedecide.members.person import HUMAN, Person
from curatedecide.members.samples import sampled, split_sample
from curatedecide.members.scorer import Scorer
from curatedecide.members.settings import BackendSettings
from curatedecide.secrets import without_credentials


@cache
def _plugins(group: str) -> EntryPoints:
    return entry_points(group=f"curatedecide.{group}")


def is_spec(name: str) -> bool:
    scheme, colon, _ = name.partition(":")
    # A numbered name stands for a second member that the spec alone does not tell from the first.
    return name == HUMAN or (bool(colon) and scheme in _plugins("scorers").names and not re.search(r" #\d+$", name))


def load_scorer(spec: str, settings: BackendSettings | Mapping[str, Any] | None = None) -> Scorer:
    """The scorer for a spec such as `hf:google/flan-t5-base`. Nothing is loaded or contacted yet."""
    with reported_as(ConfigError, "backend settings"):
        checked = BackendSettings.model_validate(settings or {})
    scorer = as_scorer(spec, checked)
    checked.refuse_unknown([scorer.settings])
    return scorer


def _open(spec: str, settings: BackendSettings) -> Scorer | Embedder:
    if spec == HUMAN:
        return Person()
    scheme, _, target = spec.partition(":")
    if not is_spec(spec) or not target.strip():
        forms = ", ".join(f"{name}:NAME" for name in sorted(_plugins("scorers").names))
        raise ConfigError(f"{without_credentials(spec)!r} is not a model spec; use one of {forms}")
    model: Scorer | Embedder = _plugins("scorers")[scheme].load()(target, settings)
    return model


def as_scorer(member: object, settings: BackendSettings) -> Scorer:
    if isinstance(member, str):
        if (sample := split_sample(member))[1] > 1:
            return sampled(as_scorer(sample[0], settings), sample[1])
        member = _open(member, settings)
    if isinstance(member, Scorer):
        return member
    if isinstance(member, Embedder):
        return EmbeddingScorer(member, settings)
    # A plugin is named after the package whose objects it takes, so no other is imported.
    packages = {kind.__module__.partition(".")[0] for kind in type(member).__mro__}
    for plugin in _plugins("members"):
        if plugin.name in packages:
            scorer: Scorer = plugin.load()(member, settings)
            return scorer
    if callable(member):
        return FunctionScorer(member)
    raise ConfigError(
        f"a {type(member).__name__} cannot be a member; give a spec, a Scorer, a function or a chat model"
    )
