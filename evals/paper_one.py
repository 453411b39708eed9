"""Paper 1's Figures 3 to 6 and the correlation of its section 5.2, on any score table."""

from itertools import permutations
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from curatedecide import ScoreTable, read_scores
from curatedecide.report.plots import BLUE, ORANGE, diagonal, label
from curatedecide.stats.arrays import Floats, at
from curatedecide.theory import misalignment_types, pair_accuracies
from evals.common import arguments, print_table, save

SIMILAR = 0.1


class Study:
    def __init__(self, table: ScoreTable, k: int, temperature: float) -> None:
        self.table, self.scores = table, np.stack([table.scores(model) for model in table.models])
        self.names, subject = np.unique(table.subjects, return_inverse=True)
        self.in_subject = np.eye(len(self.names))[subject]
        self.teams, self.alone = (self._accuracies(size, temperature) for size in (k, 1))
        self.alone = self.alone[:, 0]
        self.twins = self.teams.diagonal().T

    def _accuracies(self, k: int, temperature: float) -> Floats:
        result = np.empty((len(self.scores), *self.scores.shape[:2]))
        for count in np.unique(self.table.counts):
            rows = self.table.counts == count
            result[..., rows] = pair_accuracies(
                self.scores[:, rows, :count], self.table.answers[rows], min(k, count), temperature
            )
        return result

    def by_subject(self, values: np.ndarray) -> Floats:
        return values @ self.in_subject / self.in_subject.sum(0)

    def figure_3(self, out: Path) -> list[list[object]]:
        own = at(self.scores, self.table.answers)[..., None]
        # Where the answer is tied with others, it takes each of their places equally often.
        above, level = (self.scores > own).sum(-1), (self.scores == own).sum(-1)
        panels = {
            "(a) Answer ranked first or second, %": self.by_subject(((2 - above) / level).clip(0, 1)),
            "(b) Questions that gain from a twin, %": self.by_subject(self.twins > self.alone),
            "(c) Accuracy gain from a twin, points": self.by_subject(self.twins - self.alone),
        }
        figure = Figure((9, 7.5), layout="constrained")
        for axes, (title, cells) in zip(figure.subplots(3), panels.items(), strict=True):
            reach = 100 * abs(cells).max()
            colours = {"cmap": "RdBu", "vmin": -reach, "vmax": reach} if title.startswith("(c)") else {}
            figure.colorbar(axes.imshow(100 * cells, aspect="auto", **colours))
            axes.set_yticks(range(len(cells)), map(label, self.table.models), fontsize=6)
            axes.set(title=title, xticks=[])
        axes.set_xlabel(f"{len(self.names)} subjects, in alphabetical order")
        save(figure, out / "paper1-figure3.png")
        favoured = self.by_subject(above < 2).ravel()
        top_two, helped, gain = (cells.ravel() for cells in panels.values())
        return [
            ["Correlation of (a) and (b)", "0.894", f"{np.corrcoef(top_two, helped)[0, 1]:.3f}"],
            ["The same, with a tie in the answer's favour", "", f"{np.corrcoef(favoured, helped)[0, 1]:.3f}"],
            ["Correlation of (b) and (c)", "weaker", f"{np.corrcoef(helped, gain)[0, 1]:.3f}"],
        ]

    def figure_4(self, out: Path) -> list[list[object]]:
        gains: dict[int, list[float]] = {1: [], 2: [], 3: []}
        strength = self.by_subject(self.alone)
        for a, b in permutations(range(len(self.scores)), 2):
            kinds = misalignment_types(self.scores[a], self.scores[b], self.table.answers)
            for kind, found in gains.items():
                chosen = (kinds == kind) & (abs(self.alone[a] - self.alone[b]) <= SIMILAR)
                share, team, first, second = (
                    self.by_subject(chosen * values) for values in (1.0, self.teams[a, b], self.alone[a], self.alone[b])
                )
                counted = (share > 0) & (strength[b] > strength[a])
                found += list((team - np.maximum(first, second))[counted] / share[counted])
        figure = Figure((9, 2.8), layout="constrained")
        titles = ("both right", "the same mistake", "different mistakes")
        for axes, (kind, found), title in zip(figure.subplots(1, 3), gains.items(), titles, strict=True):
            axes.hist(100 * np.array(found), 60, color=BLUE)
            axes.axvline(0, color=ORANGE)
            axes.set(title=f"Type {kind}: {title}", xlabel="Composition gain, points")
        save(figure, out / "paper1-figure4.png")
        return [
            [
                f"Type {kind} ({title}): triplets that gain",
                claim,
                f"{np.mean(np.array(found) > 0):.0%} of {len(found):,}; mean {100 * np.mean(found):+.2f} points"
                if found
                else "none",
            ]
            for (kind, found), title, claim in zip(gains.items(), titles, ("most", "few", "most"), strict=True)
        ]

    def figures_5_and_6(self, out: Path) -> list[list[object]]:
        a, b = np.array(list(permutations(range(len(self.scores)), 2))).T
        figure, rows = Figure((8, 7.5), layout="constrained"), []
        benchmarks = (("Complementarity", self.alone), ("Diversity gain", self.twins))
        for row, (name, baseline) in zip(figure.subplots(2, 2), benchmarks, strict=True):
            for axes, level, mean in zip(
                row, ("by subject", "overall"), (self.by_subject, lambda values: values.mean(-1)), strict=True
            ):
                x, y = mean(self.alone)[a].ravel(), mean(self.alone)[b].ravel()
                gain = (mean(self.teams)[a, b] - np.maximum(mean(baseline)[a], mean(baseline)[b])).ravel()
                for chosen, colour, opacity in ((gain <= 0, ORANGE, 0.25), (gain > 0, BLUE, 0.9)):
                    axes.scatter(
                        100 * x[chosen],
                        100 * y[chosen],
                        8 + 60 * abs(gain[chosen]),
                        colour,
                        alpha=opacity,
                        linewidths=0,
                    )
                diagonal(axes)
                axes.set(title=f"{name}, {level} (blue: above 0)", xlabel="Curator alone, %", ylabel="Decider alone, %")
            rows.append(
                [
                    f"Pairs with {name.lower()} above 0",
                    "uncommon",
                    f"{(gain > 0).sum()} of {len(gain)}; the most {100 * gain.max():+.2f} points",
                ]
            )
            if (gain > 0).any():
                rows.append(
                    [
                        "Of those, the decider is the stronger",
                        "usually",
                        f"{(y > x)[gain > 0].sum()}; members {100 * abs(y - x)[gain > 0].mean():.1f} points "
                        f"apart, against {100 * abs(y - x).mean():.1f} for all",
                    ]
                )
        save(figure, out / "paper1-figures5-6.png")
        greedy = self.table.correct.mean(1)
        wins = self.teams.mean(-1)[a, b] > np.maximum(greedy[a], greedy[b])
        return [
            *rows,
            ["Pairs that beat their better member decoded greedily", "not asked", f"{wins.sum()} of {len(wins)}"],
        ]


def main() -> None:
    parser = arguments(__doc__, scores="a score table or a run's folder")
    parser.add_argument("--k", type=int, default=3)
    parser.add_argument("--temperature", type=float, default=0.5)
    parser.add_argument("--out", type=Path, default=Path("runs/figures"))
    given = parser.parse_args()
    study = Study(read_scores(given.scores).shared(), given.k, given.temperature)
    print_table(
        ["Claim", "Paper", "Measured"],
        [*study.figure_3(given.out), *study.figure_4(given.out), *study.figures_5_and_6(given.out)],
    )


if __name__ == "__main__":
    main()
