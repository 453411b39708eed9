import json
import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from curatedecide import ScoreTable, read_scores, replay
from curatedecide.errors import InputError
from curatedecide.members.usage import Price
from curatedecide.policy.plan import Plan
from curatedecide.scores.costs import read_costs, with_costs
from tests.data.test_questions import saved

HEADER = "question_id,model,answer,logprobs\n"
ROWS = [
    {"question_id": "007", "model": "m", "answer": 1, "logprobs": [-1.5, -0.25, -math.inf]},
    {"question_id": "NA", "model": "m", "answer": 0, "logprobs": [-0.5, -1.0]},
]


def contents(table):
    rows = zip(table.question_ids, table.answers, table.counts, table.scores("m"), strict=True)
    return {key: (answer, list(scores[:count])) for key, answer, count, scores in rows}


@pytest.mark.parametrize(
    "text",
    [
        HEADER + '007,m,1,"[-1.5, -0.25, -inf]"\nNA,m,0,"[-0.5,-1]"\n',
        "Scores\n\nQuestion ID;MODEL;Answer;Logprobs\n007; m ;1.0;[-1.5  -0.25 -inf]\n;;;\nNA;m;0;[-0.5 -1. ]\n",
        "question_id\tmodel\tanswer\tlogprobs\n007\tm\t1\t[-1,5; -0,25; -Infinity]\nNA\tm\t0\t[-0,5 -1,0]\n",
        "\n".join(map(json.dumps, ROWS)),
        None,
    ],
    ids=["csv", "numpy's lists", "decimal commas", "json lines", "parquet"],
)
def test_every_format_gives_the_same_table(tmp_path, text):
    pq.write_table(pa.Table.from_pylist(ROWS), path := tmp_path / "scores.parquet")
    path = saved(tmp_path, text, "scores.jsonl" if text[0] == "{" else "scores.csv") if text else path
    assert contents(read_scores(path)) == {
        row["question_id"]: (row["answer"], pytest.approx(log_softmax(row["logprobs"]))) for row in ROWS
    }


@given(
    st.lists(st.floats(-300, -0.001), min_size=2, max_size=9),
    st.sampled_from([repr, json.dumps, lambda values: np.array2string(np.array(values), precision=12)]),
)
def test_any_printed_list_is_read(tmp_path, values, printer):
    table = read_scores(saved(tmp_path, f'{HEADER}q,m,0,"{printer(values)}"\n'))
    assert table.scores("m")[0] == pytest.approx(log_softmax(values), abs=1e-8)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("q,m,2,[-1 -2]", "line 2: the answer 2 is not among its 2 options; answers count from 0"),
        ("q,m,B,[-1 -2]", "line 2: its answer should be an option's index"),
        ("q,m,0,[-1 nan]", "NaN"),
        ("q,m,0,[-inf -inf]", "every logprob is -inf"),
        ("q,m,0,[0.3 0.7]", "are probabilities"),
        ("q,m,0,[-1 ... -2]", "a list of numbers"),
        ("q,,0,[-1 -2]", "its model is empty"),
        ("q,m,0,[-1 -2]\nq,n,1,[-1 -2]", "line 3: question 'q' has the answer 1, but 0 at .*line 2"),
        ("q,m,0,[-1 -2]\nq,n,0,[-1 -2 -3]", "option count"),
        ("q,m,0,[-1 -2]\nq,m,0,[-2 -1]", "other scores"),
        ("", "no scores"),
    ],
)
def test_a_bad_table_names_its_cause(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        read_scores(saved(tmp_path, HEADER + rows))


def test_rows_that_repeat_are_counted_once_and_noted(tmp_path):
    path = saved(tmp_path, HEADER + "q,m,0,[-1 -2]")
    table = read_scores([path, path])
    assert (len(table), table.notes) == (1, ("1 duplicate rows with the same scores were counted once.",))


@pytest.mark.parametrize("text", ["model,cost\nm,1.5\n", "Prices;\nModel;Cost\n\nm;1,5\n", "cost\tmodel\n$1.50\t m\n"])
def test_cost_files(tmp_path, text):
    assert read_costs(saved(tmp_path, text)) == {"m": Price(1.5)}


@pytest.mark.parametrize("written", ["1200.25", "1,200.25", "1.200,25", "1 200,25 €", "1.20025e3"])
def test_amounts(tmp_path, written):
    assert read_costs(saved(tmp_path, f"model;cost\nm;{written}")) == {"m": Price(1200.25)}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("m;1,500", "decimals or thousands"),
        ("m;1.200", "line 2: the dot in 1.200"),
        ("m;1.200\nn;1,5", "line 2: the dot in 1.200"),
        ("m;-1", "from 0"),
        ("m;", "needs"),
        ("m;1\nm;2", "another cost"),
        ("n;1", "m is unknown"),
    ],
)
def test_bad_cost_files(tmp_path, rows, cause):
    table = read_scores(saved(tmp_path, HEADER + "q,m,0,[-1 -2]", "scores.csv"))
    with pytest.raises(InputError, match=cause):
        with_costs(table, saved(tmp_path, f"model;cost\n{rows}"))


@pytest.mark.parametrize("text", ["model,cost\nm,1.200\n", "model;cost\nm;1.200\nn;0.25\n"])
def test_a_dot_is_a_decimal_point_where_the_file_shows_it(tmp_path, text):
    assert read_costs(saved(tmp_path, text))["m"] == Price(1.2)


def test_token_counts_are_not_divided_by_a_thousand(tmp_path):
    with pytest.raises(InputError, match="write 1200"):
        read_scores(saved(tmp_path, "question_id;model;answer;logprobs;input_tokens\nq;m;0;[-1 -2];1.200"))


def test_a_stray_spelling_is_no_new_model(tmp_path):
    assert read_scores(saved(tmp_path, HEADER + "p,mx,0,[-1 -2]\nq,Mx.,0,[-1 -2]\nr,mx,0,[-1 -2]")).models == ["mx"]
    assert read_scores(saved(tmp_path, HEADER + "p,mx,0,[-1 -2]\np,MX,0,[-2 -1]")).models == ["mx", "MX"]


def test_answers_are_optional_and_any_row_may_give_one(tmp_path):
    table = read_scores(saved(tmp_path, HEADER + "p,m,,[-1 -2]\np,n,1,[-2 -1]\nq,m,,[-1 -2]\nq,n,,[-1 -2]"))
    assert dict(zip(table.question_ids, table.answers, strict=True)) == {"p": 1, "q": -1}
    assert (np.isnan(table.correct).sum(), table.labelled().correct.tolist()) == (2, [[0], [1]])
    assert "1 of 2 questions have no answer" in replay(Plan(stages=[{"member": "n"}]), table).notes[0]
    for bare in (
        read_scores(saved(tmp_path, "question_id,model,logprobs\nq,m,[-1 -2]")),
        ScoreTable.from_arrays({"m": [[0, -1]]}),
    ):
        assert bare.answers.tolist() == [-1]
        with pytest.raises(InputError, match="no answers"):
            replay(Plan(stages=[{"member": "m"}]), bare)
    assert sorted(ScoreTable.from_arrays({"m": [[0, -1]] * 2}, [None, 1]).answers) == [-1, 1]


@given(st.permutations(range(5)), st.sampled_from(["scores.jsonl", "scores.csv", "scores.parquet"]))
def test_options_are_known_by_name_in_any_order(tmp_path, order, name):
    names, scores = np.array(["fig", "Plum", "1", "kiwi", "pear"]), np.array([-1.0, -2, -3, -4, -5])
    rows = [
        {
            "question_id": "q",
            "model": model,
            "answer": list(own).index(3),
            "logprobs": scores[own].tolist(),
            "options": names[own].tolist(),
        }
        for model, own in (("m", list(range(5))), ("n", list(order)))
    ]
    if name.endswith("parquet"):
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / name)
    elif name.endswith("csv"):
        saved(
            tmp_path,
            "\n".join("\t".join(map(str, cells)) for cells in (rows[0], *(row.values() for row in rows))),
            name,
        )
    else:
        saved(tmp_path, "\n".join(map(json.dumps, rows)), name)
    table = read_scores(tmp_path / name)
    assert (table.answers.tolist(), table.wording["q"].options) == ([3], names.tolist())
    assert table.logprobs[:, 0] == pytest.approx(np.tile(log_softmax(scores), (2, 1)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [("['a', 'c']", "other options"), ("['a', 'b', 'c']", "3 options and 2"), ("b, a", "as a list")],
)
def test_rows_that_disagree_on_their_options_are_an_error(tmp_path, options, cause):
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        read_scores(
            saved(tmp_path, f"question_id;model;logprobs;options\nq;m;[-1 -2];['a', 'b']\nq;n;[-1 -2];{options}")
        )
