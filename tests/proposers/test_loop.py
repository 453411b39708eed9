"""Written answers through eval, label, advise, replay and report."""

import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curatedecide import Stage, Team, advise, evaluate, label, read_scores, replay
from curatedecide.data.datasets import load_questions
from curatedecide.data.layout import Layout
from curatedecide.errors import InputError, RunError
from curatedecide.policy.plan import Plan
from evals.proposers import live_differences, recorded
from tests.advisor.test_labelling import rows_of, save
from tests.conftest import ROOT
from tests.helpers import cli, cli_json

SKILLS = {"a": 0.75, "b": 0.72, "c": 0.7, "d": 0.65, "e": 0.3}
FIXTURES = ROOT / "tests" / "fixtures"


def responses(path, questions=600, seed=0, skills=SKILLS, is_labelled=True):
    """Models that write the right number in several ways, share some mistakes, and at times give no answer."""
    generator, rows = np.random.default_rng(seed), []
    for number, hardness in enumerate(generator.normal(0, 0.15, questions)):
        for model, skill in skills.items():
            value = number if generator.random() < skill - hardness else number + generator.integers(1, 6)
            text = generator.choice(["{}", "{}.0", "**{}**", None], p=[0.6, 0.2, 0.17, 0.03])
            answer = str(number) if is_labelled else None
            rows.append(
                {"question_id": f"q{number}", "model": model, "response": text and text.format(value), "answer": answer}
            )
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return responses(tmp_path_factory.mktemp("responses") / "unseen.parquet", 4_000, seed=1)


def test_advice_holds_on_new_questions_and_a_live_team_does_as_replay_does(tmp_path, unseen):
    advice = advise(responses(tmp_path / "seen.parquet"))
    advice.save(tmp_path / "team.toml")
    result, (low, high) = replay(tmp_path / "team.toml", unseen), advice.recommended.gain_interval
    assert (advice.verdict, low < result.gain < high, 2 < sum(result.calls) < 3.3) == ("team", True, True)
    assert result.confidence == pytest.approx(result.accuracy, abs=0.03)
    assert all(words in " ".join(advice.reasons) for words in ("error correlation", "diversity gain", "side by side"))
    table = read_scores(unseen).take(np.arange(500))
    assert live_differences(Plan.read(tmp_path / "team.toml"), table, recorded(unseen)) == 0
    assert cli_json("report", tmp_path / "seen.parquet", cwd=tmp_path)["verdict"] == "team"
    assert "Diversity gain" in (tmp_path / "report.html").read_text()


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    path = responses(tmp_path_factory.mktemp("responses") / "few.parquet", 30, skills=dict.fromkeys("abcde", 0.4))
    return read_scores(path), recorded(path)


@given(st.permutations("abcde"), st.integers(1, 5), st.data())
def test_any_vote_is_the_same_live_and_offline(few, order, size, data):
    numbers = st.sampled_from([-0.5, 0.5, 1, 1, 2])
    rules = st.sampled_from([{}, {"gate": 0.6}, {"margin": 1.5}])
    stages = [
        Stage(member=one, proposes=True, weight=data.draw(numbers), none_weight=data.draw(numbers), **data.draw(rules))
        for one in order[:size]
    ]
    assert live_differences(Plan(stages=stages), *few) == 0


def test_a_promised_error_rate_and_a_budget_hold(tmp_path, unseen):
    seen, costs = responses(tmp_path / "seen.parquet"), {"a": 10, "b": 3, "c": 1, "d": 1, "e": 1}
    outcome = replay(advise(seen, max_error=0.08).recommended.plan, unseen).abstention
    assert (outcome.error <= 0.08, outcome.answered > 0.5) == (True, True)
    result = replay(advise(seen, costs=costs, budget=5).recommended.plan, unseen, costs=costs)
    assert (result.cost <= 5.25, result.gain > 0) == (True, True)


def test_no_team_is_claimed_where_one_model_is_far_ahead(tmp_path):
    advice = advise(responses(tmp_path / "one.parquet", skills={"a": 0.95, "b": 0.1, "c": 0.1}))
    assert advice.verdict != "team"
    assert advice.recommended.gain < 0.01


def test_written_answers_can_be_labelled_in_rounds(tmp_path):
    blind, sheets = responses(tmp_path / "blind.parquet", 3_000, is_labelled=False), []
    assert (advise(blind).verdict, advise(blind).models[-1].model) == ("unlabelled", "e")
    for name in ("one.csv", "two.csv"):
        header, *rows = rows_of(label(blind, count=150, answers=sheets, out=tmp_path / name).out)
        sheets.append(save(tmp_path / name, [header, *([row[0], f"{row[0][1:]}.0", *row[2:]] for row in rows)]))
    advice = advise(blind, answers=sheets)
    truth, (low, high) = (
        replay(advice.recommended.plan, responses(tmp_path / "all.parquet", 3_000)),
        advice.recommended.gain_interval,
    )
    assert (advice.verdict, low < truth.gain < high) == ("team", True)


def test_a_response_table_in_other_forms(tmp_path):
    rows = [["q1", "a", "007", "007"], ["q1", "b", "7", "007"], ["q2", "a", "", "None"], ["q2", "b", "None", ""]]
    header = ["Question ID", "Model", "Response", "Answer"]
    (tmp_path / "t.json").write_text(json.dumps([dict(zip(header, row, strict=True)) for row in rows]))
    for path in (save(tmp_path / "t.csv", [["Results"], header, *rows], delimiter=";"), tmp_path / "t.json"):
        table = read_scores(path)
        assert dict(zip(table.question_ids, table.correct.T.tolist(), strict=True)) == {"q1": [1, 0], "q2": [0, 1]}
    with pytest.raises(InputError, match=r"line 6: question 'q1' has another answer at .*line 2"):
        read_scores(save(tmp_path / "clash.csv", [header, *rows, ["q1", "c", "7", "8"]]))
    with pytest.raises(InputError, match="cannot be read together"):
        read_scores([tmp_path / "t.csv", FIXTURES / "format_1" / "run"])


@pytest.mark.parametrize(("written", "correct"), [(" x", [1, 0]), ("x", [1, 1])])
def test_outer_spaces_count_only_where_a_model_reproduces_them(tmp_path, written, correct):
    rows = [
        {"question_id": "q", "model": model, "response": said, "answer": " x"}
        for model, said in (("a", written), ("b", "x"))
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet")
    assert read_scores(tmp_path / "t.parquet").accuracies.tolist() == correct


def test_inspect_logs():
    table = read_scores(FIXTURES / "inspect")
    right = {
        model: [table.correct[number, table.question_ids.index(f"sums/{n}")] for n in (1, 2, 3)]
        for number, model in enumerate(table.models)
    }
    assert right == {"mockllm/small": [1, 0, 1], "mockllm/large": [1, 1, 0], "mockllm/large (sample 2)": [1, 1, 1]}
    assert table.wording["quiz/1"].question == "Which barks?\nA. A cat\nB. A dog"
    assert table.scores("mockllm/small")[table.question_ids.index("quiz/2")].argmax() == 0


def harness_log(folder, answers, verdicts):
    folder.mkdir()
    samples = [
        {
            "doc_id": n,
            "doc": {"question": f"Sum {n}"},
            "target": f"So.\n#### {n},000",
            "filter": name,
            "exact_match": right,
        }
        | {"filtered_resps": [answer if name == "flexible" else "[invalid]"]}
        for name in ("strict", "flexible")
        for n, (answer, right) in enumerate(zip(answers, verdicts, strict=True), 1)
    ]
    (folder / "samples_sums_2027-01-01T00-00-00.jsonl").write_text("\n".join(map(json.dumps, samples)))
    return folder


def test_generative_harness_logs_keep_their_own_verdicts(tmp_path):
    one = harness_log(tmp_path / "one", ["$1000", "2,000.", "7"], [1.0, 1.0, 0.0])
    table = read_scores([one, harness_log(tmp_path / "two", ["1000", "[invalid]", "7"], [1.0, 0.0, 0.0])])
    assert (len(table), table.same_answer, table.correct.sum(1).tolist()) == (3, "loose", [2, 1])
    with pytest.raises(InputError, match="another verdict than the log's on 1 of 1"):
        read_scores(harness_log(tmp_path / "judged", ["a thousand"], [1.0]))


def test_a_real_generative_log(data):
    (log,) = (data / "lm_eval_logs" / "generative_no_logprobs_gpt-4o").iterdir()
    logged = [json.loads(line)["exact_match"] for line in log.read_text().splitlines()]
    assert read_scores(log).accuracies[0] == pytest.approx(np.mean(logged))


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("question,answer\nq,Paris\nr,Rome\ns,Oslo\nt,\n", {"0": "Paris", "1": "Rome", "2": "Oslo"}),
        ('problem,solution,answer\nq,x,"So.\n#### 1"\nr,y,2\ns,z,3\n', {"0": "1", "1": "2", "2": "3"}),
        ("```csv\nquestion\nq\nr\n```\n", {}),
        ("question,answer\nq,yes\nr,no\ns,yes\nt,no\n", None),
        ("text,label\nq,fees\nr,cards\ns,loans\n", None),
    ],
)
def test_which_files_have_written_answers(tmp_path, text, written):
    (tmp_path / "q.csv").write_text(text)
    read = load_questions(tmp_path / "q.csv", Layout(may_be_written=True))
    assert (read.written, {len(one.question) for one in read.questions}) == (written, {1})


@pytest.fixture
def sums(tmp_path):
    with (tmp_path / "sums.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["question", "answer"], *([f"Add {n} and {2 * n}", 3 * n] for n in range(200))])
    return tmp_path / "sums.csv"


def test_eval_stops_at_its_cap_and_resumes(server, sums, tmp_path):
    models = [f"vllm:{name}@{server.url}" for name in "abc"]
    settings = {"costs": dict.fromkeys(models, 1), "store": tmp_path / "store", "out": tmp_path / "run"}
    with pytest.raises(RunError, match="spending cap"):
        evaluate(models, sums, max_cost=250, **settings)
    assert len(server.calls) == 250
    result = evaluate(models, sums, **settings)
    (team,) = result.teams
    assert (result.calls, team.gain > 0.05, 2 < team.calls < 2.6) == (350, True, True)
    assert evaluate(models, sums, **settings).calls == 0
    advice = advise(tmp_path / "run")
    live = advice.team().decide_many([f"Add {n} and {2 * n}" for n in range(200)])
    right = np.mean([one.choice == str(3 * n) for n, one in enumerate(live)])
    assert right == pytest.approx(replay(advice.recommended.plan, tmp_path / "run").accuracy)
    assert (
        "Your team:"
        in cli("eval", "--model", models[0], "--samples", 2, "--data", sums, "--no-store", cwd=tmp_path).stdout
    )


def test_eval_asks_a_teams_decider_about_the_disputes_alone(server, sums):
    def checks(question, names):
        return str(3 * int(question.split()[1])) if str(3 * int(question.split()[1])) in names else names[0]

    team = Team(proposers=[f"vllm:{name}@{server.url}" for name in "ab"], decider=checks)
    result = evaluate([], sums, team=team)
    live = team.decide_many([f"Add {n} and {2 * n}" for n in range(200)])
    own = result.teams[-1]
    assert own.observed == pytest.approx(result.table.correct.max(0).mean())
    assert (own.members, result.calls) == (team.members, sum(one.usage.calls for one in live))
    assert "decider" in replay(team, result.table).notes[0]
