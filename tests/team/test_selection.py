import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from curatedecide import FakeScorer, Team, evaluate
from curatedecide.errors import ConfigError, UnreadableTextError
from curatedecide.team.selection import MOST_CLAUSES, clauses
from tests.helpers import FRUIT


class First(FakeScorer):
    """Sees only the first fruit that a text names."""

    def _score(self, question, option):
        named = [word for word in question.replace(",", "").split() if word in FRUIT]
        return 6.0 * (named[:1] == [option]) - FRUIT.index(option) / 10


@pytest.mark.parametrize("picks_only", [False, True])
def test_each_clause_gets_its_option(picks_only):
    team = Team(curator=First(name="a"), decider=First(name="b", picks_only=picks_only))
    selected = team.select("a kiwi please, one date and also a lime", FRUIT, most=3)
    assert (selected.choices[0], set(selected.choices), len(selected.decisions)) == (
        "kiwi",
        {"kiwi", "date", "lime"},
        4,
    )
    assert team.select("a kiwi", FRUIT[:2], most=5).indices == [0, 1]


@given(st.lists(st.sampled_from(["fig", "big plum", "and", ",", ".", "then", "\n", " "]), max_size=40).map(" ".join))
def test_any_text_has_few_clauses_and_none_is_empty(text):
    found = clauses(text)
    assert len(found) <= MOST_CLAUSES
    assert all(len(one.split()) >= 2 for one in found)


@pytest.mark.parametrize("name", ["needs.jsonl", "needs.csv"])
def test_eval_measures_list_answers(tmp_path, name):
    rows = [("a kiwi and a date", ["kiwi", "date"]), ("kiwi date", ["kiwi", "date"])]
    lines = [json.dumps({"text": text, "label": label}) for text, label in rows]
    (tmp_path / name).write_text(
        "\n".join(lines if "json" in name else ["text;label", *(f"{text};{label}" for text, label in rows)])
    )
    (tmp_path / "labels.txt").write_text("\n".join(FRUIT))
    first, again = (evaluate([First()], tmp_path / name, labels=tmp_path / "labels.txt") for _ in range(2))
    (result,) = first.selections
    assert (result.recall, result.all_found, result.ndcg) == (0.75, 0.5, pytest.approx((1 + 1 / (1 + 0.63093)) / 2))
    assert (first.calls, again.calls, again.selections) == (4, 0, first.selections)


def test_an_unfitted_team_can_abstain_too():
    sure, unsure = (
        Team(curator=First(), decider=First(), min_confidence=0.8).decide(text, FRUIT) for text in ("fig", "hm")
    )
    assert (sure.abstained, unsure.abstained, unsure.choice, sure.in_scope) == (False, True, "apple", None)
    assert sure.id != unsure.id
    with pytest.raises(ConfigError, match="only picks"):
        Team(curator=First(), decider=First(picks_only=True), min_confidence=0.8)


def test_a_clause_that_cannot_be_read_does_not_cost_the_others():
    class Picky(FakeScorer):
        async def score(self, request):
            if not any(name in request.question for name in FRUIT):
                raise UnreadableTextError(self.name, "cannot read it")
            return await super().score(request)

    assert len(Team(stages=[{"member": "m"}], bind={"m": Picky()}).select("a fig, 李 子, a kiwi", FRUIT).decisions) == 3
