"""Live decisions, `replay` and the search must agree, whatever the policy."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from curatedecide import FakeScorer, ScoreTable, Stage, Team
from curatedecide.advisor.gates import curves
from curatedecide.analysis.simulation import simulate
from curatedecide.analysis.table_walk import TableWalk
from curatedecide.policy.plan import Plan
from curatedecide.policy.rule_kinds import Combiner, rules
from curatedecide.scores.costs import with_costs
from tests.helpers import FRUIT, TableScorer, synthetic

SKILLS = {"small": 0.9, "medium": 1.2, "large": 1.5, "picker": 1.5}


def mixed_table(questions=12):
    """Two to six options a question, and one model that only picks."""
    table = synthetic(SKILLS, questions, options=6)
    counts = np.maximum(table.answers + 1, 2 + np.arange(questions) % 5)
    scores = np.where(np.arange(6) < counts[:, None], table.logprobs, np.nan)
    scores[3] = np.where(scores[3] == np.nanmax(scores[3], 1, keepdims=True), 0.0, scores[3] - np.inf)
    table = replace(table, counts=counts, logprobs=scores, pickers=frozenset(["picker"]))
    return with_costs(table, {"small": 1, "medium": 3, "large": 10, "picker": 30})


@st.composite
def plans(draw, gates=(None, 0.5, 0.8), temperatures=(0, 0, 0.7)):
    stages, size = [], draw(st.integers(1, 4))
    for index in range(size):
        weights = st.sampled_from([-0.2, 0.3, 1, 2])
        # A pick cannot be made again among fewer options from a table, so the picker comes before any cut.
        is_cut = any(stage.k or stage.keep_above for stage in stages)
        member = draw(st.sampled_from(list(SKILLS)[: 3 if is_cut else 4]))
        stages.append(
            Stage(
                member=member,
                weight=draw(weights),
                earlier_weights=draw(st.none() | st.tuples(*[weights] * index)),
                max_lag=draw(st.sampled_from([2] if member == "picker" and index < size - 1 else [1000, 1000, 2])),
                trust=draw(st.sampled_from([1, 0.8])),
                k=draw(st.none() | st.integers(1, 7)),
                keep_above=draw(st.sampled_from([None, None, 0.1])),
                gate=draw(st.sampled_from(gates)),
                sees=draw(st.sampled_from(["all", "shortlist"])),
                recall_weights=draw(st.sampled_from([None, (0.5, 0.7, 0.3)])),
            )
        )
    combine, temperature = draw(st.sampled_from(list(rules(Combiner)))), draw(st.sampled_from(temperatures))
    return Plan(
        stages=stages,
        combine=combine,
        temperature=temperature,
        min_confidence=None if stages[-1].member == "picker" else 0.55,
    )


def assert_live_is_offline(plan, table):
    """Offline, a tie gives a question several paths, and the live decision must be one of them."""
    members = {name: TableScorer(table, name) for name in plan.members}
    team, simulated = Team.from_plan(plan, members), simulate(plan, table, seed=0, beliefs=True)
    ended = [paths.take([place]) for paths in TableWalk(plan, table, 0).ended() for place in range(len(paths.rows))]
    for row, count in enumerate(table.counts):
        live = team.decide(str(row), list(map(str, range(count))), seed=int(table.keys[row]))
        own = [path for path in ended if path.rows[0] == row]
        assert sum(path.share[0] for path in own) == pytest.approx(1)
        assert any(is_same(live, path, count) for path in own), (row, live)
        if len(own) == 1:
            asked = [np.array(plan.members) == name for name in members]
            assert [one.asked.count(row) for one in members.values()] == [
                simulated.calls[at, row].sum() for at in asked
            ]
        if len(own) == 1 and own[0].finalists.sum() == 1:
            assert simulated.picks[row, live.index] == 1
            assert simulated.abstained[row] == live.abstained
            confidence = np.nan if live.confidence is None else live.confidence
            assert simulated.confidence[row] == pytest.approx(confidence, nan_ok=True)


def is_same(live, path, count):
    chances = np.exp(path.belief[0, :count])
    believes_alike = live.probabilities is None or (
        np.allclose(live.probabilities, chances) and np.isclose(live.confidence, chances[live.index] * path.inside[0])
    )
    return (
        believes_alike and path.finalists[0, live.index] and live.shortlist_indices == list(np.flatnonzero(path.alive))
    )


@settings(max_examples=250)
@given(plans())
def test_any_policy_gives_the_same_choices_calls_and_probabilities_live_and_offline(plan):
    assert_live_is_offline(plan, mixed_table())


@given(plans(gates=[None], temperatures=[0]), st.sampled_from([40, 70, 100]))
def test_the_search_expects_of_a_gate_what_it_then_does(plan, place):
    table = mixed_table(40)
    stages = [
        stage.changed(k=None, max_lag=max(stage.max_lag, 30)) for stage in plan.stages if stage.member != "picker"
    ]
    stages = [stage.changed(earlier_weights=None) for stage in stages or [Stage(member="small")]]
    for curve in curves(plan.with_stages([*stages, Stage(member="large")]), table, [0] * len(stages)):
        simulated = simulate(curve.at(place), table, beliefs=True)
        assert curve.loss[place] == pytest.approx(-simulated.log_likelihood.sum(), abs=1e-4)
        assert curve.cost[place] == pytest.approx(simulated.cost.mean())


@given(plans(temperatures=[0]))
def test_a_teams_beliefs_about_all_the_answers_add_up_to_one(plan):
    table = synthetic(SKILLS, 5, options=6)
    each = [simulate(plan, replace(table, answers=np.full(5, answer)), beliefs=True) for answer in range(6)]
    is_untied = np.bincount(np.concatenate([paths.rows for paths in TableWalk(plan, table).ended()])) == 1
    assert sum(np.exp(one.log_likelihood) for one in each)[is_untied] == pytest.approx(1)


def test_offline_figures_are_the_mean_over_live_tie_breaks():
    table = ScoreTable.from_arrays({"a": [[1, 0, 0, 0, -1]] * 1_500, "b": [[0, 1, 2, 2, 9]] * 1_500}, [2] * 1_500)
    plan = Plan(stages=[Stage(member="a", k=3), Stage(member="b")], combine="decider")
    assert simulate(plan, table).picks[0] == pytest.approx([0, 0, 0.5, 0.5, 0])
    team = Team.from_plan(plan, {name: TableScorer(table, name) for name in "ab"})
    picks = [decision.index for decision in team.decide_many([(str(row), list("01234")) for row in range(1_500)])]
    assert np.bincount(picks, minlength=5) / 1_500 == pytest.approx([0, 0, 0.5, 0.5, 0], abs=0.04)


def chances(*values, name):
    return FakeScorer(dict(zip(FRUIT, np.log(values), strict=False)), name=name)


def test_confidence_allows_for_what_was_cut():
    team = Team(curator=chances(0.3, 0.3, 0.2, 0.2, name="a"), decider=chances(0.9, 0.1, name="b"), k=2)
    decision = team.decide("q", FRUIT[:4])
    assert (decision.probabilities, decision.confidence) == (pytest.approx([0.9, 0.1, 0, 0]), pytest.approx(0.54))


@pytest.mark.parametrize(("trust", "choice"), [(1, "apple"), (1.2, "pear")])
def test_trust_scales_a_members_confidence(trust, choice):
    members = {"a": chances(0.8, 0.2, name="a"), "b": chances(0.3, 0.7, name="b")}
    team = Team(stages=[Stage(member="a"), Stage(member="b", trust=trust)], combine="confidence", bind=members)
    assert team.decide("q", FRUIT[:2]).choice == choice


def test_a_pick_with_a_weight_is_a_vote_like_any_other():
    members = {"picker": FakeScorer({"pear": 0}, picks_only=True), "scorer": chances(0.8, 0.2, name="scorer")}
    stages = [Stage(member="picker", max_lag=np.log(2)), Stage(member="scorer")]
    assert Team(stages=stages, bind=members).decide("q", FRUIT[:2]).probabilities == pytest.approx([2 / 3, 1 / 3])


@pytest.mark.parametrize("curator", [FakeScorer({"pear": 0}, picks_only=True), lambda question, names: "pear"])
def test_with_nothing_fitted_a_picker_curates_by_a_vote_and_cuts_nothing(curator):
    decision = Team(curator=curator, decider=FakeScorer(dict.fromkeys(FRUIT, 0.0)), k=2).decide("q", FRUIT)
    assert (decision.shortlist, decision.confidence) == (FRUIT, pytest.approx(np.e**2 / (np.e**2 + 6)))
    agreed, disputed = (
        Team(curator=curator, decider=lambda *_, pick=pick: pick).decide("q", FRUIT) for pick in ("pear", "fig")
    )
    assert (disputed.choice, agreed.confidence > 0.95 > disputed.confidence) == ("fig", True)
