"""Paper 2's phase diagram, predictions, tertiles and Tables 2, 5, 6 and 7, on any score table.

Everything is fitted on half of the questions and observed on the other half, over several splits.
"""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from curatedecide import ScoreTable, read_scores
from curatedecide.report.plots import BLUE, GREY, ORANGE, diagonal
from curatedecide.stats.arrays import Floats, at, greedy_shares, log_softmax
from curatedecide.stats.pooling import evaluate_pool, fit_pool
from curatedecide.theory import (
    Record,
    Undefined,
    error_correlation,
    fit_scale,
    fit_selection,
    published,
    select_by_confidence,
)
from curatedecide.theory.estimates import LOWEST_SCORE, both_wrong
from evals.common import arguments, print_table, save

type Pairs = dict[str, Floats]


def _number(value: object) -> float:
    return np.nan if isinstance(value, Undefined) else float(getattr(value, "value", value))


def _logistic_fit(features: list[Floats], outcome: Floats) -> float:
    """The BIC of a logistic regression with an intercept."""
    columns = np.stack([np.ones(len(outcome)), *features])
    pool = fit_pool(np.stack([0 * columns, columns], 1), np.zeros((2, len(outcome))), outcome.astype(int), ridge=1e-6)
    return 2 * pool.loss + len(columns) * np.log(len(outcome))


def _bic(first: Record, second: Record) -> dict[str, float]:
    """Models of who is right where just one is. Signal detection makes the log-odds linear in probits."""
    decided = abs(first.correct - second.correct) == 1
    outcome, one, two = first.correct[decided], first.confidence[decided], second.confidence[decided]
    if not decided.any():
        return dict.fromkeys(("bic_sdt", "bic_linear", "bic_logistic", "bic_accuracy"), 0.0)
    design = np.stack([np.ones(len(outcome)), one, two], 1)
    linear = (design @ np.linalg.lstsq(design, outcome)[0]).clip(0.01, 0.99)
    return {
        "bic_sdt": _logistic_fit([first.probits[decided], second.probits[decided]], outcome),
        "bic_linear": -2 * np.log(np.where(outcome == 1, linear, 1 - linear)).sum() + 3 * np.log(len(outcome)),
        "bic_logistic": _logistic_fit([one, two], outcome),
        "bic_accuracy": _logistic_fit([], outcome),
    }


def measure_pairs(table: ScoreTable, seed: int) -> Iterator[dict[str, float]]:
    order = np.random.default_rng(seed).permutation(len(table))
    halves = table.take(order[: len(table) // 2]), table.take(order[len(table) // 2 :])
    scales = [fit_scale(scores, halves[0].answers) for scores in halves[0].logprobs]
    seen, unseen = (
        [
            Record.from_scores(*model, scale)
            for *model, scale in zip(half.logprobs, [half.answers] * len(scales), scales, strict=True)
        ]
        for half in halves
    )
    features = [
        np.ascontiguousarray(np.nan_to_num(half.logprobs).clip(LOWEST_SCORE).transpose(0, 2, 1)) for half in halves
    ]
    closed = [np.where(half.options, 0.0, -np.inf).T for half in halves]
    for i, j in combinations(range(len(scales)), 2):
        a, b, pair = seen[i].accuracy.value, seen[j].accuracy.value, (unseen[i], unseen[j])
        d = [max(np.nan_to_num(_number(seen[n].sensitivity)), 1e-3) for n in (i, j)]
        rho, binary = _number(error_correlation(seen[i], seen[j])), _number(published.rho_star(a, b))
        selection, weights = (
            fit_selection(seen[i], seen[j]),
            fit_pool(features[0][[i, j]], closed[0], halves[0].answers).weights,
        )
        pooled = evaluate_pool(features[1][[i, j]], closed[1], halves[1].answers, weights, 0).log_probabilities.T
        averaged = sum(np.exp(log_softmax(scales[n] * features[1][n].T + closed[1].T)) for n in (i, j))
        yield {
            "rho": rho,
            "mean_accuracy": (a + b) / 2,
            "delta_d": abs(d[0] - d[1]),
            "exact": _number(selection.rho_star),
            "exact_weighted": _number(fit_selection(seen[i], seen[j], (d[0], d[1])).rho_star),
            "eq7": binary,
            "eq20": _number(published.rho_star_multiclass(binary, table.counts.mean())),
            "eq8": published.team_accuracy(a, b, *d, rho),
            "gaussian": max(a, b) + np.nan_to_num(_number(selection.predicted_gain)),
            "ceiling": 1 - both_wrong(*pair),
            "better": max(record.accuracy.value for record in pair),
            "defer": pair[b > a].accuracy.value,
            "vote": np.mean([record.accuracy.value for record in pair]),
            "selected": select_by_confidence(*pair).mean(),
            "weighted": select_by_confidence(*pair, (d[0], d[1])).mean(),
            "averaged": at(greedy_shares(averaged), halves[1].answers).mean(),
            "pooled": at(greedy_shares(pooled), halves[1].answers).mean(),
            **_bic(*pair),
        }


def _mean_points(values: Floats) -> str:
    return f"{100 * values.mean():+.2f}" if len(values) else "no pairs"


def threshold_rows(pairs: Pairs) -> Iterator[list[object]]:
    for rule, name, thresholds in (
        ("selected", "The more confident", ("exact", "eq7", "eq20")),
        ("weighted", "Eq. 10, weighted by d", ("exact_weighted", "eq7", "eq20")),
    ):
        gain = pairs[rule] - pairs["better"]
        for threshold, title in zip(thresholds, ("exact", "published, Eq. 7", "published, Eq. 20"), strict=True):
            below = pairs["rho"] < pairs[threshold]
            yield [
                name,
                title,
                f"{(below == (gain > 0)).mean():.1%}",
                f"{below.mean():.0%}",
                _mean_points(gain[below]),
                _mean_points(gain[~below]),
            ]
        yield [name, "always “no”", f"{(gain <= 0).mean():.1%}", "0%", "no pairs", _mean_points(gain)]


def claim_rows(pairs: Pairs, classes: float) -> Iterator[list[object]]:
    for name, predicted, observed in (
        ("Eq. 8 against Eq. 10", "eq8", "weighted"),
        ("Gaussian fit against the more confident", "gaussian", "selected"),
    ):
        error = pairs[predicted] - pairs[observed]
        yield [
            name,
            f"R = {np.corrcoef(pairs[predicted], pairs[observed])[0, 1]:.3f}, mean error {_mean_points(error)} "
            f"points, MAE {100 * abs(error).mean():.2f}",
        ]
    yield ["Eq. 8 above 1 − P(both wrong)", f"{(pairs['eq8'] > pairs['ceiling']).mean():.0%} of pairs"]
    gain = pairs["weighted"] - pairs["better"]
    yield [
        "Eq. 10's gain by Δd tertile",
        ", ".join(_mean_points(gain[third]) for third in np.array_split(np.argsort(pairs["delta_d"]), 3)),
    ]
    defined = np.isfinite(pairs["exact"] + pairs["eq20"])
    medians = [f"{np.median(pairs[name][defined]):.2f}" for name in ("eq20", "exact")]
    yield [
        f"Table 2, K = {classes:g}: median ρ*",
        f"Eq. 20 {medians[0]}, exact {medians[1]}; R = "
        f"{np.corrcoef(pairs['eq20'][defined], pairs['exact'][defined])[0, 1]:.2f}",
    ]
    models = {"linear": "bic_linear", "logistic": "bic_logistic", "accuracy only": "bic_accuracy"}
    yield [
        "Table 5: ΔBIC a pair, over signal detection",
        ", ".join(f"{name} {(pairs[key] - pairs['bic_sdt']).mean():+.1f}" for name, key in models.items()),
    ]
    rules = {
        "Eq. 10": "weighted",
        "the more confident": "selected",
        "averaged probabilities": "averaged",
        "vote": "vote",
        "always the better member": "defer",
        "fitted pool": "pooled",
    }
    below = pairs["rho"] < pairs["exact"]
    if below.any():
        yield [
            "Table 7: accuracy where ρ < exact ρ*",
            ", ".join(f"{name} {pairs[key][below].mean():.2%}" for name, key in rules.items()),
        ]


def plot(pairs: Pairs, path: Path) -> None:
    figure = Figure((11, 3.6), layout="constrained")
    phase, exact, accuracy = figure.subplots(1, 3)
    gains = pairs["selected"] > pairs["better"]
    for chosen, colour, marker, name in ((gains, BLUE, "o", "Gained"), (~gains, ORANGE, "x", "Did not")):
        phase.scatter(pairs["mean_accuracy"][chosen], pairs["rho"][chosen], 12, colour, marker=marker, label=name)
        exact.scatter(pairs["exact"][chosen].clip(-1, 1), pairs["rho"][chosen], 12, colour, marker=marker)
    phase.axline((0.5, 0.5), slope=1, color=GREY, linewidth=0.8, label="ρ* = a")
    phase.set(xlabel="Mean accuracy of the pair", ylabel="ρ", title="The published phase diagram")
    phase.legend(frameon=False, fontsize=8)
    exact.set(xlabel="Exact ρ*, within ±1", ylabel="ρ", title="The exact threshold")
    accuracy.scatter(pairs["eq8"], pairs["weighted"], 10, ORANGE, label="Eq. 8, as published")
    accuracy.scatter(pairs["gaussian"], pairs["selected"], 10, BLUE, label="Gaussian fit")
    accuracy.set(xlabel="Predicted accuracy", ylabel="Observed accuracy", title="Predicted against observed")
    accuracy.legend(frameon=False, fontsize=8)
    diagonal(exact)
    diagonal(accuracy)
    save(figure, path)


def main() -> None:
    parser = arguments(__doc__, scores="a score table or a run's folder")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("runs/figures"))
    given = parser.parse_args()
    table = read_scores(given.scores).shared()
    rows = [row for seed in range(given.splits) for row in measure_pairs(table, seed)]
    pairs = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    print_table(
        ["Rule", "ρ*", "Sign of the gain right", "Pairs below it", "Gain below, points", "Gain above"],
        threshold_rows(pairs),
    )
    print_table(["Claim", "Measured"], claim_rows(pairs, table.counts.mean()))
    plot(
        {name: values[: len(rows) // given.splits] for name, values in pairs.items()},
        given.out / f"paper2-{given.scores.stem}.png",
    )


if __name__ == "__main__":
    main()
