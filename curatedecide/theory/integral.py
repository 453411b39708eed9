"""Exact Plackett–Luce composition in polynomial time.

Option i arrives at a time that is exponential with rate a_i, and the shortlist S is the first k arrivals.
With t the time of arrival k + 1, and 1/B = ∫ exp(−sB) ds for the decider's total weight B,

    P(pick x) = b_x ∫∫ Σ_{S∋x} (Σ_{j∉S} a_j) Π_{j∉S} exp(−a_j t) Π_{i∈S} (1 − exp(−a_i t)) exp(−b_i s) dt ds.

The sum is a coefficient of a product of m linear polynomials, and has no negative terms. The trapezoid
rule in log t and log s converges exponentially; the grids below leave an error under 1e-10.
"""

import numpy as np

from curatedecide.stats.arrays import CHUNK, Floats, Integers, log_sum_exp

S_STEP = 0.33
# In log units: beyond these, exp(−x) is 0 and x is negligible, to the accuracy that is kept.
HIGH, LOW = 3.4, -27.0
# Options whose decider log-weights are this far apart never compete.
TIER_GAP = 30.0
NEGLIGIBLE = 1e-13
# Nodes in one sweep: few enough that the running product stays in the processor's cache.
SWEEP_NUMBERS = 1 << 15


def pick_chances(curator: Floats, decider: Floats, k: int, wanted: Integers) -> Floats:
    """The chance that each wanted option is picked, from one question's finite log-weights; k < m."""
    curator = np.minimum(curator - np.sort(curator)[-k - 1], 60.0)
    possible = curator > LOW - HIGH - np.log(len(curator))
    is_wanted = np.zeros(len(curator), bool)
    is_wanted[wanted] = True
    first = np.flatnonzero(possible & is_wanted)
    chances = np.zeros(len(curator))
    if len(first):
        order = np.concatenate([first, np.flatnonzero(possible & ~is_wanted)])
        exposure, t_step = _times(np.exp(curator[order]), k)
        decay, weights = _decider_nodes(decider[order], len(first))
        per_node = k * exposure.shape[1]
        step = max(1, min(SWEEP_NUMBERS // per_node, 4 * CHUNK // (per_node * len(first))))
        for start in range(0, decay.shape[1], step):
            nodes = slice(start, start + step)
            sums = _sums_over_shortlists(exposure, decay[:, nodes], k, len(first))
            chances[first] += t_step * (sums * weights[:, nodes]).sum(1)
    return chances[wanted]


def _times(rates: Floats, k: int) -> tuple[Floats, float]:
    """(m, T): rate × time at the nodes where arrival k + 1 can fall, and the step between them."""
    step = min(0.25, 0.55 / np.sqrt(k + 1))
    times = np.exp(np.arange(LOW - np.log(len(rates)), HIGH + 0.5, step))
    exposure = rates[:, None] * times
    # Chernoff bounds on the number that have arrived, and on the number that have not.
    arrived = -np.expm1(-exposure)
    sure = np.argsort(-rates)[:k]
    early = np.minimum(_tail(arrived.sum(0), k + 1), np.delete(arrived, sure, 0).sum(0))
    late = _tail(np.exp(-exposure).sum(0), len(rates) - k)
    too_few = np.exp(-arrived.sum(0) + k + k * np.log(arrived.sum(0) / k))
    late = np.where(arrived.sum(0) > k, np.minimum(late, too_few), late)
    return exposure[:, (early > NEGLIGIBLE) & (late > NEGLIGIBLE)], step


def _tail(mean: Floats, count: int) -> Floats:
    """An upper bound on P(at least `count` of some independent events), from their expected number."""
    ratio = np.clip(mean / count, 1e-300, 1.0)
    bound: Floats = np.exp(count * (1 - ratio + np.log(ratio)))
    return bound


def _decider_nodes(log_weights: Floats, wanted: int) -> tuple[Floats, Floats]:
    """exp(−b_i s) for each option and node, and each wanted option's quadrature weight there."""
    ranked = np.sort(log_weights)
    tiers = np.searchsorted(ranked[1:][np.diff(ranked) > TIER_GAP], log_weights, "right")
    decays, weights = [], []
    for tier in np.unique(tiers[:wanted]):
        inside = tiers == tier
        own = log_weights[:wanted][inside[:wanted]]
        if inside.sum() == 1:
            nodes, widths = np.array([-np.inf]), -own
        else:
            # Below the first node every exp(−b_i s) is all but 1, so one node at s = 0 carries that whole tail.
            start = max(LOW / 2 - log_sum_exp(log_weights[inside])[0], LOW - own.max())
            grid = np.arange(start, HIGH + S_STEP - own.min(), S_STEP)
            nodes = np.append(-np.inf, grid)
            widths = np.append(start - np.log(np.expm1(S_STEP)), grid) + np.log(S_STEP)
        decay = np.exp(-np.exp(np.minimum(log_weights[:, None] + nodes, 10.0)))
        decays.append(np.where(inside[:, None], decay, (tiers < tier)[:, None]))
        exponents: Floats = np.minimum(log_weights[:wanted, None] + widths, 10.0)
        weights.append(inside[:wanted, None] * np.exp(exponents))
    return np.concatenate(decays, 1), np.concatenate(weights, 1)


def _sums_over_shortlists(exposure: Floats, decay: Floats, k: int, wanted: int) -> Floats:
    """(wanted, S): the integrand for each of the first options, summed over the nodes in t."""
    out, arrived = np.exp(-exposure), -np.expm1(-exposure)
    next_in = exposure * out

    def times_option(product: Floats, option: int) -> Floats:
        # product[0] has the coefficients by shortlist size; product[1], those with arrival k + 1 named.
        grown: Floats = product * out[option, :, None]
        grown[:, 1:] += product[:, :-1] * (arrived[option, :, None] * decay[option])
        grown[1] += product[0] * next_in[option, :, None]
        return grown

    one = np.zeros((2, k, exposure.shape[1], decay.shape[1]))
    one[0, 0] = 1
    after, suffixes = one, []
    for option in range(len(exposure) - 1, -1, -1):
        if option < wanted:
            suffixes.append(after)
        after = times_option(after, option)
    before, sums = one, np.empty((wanted, decay.shape[1]))
    for option in range(wanted):
        others = np.einsum("dkts,dkts->ts", before, suffixes.pop()[::-1, ::-1])
        sums[option] = arrived[option] @ others * decay[option]
        before = times_option(before, option)
    return sums
