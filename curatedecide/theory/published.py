"""Paper 2's equations as published. They are reported, never decided with: see docs/theory.md.

a is an accuracy, e = 1 − a, d a metacognitive sensitivity and ρ the error correlation.
"""

from math import inf, pi, sqrt

from scipy.special import ndtr, ndtri

from curatedecide.stats.intervals import Undefined, Value


def rho_star(a_h: float, a_m: float) -> Value:
    """Eq. 7."""
    best, worst = max(a_h, a_m), min(a_h, a_m)
    if best >= 1:
        return Undefined("an agent is always right")
    return (1 - best) * (worst - best + best * worst) / ((1 - a_h) * (1 - a_m))


def team_accuracy(a_h: float, a_m: float, d_h: float, d_m: float, rho: float) -> float:
    """Eq. 8."""
    best = max(a_h, a_m)
    return best + (1 - best) * float(ndtr((min(d_h, d_m) - kappa(rho)) / sqrt(2)))


def kappa(rho: float) -> float:
    """Eq. 9."""
    return sqrt(2) * float(ndtri(low_confidence_share(rho))) if rho < 1 else inf


def selects_first(w_h: float, c_h: float, w_m: float, c_m: float) -> bool:
    """Eq. 10."""
    return w_h * c_h > w_m * c_m


def weights(d_h: float, d_m: float, rho: float) -> tuple[float, float] | Undefined:
    """Eq. 11."""
    square = d_h**2 + d_m**2 - 2 * rho * d_h * d_m
    if square <= 1e-15:
        return Undefined("the agents are identical, or neither's confidence says anything")
    return d_h / sqrt(square), d_m / sqrt(square)


def both_wrong(a_h: float, a_m: float, rho: float) -> float:
    """Eq. 12."""
    return (1 - a_h) * (1 - a_m) + rho * sqrt(a_h * (1 - a_h) * a_m * (1 - a_m))


def disagreement(a_h: float, a_m: float, rho: float) -> float:
    """Eq. 13."""
    return 2 - a_h - a_m - 2 * both_wrong(a_h, a_m, rho)


def selection_gain(p_disagree: float, p_select_right: float) -> float:
    """Eq. 14. This gain is over the agents' mean accuracy, not over the better agent's."""
    return p_disagree * (p_select_right - 0.5)


def low_confidence_share(rho: float) -> float:
    """Eq. 15."""
    return (1 + rho) / 2


def maximum_gain(a_h: float, a_m: float, d_h: float, d_m: float) -> float:
    """Eq. 16, which is Eq. 8's gain at ρ = 0."""
    return team_accuracy(a_h, a_m, d_h, d_m, 0.0) - max(a_h, a_m)


def gain_bounds(delta_d: float, e_star: float) -> tuple[float, float]:
    """Eq. 17: the lower and upper bound."""
    return delta_d / (2 * sqrt(pi) * sqrt(1 + delta_d**2)), sqrt(2 / pi) * sqrt(delta_d * e_star)


def variance_bound(e_star: float, d_h: float, d_m: float, rho: float, n: int) -> Value:
    """Eq. 18."""
    if min(d_h, d_m) == 0:
        return Undefined("an agent's confidence says nothing")
    return e_star * (1 - e_star) / n * (1 + rho * d_h * d_m / min(d_h, d_m) ** 2)


def accuracy_ceiling(a_h: float, a_m: float, rho: float, threshold: float) -> Value:
    """Eq. 19, with its ε, which the paper does not give, at its largest value of 0."""
    return max(a_h, a_m) if rho >= threshold else Undefined("the bound is stated only for ρ ≥ ρ*")


def rho_star_multiclass(binary: float, classes: float) -> Value:
    """Eq. 20."""
    return binary / sqrt(classes - 1) if classes > 1 else Undefined("there is only one class")


def rho_star_miscalibrated(threshold: float, epsilon: float) -> float:
    """Eq. 21."""
    return threshold * (1 - 2 * epsilon)
