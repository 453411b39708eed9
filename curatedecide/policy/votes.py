"""How a team of proposers weighs its answers. The distinct answers so far are the options.

Option 0 stands for "none of these". A member that gave no answer picks it, and that is no vote.
"""

import numpy as np

from curatedecide.policy.paths import SMALLEST_CHANCE, Paths
from curatedecide.policy.program import Program
from curatedecide.stats.arrays import Flags, Floats, count_true, highest, log_softmax

NONE = 0
# Above rounding and far below any weight. Of answers that tie, it puts the one that was proposed first ahead.
HEAD_START = 1e-7


def proposed(flags: Flags) -> Flags:
    answers: Flags = flags & (np.arange(flags.shape[1]) != NONE)
    return answers


def count_votes(program: Program, index: int, paths: Paths, lags: Floats) -> None:
    """Take in the lags of a proposer or of the decider. `belief` is over the answers, and `outside` for none."""
    stage = program.stages[index]
    is_none = np.arange(lags.shape[1]) == NONE
    own = proposed(lags == 0).astype(np.float64) if stage.proposes else np.where(is_none, 0.0, lags + stage.max_lag)
    paths.scores = (*paths.scores, own)
    votes = np.array([one for one, earlier in zip(paths.scores, program.stages, strict=False) if earlier.proposes])
    answers: Flags = np.logical_or.reduce(votes)
    paths.keep(answers | (is_none & (count_true(answers) == 0)[:, None]))
    sums = np.einsum("s,sqo->qo", program.weights[index], np.array(paths.scores))
    whole = log_softmax(np.where(is_none, stage.none_weight, np.where(answers, sums, -np.inf)))
    paths.belief = log_softmax(np.where(paths.alive, sums, -np.inf))
    paths.ranking = paths.belief - HEAD_START * votes.argmax(0)
    paths.outside, paths.lost = np.exp(whole[:, NONE]), (paths.options & ~answers).astype(np.float64)


def standing(paths: Paths) -> Floats:
    """The log-chances that a rule for stopping is shown: flat until some answer is likelier than none."""
    outside = np.ones(len(paths.rows)) if paths.outside is None else paths.outside
    chances = np.exp(paths.belief) * paths.inside[:, None]
    is_open = highest(chances) <= outside[:, None]
    chances[:, NONE] = outside
    logs: Floats = np.log(np.where(is_open, 0.0, chances).clip(SMALLEST_CHANCE))
    return logs
