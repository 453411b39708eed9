"""Advise on a few labelled questions and replay on the rest, beside majority vote and stacking."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from curatedecide import Advice, ScoreTable, advise, label, read_scores, replay
from curatedecide.data.questions import NO_ANSWER
from curatedecide.report.plots import frontier
from curatedecide.report.text import short_names
from curatedecide.scores.costs import with_costs
from curatedecide.scores.sheets import LETTERS
from curatedecide.stats.arrays import Floats, Integers, at, greedy_shares, log_softmax
from curatedecide.stats.hashing import mixed
from evals.common import arguments, best_single, mean_points, print_table, save, seconds, splits


def majority_vote(seen: ScoreTable, unseen: ScoreTable) -> tuple[float, float]:
    """Of the three most accurate models; the most accurate breaks a tie."""
    voters = np.argsort(-seen.correct.mean(1))[:3]
    votes = np.tensordot([1.1, 1.0, 0.99], greedy_shares(unseen.logprobs[voters]), 1)
    return float(at(greedy_shares(votes), unseen.answers).mean()), float(unseen.usage[voters, :, 2].mean(1).sum())


def stacking(seen: ScoreTable, unseen: ScoreTable) -> tuple[float, float]:
    """Logistic regression on every model's scores. Options are shuffled, so it cannot learn where answers sit."""

    def shuffled(table: ScoreTable) -> tuple[Floats, np.ndarray]:
        order = np.argsort(np.random.default_rng(len(table)).random(table.options.shape))
        scores = np.take_along_axis(table.logprobs.clip(-30), order[None], 2)
        return scores.transpose(1, 0, 2).reshape(len(table), -1), (order == table.answers[:, None]).argmax(1)

    model = LogisticRegression(C=0.1, max_iter=1000).fit(*shuffled(seen))
    return float(model.score(*shuffled(unseen))), float(unseen.usage[..., 2].mean(1).sum())


def gains(table: ScoreTable, draws: int, small_draws: int, many_labels: int) -> Iterator[list[object]]:
    costs = table.usage[..., 2].mean(1)
    settings = [
        ("Two members", 500, small_draws, {}),
        ("Three members", 500, draws, {"max_members": 3}),
        ("Two members", many_labels, draws, {}),
        (f"Budget {costs.max():g}", 500, small_draws, {"budget": costs.max()}),
        (
            f"Any number, budget {costs.sum() // 2:g}",
            many_labels,
            draws,
            {"budget": costs.sum() // 2, "max_members": len(costs)},
        ),
    ]
    for name, labels, count, options in settings:
        rows = []
        for seen, unseen in splits(table, labels, count):
            advice = advise(seen, **options)
            result = replay(advice.recommended.plan, unseen)
            gain = result.accuracy - best_single(seen, unseen)
            low, high = advice.recommended.gain_interval
            verdicts = [advice.verdict == verdict for verdict in ("team", "unproven", "alone")]
            rows.append([gain, result.cost, advice.recommended.gain, low <= gain <= high, *verdicts])
        gain, cost, claimed, covered, *verdicts = np.array(rows, float).T
        shares = "/".join(f"{verdict.sum():.0f}" for verdict in verdicts)
        yield [
            name,
            labels,
            count,
            mean_points(gain),
            f"{cost.mean():.0f}, {cost.max():.0f}",
            f"{100 * claimed.mean():.2f}",
            f"{covered.mean():.0%}",
            shares,
        ]
    for size in (2, 3):
        # What the advice could reach at best: the same search with every label, scored on those very questions.
        result = replay(advise(table, max_members=size).recommended.plan, table)
        yield [
            f"Ceiling: {size} members, fitted on all",
            len(table),
            "",
            f"{100 * result.gain:.2f}",
            f"{result.cost:.0f}",
            "",
            "",
            "",
        ]
    for name, method in (("Majority vote of three", majority_vote), ("Stacking all models", stacking)):
        for labels in (500, many_labels):
            results = np.array(
                [np.subtract(method(*split), (best_single(*split), 0)) for split in splits(table, labels, draws)]
            )
            yield [
                name,
                labels,
                draws,
                mean_points(results[:, 0]),
                f"{results[:, 1].mean():.0f}, {results[:, 1].max():.0f}",
                "",
                "",
                "",
            ]


def in_rounds(table: ScoreTable, answers: Integers, sizes: Sequence[int], **limits: Any) -> Advice:
    """Advice once a person has filled in a sheet of each size, with these answers."""
    letters = {key: LETTERS[answer] for key, answer in zip(table.question_ids, answers, strict=True)}
    with TemporaryDirectory() as folder:
        sheets: list[Path] = []
        for number, size in enumerate(sizes):
            sheet = label(table, count=size, answers=sheets, out=Path(folder, f"{number}.csv"), **limits).out
            with sheet.open(encoding="utf-8-sig", newline="") as file:
                header, *rows = csv.reader(file)
            with sheet.open("w", newline="") as file:
                csv.writer(file).writerows([header, *([key, letters[key], *rest] for key, _, *rest in rows)])
            sheets.append(sheet)
        return advise(table, answers=sheets, **limits)


def unlabelled(table: ScoreTable, draw: int) -> ScoreTable:
    """`label` draws by a hash of the ids, so another draw needs other keys."""
    keys = mixed(table.keys + np.uint64(draw))
    return replace(table, keys=keys, answers=np.full(len(table), NO_ANSWER))


def chosen_labels(table: ScoreTable, draws: int) -> Iterator[list[object]]:
    """The truth is the team's gain over the truly best model, on the whole table."""
    for name, sizes in (("Two rounds of 250", (250, 250)), ("One round of 500", (500,)), ("500 at random", ())):
        rows = []
        for draw, (seen, _) in enumerate(splits(table, 500, draws if len(sizes) == 2 else draws // 2)):
            advice = in_rounds(unlabelled(table, draw), table.answers, sizes) if sizes else advise(seen)
            chosen, truth = advice.recommended, replay(advice.recommended.plan, table)
            (low, high), (least, most) = chosen.gain_interval, chosen.accuracy_interval
            is_team, margin = advice.verdict == "team", (high - low) / 2
            shares = is_team, is_team and margin <= 0.012, low <= truth.gain <= high, least <= truth.accuracy <= most
            rows.append([truth.gain, chosen.gain, margin, *shares])
        gain, claimed, margin, *shares = np.array(rows, float).T
        margins = f"{100 * np.median(margin):.2f}; {100 * margin.mean():.2f}"
        yield [
            name,
            len(rows),
            mean_points(gain),
            f"{100 * claimed.mean():.2f}",
            margins,
            *(f"{one.mean():.0%}" for one in shares),
        ]


def hopeless_pools(table: ScoreTable, draws: int) -> Iterator[list[object]]:
    """Pools in which no member knows anything that the best does not."""
    best = table.logprobs[table.correct.mean(1).argmax()]
    copies, guessers = "The best model and 7 noisy copies", "The best model and 7 that guess"
    for name, labels in (
        (copies, "500 at random"),
        (copies, "100 at random, five times each"),
        (copies, "Two rounds of 250"),
        (guessers, "500 at random"),
        (guessers, "Two rounds of 250"),
        ("8 models that guess", "500 at random"),
    ):
        verdicts = []
        for draw in range(draws):
            generator = np.random.default_rng(draw)
            rows = generator.choice(len(table), 500, replace=False) if "random" in labels else np.arange(len(table))
            pool = generator.normal(size=(8, *best[rows].shape))
            if name == copies:
                pool = best[rows] + pool * np.linspace(0, 1, 8)[:, None, None]
            elif name == guessers:
                pool[0] = best[rows]
            kept = np.arange(len(rows)) % (100 if "five" in labels else len(rows))
            own = ScoreTable.from_arrays(dict(zip("abcdefgh", pool[:, kept], strict=True)), table.answers[rows[kept]])
            advice = advise(own) if "random" in labels else in_rounds(unlabelled(own, draw), own.answers, (250, 250))
            verdicts.append(advice.verdict)
        yield [name, labels, draws, *(verdicts.count(verdict) for verdict in ("team", "unproven", "alone"))]


def promises(table: ScoreTable, draws: int) -> Iterator[list[object]]:
    """Whether a team that cuts keeps the answer as often as was asked, and is as sure as it is right."""
    for coverage in (0.9, 0.95, 0.99):
        results = [
            replay(advise(seen, coverage=coverage).best_team.plan, unseen) for seen, unseen in splits(table, 500, draws)
        ]
        recall = np.array([result.recall for result in results])
        gap = np.array([result.confidence - result.accuracy for result in results])
        met, close = f"{(recall >= coverage).sum()} of {draws}", f"{(abs(gap) <= 0.03).sum()} of {draws}"
        yield [coverage, f"{recall.mean():.3f}", met, f"{gap.mean():+.3f}", close]


def timings(table: ScoreTable) -> Iterator[list[object]]:
    few = table.take(np.arange(500))
    copies = np.arange(100) % len(table.models)
    noisy = log_softmax(few.logprobs[copies] + np.random.default_rng(0).normal(size=(100, *few.options.shape)) / 2)
    hundred = replace(few, models=[f"model {number}" for number in range(100)], logprobs=noisy, usage=few.usage[copies])
    for one in (few, table, hundred):
        yield [
            len(one.models),
            len(one),
            *(f"{seconds(partial(advise, one, max_members=most)):.1f}" for most in (2, 3)),
        ]


def main() -> None:
    parser = arguments(__doc__, scores="a score table", costs="each model's cost")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--small-draws", type=int, default=100, help="for two members and for hopeless pools")
    parser.add_argument("--only", choices=["gains", "chosen", "hopeless", "promises", "timings", "figure"])
    parser.add_argument("--out", type=Path, default=Path("runs/figures"))
    given = parser.parse_args()
    table = with_costs(read_scores(given.scores).shared(), given.costs)
    if given.only in (None, "gains"):
        header = [
            "Method",
            "Labels",
            "Draws",
            "Held-out gain, points",
            "Cost: mean, most",
            "Claimed gain",
            "Interval covers",
            "team/unproven/alone",
        ]
        print_table(header, gains(table, given.draws, given.small_draws, min(5000, len(table) * 2 // 3)))
    if given.only in (None, "chosen"):
        header = ["Labels", "Draws", "True gain", "Claimed", "±: median; mean", "team", "and within ±1.2"]
        print_table([*header, "Covers the gain", "the accuracy"], chosen_labels(table, given.small_draws))
    if given.only in (None, "hopeless"):
        print_table(["Pool", "Labels", "Draws", "team", "unproven", "alone"], hopeless_pools(table, given.small_draws))
    if given.only in (None, "promises"):
        header = ["Coverage", "Mean recall", "Met", "Confidence less accuracy", "Within 0.03"]
        print_table(header, promises(table, given.draws))
    if given.only in (None, "figure"):
        save(frontier(advise(table), short_names(table.models)), given.out / "frontier.png")
    if given.only in (None, "timings"):
        print_table(["Models", "Questions", "Seconds, 2 members", "3 members"], timings(table))


if __name__ == "__main__":
    main()
