"""Paper 2's Tables 3 and 4, on its signal-detection model: non-Gaussian confidence, and parameter recovery."""

from collections.abc import Iterator

import numpy as np

from curatedecide import read_scores
from curatedecide.stats.arrays import Floats
from curatedecide.stats.intervals import around
from curatedecide.theory import (
    Observer,
    Record,
    error_correlation,
    fit_scale,
    fit_selection,
    published,
    select_by_confidence,
    simulate_pair,
)
from curatedecide.theory.signal_detection import Noise, gaussian_noise
from evals.common import arguments, print_table

QUESTIONS = 1_200


def settings(count: int) -> Iterator[tuple[Observer, Observer, float]]:
    """The paper's ranges. It gives none for accuracy, and not every ρ is possible at every pair of accuracies."""
    generator = np.random.default_rng(0)
    while count:
        one, two = (Observer(*generator.uniform((0.55, 0.5, 0.3), (0.9, 2.5, 0.7))) for _ in range(2))
        rho = generator.uniform(0, 0.9)
        if published.both_wrong(one.accuracy, two.accuracy, rho) < 1 - max(one.accuracy, two.accuracy) - 0.01:
            count -= 1
            yield one, two, rho


def drawn_from(sample: Floats) -> Noise:
    standard = (sample - sample.mean()) / sample.std()
    return lambda generator, count: generator.choice(standard, count)


def robustness(noises: dict[str, Noise], count: int) -> Iterator[list[object]]:
    for name, noise in noises.items():
        rows = []
        for seed, (one, two, rho) in enumerate(settings(count)):
            seen, unseen = (simulate_pair(one, two, rho, 5_000, seed=2 * seed + half, noise=noise) for half in (0, 1))
            d = one.sensitivity, two.sensitivity
            fitted = max(record.accuracy.value for record in seen) + fit_selection(*seen).predicted_gain
            eq8 = published.team_accuracy(one.accuracy, two.accuracy, *d, rho)
            rows.append([eq8, select_by_confidence(*unseen, d).mean(), fitted, select_by_confidence(*unseen).mean()])
        columns = np.array(rows).T
        yield [
            name,
            *(
                f"{np.corrcoef(*pair)[0, 1]:.2f}, {100 * abs(pair[0] - pair[1]).mean():.1f}"
                for pair in (columns[:2], columns[2:])
            ),
        ]


def recovery(count: int) -> Iterator[list[object]]:
    errors, covered = [], []
    for seed, (one, two, rho) in enumerate(settings(count)):
        records = simulate_pair(one, two, rho, QUESTIONS, seed=seed)
        wrong = [-record.probits[record.correct == 0] for record in records]
        thresholds = [around(values.mean(), values.std(ddof=1) / np.sqrt(len(values))) for values in wrong]
        estimates = [records[0].sensitivity, records[1].sensitivity, error_correlation(*records), *thresholds]
        truths = [one.sensitivity, two.sensitivity, rho, one.threshold, two.threshold]
        errors.append([estimate.value - truth for estimate, truth in zip(estimates, truths, strict=True)])
        covered.append(
            [estimate.low <= truth <= estimate.high for estimate, truth in zip(estimates, truths, strict=True)]
        )
    for name, error, inside in zip(
        ("d_H", "d_M", "ρ", "τ_H", "τ_M"), np.transpose(errors), np.transpose(covered), strict=True
    ):
        yield [name, f"{error.mean():+.3f}", f"{error.std():.3f}", f"{inside.mean():.1%}"]
    yield ["All five at once", "", "", f"{np.all(covered, 1).mean():.1%}"]


def main() -> None:
    parser = arguments(__doc__, scores="a score table, whose best model gives the empirical distribution")
    parser.add_argument("--pairs", type=int, default=1_000)
    given = parser.parse_args()
    table, generator = read_scores(given.scores).shared(), np.random.default_rng(0)
    scores = table.logprobs[table.correct.mean(1).argmax()]
    best = Record.from_scores(scores, table.answers, fit_scale(scores, table.answers))
    residuals = np.concatenate([(values := best.probits[best.correct == right]) - values.mean() for right in (0, 1)])
    samples = {
        "Log-normal": generator.lognormal(0, 0.75, 100_000),
        "Beta(2, 5)": generator.beta(2, 5, 100_000),
        "Empirical": residuals,
    }
    noises = {"Gaussian": gaussian_noise} | {name: drawn_from(sample) for name, sample in samples.items()}
    print_table(
        ["Confidence noise", "Eq. 8: R, MAE in points", "Gaussian fit: R, MAE"], robustness(noises, given.pairs // 4)
    )
    print_table(["Parameter", "Bias", "SD", "95% interval covers"], recovery(given.pairs))


if __name__ == "__main__":
    main()
