"""Fitting the chance that a cut has kept the answer, which a team's confidence allows for."""

import numpy as np

from curatedecide.analysis.table_walk import TableWalk
from curatedecide.policy.policy import Policy
from curatedecide.policy.rule_kinds import Cutter
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Flags, Floats, count_true
from curatedecide.stats.pooling import fit_pool, pooled

# With these, the chance is the probability that the team gave the shortlist when it made the cut.
UNFITTED = np.array([0.0, 1.0, 0.0])


def with_recall_weights(policy: Policy, table: ScoreTable) -> Policy:
    """Each stage that answers after a cut gets a logistic regression, on the questions that end with it."""
    if not any(stage.rules_of(Cutter) for stage in policy.stages):
        return policy
    found: dict[int, list[tuple[Floats, Flags]]] = {}
    for paths in TableWalk(policy, table).ended():
        if paths.lost is not None:
            last = max(index for index, scores in enumerate(paths.scores) if scores is not None)
            was_cut = count_true(np.isfinite(paths.belief)) < count_true(paths.options)
            is_kept = np.isfinite(paths.belief[np.arange(len(paths.rows)), table.answers[paths.rows]])
            found.setdefault(last, []).append((paths.recall_features()[:, was_cut], is_kept[was_cut]))
    stages = list(policy.stages)
    for index, parts in found.items():
        features, is_kept = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
        if len(is_kept):
            stages[index] = stages[index].changed(recall_weights=_logistic_weights(features, is_kept))
    return policy.with_stages(stages)


def _logistic_weights(features: Floats, is_kept: Flags) -> tuple[float, ...]:
    """A pool over two outcomes, cut and kept. Its prior pulls towards the unfitted weights."""
    both = np.stack([np.zeros_like(features), features], 1)
    change = fit_pool(both, pooled(UNFITTED, both), is_kept.astype(np.int64)).weights
    return tuple(float(f"{weight:.5g}") for weight in UNFITTED + change)
