"""The papers' mathematics: arrays in, arrays out, no I/O."""

from typing import TYPE_CHECKING

from curatedecide.lazy import lazy_names
from curatedecide.stats.intervals import Estimate, Undefined

if TYPE_CHECKING:
    from curatedecide.theory.agent import Agent
    from curatedecide.theory.alignment import best_composition, misalignment_types, swap
    from curatedecide.theory.chains import chain, simulate_chain
    from curatedecide.theory.composition import (
        complementarity,
        compose,
        diversity_gain,
        expected_utility,
        pair_accuracies,
    )
    from curatedecide.theory.estimates import Record, error_correlation, fit_scale
    from curatedecide.theory.explicit import RankingDistribution
    from curatedecide.theory.mallows import Mallows
    from curatedecide.theory.plackett_luce import PlackettLuce
    from curatedecide.theory.signal_detection import Observer, simulate_pair
    from curatedecide.theory.threshold import exact_rho_star, fit_selection, select_by_confidence
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "agent": "Agent",
            "alignment": "best_composition misalignment_types swap",
            "chains": "chain simulate_chain",
            "composition": "complementarity compose diversity_gain expected_utility pair_accuracies",
            "estimates": "Record error_correlation fit_scale",
            "explicit": "RankingDistribution",
            "mallows": "Mallows",
            "plackett_luce": "PlackettLuce",
            "signal_detection": "Observer simulate_pair",
            "threshold": "exact_rho_star fit_selection select_by_confidence",
        },
    )

__all__ = [
    "Agent", "Estimate", "Mallows", "Observer", "PlackettLuce", "RankingDistribution", "Record", "Undefined",
    "best_composition", "chain", "complementarity", "compose", "diversity_gain", "error_correlation",
    "exact_rho_star", "expected_utility", "fit_scale", "fit_selection", "misalignment_types",
    "pair_accuracies", "select_by_confidence", "simulate_chain", "simulate_pair", "swap",
]  # fmt: skip
