"""Advise on a few labelled questions of a response table and replay on the rest, beside majority votes."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from curatedecide import ScoreTable, Team, advise, read_scores, replay
from curatedecide.analysis.simulation import simulate
from curatedecide.errors import InputError
from curatedecide.policy.plan import Plan
from curatedecide.policy.votes import NONE
from evals.common import arguments, best_single, mean_points, print_table, seconds, splits

type Responses = dict[str, dict[str, str | None]]


def majority_vote(seen: ScoreTable, unseen: ScoreTable, size: int) -> float:
    """Of the most accurate models; the more accurate breaks a tie."""
    votes = (unseen.logprobs[np.argsort(-seen.accuracies, kind="stable")[:size]] == 0).argmax(2)
    support = ((votes[:, None] == votes) & (votes != NONE)).sum(0)
    return float((np.take_along_axis(votes, support.argmax(0)[None], 0) == unseen.answers).mean())


def recorded(path: Path) -> Responses:
    responses: Responses = {}
    for row in pq.read_table(path).to_pylist():
        responses.setdefault(row["model"], {})[row["question_id"]] = row["response"]
    return responses


def playing(answers: dict[str, str | None]) -> Callable[[str], object]:
    async def answer(question: str) -> str | None:
        return answers[question]

    return answer


def live_differences(plan: Plan, table: ScoreTable, responses: Responses) -> int:
    """The questions on which a live team, fed the recorded answers, differs from replay in its choice or its calls."""
    team = Team.from_plan(plan, {member: playing(responses[member]) for member in plan.members})
    simulated, differences = simulate(plan, table), 0
    for row, decision in enumerate(team.decide_many(table.question_ids)):
        pick = int(simulated.picks[row].argmax())
        if isinstance(decision, Exception):
            differences += pick != NONE
            continue
        first = next(reply.member for reply in decision.replies if reply.pick == decision.index)
        asked = [member for member, calls in zip(plan.members, simulated.calls[:, row], strict=True) if calls]
        differences += table.scores(first)[row, pick] != 0 or asked != [reply.member for reply in decision.replies]
    return differences


def gains(name: str, table: ScoreTable, responses: Responses, labels: int, draws: int) -> list[object]:
    rows, verdicts, differences = [], [], 0
    for seen, unseen in splits(table, labels, draws):
        advice, baseline = advise(seen), best_single(seen, unseen)
        result, (low, high) = replay(advice.recommended.plan, unseen), advice.recommended.gain_interval
        gain, votes = result.accuracy - baseline, (majority_vote(seen, unseen, size) - baseline for size in (3, 5))
        rows.append([gain, sum(result.calls), low <= gain <= high, result.confidence - result.accuracy, *votes])
        verdicts.append(advice.verdict)
        differences += live_differences(advice.recommended.plan, unseen.take(np.arange(500)), responses)
    gain, calls, covered, overconfidence, three, five = np.array(rows, float).T
    shares = "/".join(str(verdicts.count(verdict)) for verdict in ("team", "unproven", "alone"))
    figures = mean_points(gain), f"{calls.mean():.2f}", mean_points(three), mean_points(five), f"{covered.mean():.0%}"
    return [
        name,
        labels,
        *figures,
        f"{overconfidence.mean():+.3f}",
        shares,
        differences,
        f"{seconds(partial(advise, seen)):.1f}",
    ]


def abstaining(name: str, table: ScoreTable, labels: int, draws: int, max_error: float) -> Iterator[list[object]]:
    outcomes = []
    for seen, unseen in splits(table, labels, draws):
        try:
            outcomes.append(replay(advise(seen, max_error=max_error).recommended.plan, unseen).abstention)
        except InputError:
            continue
    answered, error = np.array([(one.answered, one.error) for one in outcomes]).T
    yield [name, max_error, len(outcomes), f"{answered.mean():.1%}", f"{error.mean():.1%}", (error <= max_error).sum()]


def main() -> None:
    parser = arguments(__doc__, responses="a folder with crux.parquet and mmlu_pro.parquet")
    parser.add_argument("--draws", type=int, default=20)
    given = parser.parse_args()
    (crux, of_crux), (pro, of_pro) = (
        (read_scores(path), recorded(path))
        for path in (given.responses / f"{name}.parquet" for name in ("crux", "mmlu_pro"))
    )
    without = crux.only([model for model in crux.models if not model.startswith("o1")])
    sets = [
        ("CRUXEval", crux, of_crux, 300),
        ("CRUXEval without o1", without, of_crux, 300),
        ("MMLU-Pro", pro, of_pro, 500),
    ]
    header = ["Set", "Labels", "Held-out gain", "Calls", "Majority of 3", "of 5", "Interval covers"]
    header += ["Confidence less accuracy", "team/unproven/alone", "Live differs", "Seconds to advise"]
    print_table(header, (gains(*one, given.draws) for one in sets))
    promises = [("CRUXEval without o1", without, 300, given.draws, 0.08), ("MMLU-Pro", pro, 500, given.draws, 0.2)]
    print_table(
        ["Set", "--max-error", "Promised", "Answered", "Wrong", "Kept"],
        (row for one in promises for row in abstaining(*one)),
    )


if __name__ == "__main__":
    main()
