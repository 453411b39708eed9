"""Unreadable messages, and the scope check where the choice cannot change."""

import pytest
from langgraph.graph import START, MessagesState, StateGraph

from curatedecide import Embeddings, FakeScorer, Scores, Team, fit, run_sync
from curatedecide.errors import ConfigError, MemberError, UnreadableTextError
from curatedecide_langgraph import decision_node, router_node
from tests.conftest import ROOT
from tests.fitting.messages import Words
from tests.helpers import FRUIT
from tests.serve.conftest import served  # noqa: F401

MINILM = "embed:sentence-transformers/all-MiniLM-L6-v2"
RUNES, MONA_LISA, LATE = "ᚠᚢᚦᚨᚱᚲ ᚷᚹᚺᚾ", "Who painted the Mona Lisa?", "My parcel has not come"


class AsciiWords(Words):
    async def embed(self, texts, kind):
        unreadable = [index for index, text in enumerate(texts) if not text.isascii()]
        return Embeddings((await super().embed(texts, kind)).vectors, unreadable=unreadable)


class State(MessagesState, total=False):
    decision: dict


@pytest.fixture(scope="module")
def router():
    return fit(ROOT / "examples" / "tickets.csv", models=[MINILM]).team()


@pytest.mark.parametrize("is_curator", [True, False])
def test_members_that_can_read_the_question_answer(is_curator):
    members = [AsciiWords(), FakeScorer({"kiwi": 0})][:: 1 if is_curator else -1]
    decision = Team(curator=members[0], decider=members[1], options=FRUIT).decide(RUNES)
    assert (decision.choice, decision.abstained, decision.degraded) == ("kiwi", False, True)


def test_router_abstains_if_no_member_can_read_the_question(router):
    for decision in (router.decide(RUNES), router.decide(RUNES, ["delivery"]), *router.decide_many([RUNES])):
        assert (decision.abstained, decision.in_scope, decision.is_unanswered) == (True, 0, True)
    assert router.select(RUNES).abstained
    assert router.step(run_sync(router.aadvance(router.begin(RUNES)))).abstained


def test_team_that_never_abstains_raises_unless_told_to_abstain():
    team = Team(curator=AsciiWords(), decider=AsciiWords("other"))
    with pytest.raises(UnreadableTextError, match="cannot read the question"):
        team.decide(RUNES, FRUIT)
    assert team.decide(RUNES, FRUIT, on_unreadable="abstain").abstained
    with pytest.raises(ConfigError, match="on_unreadable"):
        team.decide(RUNES, FRUIT, on_unreadable="ignore")


def test_other_failures_are_not_taken_for_abstention():
    with pytest.raises(UnreadableTextError, match="the option"):
        Team(curator=AsciiWords(), decider=FakeScorer(), options=[RUNES, "fig"]).decide("q")
    members = [AsciiWords(), FakeScorer(error=OSError("down"))]
    for (curator, decider), fallback in [(members, False), (members, True), (members[::-1], True)]:
        with pytest.raises(MemberError, match="down"):
            Team(curator=curator, decider=decider, options=FRUIT, fallback=fallback).decide(RUNES)


def test_server_abstains_on_unreadable_text(served):  # noqa: F811
    client = served(Team(curator=AsciiWords(), decider=AsciiWords("other")))
    assert client.post("/v1/decide", json={"question": RUNES, "options": FRUIT}).json()["abstained"]
    request = {"state": RUNES, "questions": {"a": {"type": "choice", "criteria": {RUNES: None, "ᚠᚢ": None}}}}
    assert client.post("/v1/systemone", json=request).json()["answers"]["a"]["confidence"] == 0


def test_decision_node_writes_no_choice_for_unreadable_text(router):
    record = decision_node(router).invoke({"question": RUNES})["decision"]
    assert (record["choice"], record["abstained"], bool(record["id"])) == (None, True, True)


@pytest.mark.parametrize(
    ("message", "expected"), [(LATE, "delivery"), (MONA_LISA, "__end__"), (RUNES, "__end__"), (" ", "__end__")]
)
def test_router_node_with_no_fallback_routes_no_abstention(router, message, expected):
    visited, graph = [], StateGraph(State).add_node("router", router_node(router)).add_edge(START, "router")
    for option in router.options:
        graph.add_node(option.name, lambda _, name=option.name: visited.append(name))
    result = graph.compile().invoke({"messages": [message]})
    assert (result["decision"]["route"], visited) == (expected, [expected] if message == LATE else [])


def test_one_option_is_checked_for_scope(router):
    messages = [LATE, MONA_LISA, "I forgot my password and cannot log in"]
    assert [router.decide(message, ["delivery"]).abstained for message in messages] == [False, True, True]


def test_scope_is_checked_by_a_curator_whose_scores_cannot_change_the_choice():
    team = Team(curator=MINILM, decider=FakeScorer(), combine="decider", min_in_scope=0.5)
    assert [team.decide(text, ["parcel delivery", "refund"]).abstained for text in (LATE, MONA_LISA)] == [False, True]


def test_custom_scorer_is_asked_about_one_option_only_for_a_scope_threshold():
    class ScopeScorer(FakeScorer):
        async def score(self, request):
            return Scores([0.0], in_scope=0.1)

    decisions = [
        Team(curator=ScopeScorer(), decider=FakeScorer(), min_in_scope=threshold).decide("q", ["only"])
        for threshold in (0.5, None)
    ]
    assert [(decision.abstained, len(decision.replies)) for decision in decisions] == [(True, 1), (False, 0)]
