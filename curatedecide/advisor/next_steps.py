"""What to do next, and how many more labels would settle a verdict."""

import shlex
from collections.abc import Iterable
from itertools import count as counting
from pathlib import Path
from typing import NamedTuple

from curatedecide.advisor.choice import Choice
from curatedecide.advisor.limits import Limits
from curatedecide.analysis.rounds import AnswerFiles, disputed
from curatedecide.analysis.simulation import simulate
from curatedecide.data.questions import NO_ANSWER
from curatedecide.files import as_paths
from curatedecide.scores.reading import ScoreSource
from curatedecide.scores.table import ScoreTable
from curatedecide.stats.intervals import Z95

FIRST_ROUND = 250
FEWEST_MORE, MOST_LABELS = 50, 1_000_000
# With this many standard errors to spare, a real gain is proven four times in five.
POWER = 0.84


class Commands:
    """Commands to copy, on the user's own files and with the limits that were given."""

    def __init__(self, scores: ScoreSource, answers: AnswerFiles, limits: Limits) -> None:
        flags = {
            "--costs": limits.costs if isinstance(limits.costs, str | Path) else None,
            "--budget": limits.budget,
            "--token-budget": limits.token_budget,
            "--max-members": limits.max_members,
        }
        self._flags = [word for flag in flags.items() if flag[1] is not None for word in flag]
        self.scores = scores if isinstance(scores, ScoreTable) else as_paths(scores)
        self.answers = as_paths(answers)

    def _line(self, command: str, answers: Iterable[Path], *more: object) -> str:
        sources = ["SCORES"] if isinstance(self.scores, ScoreTable) else self.scores
        sheets = [word for path in answers for word in ("--answers", path)]
        return shlex.join(map(str, ["curatedecide", command, *sources, *sheets, *self._flags, *more]))

    def label(self, count: int) -> str:
        names = (Path(f"labels-{number}.csv") for number in counting(len(self.answers) + 1))
        out = next(name for name in names if not name.exists())
        return self._line("label", self.answers, "--count", count, "--out", out)

    def advise(self, sheet: Path) -> str:
        return self._line("advise", dict.fromkeys([*self.answers, sheet]))


class Needed(NamedTuple):
    """`labels` are those that can be had now: `chosen` ones if enough questions are scored, or else random ones."""

    labels: int
    chosen: int


def more_labels(choice: Choice) -> Needed | None:
    """Enough for the interval to clear zero, if the gain is as expected. None if it is too small to ever tell."""
    if choice.verdict != "unproven":
        return None
    judge, team, trial = choice.judge, choice.recommended, choice.trial
    best = choice.found.as_it_comes(judge.best)
    hoped = judge.expected_loss(judge.believing(team.candidate.plan), best)
    if trial:
        # What the team expects of itself is taken to be right to within half, and the trial corrects that.
        doubt, noise = (hoped / 2) ** 2, (trial.gain.width / 2 / Z95) ** 2
        hoped += (trial.gain.value - hoped) * doubt / (doubt + noise)
    differences = simulate(team.candidate.plan, judge.table).correct - judge.table.correct[judge.best]
    if hoped <= 0 or (at_random := ((Z95 + POWER) / hoped) ** 2 * judge.sample.mean(differences**2)) > MOST_LABELS:
        return None
    # Labels from where the two differ are worth as many random ones as there are questions to each such place.
    share = judge.sample.mean(disputed([best, team.candidate.plan], judge.table))
    chosen, random = (
        max(FEWEST_MORE, int(float(f"{count:.2g}")))
        for count in (at_random * share - (trial.labels if trial else 0), at_random - judge.sample.size)
    )
    available = share * (choice.labels.table.answers == NO_ANSWER).sum()
    return Needed(chosen if available >= chosen else random, chosen)


def next_step(choice: Choice, needed: Needed | None, commands: Commands) -> str:
    if choice.letters.is_confounded:
        return "Run eval on the questions with their answers in the same file; it then shuffles the options."
    if choice.is_at_chance:
        return "Check the answers, and the question that eval shows; then try stronger models, or label more."
    unlabelled = int((choice.labels.table.answers == NO_ANSWER).sum())
    if needed and unlabelled >= needed.labels:
        return commands.label(needed.labels)
    if choice.verdict == "alone" and choice.team and unlabelled >= FEWEST_MORE:
        return f"To give that team a fair trial: {commands.label(min(FIRST_ROUND, unlabelled))}"
    if needed:
        return "Run eval on more of your questions. They need no answers, and label then chooses the few that do."
    if choice.verdict == "alone" and not choice.recommended.candidate.corrects_letters:
        return f"Use {choice.recommended.candidate.members[0]}, or score a model that makes other mistakes."
    return "Keep the recommendation with --out team.toml, and run it with Team.load."
