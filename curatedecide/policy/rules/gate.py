"""Stop once the likeliest option has at least some probability."""

import numpy as np

from curatedecide.policy.rule_kinds import Stopper
from curatedecide.stats.arrays import highest

RULE = Stopper(
    signal=lambda belief: np.exp(highest(belief)[:, 0]),
    # Evenly spaced in log-odds.
    settings_to_try=(1 / (1 + np.exp(-np.linspace(-3, 9, 241)))).round(6),
    explain=lambda gate: f"it is {gate:.1%} sure",
)
