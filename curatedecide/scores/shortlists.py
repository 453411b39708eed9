"""Scores from asking a model again, about only some of a question's options."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from curatedecide.scores.columns import numbered, padded, usage_of
from curatedecide.stats.arrays import Flags, Floats, Integers, log_softmax
from curatedecide.stats.hashing import Keys, mixed, text_keys


def option_keys(indices: Integers) -> Keys:
    """A set of options has the sum of these as its key. Padding, -1, adds nothing."""
    return np.where(indices < 0, np.uint64(0), mixed(indices))


@dataclass(frozen=True)
class Shortlists:
    """One model's scores from being asked again. Rows are in order of `keys`, and options in rising order."""

    keys: Keys
    sizes: Integers
    logprobs: Floats
    usage: Floats

    def find(self, question_keys: Keys, shown: Flags) -> Integers:
        """The row for each question and set of options, or -1."""
        wanted = question_keys + np.einsum("qo,o->q", shown, option_keys(np.arange(shown.shape[1])))
        rows = np.searchsorted(self.keys, wanted).clip(max=len(self.keys) - 1)
        matches: Integers = np.where(self.keys[rows] == wanted, rows, -1)
        return matches


def assemble_shortlists(rows: pa.Table) -> dict[str, Shortlists]:
    if not len(rows):
        return {}
    (ids, question), (models, model) = numbered(rows["question_id"]), numbered(rows["model"])
    shown = padded(rows["shown"], -1).astype(np.int64)
    keys = text_keys(ids)[question] + option_keys(shown).sum(1, dtype=np.uint64)
    logprobs, usage = log_softmax(padded(rows["logprobs"], -np.inf)), usage_of(rows)
    found = {}
    for index, name in enumerate(models):
        own = np.flatnonzero(model == index)
        own = own[np.unique(keys[own], return_index=True)[1]]
        found[name] = Shortlists(keys[own], (shown[own] >= 0).sum(1), logprobs[own], usage[own])
    return found
