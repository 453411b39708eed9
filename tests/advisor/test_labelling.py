"""From no labels, through sheets that a person fills in, to a verdict."""

import csv
import json
import shlex
from dataclasses import replace

import numpy as np
import openpyxl
import pytest

from curatedecide import FakeScorer, ScoreTable, Team, advise, evaluate, label, read_scores, replay
from curatedecide.analysis.rounds import with_answers
from curatedecide.data.datasets import load_questions
from curatedecide.data.layout import Layout
from curatedecide.errors import InputError
from curatedecide.scores.table import Wording
from tests.helpers import FRUIT, cli, cli_json, synthetic, write_questions

SKILLS = {"a": 2.0, "b": 2.0, "c": 1.5, "d": 0.7}


@pytest.fixture(scope="module")
def truth():
    return synthetic(SKILLS, 6_000, shared_noise=1.0)


@pytest.fixture(scope="module")
def blind(truth):
    return replace(truth, answers=np.full(len(truth), -1))


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def save(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def fill(path, truth):
    answers, (header, *rows) = dict(zip(truth.question_ids, truth.answers, strict=True)), rows_of(path)
    return save(path, [header, *([key, "ABCD"[answers[key]], *rest] for key, _, *rest in rows)])


@pytest.fixture(scope="module")
def sheets(truth, blind, tmp_path_factory):
    folder, filled = tmp_path_factory.mktemp("sheets"), []
    for name in ("first.csv", "second.csv"):
        filled.append(fill(label(blind, count=250, answers=filled, out=folder / name).out, truth))
    return filled


def test_with_no_labels_there_is_a_likely_best_model_and_no_team(blind):
    advice = advise(blind)
    assert (advice.verdict, advice.recommended.members) == ("unlabelled", [advice.best_single.model])
    assert [one.model for one in advice.models][2:] == ["c", "d"]
    picks = blind.logprobs.argmax(2)
    assert advice.agreement[0].agreement == pytest.approx((picks[0] == picks[1]).mean())
    assert advice.next_step.startswith("curatedecide label SCORES --count 250")
    assert "--max-members 3" in advise(blind, max_members=3).next_step


def test_two_rounds_prove_a_gain_that_holds_for_the_whole_set(truth, blind, sheets):
    assert not {row[0] for row in rows_of(sheets[0])[1:]} & {row[0] for row in rows_of(sheets[1])[1:]}
    advice = advise(blind, answers=sheets)
    whole, (low, high) = replay(advice.recommended.plan, truth), advice.recommended.gain_interval
    assert (advice.verdict, advice.questions, advice.unlabelled) == ("team", 500, 5_500)
    assert low < whole.gain < high
    assert high - low < np.diff(advise(truth.take(np.arange(500))).recommended.gain_interval)[0] * 0.6
    assert advice.recommended.accuracy - advice.best_single.accuracy == pytest.approx(advice.recommended.gain)
    low, high = replay(advice.recommended.plan, blind, answers=sheets).accuracy_interval
    assert low < whole.accuracy < high


def test_weights_undo_the_choosing_even_when_some_kinds_of_row_are_left_blank(truth, blind, tmp_path):
    errors, plain_errors = [], []
    for seed in range(30):
        draw = replace(blind, keys=blind.keys + np.uint64(seed))
        header, *rows = rows_of(fill(label(draw, count=400, out=tmp_path / f"{seed}.csv").out, truth))
        picks = dict(zip(blind.question_ids, blind.logprobs[:3].argmax(2).T.tolist(), strict=True))
        for row in rows[::2]:
            row[1] = "" if len(set(picks[row[0]])) == 1 else row[1]
        table = with_answers(draw, save(tmp_path / "filled.csv", [header, *rows])).table.labelled()
        errors.append(table.accuracies[0] - truth.accuracies[0])
        plain_errors.append(table.correct[0].mean() - truth.accuracies[0])
    assert (abs(np.mean(errors)) < 0.012, np.mean(plain_errors) < -0.05) == (True, True)


def test_sorted_and_saved_in_other_forms_the_sheets_give_the_same_advice(blind, sheets, tmp_path):
    (header, *first), second = map(rows_of, sheets)
    reordered = [["Labels, round one"], [], [name.upper() for name in header], *sorted(first, key=lambda row: row[1])]
    book = openpyxl.Workbook()
    for key, answer, *rest in second:
        book.active.append([int(key) if key.isdigit() else key, answer.lower(), *map(str.upper, rest)][::-1])
    book.save(tmp_path / "second.xlsx")
    others = [tmp_path / "second.xlsx", save(tmp_path / "first.csv", reordered, delimiter=";"), sheets[0]]
    assert advise(blind, answers=others).recommended == advise(blind, answers=sheets).recommended


def test_an_unproven_verdict_says_how_many_more_and_the_trial_goes_on(truth, blind, sheets, tmp_path):
    short = save(tmp_path / "short.csv", rows_of(sheets[1])[:41])
    advice = advise(blind, answers=[sheets[0], short])
    assert advice.verdict == "unproven"
    assert f"--count {advice.more_labels} " in advice.next_step
    third = label(blind, count=advice.more_labels, answers=[sheets[0], short], out=tmp_path / "third.csv")
    assert (third.round, third.purpose, third.disputed) == (3, "trial", advice.more_labels)
    assert advise(blind, answers=[sheets[0], short, fill(third.out, truth)]).verdict == "team"


def test_labels_that_would_mislead_are_refused(truth, blind, sheets, tmp_path):
    header, *rows = rows_of(sheets[1])
    for files, cause in (
        ([sheets[1]], "give every round's sheet"),
        ([save(tmp_path / "bare.csv", [row[:2] for row in (header, *rows)])], "no random sample"),
        ([save(tmp_path / "cut.csv", [header, [*rows[0][:-1], rows[0][-1][:40]]])], "line 2: its chosen_by"),
        ([save(tmp_path / "e.csv", [header, [rows[0][0], "E", *rows[0][2:]]])], "line 2: .* a letter from A to D"),
        ([save(tmp_path / "id.csv", [header[:2], ["stranger", "A"]])], "no question 'stranger'"),
        ([save(tmp_path / "two.csv", [header[:2], ["7", "A"], ["7", "B"]])], "line 3: .* another answer in .* line 2"),
    ):
        with pytest.raises(InputError, match=cause):
            advise(blind, answers=files)
    before = sheets[0].read_bytes()
    with pytest.raises(InputError, match="left as it is"):
        label(blind, count=10, out=sheets[0])
    assert sheets[0].read_bytes() == before
    pasted = with_answers(blind, sheets).table.answers
    advice = advise(replace(blind, answers=pasted))
    assert (advice.verdict, "no random sample" in advice.notes[0]) == ("unproven", True)


def test_a_sheet_survives_a_spreadsheet(tmp_path):
    options = {"007": ["=1+1", "B", "A", "none"], "7": ["1/2", "-3", "C", "x"], "@cmd": FRUIT[:4], "3-4": FRUIT[:4]}
    rows = [{"question_id": key, "model": "m", "logprobs": [0, -1, -2, -len(key)]} for key in options]
    (tmp_path / "scores.json").write_text(json.dumps(rows))
    table = replace(
        read_scores(tmp_path / "scores.json"), wording={key: Wording(f"={key}", own) for key, own in options.items()}
    )
    header, *rows = rows_of(label(table, count=9, out=tmp_path / "sheet.csv").out)
    assert header == ["question_id", "answer", "question", *"ABCD", "key", "chosen_by"]
    assert not [cell for row in rows for cell in row if cell[:1] in tuple("=+-@")]
    typed = {"007": ("7", "'=1+1"), "7": ("7", "-3"), "'@cmd": ("@cmd", "None"), "3-4": ("04-Mar", "(d)")}
    filled = save(tmp_path / "filled.csv", [header, *([*typed[row[0]], *row[2:]] for row in rows)])
    answers = with_answers(table, filled).table.answers
    assert dict(zip(table.question_ids, answers, strict=True)) == {"007": 0, "7": 1, "@cmd": -2, "3-4": 3}
    with pytest.raises(InputError, match=r"one option's letter and another's text; write it as \(A\)"):
        with_answers(table, save(tmp_path / "both.csv", [header[:2], ["007", "A"]]))


def test_no_question_is_offered_twice_under_two_ids(tmp_path):
    scores = np.tile(synthetic(SKILLS, 30).logprobs, (1, 4, 1))
    sheet = label(ScoreTable.from_arrays(dict(zip(SKILLS, scores, strict=True))), count=100, out=tmp_path / "a.csv")
    assert sorted(int(key) % 30 for key in sheet.question_ids) == list(range(30))


@pytest.mark.parametrize(
    ("text", "answers"),
    [
        ("question,A,B\nq,x,y\nr,x,z\n", [-1, -1]),
        ("Sample text\n\nid;Question;A;B;answer\n1;q;x;y;\n2;r;x;z;\n", [-1, -1]),
        ("question,A,B,answer\nq,x,y,\nr,x,z,B\ns,x,z,\n", [-1, 1, -1]),
        ("text\nWhere is my fig?\nA pear please\n", [-1, -1]),
        ("id;text\n1;Where is it, then?\n2;A pear\n", [-1, -1]),
        ("text,label\nWhere is my fig?,fig\nA pear please,\n", [3, -1]),
    ],
)
def test_questions_need_no_answers(tmp_path, text, answers):
    (tmp_path / "q.csv").write_text(text)
    (tmp_path / "labels.txt").write_text("\n".join(FRUIT))
    layout = Layout(labels=tmp_path / "labels.txt" if "Where" in text else None)
    assert [one.answer for one in load_questions(tmp_path / "q.csv", layout).questions] == answers


def test_a_decision_log_can_be_scored_before_it_is_labelled(tmp_path):
    team = Team(curator=FakeScorer(), decider=FakeScorer(), log=tmp_path / "log.jsonl")
    team.decide_many([(f"Message {number}", FRUIT) for number in range(20)])
    result = evaluate([FakeScorer(name="a"), FakeScorer(name="b")], tmp_path / "log.jsonl")
    assert (result.questions, result.unlabelled, advise(result.table).verdict) == (0, 20, "unlabelled")


def test_each_command_names_the_next(server, tmp_path):
    header, *rows = rows_of(write_questions(tmp_path / "q.csv", 120))
    save(tmp_path / "q.csv", [row[:2] for row in (header, *rows)])
    models = [word for name in ("small", "large") for word in ("--model", f"vllm:{name}@{server.url}")]

    def run(*words):
        done = cli(*words, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        (step,) = [line for line in done.stdout.splitlines() if line.startswith("Next: ")]
        return done.stdout, shlex.split(step)[2:]

    output, step = run("eval", *models, "--data", "q.csv", "--no-store", "--out", "my run")
    assert "120 questions, 240 new calls" in output
    output, step = run(*step)
    assert output.startswith("Verdict: unlabelled")
    output, step = run(*step)
    answers, (header, *sheet) = {row[0]: row[2] for row in rows}, rows_of(tmp_path / "labels-1.csv")
    save(tmp_path / "labels-1.csv", [header, *([row[0], answers[row[2]], *row[2:]] for row in sheet)])
    advice = cli_json(*step, cwd=tmp_path)
    assert (advice["questions"], advice["best_single"]["accuracy"] > 0.6) == (120, True)
    assert cli_json("report", *step[1:], cwd=tmp_path)["recommended"] == advice["recommended"]
