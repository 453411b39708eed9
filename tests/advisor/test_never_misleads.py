"""Tables on which advice could flatter a team."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curatedecide import FakeScorer, ScoreTable, Stage, Team, advise, evaluate, replay
from curatedecide.advisor.letters import Letters, letter_bias
from curatedecide.data.datasets import load_questions
from curatedecide.scores.table import Wording
from curatedecide.stats.intervals import paired_difference
from curatedecide.stats.sample import Sample
from tests.helpers import FRUIT, synthetic
from tests.policy.test_one_policy import assert_live_is_offline

LIKES_A, LIKES_D = np.array([1.5, -0.5, -0.5, -0.5]), np.array([-0.5, -0.5, -0.5, 1.5])


def biased(models, questions=600, seed=0, places=(0.25,) * 4):
    """Each model is a skill and a liking for the letters."""
    generator = np.random.default_rng(seed)
    answers = generator.choice(4, questions, p=places)
    noise = {name: generator.normal(size=(questions, 4)) for name in models}
    scores = {name: skill * np.eye(4)[answers] + liking + noise[name] for name, (skill, liking) in models.items()}
    return ScoreTable.from_arrays(scores, answers)


@pytest.mark.parametrize("places", [(0.25,) * 4, (0.34, 0.22, 0.22, 0.22)])
def test_a_corrected_model_can_be_all_that_is_needed(places):
    models = {"biased": (2.0, LIKES_A), "weak": (0.2, 0)}
    advice = advise(table := biased(models, 1_500, places=places))
    (stage,) = advice.recommended.plan.stages
    assert (advice.verdict, stage.member) == ("alone", "biased")
    assert letter_bias(table.scores("biased"), table, Letters((4,)))[0] == pytest.approx(LIKES_A, abs=0.1)
    assert "One model is all that you need" in advice.reasons[0]
    assert replay(advice.recommended.plan, biased(models, 10_000, seed=1)).gain > 0.06


def test_a_corrected_team_is_the_same_live_and_offline(tmp_path):
    models = {"a": (1.3, LIKES_A), "b": (1.3, LIKES_D)}
    advice = advise(biased(models))
    assert [bool(stage.letter_bias) for stage in advice.recommended.plan.stages] == [True, True]
    advice.save(tmp_path / "team.toml")
    assert_live_is_offline(type(advice.recommended.plan).read(tmp_path / "team.toml"), biased(models, 60, seed=1))


def test_a_bias_is_applied_only_to_whole_lists_of_its_length():
    members = {name: FakeScorer(dict.fromkeys(FRUIT, 0.0), name=name) for name in "ab"}
    corrected = Stage(member="b", letter_bias=[[np.log(2), 0, 0]])
    alone, cut = (
        Team(stages=[corrected], bind={"b": members["b"]}),
        Team(stages=[Stage(member="a", k=3), corrected], bind=members),
    )
    assert alone.decide("q", FRUIT[:3]).probabilities == pytest.approx([0.2, 0.4, 0.4])
    assert alone.decide("q", FRUIT[:4]).probabilities == pytest.approx([0.25] * 4)
    assert alone.decide("q", FRUIT[:2]).probabilities == pytest.approx([0.5] * 2)
    assert max(cut.decide("q", FRUIT[:5]).probabilities) == pytest.approx(1 / 3)


def test_a_liking_for_a_label_is_no_letter_bias():
    table = biased({"a": (1.3, LIKES_A), "b": (1.3, LIKES_D)}, places=(0.7, 0.1, 0.1, 0.1))
    advice = advise(replace(table, wording={key: Wording(key, FRUIT[:4]) for key in table.question_ids}))
    assert not advice.recommended.corrects_letters
    assert "shuffled" not in " ".join(advice.reasons)


@pytest.mark.parametrize("share", [1.0, 0.97, 0.85, 0.6])
def test_no_table_teaches_a_weight_where_answers_sit(share):
    models = {"good": (1.6, 0), "shuns_a": (0.8, -2 * LIKES_A), "fair": (0.8, 0)}
    advice = advise(biased(models, places=(share, *[(1 - share) / 3] * 3)))
    unseen = replay(advice.recommended.plan, biased(models, 10_000, seed=1))
    assert min(advice.recommended.plan.weights[-1]) > 0
    assert unseen.gain >= max(0, advice.recommended.gain_interval[0])
    assert (share > 0.9) == (advice.verdict == "alone" and "cannot tell" in advice.reasons[0])


def write_quiz(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["question", *"ABCD", "answer"], *rows])
    return path


def test_eval_shuffles_a_quiz_whose_answers_come_first(tmp_path):
    rows = [[f"Question {n}", f"right {n}", f"x{n}", f"y{n}", f"z{n}", "A"] for n in range(200)]
    rows[0][4], rows[1][4], rows[2][5] = "All of the above", "Both A and B", ""
    read = load_questions(write_quiz(tmp_path / "quiz.csv", rows))
    names = [[option.name for option in one.options] for one in read.questions]
    assert [own[one.answer] for own, one in zip(names, read.questions, strict=True) if one.answer >= 0] == [
        row[1] for row in rows if row[5]
    ]
    assert np.bincount([one.answer for one in read.questions[3:]]).min() > 30
    assert (names[0][3], names[1]) == ("All of the above", rows[1][1:5])
    assert "shuffled" in read.notes[-1]
    same_options = [[f"Message {n}", *FRUIT[:4], "A" if n % 10 else "B"] for n in range(200)]
    assert {one.answer for one in load_questions(write_quiz(tmp_path / "set.csv", same_options)).questions} == {0, 1}


def repeated(table, times, jitter=0.0):
    scores = np.tile(table.logprobs, (1, times, 1))
    scores += jitter * np.random.default_rng(0).normal(size=scores.shape)
    return ScoreTable.from_arrays(dict(zip(table.models, scores, strict=True)), np.tile(table.answers, times))


@pytest.mark.parametrize("jitter", [0, 1e-6])
def test_copies_count_once(jitter):
    table = synthetic({"a": 2.0, "b": 2.0}, 200, shared_noise=1.2, seed=1)
    once, five = advise(table), advise(repeated(table, 5, jitter))
    assert (five.verdict, five.questions) == (once.verdict, 1_000)
    assert five.best_single.accuracy_interval == pytest.approx(once.best_single.accuracy_interval)
    assert "800 rows repeat" in five.notes[0]
    plan = (once.best_team or once.recommended).plan
    assert replay(plan, repeated(table, 5, jitter)).gain_interval == pytest.approx(replay(plan, table).gain_interval)


def test_equal_picks_are_not_copies_but_equal_questions_are(tmp_path):
    table = synthetic({"a": 1, "b": 1})
    picks = replace(table, logprobs=np.where(table.logprobs == table.logprobs.max(2, keepdims=True), 0.0, -np.inf))
    assert picks.sample.size == 400
    rows = [[f"Question {n % 12}", *FRUIT[:4], "ABCD"[n % 4]] for n in range(60)]
    assert evaluate([FakeScorer(picks_only=True)], write_quiz(tmp_path / "q.csv", rows)).table.sample.size == 12


@given(st.lists(st.sampled_from([-1.0, 0.0, 0.5, 1.0]), min_size=2, max_size=30), st.integers(1, 5), st.floats(0.1, 9))
def test_neither_copies_nor_the_scale_of_weights_move_an_interval(values, times, weight):
    sample = Sample(np.full(len(values) * times, weight), np.tile(np.arange(len(values)), times))
    assert sample.difference(np.tile(values, times)) == pytest.approx(paired_difference(np.array(values)))


@pytest.mark.parametrize("seed", range(5))
def test_a_pool_at_chance_is_told_so(seed):
    advice = advise(synthetic(dict.fromkeys("abc", 0), 50, options=6, seed=seed))
    assert (advice.verdict, advice.at_chance, advice.best_team, advice.recommended.gain) == ("alone", True, None, 0)
    assert "told from guessing" in advice.reasons[0]


@pytest.mark.parametrize("seed", range(5))
def test_figures_add_up_and_nothing_is_paid_for_in_vain(seed):
    costs = {"cheap": 1, "large": 10, "other": 12, "guesses": 0.1}
    advice = advise(synthetic({"cheap": 1.45, "large": 1.5, "other": 1.5, "guesses": 0}, 400, seed=seed), costs=costs)
    chosen = advice.recommended
    for one in (chosen, *advice.frontier):
        assert one.accuracy - advice.best_single.accuracy == pytest.approx(one.gain)
        assert one.plan.stages != chosen.plan.stages or one.accuracy == chosen.accuracy
        assert one.members == ["guesses"] or "guesses" not in one.members
    assert not [one for one in advice.frontier if one.cost < chosen.cost and one.accuracy >= chosen.accuracy]


def test_noisy_copies_make_no_team():
    verdicts = []
    for seed in range(10):
        table = synthetic({"best": 1.8}, 500, seed=seed)
        noise = np.random.default_rng(seed + 100).normal(size=(6, 500, 4)) * np.linspace(0, 1, 6)[:, None, None]
        pool = dict(zip("abcdef", table.logprobs + noise, strict=True))
        verdicts.append(advise(ScoreTable.from_arrays(pool, table.answers)).verdict)
    assert verdicts.count("alone") >= 9
