import json

import numpy as np
import pytest

from curatedecide import FakeScorer, evaluate, read_scores
from curatedecide.errors import InputError
from tests.conftest import ROOT

# lm-evaluation-harness 0.4.13 wrote these, for SmolLM2-135M-Instruct on the first rows of examples/questions.csv.
LOGS = ROOT / "tests" / "fixtures" / "harness"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPTIONS = ["ñandú", "a much longer answer", "yak"]


def write_log(folder, task, metrics, docs=None, options=OPTIONS, **changes):
    """Samples as the harness's `process_results` makes them. Returns the mean of each metric."""
    generator, samples = np.random.default_rng(0), []
    for number, doc in enumerate(docs or [{"question": f"{task} {n}?", "choices": options} for n in range(40)]):
        scores, alone = -generator.uniform(1, 3, (2, 3)) * [len(option) for option in options]
        ranked = {
            "acc": scores,
            "acc_norm": scores / [len(option) for option in options],
            "acc_bytes": scores / [len(option.encode()) for option in options],
            "acc_mutual_info": scores - alone,
        }
        asked = list(zip([*scores, *alone], options * 2, strict=True))[: 6 if "acc_mutual_info" in metrics else 3]
        gold = doc.get("gold", number % 3)
        samples.append(
            {
                "doc_id": number,
                "doc": doc,
                "target": str(gold),
                "arguments": {
                    f"gen_args_{n}": {"arg_0": "?", "arg_1": f" {text}"} for n, (_, text) in enumerate(asked)
                },
                "filtered_resps": [[str(score), "False"] for score, _ in asked],
                "metrics": metrics,
                **{name: float(ranked.get(name, scores).argmax() == gold) for name in metrics},
                **changes,
            }
        )
    folder.mkdir(exist_ok=True)
    (folder / f"samples_{task}_2026-01-01T00-00-00.jsonl").write_text("\n".join(map(json.dumps, samples)))
    return {name: np.mean([sample[name] for sample in samples]) for name in metrics}


@pytest.mark.parametrize("metric", ["acc_norm", "acc_bytes", "acc_mutual_info"])
def test_accuracy_is_the_tasks_own_metric(tmp_path, metric):
    logged = write_log(tmp_path, "birds", [metric, "acc"])
    table = read_scores(tmp_path)
    assert table.correct.mean() == pytest.approx(logged[metric])
    assert logged[metric] != logged["acc"]
    assert metric in table.notes[0]


@pytest.mark.parametrize(
    ("metrics", "changes"), [(["acc"], {"acc": 0.37}), (["acc"], {"target": "[0, 2]"}), (["pct_stereotype"], {})]
)
def test_a_task_without_one_right_answer_is_left_out_with_a_note(tmp_path, metrics, changes):
    write_log(tmp_path, "odd", metrics, **changes)
    with pytest.raises(InputError, match="one right answer"):
        read_scores(tmp_path)
    write_log(tmp_path, "birds", ["acc"])
    table = read_scores(tmp_path)
    assert (set(table.subjects), len(table)) == ({"birds"}, 40)
    assert "Left out" in table.notes[0]


@pytest.mark.parametrize(
    "fields",
    [
        {"choices": {"text": OPTIONS, "label": list("ABC")}, "answerKey": "C"},
        {"distractor1": OPTIONS[0], "distractor2": OPTIONS[1], "correct_answer": OPTIONS[2]},
    ],
)
def test_a_log_and_a_run_of_the_same_data_share_their_questions(tmp_path, fields):
    docs = [{"id": f"n{n}", "question": f"Which {n}?", **fields} for n in range(20)]
    (tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, docs)))
    logged = write_log(tmp_path / "tall", "birds", ["acc"], [doc | {"gold": 2} for doc in docs])
    run = evaluate([FakeScorer({"yak": 0})], tmp_path / "data.jsonl", out=tmp_path / "run").out
    table = read_scores([run, tmp_path / "tall"])
    assert (len(table), len(table.shared())) == (20, 20)
    assert table.correct.mean(1) == pytest.approx([1, logged["acc"]])


def samples_of(folder):
    (path,) = folder.glob("samples_*.jsonl")
    return path, [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize(("run", "accuracy"), [("zero_shot", 3 / 12), ("one_shot", 2 / 12)])
def test_imported_accuracy_is_the_one_that_the_harness_printed(run, accuracy):
    table = read_scores(LOGS / run)
    assert (table.models, len(table), table.correct.mean()) == ([MODEL], 12, pytest.approx(accuracy))


def test_the_layout_of_2023_gives_the_same_table(tmp_path):
    old = [
        {
            "doc_id": sample["doc_id"],
            "doc": sample["doc"],
            "target": "ABCD".index(sample["target"]),
            "arguments": [list(one.values()) for one in sample["arguments"].values()],
            "filtered_resps": [[float(score), False] for score, _ in sample["filtered_resps"]],
            "acc": sample["acc"],
        }
        for sample in samples_of(LOGS / "zero_shot")[1]
    ]
    (tmp_path / "pretrained=org__old_quiz.jsonl").write_text("\n".join(map(json.dumps, old)))
    table = read_scores([LOGS / "zero_shot", tmp_path])
    assert table.models == [MODEL, "org/old"]
    assert table.logprobs[0] == pytest.approx(table.logprobs[1])


def test_logs_are_matched_by_content_with_each_other_and_with_runs(tmp_path):
    both = read_scores([LOGS / "zero_shot", LOGS / "one_shot"]).shared()
    assert (len(both), both.models) == (12, [f"{MODEL} (zero_shot)", f"{MODEL} (one_shot)"])
    original, samples = samples_of(LOGS / "one_shot")
    (tmp_path / "renumbered").mkdir()
    (tmp_path / "renumbered" / original.name).write_text(
        "\n".join(json.dumps(sample | {"doc_id": n}) for n, sample in enumerate(samples[::-1]))
    )
    evaluate([FakeScorer()], ROOT / "examples" / "questions.csv", out=tmp_path / "run")
    merged = read_scores([tmp_path / "run", tmp_path / "renumbered", original]).shared()
    assert len(merged) == 12
    assert merged.logprobs[1] == pytest.approx(merged.logprobs[2])


def test_a_log_without_logprobs_is_read_as_written_answers_unless_others_have_them():
    assert (read_scores(LOGS / "written").is_written, len(read_scores(LOGS / "written"))) == (True, 3)
    assert "has no logprobs" in read_scores([LOGS / "written", LOGS / "zero_shot"]).notes[0]


def test_published_logs_of_three_years(data):
    logs = data / "lm_eval_logs"
    paths = sorted(logs.glob("[mw]*/*.jsonl"))
    assert len(paths) == 7
    for path in paths:
        logged = [json.loads(line)["acc"] for line in path.read_text().splitlines()]
        assert read_scores(path).correct.mean() == pytest.approx(np.mean(logged), abs=1e-12), path.name
    assert len(read_scores(sorted(logs.glob("mmlu*"))).shared()) == 100
    assert read_scores(sorted(logs.glob("winogrande*"))).shared().models[1] == "EleutherAI/pythia-2.8b"
