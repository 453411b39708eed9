"""Exact predictions, timed beside enumerating orderings pair by pair in numpy."""

from itertools import permutations

import numpy as np
from scipy.special import softmax

from curatedecide import PlackettLuce, compose, expected_utility, read_scores
from curatedecide.stats.arrays import Floats, Integers
from curatedecide.theory import pair_accuracies
from evals.common import arguments, print_table, seconds

K, TEMPERATURE = 3, 0.5


def by_orderings(curator: Floats, decider: Floats, answers: Integers) -> float:
    """Paper 1's Eq. 1, vectorised over the questions."""
    a, b = softmax(curator / TEMPERATURE, 1), softmax(decider / TEMPERATURE, 1)
    right, total = b[np.arange(len(b)), answers], np.zeros(len(b))
    for order in map(list, permutations(range(a.shape[1]), K)):
        chance = np.prod(
            [a[:, option] / np.delete(a, order[:place], 1).sum(1) for place, option in enumerate(order)], 0
        )
        total += chance * np.isin(answers, order) * right / b[:, order].sum(1)
    return float(total.mean())


def main() -> None:
    table = read_scores(arguments(__doc__, scores="a score table with few options").parse_args().scores).shared()
    scores, results = table.logprobs, []
    ours = seconds(lambda: results.append(pair_accuracies(scores, table.answers, K, TEMPERATURE).mean(-1)), 3)
    theirs = seconds(lambda: results.append([[by_orderings(a, b, table.answers) for b in scores] for a in scores]))
    difference = abs(results[0] - results[-1]).max()
    rows = [
        [
            f"{len(scores) ** 2} pairs × {len(table):,} questions",
            f"{ours:.3f} s; by orderings {theirs:.1f} s, {theirs / ours:.0f} times as long; they differ by "
            f"{difference:.0e}",
        ]
    ]
    generator = np.random.default_rng(0)
    for m, k, count in ((77, 5, 100), (150, 10, 30), (1000, 20, 3)):
        logits = 2 * generator.normal(size=(2, count, m))
        a, b = PlackettLuce(logits[0]), PlackettLuce(logits.sum(0))
        answers = (logits[0] + generator.gumbel(size=(count, m))).argmax(1)
        one, every = seconds(lambda: expected_utility(a, b, k, answers)), seconds(lambda: compose(a, b, k))  # noqa: B023
        rows.append(
            [
                f"(m, k) = ({m}, {k})",
                f"`expected_utility` {1000 * one / count:.1f} ms a question; `compose` {1000 * every / count:.0f} ms",
            ]
        )
    print_table(["Work", "Time"], rows)


if __name__ == "__main__":
    main()
