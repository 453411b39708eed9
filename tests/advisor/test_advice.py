from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from curatedecide import ScoreTable, Stage, advise, evaluate, replay
from curatedecide.advisor.letters import Letters
from curatedecide.advisor.search import Search
from curatedecide.analysis.simulation import simulate
from curatedecide.errors import InputError
from curatedecide.members.usage import Price
from curatedecide.policy.plan import Plan
from curatedecide.policy.policy import Policy
from curatedecide.scores.columns import USAGE_COLUMNS
from curatedecide.scores.costs import with_costs
from curatedecide.scores.shortlists import assemble_shortlists
from tests.helpers import TableScorer, synthetic, write_questions
from tests.policy.test_one_policy import assert_live_is_offline
from tests.runs.test_runs import Skilled

SKILLS = {"small": 0.9, "medium": 1.2, "large": 1.5, "noise": 0.0}
COSTS = {"small": 1, "medium": 3, "large": 10, "noise": 1}


def test_a_real_gain_is_found_and_holds_on_new_questions(tmp_path):
    advice = advise(synthetic(SKILLS, 1_000), costs=COSTS)
    assert (advice.verdict, advice.recommended.members, advice.best_single.model) == (
        "team",
        ["medium", "large"],
        "large",
    )
    advice.save(tmp_path / "team.toml")
    unseen = replay(tmp_path / "team.toml", synthetic(SKILLS, 20_000, seed=1), costs=COSTS)
    assert advice.recommended.gain_interval[0] < unseen.gain < advice.recommended.gain_interval[1]
    assert unseen.cost == advice.recommended.cost == 13
    assert [pair.accuracy for pair in advice.pairs] == sorted((pair.accuracy for pair in advice.pairs), reverse=True)
    assert advice.cheapest_match.cost < 10
    assert all(phrase in " ".join(advice.reasons) for phrase in ("Why this pair", "curates", "fail together", "Avoid"))


@pytest.mark.parametrize("budget", [1, 2, 3.5, 6, 10])
def test_a_budget_holds_and_the_live_team_does_what_replay_does(budget, tmp_path):
    advise(synthetic(SKILLS, 500), costs=COSTS, budget=budget, max_members=3).save(tmp_path / "team.toml")
    assert replay(tmp_path / "team.toml", synthetic(SKILLS, 20_000, seed=1), costs=COSTS).cost <= budget * 1.05
    assert_live_is_offline(Plan.read(tmp_path / "team.toml"), synthetic(SKILLS, 200, seed=2))


def shuffled(table):
    order = np.argsort(np.random.default_rng(1).random(table.options.shape))
    return replace(
        table,
        logprobs=np.take_along_axis(table.logprobs, order[None], 2),
        answers=(order == table.answers[:, None]).argmax(1),
    )


def test_reordering_the_options_changes_nothing():
    table = synthetic(SKILLS, 300, rounded=True)
    one, two = (advise(each, costs=COSTS, budget=7, max_members=3) for each in (table, shuffled(table)))
    assert (one.recommended.plan, one.reasons) == (two.recommended.plan, two.reasons)
    assert one.recommended.gain == pytest.approx(two.recommended.gain, abs=1e-12)
    wide = synthetic(SKILLS, 50, options=40, rounded=True)
    policy = Policy(stages=(Stage(member="noise", k=10), Stage(member="large")))
    assert simulate(policy, wide).correct == pytest.approx(simulate(policy, shuffled(wide)).correct)


def test_nothing_is_learnt_from_where_answers_sit():
    scores = np.random.default_rng(0).normal(size=(3, 600, 4))
    assert advise(ScoreTable.from_arrays(dict(zip("abc", scores, strict=True)), [3] * 600)).recommended.accuracy < 0.33


def test_when_no_team_can_help_the_answer_is_no():
    table = synthetic({"best": 1.5})
    scores = table.logprobs[0]
    noisy = scores + np.random.default_rng(5).normal(size=scores.shape)
    for pool in ({}, {"twin": scores}, {"echo": 2 * scores, "noisy": noisy}):
        advice = advise(ScoreTable.from_arrays({"best": scores} | pool, table.answers), max_members=3)
        assert (advice.verdict, advice.recommended.members, advice.recommended.gain) == ("alone", ["best"], 0)


def test_a_small_gain_is_unproven_and_says_how_many_labels_would_settle_it():
    advice = advise(synthetic({"a": 2.0, "b": 2.0}, 300, shared_noise=1.2, seed=1))
    assert (advice.verdict, len(advice.recommended.members)) == ("unproven", 2)
    assert f"{advice.more_labels:,} more labels" in advice.reasons[0]


def live(advice, table):
    """The advised team's mean confidence, accuracy and shortlist recall."""
    team = advice.team({name: TableScorer(table, name) for name in advice.recommended.members})
    options = list(map(str, range(table.counts[0])))
    decisions = team.decide_many([(str(row), options) for row in range(len(table))])
    pairs = zip(decisions, table.answers, strict=True)
    return np.mean([(one.confidence, one.index == answer, answer in one.shortlist_indices) for one, answer in pairs], 0)


@pytest.fixture(scope="module")
def asked_again():
    """A weak, free curator among 40 options, and a decider whose cost is the number of options that it is shown."""
    skills = {"weak": 1.1, "strong": 2.8}
    table, unseen = synthetic(skills, 1_500, options=40), synthetic(skills, 3_000, options=40, seed=1)
    shown = np.sort(np.argsort(-table.scores("weak"))[:, :5])
    rows = {"question_id": table.question_ids, "model": ["strong"] * len(table), "shown": shown.tolist()}
    rows |= {"logprobs": np.take_along_axis(table.scores("strong"), shown, 1).tolist()}
    shortlists = assemble_shortlists(pa.table(rows | dict.fromkeys(USAGE_COLUMNS, np.full(len(table), 5.0))))
    return replace(with_costs(table, {"weak": 0, "strong": 40}), shortlists=shortlists), unseen


def test_a_team_that_cuts_is_as_sure_as_it_is_right(asked_again):
    advice = advise(asked_again[0], budget=5.5)
    confidence, accuracy, recall = live(advice, asked_again[1])
    assert (advice.recommended.plan.stages[0].k, recall < 0.6) == (5, True)
    assert confidence == pytest.approx(accuracy, abs=0.03)


@pytest.mark.parametrize(("coverage", "budget", "k"), [(0.95, 5.5, None), (0.8, None, None), (0.35, 5.5, 5)])
def test_a_requested_coverage_is_met_on_new_questions(asked_again, coverage, budget, k):
    advice = advise(asked_again[0], budget=budget, coverage=coverage)
    confidence, accuracy, recall = live(advice, asked_again[1])
    assert (advice.recommended.plan.stages[0].k, len(advice.recommended.members)) == (k, 2)
    assert coverage <= recall < (1 if budget else coverage + 0.04)
    assert confidence == pytest.approx(accuracy, abs=0.03)


def test_models_that_only_pick_are_pooled_like_any_others():
    def picks(seed, questions):
        table = synthetic(dict.fromkeys("abc", 1.5), questions, seed=seed)
        scores = np.where(table.logprobs == table.logprobs.max(2, keepdims=True), 0.0, -np.inf)
        return replace(table, logprobs=scores, pickers=frozenset("abc"))

    advice = advise(picks(0, 2_000), max_members=3)
    confidence, accuracy, _ = live(advice, unseen := picks(1, 2_000))
    assert (advice.verdict, accuracy > unseen.correct.mean(1).max() + 0.04) == ("team", True)
    assert confidence == pytest.approx(accuracy, abs=0.03)


def test_the_search_fits_trust():
    def losses(trust):
        stages = [stage.changed(trust=one) for stage, one in zip(fitted.stages, (1, trust), strict=True)]
        return -simulate(fitted.with_stages(stages), table, beliefs=True).log_likelihood.sum()

    table = synthetic({"a": 0.5, "b": 1.5}, 2_000)
    found = [
        curve.policy for curve in Search(table, 2, [], None, Letters()).curves if curve.policy.combine == "confidence"
    ]
    fitted = next(policy for policy in found if policy.members == ["a", "b"])
    assert fitted.stages[1].trust == min((0.8, 1, 1.25), key=losses) != 1


def test_asking_again_is_recommended_only_from_measured_shortlists(tmp_path):
    questions, prices = write_questions(tmp_path / "q.csv", 300, options=30), {"a": Price(0.0), "b": Price(0, 1e6)}
    table = evaluate([Skilled(name="a"), Skilled(name="b")], questions, costs=prices, instruction="Which?").table
    plan = advise(table, budget=20).recommended.plan
    assert (plan.members, plan.stages[0].k, plan.stages[1].sees, plan.prompt.instruction) == (
        ["a", "b"],
        5,
        "shortlist",
        "Which?",
    )
    assert replay(plan, table).assumed == 0
    assert {stage.sees for stage in advise(replace(table, shortlists={}), budget=20).recommended.plan.stages} == {"all"}


def test_uneven_coverage_is_handled_in_the_open():
    table = synthetic(SKILLS)
    table.logprobs[0, :40], table.logprobs[3, 20:] = np.nan, np.nan
    advice = advise(table)
    assert advice.questions == 360
    assert "noise" in advice.notes[0]
    assert "40 of 400 questions" in advice.notes[1]
    table = synthetic({"a": 1, "b": 1})
    table.logprobs[0, :200], table.logprobs[1, 200:] = np.nan, np.nan
    with pytest.raises(InputError, match="no question was scored by every model"):
        advise(table)


def test_varying_option_counts_and_minus_infinity():
    table = synthetic(SKILLS, options=6)
    counts = np.maximum(table.answers + 1, np.arange(400) % 7)
    scores = np.where(np.arange(6) < counts[:, None], table.logprobs, np.nan)
    scores[1][scores[1] < np.nanmax(scores[1], 1, keepdims=True) - 1.5] = -np.inf
    table = replace(table, counts=counts, logprobs=scores)
    advice = advise(table, max_members=3)
    assert advice.recommended.gain > 0
    assert "NaN" not in repr(advice.model_dump()).replace("nan", "NaN")
    assert simulate(advice.recommended.plan, table).picks[~table.options].sum() == 0


def test_few_questions_a_perfect_model_and_impossible_budgets():
    assert "only 20 questions" in advise(synthetic(SKILLS, 20)).notes[0]
    perfect = advise(synthetic({"perfect": 30, "other": 1}))
    assert (perfect.verdict, perfect.pairs[0].rho_star) == ("alone", None)
    assert "always right" in perfect.pairs[0].undefined["rho_star"]
    for table, settings, cause in (
        (synthetic(SKILLS, 5), {}, "at least 10"),
        (synthetic(SKILLS), {"budget": 1}, "needs every model's cost"),
        (synthetic(SKILLS), {"budget": 0.5, "costs": COSTS}, "cheapest costs 1"),
    ):
        with pytest.raises(InputError, match=cause):
            advise(table, **settings)


def test_sixteen_real_models(sixteen):
    advice = advise(sixteen)
    assert (advice.verdict, set(advice.recommended.members)) == ("team", {"Yi-34B", "Qwen-72B"})
    assert (advice.pairs[0].curator, advice.pairs[0].decider) == ("Qwen-72B", "Yi-34B")


def test_a_promised_error_rate_holds_on_new_questions():
    advice = advise(synthetic(SKILLS, 1_000), max_error=0.1)
    outcome = replay(advice.recommended.plan, synthetic(SKILLS, 20_000, seed=1)).abstention
    assert 0.04 < outcome.error <= 0.1
    assert outcome.answered == pytest.approx(advice.abstention.answered, abs=0.04)
    assert advise(synthetic(SKILLS, 100)).abstention is None
