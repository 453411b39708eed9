import json
import math
from itertools import permutations

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import chisquare

from curatedecide import Ask, FakeScorer, Option, PlackettLuce, Scores, Stage, Team, compose
from curatedecide.backend.prompt import render
from curatedecide.errors import ConfigError, InputError, LimitError, LogprobsError, MemberError
from curatedecide.members.request import refers_to_others
from tests.helpers import FRUIT

CURATOR = dict(zip(FRUIT, [0, -1, -2, -3, -4, -5, -6], strict=True))
DECIDER = dict(zip(FRUIT, [-3, -2, -0.2, -0.1, -4, 5, -1], strict=True))


def pair(**settings):
    curator, decider = FakeScorer(CURATOR, name="curator"), FakeScorer(DECIDER, name="decider")
    return Team(curator=curator, decider=decider, **settings), curator, decider


def shown(scorer):
    return [[option.name for option in request.options] for request in scorer.requests]


def test_the_default_team_keeps_five_and_counts_the_curator_half():
    team, _, decider = pair()
    decision = team.decide("q", FRUIT[::-1])
    assert (decision.choice, decision.index) == ("plum", 4)
    assert shown(decider) == [decision.shortlist] == [FRUIT[4::-1]]
    assert decision.probabilities == pytest.approx(
        [0, 0, *softmax([DECIDER[name] + CURATOR[name] / 2 for name in FRUIT[4::-1]])]
    )
    assert [reply.member for reply in decision.replies] == ["curator", "decider"]
    assert (decision.usage.calls, decision.usage.input_tokens) == (2, 14)
    assert json.loads(json.dumps(decision.model_dump(), allow_nan=False)) == decision.model_dump()


def test_the_papers_team_and_a_decider_that_sees_all():
    team, _, decider = pair(k=4, combine="decider", decider_sees="all")
    assert team.decide("q", FRUIT).choice == "fig"
    assert shown(decider) == [FRUIT]


def test_the_more_confident_member_has_the_word():
    assert pair(k=7, combine="confidence")[0].decide("q", FRUIT).choice == "date"
    assert pair(k=4, combine="confidence")[0].decide("q", FRUIT).choice == "apple"


@pytest.mark.parametrize(
    ("settings", "options", "calls"),
    [
        ({}, FRUIT[:1], (0, 0)),
        ({"k": 1}, FRUIT, (1, 0)),
        ({"combine": "decider"}, FRUIT[:5], (0, 1)),
        ({"gate": 0.6}, FRUIT, (1, 0)),
        ({"gate": 0.7}, FRUIT, (1, 1)),
    ],
)
def test_a_member_that_cannot_change_the_answer_is_not_called(settings, options, calls):
    team, curator, decider = pair(**settings)
    team.decide("q", options)
    assert (len(curator.requests), len(decider.requests)) == calls


def test_a_changed_copy_runs_with_its_changes():
    team = pair(k=4)[0]
    assert [
        one.decide("q", FRUIT).choice for one in (team, Team.from_plan(team.plan, team.scorers, combine="decider"))
    ] == [
        "plum",
        "fig",
    ]


def test_one_model_in_both_seats_is_not_asked_the_same_thing_twice():
    model = FakeScorer()
    assert Team(curator=model, decider=model).decide("q", FRUIT[:4]).usage.calls == len(model.requests) == 1


def test_sampling_follows_the_exact_prediction_and_the_seed():
    def picks(count):
        team = pair(k=3, combine="decider", temperature=2, seed=7)[0]
        return [decision.index for decision in team.decide_many([("q", FRUIT[:5])] * count)]

    exact = compose(*(PlackettLuce(list(scores.values())[:5], 2) for scores in (CURATOR, DECIDER)), 3)
    drawn = picks(3_000)
    assert chisquare(np.bincount(drawn), 3_000 * exact).pvalue > 0.001
    assert picks(50) == drawn[:50]


def test_ties_go_by_text_and_not_by_position():
    team = Team(curator=FakeScorer({}), decider=FakeScorer({}), k=2)
    assert len({team.decide("q", order).choice for order in permutations(FRUIT[:4])}) == 1
    counts = np.bincount([team.decide(f"q{number}", FRUIT[:4]).index for number in range(600)])
    assert chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize(
    "text",
    [
        *("All of the above", "none of these", "Both A and B", "A, B and C", "(a) and (c) only", "Neither."),
        *("1 and 2", "C y D", "A和B", "All of the previous answers", "Todas las anteriores", "以上都是", "Same as B"),
    ],
)
def test_an_option_that_refers_to_others_makes_the_decider_see_all(text):
    team, _, decider = pair(k=2)
    assert team.decide("q", [*FRUIT, text]).shortlist == FRUIT[:2]
    assert shown(decider) == [[*FRUIT, text]]


@pytest.mark.parametrize(
    "text",
    ["Vitamin A and B12", "A", "above the clouds", "both parents", "a bad egg", "1 in 4", "(0, 9)", "all others"],
)
def test_other_options_do_not(text):
    assert not refers_to_others((Option(text),))


def test_none_of_the_above_does_not_make_a_decider_read_a_long_list():
    team, _, decider = pair()
    team.decide("q", [*FRUIT, *map(str, range(69)), "None of the above"])
    assert shown(decider) == [FRUIT[:5]]


def test_an_option_shows_one_letter_and_keeps_its_name():
    options = ["(A)20", "(B)30", "(C)40"]
    decider = FakeScorer({"(C)40": 0})
    decision = Team(curator=FakeScorer({"(B)30": 0, "(C)40": 0}), decider=decider, k=2).decide("q", options)
    assert (decision.choice, "\nA. 30\nB. 40\n" in render(decider.requests[0]).messages[0].content) == ("(C)40", True)
    team, curator, _ = pair()
    team.decide("q", ["A. fumigatus", "E. coli"])
    assert "B. E. coli" in render(curator.requests[0]).messages[0].content


def test_a_function_that_picks_keeps_to_the_shortlist():
    team = Team(curator=FakeScorer(CURATOR), decider=lambda question, names: names[-1], k=2, decider_sees="all")
    decision = team.decide("q", FRUIT)
    assert (decision.choice, decision.shortlist) == ("pear", ["apple", "pear"])


@pytest.mark.parametrize(
    "change",
    [
        {"shown": [0, 99]},
        {"shown": []},
        {"logprobs": [0.0]},
        {"logprobs": [math.nan] * 7},
        {"logprobs": None, "pick": 99},
    ],
)
async def test_a_malformed_state_is_an_input_error(change):
    team = Team(curator=FakeScorer(), decider="human")
    state = await team.aadvance(team.begin("q", FRUIT))
    with pytest.raises(InputError, match="not a state"):
        team.step(state | {"replies": [state["replies"][0] | change]})
    with pytest.raises(InputError, match="not a state"):
        team.step(state | {"request": state["request"] | {"options": []}})


def test_duplicate_options_stay_separate():
    decision = pair()[0].decide("q", ["plum", "lime", "plum"])
    assert decision.shortlist == ["plum", "lime", "plum"]
    assert decision.probabilities[0] == decision.probabilities[2] > decision.probabilities[1]


def test_descriptions_and_conversations_reach_the_members():
    team, curator, _ = pair()
    team.decide(
        [{"role": "assistant", "content": "Hi"}, {"role": "user", "content": "Help"}], {"apple": "red", "pear": None}
    )
    (asked,) = curator.requests
    assert (asked.question, asked.history, asked.options[0].text) == ("Help", (("assistant", "Hi"),), "apple: red")


def test_a_decider_that_only_picks_has_the_last_word_and_no_probabilities():
    curator = FakeScorer(CURATOR)
    team = Team(curator=curator, decider=FakeScorer(DECIDER, picks_only=True))
    decision = team.decide("q", FRUIT)
    assert (decision.choice, decision.probabilities, decision.confidence, decision.replies[1].logprobs) == (
        "fig",
        None,
        None,
        None,
    )
    assert [FRUIT[index] for index in decision.ranking()] == ["fig", "apple", "pear", "plum", "lime", "date", "kiwi"]
    assert team.decide("q", FRUIT[:3]).usage.calls == 1


def test_functions_are_members():
    async def longest(question, names):
        return max(names, key=len)

    team = Team(curator=lambda question, names: {name: CURATOR[name] for name in names}, decider=longest, k=2)
    assert team.decide("q", FRUIT).choice == "apple"
    assert (
        Team(curator=lambda q, names: [0, -math.inf], decider=lambda q, names: [0, 1]).decide("q", FRUIT[:2]).index == 0
    )


@pytest.mark.parametrize("result", [[0.0], [math.nan, 0], [-math.inf] * 2, "durian", 7, True, None, {"apple": 1}])
def test_a_reply_that_is_no_answer_is_an_error(result):
    with pytest.raises(LogprobsError):
        Team(curator=FakeScorer(), decider=lambda question, names: result).decide("q", FRUIT[:2])


def test_three_stages_with_a_coverage_rule():
    members = {"a": FakeScorer(CURATOR), "b": FakeScorer(DECIDER), "c": FakeScorer({"pear": 0})}
    stages = [Stage(member="a", keep_above=0.02), Stage(member="b", k=3), Stage(member="c")]
    assert Team(stages=stages, bind=members).decide("q", FRUIT).choice == "pear"
    assert (shown(members["b"]), shown(members["c"])) == ([FRUIT[:4]], [FRUIT[:3]])


async def test_steps_keep_their_state_as_plain_json():
    team = Team(curator=FakeScorer(CURATOR), decider="human", k=3)
    state = json.loads(json.dumps(await team.aadvance(team.begin("q", FRUIT[::-1]))))
    ask = team.step(state)
    assert isinstance(ask, Ask)
    assert (ask.member, ask.shown) == ("human", (4, 5, 6))
    assert team.step(team.record(state, Scores(pick=1))).choice == "pear"
    with pytest.raises(ConfigError, match="person cannot be called"):
        await team.adecide("q", FRUIT)


@pytest.mark.parametrize(
    ("call", "kind", "cause"),
    [
        (lambda: pair()[0].decide("q", []), InputError, "no options"),
        (lambda: pair()[0].decide(" ", FRUIT), InputError, "question is empty"),
        (lambda: pair()[0].decide(None, FRUIT), InputError, "must be text"),
        (lambda: pair()[0].decide("q", "abc"), InputError, "must be a list"),
        (lambda: pair()[0].decide("q", ["a", 2]), InputError, "option 2 is not text"),
        (lambda: pair()[0].decide("q\ud800", FRUIT), InputError, "Unicode"),
        (lambda: pair()[0].decide("q", map(str, range(10**9))), LimitError, "1,000"),
        (lambda: pair()[0].decide("q" * 3_000_000, FRUIT), LimitError, "characters"),
        (lambda: pair()[0].decide("q", [Option("a", examples=("b", None))]), InputError, "utterances must all be text"),
        (lambda: pair()[0].decide("q", [Option("a", examples=7)]), InputError, "utterances must all be text"),
        (lambda: pair()[0].decide("q", [Option("a", examples="\ud800")]), InputError, "utterances must be valid"),
        (lambda: pair()[0].decide("q", [Option("a", examples=["b" * 10**6] * 21)]), LimitError, "20,000,000"),
        (lambda: pair()[0].decide("q", FRUIT, examples=[("e", (1, 2), 0)]), InputError, "examples must all be text"),
        (lambda: pair(k=0), ConfigError, "k: Input should be greater than or equal to 1"),
        (lambda: pair(combine="vote"), ConfigError, "combine"),
        (lambda: pair(temperature=-1), ConfigError, "temperature"),
        (lambda: Team(curator="gpt-4", decider="human"), ConfigError, "not a model spec"),
        (lambda: Team(curator="vllm:m@localhost", decider="human"), ConfigError, "http://host"),
        (lambda: Team(curator=lambda q, o: 1 / 0, decider="human").decide("q", FRUIT), MemberError, "ZeroDivision"),
    ],
)
def test_bad_input_gets_one_line_with_the_cause(call, kind, cause):
    with pytest.raises(kind, match=cause) as caught:
        call()
    assert "\n" not in str(caught.value)
