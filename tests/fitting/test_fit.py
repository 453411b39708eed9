import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curatedecide import FakeScorer, Option, Scores, Team, Usage, advise, evaluate, fit, replay
from curatedecide.errors import ConfigError, InputError, MemberError
from curatedecide.members.nearest import with_nearest_examples
from curatedecide.members.text_vectors import unit
from curatedecide.stats import kernel_ridge
from tests.conftest import ROOT
from tests.fitting.messages import DESKS, Words, messages, off_topic, write
from tests.helpers import cli, cli_json


@pytest.fixture
def tickets(tmp_path):
    return write(tmp_path / "tickets.csv", messages(600))


def outcome(team, rows):
    """Accuracy, mean confidence, the share answered, and the error among those."""
    decisions = team.decide_many([text for text, _ in rows])
    right = np.array([one.choice == label for one, (_, label) in zip(decisions, rows, strict=True)])
    answered = np.array([not one.abstained for one in decisions])
    return right.mean(), np.mean([one.confidence for one in decisions]), answered.mean(), 1 - right[answered].mean()


@given(st.integers(0, 1_000), st.integers(3, 30), st.sampled_from([8, 2_500]))
def test_the_closed_form_is_what_learning_without_the_row_gives(monkeypatch, seed, rows, centres):
    monkeypatch.setattr(kernel_ridge, "MOST_CENTRES", centres)
    generator = np.random.default_rng(seed)
    vectors, targets = unit(generator.normal(size=(rows, 6)).astype(np.float32)), generator.random((rows, 3)) < 0.4
    model, others = kernel_ridge.KernelRidge(vectors, targets), np.arange(1, rows)
    features = model._kernel(vectors.astype(float) @ vectors[model._are_centres].T)
    among = features[model._are_centres]
    if rows <= centres:
        weights = np.linalg.solve(among[1:, 1:] + kernel_ridge.RIDGE * np.eye(rows - 1), targets[others])
        expected = among[0, 1:] @ weights
    else:
        curvature = features[others].T @ features[others] + kernel_ridge.RIDGE * among
        expected = features[0] @ np.linalg.solve(curvature, features[others].T @ targets[others])
    assert model.left_out(np.array([0]))[0] == pytest.approx(expected, abs=5e-3)


def test_what_fit_expects_is_what_new_messages_get(tickets, tmp_path):
    advice = fit(tickets, models=[Words()], max_error=0.05)
    advice.save(tmp_path / "router.toml")
    team = Team.load(tmp_path / "router.toml", bind={"words": Words()})
    accuracy, confidence, answered, error = outcome(team, messages(3_000, seed=1))
    assert accuracy - 0.05 < advice.recommended.accuracy < accuracy + 0.02 < 0.95
    assert (confidence, answered) == (
        pytest.approx(accuracy, abs=0.03),
        pytest.approx(advice.abstention.answered, abs=0.06),
    )
    assert 0.01 < error <= 0.05
    assert sorted(option.name for option in team.options) == sorted(DESKS)


def test_repeated_rows_do_not_vouch_for_each_other(tmp_path):
    rows = [(text, DESKS[number * 7 % 11 % 6]) for number, text in enumerate(off_topic(120))]
    advice = fit(
        write(tmp_path / "t.csv", rows + [(f"{text.upper()}.", label) for text, label in rows]), models=[Words()]
    )
    assert (advice.questions, advice.recommended.accuracy < 0.3) == (120, True)


def test_a_team_file_runs_with_what_it_was_fitted_with(tickets, tmp_path):
    fit(tickets, models=[Words()]).save(path := tmp_path / "router.toml")
    text = messages(1, seed=5)[0][0]
    team = Team.load(path, bind={"words": (model := Words())})
    expected = team.decide(text).probabilities
    assert len(model.seen) < 100
    assert team.decide(text, [option.name.upper() for option in team.options]).probabilities == pytest.approx(expected)
    with pytest.raises(ConfigError, match="fitted for other options"):
        team.decide(text, ["yes", "no"])
    with pytest.raises(MemberError, match="not the model that this team was fitted with"):
        Team.load(path, bind={"words": Words(weights="new")}).decide(text)
    (tmp_path / "router.toml.npz").write_bytes(b"PK")
    with pytest.raises(ConfigError, match="damaged"):
        Team.load(path)
    with pytest.raises(InputError, match="left as it is"):
        team.save(path)
    (tmp_path / "router.toml.npz").unlink()
    assert Team.load(path, bind={"words": Words()}).decide(text).probabilities == pytest.approx(expected)


def test_a_team_from_eval_and_advise_keeps_its_examples_and_is_not_tested_on_them(tmp_path):
    examples, rows = messages(60), messages(200, seed=1)
    listed = [{"name": desk, "examples": [text for text, label in examples if label == desk]} for desk in DESKS]
    (tmp_path / "labels.json").write_text(json.dumps(listed))
    data = write(tmp_path / "test.csv", rows + examples[:9])
    result = evaluate([Words()], data, labels=tmp_path / "labels.json", out=tmp_path / "run")
    assert (result.questions, result.notes) == (
        200,
        ["9 questions are also examples of the options, and were left out."],
    )
    team = advise(result.out).team({"words": Words()})
    choices = [one.choice for one in team.decide_many([(text, DESKS) for text, _ in rows])]
    assert np.mean(np.equal(choices, [label for _, label in rows])) == pytest.approx(result.models[0].accuracy)
    with pytest.raises(InputError, match="other examples"):
        replay(team, evaluate([Words()], data).table)
    with pytest.raises(InputError, match="every question is one of the options' examples"):
        evaluate([], write(tmp_path / "seen.csv", examples), team=team)


def test_what_no_option_covers_is_learnt_and_evaluated_as_it_runs_live(tmp_path):
    train = write(tmp_path / "train.csv", messages(300) + [(text, "None") for text in off_topic(30)])
    advice = fit(train, models=[Words(), Words("more", "salt")], max_error=0.1)
    assert (advice.abstention.out_of_scope, advice.abstention.caught) == (30, 1)
    team, rows = advice.team(), messages(200, seed=1) + [(text, "out_of_scope") for text in off_topic(40, seed=1)]
    decisions = team.decide_many([text for text, _ in rows])
    assert max(one.in_scope for one in decisions[200:]) < 0.2 < np.median([one.in_scope for one in decisions[:200]])
    for _ in ("asked", "from the store"):
        result = evaluate([], write(tmp_path / "test.csv", rows), team=team, out=tmp_path / "run")
        assert result.abstention == replay(team, result.out).abstention
        assert result.abstention.answered == pytest.approx(np.mean([not one.abstained for one in decisions[:200]]))
        assert (result.abstention.error, result.abstention.caught) == (pytest.approx(outcome(team, rows)[3]), 1)


def test_corrections_teach_and_set_nothing_else(tmp_path):
    train, log = write(tmp_path / "train.csv", messages(150)), tmp_path / "decisions.jsonl"
    team, traffic = fit(train, models=[Words()]).team(log=log), messages(900, seed=1)
    for decision, (_, label) in zip(team.decide_many([text for text, _ in traffic]), traffic, strict=True):
        if decision.choice != label:
            team.feedback(decision.id, label)
    assert max(map(len, log.read_text().splitlines())) < 500
    advice, unseen = fit(train, log, models=[Words()]), messages(3_000, seed=2)
    accuracy, confidence, *_ = outcome(advice.team(), unseen)
    assert (advice.questions, "corrections from a log are examples only" in " ".join(advice.notes)) == (150, True)
    assert sum(len(option.examples) for option in advice.team().options) > 250
    # With more corrections than examples, and such noisy ones, it errs on the side of doubt.
    assert 0.6 < confidence < accuracy + 0.03
    with pytest.raises(InputError, match="mostly on mistakes"):
        evaluate([Words()], log)
    with pytest.raises(InputError, match="first fitted on"):
        fit(log, models=[Words()])
    with pytest.raises(InputError, match="not one of the team's options"):
        team.feedback("id", "biling")


@pytest.mark.parametrize(
    ("chosen", "is_fair"), [(lambda n, one: n % 3 == 0, True), (lambda n, one: one.confidence < 0.9, False)]
)
def test_eval_takes_a_log_only_if_its_labels_are_a_fair_sample(tickets, tmp_path, chosen, is_fair):
    team, traffic = fit(tickets, models=[Words()]).team(log=tmp_path / "log.jsonl"), messages(300, seed=1)
    for number, decision in enumerate(team.decide_many([text for text, _ in traffic])):
        if chosen(number, decision):
            team.feedback(decision.id, traffic[number][1])
    if is_fair:
        assert evaluate([], tmp_path / "log.jsonl", team=team).teams[0].observed == pytest.approx(
            outcome(team, traffic[::3])[0]
        )
    else:
        with pytest.raises(InputError, match="unsure decisions"):
            evaluate([], tmp_path / "log.jsonl", team=team)


class Reader(FakeScorer):
    """Knows the answer, with some `skill`, and pays for ten tokens an option."""

    def __init__(self, skill, rows):
        super().__init__(name=f"reader {skill}")
        self.skill, self.labels = skill, dict(rows)

    async def score(self, request):
        values = (await super().score(request)).logprobs
        knows = [self.skill * (option.name == self.labels[request.question]) for option in request.options]
        return Scores(np.add(values, knows), usage=Usage(1, 10 * len(values)))


def test_a_language_model_joins_only_where_it_pays_and_behind_a_gate(tickets):
    unseen = messages(500, seed=1)
    useless, useful = (Reader(skill, messages(600) + unseen) for skill in (0, 5))
    advice = fit(tickets, models=[Words(), useless])
    assert (advice.recommended.members, advice.reasons[-1].startswith("reader 0 was left out")) == (["words"], True)
    assert not any(one.question in option.examples for one in useless.requests for option in one.options)
    assert all(" such as " in f" {option.description}" for option in with_nearest_examples(useless.requests[0]).options)

    alone, advice = outcome(advice.team(), unseen)[0], fit(tickets, models=[Words(), useful])
    assert (advice.verdict, advice.recommended.members, advice.recommended.calls < 2) == (
        "team",
        ["words", "reader 5"],
        True,
    )
    assert outcome(advice.team(), unseen)[0] > alone + 0.05
    decisions = fit(tickets, models=[Words(), useful], token_budget=10).team().decide_many([text for text, _ in unseen])
    assert 4 < np.mean([one.usage.total_tokens for one in decisions]) <= 10.5


@pytest.mark.parametrize(
    ("rows", "settings", "cause"),
    [
        (messages(8), {}, "at least 10"),
        (messages(30), {"max_error": 0.01}, "the lowest that they can is"),
        (messages(30), {"max_error": 5}, "such as 0.05"),
        (messages(30), {"budget": 1, "token_budget": 1}, "one or the other"),
        (messages(30), {"backend": {"scale": 40}}, "learns nothing"),
    ],
)
def test_what_cannot_be_fitted_says_why(tmp_path, rows, settings, cause):
    with pytest.raises((InputError, ConfigError), match=cause):
        fit(write(tmp_path / "t.csv", rows), models=[Words()], **settings)


def test_questions_with_their_own_options_are_not_for_fit():
    with pytest.raises(InputError, match="use eval and advise"):
        fit(ROOT / "examples" / "questions.csv", models=[Words()])


def test_the_command_on_a_remote_embedder(server, tickets, tmp_path):
    command = ["fit", tickets, "--model", f"embed:m@{server.url}", "--max-error", 0.1, "--out", "router.toml"]
    assert "Learnt 6 options from 600 examples" in cli(*command, cwd=tmp_path).stdout
    assert cli_json(*command, cwd=tmp_path)["abstention"]["error"] <= 0.1
    for text, said in (("faults1 faults2 faults3 faults4 faults5", "faults\n"), ("quite other words", "Abstained")):
        assert cli("decide", text, "--team", "router.toml", cwd=tmp_path).stdout.startswith(said)
    assert (cli(*command[:-1], tickets).returncode, tickets.read_text()[:10]) == (2, "text,label")


def test_a_default_team_leans_on_a_curator_that_has_examples():
    def weight_of_decider(options):
        decider = FakeScorer({"red": 0, "blue": -4})
        decision = Team(curator=Words(), decider=decider).decide("red blue", options)
        odds = np.log(np.divide(*decision.probabilities)) - np.subtract(*decision.replies[0].logprobs)
        return odds / 4

    assert weight_of_decider(["red", "blue"]) == pytest.approx(0.5)
    assert weight_of_decider([Option("red", examples=("rose",)), "blue"]) == pytest.approx(0.25)


def test_several_files_make_one_label_set(tickets, tmp_path):
    outside = write(tmp_path / "outside.csv", [(text, "out of scope") for text in off_topic(5)])
    more = write(tmp_path / "more.csv", [("where is my bill", "Billing")])
    plan = fit([tickets, outside, more], models=[Words()]).recommended.plan
    assert (len(plan.options), len(plan.out_of_scope), plan.options[1].examples[-1]) == (6, 5, "where is my bill")
    with pytest.raises(InputError, match=r"slip\.csv.*looks like a slip for 'billing'"):
        fit(tickets, write(tmp_path / "slip.csv", [("my bill", "biling")]), models=[Words()])
    with pytest.raises(InputError, match="at least two labels"):
        fit(more, models=[Words()])


def test_a_log_may_go_back_to_lines_without_ids_and_hold_turns_without_text(tmp_path):
    (log := tmp_path / "log.jsonl").write_text('{"answer":"a","question":"old","options":["a","b"],"decided":"a"}\n')
    team = Team(curator=FakeScorer(), decider=FakeScorer(), options=["a", "b"], log=log)
    for text, answer in (("new", "a"), ("", "b"), ("odd", None)):
        team.feedback(team.decide(text).id, answer)
    table = evaluate([FakeScorer()], log, answer_format="text").table
    assert {
        table.wording[key].question: answer for key, answer in zip(table.question_ids, table.answers, strict=True)
    } == {"old": 0, "new": 0, "odd": -2}


def test_a_decider_is_tried_on_the_request_that_it_would_get_live(tmp_path):
    names = {desk: f"({letter}) {desk}" for letter, desk in zip("ABCDEF", sorted(DESKS), strict=True)}
    file = write(tmp_path / "lettered.csv", [(text, names[desk]) for text, desk in messages(60)])
    fit(file, models=[Words(), decider := FakeScorer()], store=False)
    assert {request.own_labels for request in decider.requests} == {True}
