"""Stop once the likeliest option leads the next by some log-odds."""

import numpy as np

from curatedecide.policy.rule_kinds import Stopper

RULE = Stopper(
    signal=lambda belief: np.diff(np.sort(belief)[:, -2:])[:, 0],
    # It ends a vote that the rest could not overturn. A gate serves a fitted team better.
    settings_to_try=np.empty(0),
    explain=lambda margin: f"one answer leads by {margin:g}",
)
