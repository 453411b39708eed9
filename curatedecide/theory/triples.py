"""Exact Plackett–Luce composition for shortlists of three, the paper's size, in m² steps for each model.

A shortlist that holds the answer x is a pair i, j of other options, so each side of a team is an m × m matrix. Let a
be the curator's weights, r their total, and r_i and r_ij what is left of it without those options. Then

    P(i, then j, then x)      = a_j · a_x a_i / (r r_i) / r_ij
    P(i and x, and then j)    = a_j · a_x a_i / (r r_ix) · (1 / r_i + 1 / r_x)

and over the ordered pairs these cover all six orders. The decider picks x with the chance b_x / (b_x + b_i + b_j).
"""

from itertools import product

import numpy as np

from curatedecide.stats.arrays import Floats, Integers, chunks, row_products

# In log units. A larger lead changes no chance by as much as rounding does.
SURE_LEAD = 60.0
# Blocks that are this much smaller than the usual chunk stay in the processor's cache.
CACHE_FACTOR = 16


def first_option_chances(log_weights: Floats) -> Floats:
    """(n, curator, decider): the chance that option 0 is picked, from finite log-weights (n, models, m); m > 3."""
    count, models, m = log_weights.shape
    ranked = np.argsort(-log_weights, -1)
    a = _weights(log_weights - np.take_along_axis(log_weights, ranked[..., 3:4], -1))
    b = _weights(log_weights[..., 1:] - log_weights[..., :1])
    after_one, (by_i, by_j) = _weight_left(a, ranked[..., :2])
    after_x = (by_i[..., 1:, :] @ by_j[..., :1])[..., 0]
    both = a[..., :1] * a[..., 1:] / a.sum(-1, keepdims=True)
    x_last, j_last = both / after_one[..., 1:], both / after_x * (1 / after_one[..., 1:] + 1 / after_one[..., :1])
    # A matrix product makes a table of sums several times as fast as broadcasting does.
    a, by_i, by_j = a[..., 1:], by_i[..., 1:, :], by_j[..., 1:]
    b_by_i, b_by_j = np.stack([1 + b, np.ones_like(b)], -1), np.stack([np.ones_like(b), b], -2)

    chances, others = np.zeros((count, models, models)), np.arange(m - 1)
    for rows, i in product(chunks(count, CACHE_FACTOR * models * m * m), chunks(m - 1, CACHE_FACTOR * models * m)):
        kept = by_i[rows, :, i] @ by_j[rows]
        np.divide(x_last[rows, :, i, None], kept, out=kept)
        kept += j_last[rows, :, i, None]
        kept *= a[rows, :, None]
        picked = b_by_i[rows, :, i] @ b_by_j[rows]
        np.divide(1, picked, out=picked)
        picked[..., others[i] - i.start, others[i]] = 0
        chances[rows] += row_products(kept.reshape(len(kept), models, -1), picked.reshape(len(kept), models, -1))
    return chances


def _weights(log_weights: Floats) -> Floats:
    weights: Floats = np.exp(log_weights.clip(-SURE_LEAD, SURE_LEAD))
    return weights


def _weight_left(weights: Floats, top_two: Integers) -> tuple[Floats, tuple[Floats, Floats]]:
    """r_i, and two matrices whose product is r_ij.

    Subtracting from the total cancels when a model is confident, so the two largest weights are only ever added.
    """
    is_other = np.arange(weights.shape[-1]) != top_two[..., None]
    top = np.take_along_axis(weights, top_two, -1)[..., None] * is_other
    small = (weights * is_other.all(-2))[..., None, :]
    small_left, ones = small.sum(-1, keepdims=True) - small, np.ones_like(small)
    by_i, by_j = np.concatenate([small_left, ones, top], -2), np.concatenate([ones, -small, is_other], -2)
    return top.sum(-2) + small_left[..., 0, :], (np.ascontiguousarray(by_i.swapaxes(-1, -2)), by_j)
