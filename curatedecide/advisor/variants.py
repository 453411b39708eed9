"""Two-member policies beside the plain pool: every way to combine and cut, and shortlists that were really scored."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from curatedecide.advisor.pools import MAX_LAGS, Pools
from curatedecide.analysis.simulation import simulate
from curatedecide.analysis.table_walk import TableWalk
from curatedecide.policy.paths import Paths
from curatedecide.policy.policy import Policy
from curatedecide.policy.rule_kinds import Combiner, Cutter, rules
from curatedecide.policy.stage import ENDLESS_LAG, Stage
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.arrays import Floats, Integers, count_true
from curatedecide.stats.pooling import fit_pool

# On average, the options that tie for a shortlist's last places and get none.
MOST_SPARE_TIES = 0.25


class AskedAgain(NamedTuple):
    """A decider has scored this curator's top k on every question of the table."""

    curator: int
    decider: str
    k: int


def measured_shortlists(table: ScoreTable) -> list[AskedAgain]:
    found, few = [], table.take(np.arange(min(len(table), 20)))
    for (curator, first), second in product(enumerate(table.models), table.shortlists):
        if first in table.pickers:
            continue
        for k in np.unique(table.shortlists[second].sizes).tolist():
            policy = Policy(stages=(Stage(member=first, k=k), Stage(member=second)))
            if 1 < k < table.counts.max() + (second in table.deciders_only) and not any(
                simulate(policy, part).assumed.any() for part in (few, table)
            ):
                found.append(AskedAgain(curator, second, k))
    return found


def full_list_variants(pools: Pools, first: int, second: int, cuts: list[dict[str, float]]) -> Iterator[list[Policy]]:
    """Each other way to combine, at each trust. Cuts go with the pool, and with any way that ignores the curator."""
    curator = pools.stage([first])
    for name, combiner in rules(Combiner).items():
        decider = pools.stage([first, second] if name == "pool" else [second])
        is_cut = name == "pool" or not combiner.uses_earlier_members
        for cut in cuts if is_cut else [{}]:
            stages = [(curator.changed(**cut), decider.changed(trust=trust)) for trust in combiner.trusts_to_try]
            yield [Policy(stages=pair, combine=name) for pair in stages]


def cuts_to_try(pools: Pools, curator: int) -> list[dict[str, float]]:
    """Those that the curator really makes. Where many options tie, as beside a pick, a shortlist is drawn by lot."""
    belief, found = pools.held_out_belief(curator), []
    for name, cutter in rules(Cutter).items():
        for setting in cutter.settings_to_try(belief, pools.answers):
            cut = cutter.cut(setting, belief, belief, pools.table.options)
            if (count_true(cut.tied) - cut.places).clip(0).mean() <= MOST_SPARE_TIES:
                found.append({name: setting})
    return found


def _shortlisted(paths: Paths, table: ScoreTable, most: int) -> tuple[Floats, Floats, Integers]:
    """A pool's features, padding and answers, over only the options of the shortlists that held the answer."""
    answers = table.answers[paths.rows]
    rows = np.flatnonzero(paths.alive[np.arange(len(answers)), answers])
    columns = np.argsort(~paths.alive[rows], kind="stable")[:, :most].T
    alive = paths.alive[rows, columns]
    features = np.array([np.where(alive, own[rows, columns], 0.0) for own in paths.scores if own is not None])
    return features, np.where(alive, 0.0, -np.inf), (columns == answers[rows]).argmax(0)


def shortlist_variant(pools: Pools, asked: AskedAgain, between: Sequence[Stage] = ()) -> Policy | None:
    """A pool fitted on what the decider really said about the shortlists that held the answer.

    The stages `between` the curator and the decider see the full list.
    """
    table = pools.table
    # A cap on the lag would make ties, and so shortlists that were never scored.
    curator = pools.uncapped_stage(asked.curator).changed(k=asked.k, max_lag=ENDLESS_LAG)
    decider = Stage(member=asked.decider, max_lag=MAX_LAGS[0])
    ended = TableWalk(Policy(stages=(curator, *between, decider)), table).ended()
    asked_both = (paths for paths in ended if all(scores is not None for scores in paths.scores))
    # A member that only picks can add its pick to the shortlist.
    if not (parts := [_shortlisted(paths, table, asked.k + len(between) + 1) for paths in asked_both]):
        return None
    features, padding_mask, answers = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
    pool = fit_pool(features, padding_mask, answers)
    *earlier, own = (float(f"{weight:.5g}") for weight in pool.weights)
    # A model that is set against itself has only fitted noise.
    if not own or (asked.decider == curator.member and min(own, *earlier) < 0):
        return None
    return Policy(stages=(curator, *between, decider.changed(weight=own, earlier_weights=tuple(earlier))))
