"""Question sets in the shapes in which they are published. The content is invented."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curatedecide.data.datasets import load_questions
from curatedecide.data.layout import Layout
from curatedecide.data.options import split_lettered
from curatedecide.errors import InputError
from tests.data.test_questions import read, saved

COLOURS = ["red", "green", "blue"]
THINGS = ["the kite", "the mug", "the boat"]
EXPECTED = [(f"What colour is {thing}?", COLOURS, place) for place, thing in enumerate(THINGS)]


def lines(tmp_path, rows, name="questions.jsonl"):
    return saved(tmp_path, "\n".join(map(json.dumps, rows)), name)


def lettered(form, labels="ABC"):
    return [form.format(label, text) for label, text in zip(labels, COLOURS, strict=True)]


def columns(form, labels):
    return {form.format(label): text for label, text in zip(labels, COLOURS, strict=True)}


SHAPES = {
    "nested": lambda q, a: {
        "question": {"stem": q, "choices": [{"label": k, "text": t} for k, t in zip("ABC", COLOURS, strict=True)]},
        "answerKey": "ABC"[a],
    },
    "keys of its own": lambda q, a: {
        "question_stem": q,
        "choices": {"text": COLOURS, "label": list("123" if a == 1 else "ABC")},
        "answerKey": "A2C"[a],
    },
    "own letters": lambda q, a: {"passage": None, "question": q, "options": lettered("({}){}"), "label": "ABC"[a]},
    "letters twice": lambda q, a: {"question": q, "options": lettered("{0}){0}){1}"), "correct": "ABC"[a]},
    "letters in the answer": lambda q, a: {
        "question": q,
        "options": lettered("{}. {}"),
        "answer": lettered("{}. {}")[a],
    },
    "one string": lambda q, a: {"Problem": q, "options": " , ".join(lettered("{} ) {}", "abc")), "correct": "abc"[a]},
    "in the question": lambda q, a: {
        "input": "\n".join([q, "Options:", *lettered("({}) {}")]),
        "target": f"({'ABC'[a]})",
    },
    "by letter": lambda q, a: {
        "question": q,
        "options": dict(reversed(columns("{}", "ABC").items())),
        "answer": COLOURS[a],
        "answer_idx": "ABC"[a],
    },
    "by score": lambda q, a: {"input": q, "target_scores": {text: int(text == COLOURS[a]) for text in COLOURS}},
    "scores that are not the answer": lambda q, a: {
        "input": q,
        "options": dict(zip(COLOURS, [0.7, 0.2, 0.1], strict=True)),
        "label": COLOURS[a],
    },
    "marked": lambda q, a: {"question": q, "answers": [{"text": t, "correct": t == COLOURS[a]} for t in COLOURS]},
    "answer in a list": lambda q, a: {"question": q, "answers": columns("{}", "abc"), "correct_answers": ["abc"[a]]},
    "endings": lambda q, a: {"ctx": q, "ctx_a": "x", "endings": COLOURS, "label": str(a)},
    "ending0": lambda q, a: {"startphrase": q, **columns("ending{}", "012"), "label": a},
    "sol1": lambda q, a: {"goal": q, **columns("sol{}", "123"), "label": a},
    "opa": lambda q, a: {"question": q, **columns("op{}", "abc"), "cop": a + 1, "exp": "Because " * 50},
    "answerA": lambda q, a: {"question": q, **columns("answer{}", "ABC"), "label": str(a + 1)},
    "another stem": lambda q, a: {"question": q, **columns("paint_{}", "123"), "answer": COLOURS[a]},
    "wrapped": lambda q, a: {"row_idx": a, "row": {"question": q, "choices": COLOURS, "answer": a}},
    "empty and constant rivals": lambda q, a: {
        "question": "",
        "prompt": "Pick one",
        "text": q,
        "choices": COLOURS,
        "answer": None,
        "gold": 0,
        "label": a,
    },
    "a numbered question": lambda q, a: {"question": f"Q{a}", "text": q, "choices": COLOURS, "answer": a},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_same_questions(tmp_path, shape):
    assert read(lines(tmp_path, [SHAPES[shape](question, answer) for question, _, answer in EXPECTED])) == EXPECTED


ROWS = [{"question": question, "choices": options, "answer": answer} for question, options, answer in EXPECTED]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "document",
    [
        {"name": "paints", "keywords": ["colour"], "authors": [{"team": "x"}], "examples": ROWS},
        {"train": ROWS[:1], "test": ROWS},
        {f"id {place}": row for place, row in enumerate(ROWS)},
        {name: {str(place): row[name] for place, row in enumerate(ROWS)} for name in ROWS[0]},
        {"questions": [row["question"] for row in ROWS], "options": [COLOURS] * 3, "answers": list("ABC")},
        {"questions": ROWS},
    ],
    ids=["under a key", "splits", "by id", "by column", "side by side", "under questions"],
)
def test_rows_inside_one_object(tmp_path, document, indent):
    assert read(saved(tmp_path, json.dumps(document, indent=indent), "set.json")) == EXPECTED


@pytest.mark.parametrize("name", ["passage", "article", "paragraphs", "sentences", "evidence", "contexts"])
def test_a_passage_with_as_many_parts_as_questions_stays_whole(tmp_path, name):
    parts = ["The kite is red.", "The mug is green.", "The boat is blue."]
    path = lines(tmp_path, [{name: parts, "questions": ROWS}])
    questions = load_questions(path, Layout(context_columns=[name])).questions
    assert [one.question for one in questions] == ["\n".join([*parts, "", row["question"]]) for row in ROWS]


def test_lists_side_by_side_give_each_question_its_own_passage(tmp_path):
    row = {"contexts": [f"It is {colour}." for colour in COLOURS], "questions": [row["question"] for row in ROWS]}
    path = lines(tmp_path, [row | {"options": [COLOURS] * 3, "answer": list("ABC")}])
    assert read(path)[1] == ("It is green.\n\nWhat colour is the mug?", COLOURS, 1)


def test_a_text_nested_beside_the_question_is_not_lost(tmp_path):
    path = lines(tmp_path, [{"question": {"text": f"It is {COLOURS[row['answer']]}.", **row}} for row in ROWS])
    with pytest.raises(InputError, match=r"could be in 'question'.* or 'text'"):
        load_questions(path)
    told = load_questions(path, Layout(question_column="question", context_columns=["text"]))
    assert told.questions[1].question == "It is green.\n\nWhat colour is the mug?"


@pytest.mark.parametrize("name", ["passage", "context", "Article", "flores_passage"])
def test_a_passage_comes_before_its_question(tmp_path, name):
    rows = [{name: f"It is {COLOURS[row['answer']]}.", "support": "So it is.", **row} for row in ROWS]
    assert read(lines(tmp_path, rows))[1] == ("It is green.\n\nWhat colour is the mug?", COLOURS, 1)


def test_pairs_and_subject_lines_are_shown_whole(tmp_path):
    pairs = "premise,hypothesis,label\nIt rains,It is wet,follows\nIt rains,It is dry,clashes\n"
    assert read(saved(tmp_path, pairs))[0][0] == "Premise: It rains\n\nHypothesis: It is wet"
    tickets = "subject,body,label\nMy bill,It is wrong,billing\nThe app,It is slow,tech\n"
    assert read(saved(tmp_path, tickets))[1][0] == "The app\n\nIt is slow"


@pytest.mark.parametrize(
    "wrong",
    [
        {"distractor1": "no", "distractor2": "All of the above"},
        {"Incorrect Answer 1": "no", "Incorrect Answer 2": "All of the above"},
        {"incorrect_answers": ["All of the above", "no"]},
        {"Incorrect Answers": "no; All of the above"},
    ],
)
def test_a_right_answer_is_shuffled_among_its_distractors(tmp_path, wrong):
    found = read(
        lines(tmp_path, [{"question": f"Is it {n}?", "correct_answer": f"yes {n}", **wrong} for n in range(20)])
    )
    assert [options[answer] for _, options, answer in found] == [f"yes {n}" for n in range(20)]
    assert {answer for *_, answer in found} == {0, 1}
    assert {tuple(options[2:]) for _, options, _ in found} == {("All of the above",)}


def test_a_set_that_marks_its_first_option_is_shuffled_and_several_right_answers_are_left_out(tmp_path):
    rows = [{"question": f"Is it {n}?", "mc1_targets": {"yes": 1, "no": 0, "never": 0}} for n in range(20)]
    found = read(lines(tmp_path, rows))
    assert ({options[answer] for _, options, answer in found}, {answer for *_, answer in found}) == ({"yes"}, {0, 1, 2})
    found = load_questions(lines(tmp_path, [*rows, {"question": "Both?", "mc1_targets": {"a": 1, "b": 1, "c": 0}}]))
    assert (len(found.questions), "1 questions do not have exactly one" in found.notes[0]) == (20, True)


def test_a_first_row_of_lists_hides_no_later_rows(tmp_path):
    rows = [{"text": [f"t{number}"], "label": [label]} for number, label in enumerate(["tech", "sales", "tech"])]
    assert [(question, answer) for question, _, answer in read(lines(tmp_path, rows))] == [
        ("t0", 1),
        ("t1", 0),
        ("t2", 1),
    ]


def test_an_unnamed_column_has_no_role(tmp_path):
    (one,) = load_questions(saved(tmp_path, ",Question,A,B,Answer\n7,Which?,x,y,B\n")).questions
    assert (one.id, one.subject, one.answer) == ("0", "", 1)


@pytest.mark.parametrize(
    "text",
    [
        "message,intent,predicted,correct\nmy bill,billing,billing,yes\nit broke,tech,billing,no\n",
        "text,label,label_text\nmy bill,7,billing\nit broke,3,tech\n",
        "text,answer,target,label\nmy bill,,x,billing\nit broke,,x,tech\n",
    ],
)
def test_the_answer_column_is_told_by_its_content(tmp_path, text):
    assert read(saved(tmp_path, text)) == [("my bill", ["billing", "tech"], 0), ("it broke", ["billing", "tech"], 1)]


def test_labels_that_come_in_turn_are_not_taken_for_constant(tmp_path):
    rows = "".join(f"t{n},{('billing', 'tech')[n % 2]},{('web', 'mail', 'phone')[n % 3]}\n" for n in range(2_000))
    with pytest.raises(InputError, match="the answer could be in"):
        read(saved(tmp_path, f"text,label,category\n{rows}"))


STORY = "Once upon a time " * 12


@pytest.mark.parametrize(
    ("text", "cause", "flags", "first"),
    [
        (
            "text,intent,category\nmy bill,refund,money\nit broke,fix,goods\nmy fee,fees,money\n",
            "'intent' .* or 'category' .* --answer-column",
            {"answer_column": "intent"},
            ("my bill", ["fees", "fix", "refund"], 2),
        ),
        (
            "input,output,category\nmy bill,refund,web\nit broke,fix,web\nmy fee,refund,mail\n",
            "'category' .* or 'output'",
            {"answer_column": "output"},
            ("my bill", ["fix", "refund"], 1),
        ),
        (
            "text,question,a,b,answer\nThe kite is red,What is it?,red,blue,A\nThe mug is blue,And this?,red,blue,B\n",
            "--question-column.*--context-column",
            {"question_column": "question", "context_columns": ["text"]},
            ("The kite is red\n\nWhat is it?", ["red", "blue"], 0),
        ),
        (
            f"reading,question,a,b,answer\n{STORY}1,Who?,x,y,A\n{STORY}2,Why?,x,y,B\n",
            "'reading' may be a passage",
            {"context_columns": ["none"]},
            ("Who?", ["x", "y"], 0),
        ),
        (
            "clue,question,a,b,answer\nhot,Which?,sun,ice,A\ncold,Which?,sun,ice,B\nwarm,Which?,sun,ice,A\n",
            "clue tells them apart",
            {"context_columns": ["clue"]},
            ("hot\n\nWhich?", ["sun", "ice"], 0),
        ),
    ],
    ids=[
        "two answers",
        "a category beside an output",
        "two questions",
        "a passage by another name",
        "rows that read alike",
    ],
)
def test_what_is_unclear_is_asked_and_the_flag_settles_it(tmp_path, text, cause, flags, first):
    with pytest.raises(InputError, match=cause):
        read(saved(tmp_path, text))
    assert read(saved(tmp_path, text), **flags)[0] == first


@pytest.mark.parametrize("flags", [{}, {"answer_format": "text"}, {"question_column": "question"}])
@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"question": f"Where is {n}?", "answer": f"Town {min(n, 8)}"} for n in range(10)], "has no options"),
        ([{"question": "Which?", "option1": "x", "option2": "y", "option4": "z", "answer": "x"}], "is missing"),
        ([{"question": "Which?", "choices": [["x"], ["y"]], "answer": 0}], "not text"),
        ([{"question": "Who?", "answers": {"text": ["x", "x"], "answer_start": [1, 1]}}], "has no answers"),
    ],
)
def test_no_flag_turns_a_refusal_into_a_misread(tmp_path, rows, cause, flags):
    with pytest.raises(InputError, match=cause):
        read(lines(tmp_path, rows), **flags)


def test_a_quote_swallows_no_rows(tmp_path):
    rows = ["text\tlabel", '"it broke\ttech', "my bill\tbilling", 'the 15"\ttech', '"Hi" I said\tbilling']
    assert [one[0] for one in read(saved(tmp_path, "\n".join(rows)))] == [row.split("\t")[0] for row in rows[1:]]
    with pytest.raises(InputError, match="line 2: a quote"):
        read(saved(tmp_path, "\n".join(rows[:4]).replace("\t", ",")))
    assert read(saved(tmp_path, 'text,label\n"Hi, you\nit broke",tech\nmy bill,billing\n'))[0][0] == "Hi, you\nit broke"


TICKETS = "text,label\n" + "".join(f"t{n},{label}\n" for n, label in enumerate(["billing", "tech help"] * 4))


@pytest.mark.parametrize(
    ("stray", "answer"), [("billing.", 0), ("'Billing'", 0), ("ｂｉｌｌｉｎｇ", 0), ("tech_help", 1)]
)
def test_a_stray_spelling_is_no_new_class(tmp_path, stray, answer):
    assert read(saved(tmp_path, f"{TICKETS}last,{stray}\n"))[-1] == ("last", ["billing", "tech help"], answer)


@pytest.mark.parametrize(
    ("stray", "cause"),
    [("biling", "slip for 'billing'"), ("bililng", "slip"), ("billing|tech help", "several"), ("?", "not a name")],
)
def test_a_doubtful_label_is_asked_about(tmp_path, stray, cause):
    with pytest.raises(InputError, match=f"line 10: .*{cause}"):
        read(saved(tmp_path, f"{TICKETS}last,{stray}\n"))


def test_labels_that_differ_on_purpose_stay_apart(tmp_path):
    labels = ["C", "C#", "C++", "plan a", "plan b", "tier 1", "tier 2"]
    rows = "".join(f"t{n},{label}\n" for n, label in enumerate(labels + ["plan a", "tier 1"] * 5))
    assert read(saved(tmp_path, f"text,label\n{rows}"))[0][1] == labels


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "billing\ntech\nsales"),
        ("labels.txt", "Label\nbilling\ntech\nsales"),
        ("labels.txt", "0 billing\n2 sales\n1 tech"),
        ("labels.csv", "billing,0\nsales,2\ntech,1"),
        ("labels.csv", "Name;Remarks;ID\nsales;;2.0\nbilling;;0.0\ntech;;1.0"),
        ("labels.json", '{"billing": 0, "sales": 2, "tech": 1}'),
        ("labels.json", '{"id2label": {"2": "sales", "0": "billing", "1": "tech"}, "hidden_size": 8}'),
        ("labels.json", '[{"id": 2, "name": "sales"}, {"id": 0, "name": "billing"}, {"id": 1, "name": "tech"}]'),
    ],
)
def test_numbered_answers_find_their_names(tmp_path, name, text):
    found = read(saved(tmp_path, "text,label\na,0\nb,1\nc,2\n"), labels=saved(tmp_path, text, name))
    assert [options[answer] for _, options, answer in found] == ["billing", "tech", "sales"]


@pytest.mark.parametrize("title", ["Department", "# desks", "our desks\n"])
def test_a_title_in_a_labels_file_is_not_a_label(tmp_path, title):
    with pytest.raises(InputError, match="could be a title"):
        read(saved(tmp_path, "text,label\na,0\nb,1\n"), labels=saved(tmp_path, f"{title}\nbilling\ntech", "l.txt"))


def data_set(folder, *files):
    for name, classes in files:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": classes}}}})}
        pq.write_table(pa.table({"text": [name], "label": [0]}, metadata=metadata), path)
    return folder


@pytest.mark.parametrize(
    "names",
    [
        ("moods/test/0000.parquet", "topics/test/0000.parquet"),
        ("data/test_matched-00000-of-00001.parquet", "data/test_mismatched-00000-of-00001.parquet"),
        ("test_1.parquet", "test_2.parquet"),
        ("en/data/test.parquet", "de/data/test.parquet"),
    ],
)
def test_configurations_and_splits_are_never_merged(tmp_path, names):
    with pytest.raises(InputError, match="several configurations or test splits"):
        read(data_set(tmp_path, *((name, ["a", "b"]) for name in names)))


def test_shards_are_merged_only_if_their_classes_agree(tmp_path):
    shards = ["moods/test/0000.parquet", "moods/test/0001.parquet"]
    data_set(tmp_path, *((name, ["sad", "glad"]) for name in shards), ("topics/test/0000.parquet", ["x", "y"]))
    assert read(tmp_path / "moods") == [(name, ["sad", "glad"], 0) for name in shards]
    with pytest.raises(InputError, match="different class names"):
        read(data_set(tmp_path, (shards[1], ["glad", "sad"])) / "moods")


def test_languages_in_mmlus_layout_are_not_its_subjects(tmp_path):
    table = pa.Table.from_pylist([{"subject": "anatomy", **ROWS[0]}])
    for path in (tmp_path / tongue / f"{split}-00000.parquet" for tongue in ("de", "fr") for split in ("dev", "test")):
        path.parent.mkdir(exist_ok=True)
        pq.write_table(table, path)
    with pytest.raises(InputError, match="several configurations"):
        read(tmp_path)


WORDS = st.text("xyz 1", min_size=1, max_size=8).map(lambda text: f"x{text}x")


@given(
    WORDS, st.lists(WORDS, min_size=2, max_size=9), st.sampled_from(["({}) ", "{}. ", "{} ) "]), st.sampled_from(" \n")
)
def test_lettered_text_splits_into_what_it_was_made_of(question, options, form, between):
    text = between.join([question, *(form.format(chr(65 + place)) + one for place, one in enumerate(options))])
    assert split_lettered(text) == (question + between, options)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.sampled_from(["", "A", "b", "x y", "(A) x (B) y", "[1, 2]"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["text", "label", "a", "b"]), inner),
    max_leaves=6,
)
NAMES = [
    "question",
    "text",
    "context",
    "options",
    "answers",
    "answer",
    "label",
    "a",
    "b",
    "distractor1",
    "history",
    "id",
]


@given(
    st.lists(
        st.fixed_dictionaries({"question": JSON, "answer": JSON}, optional=dict.fromkeys(NAMES[1:5] + NAMES[6:], JSON)),
        min_size=1,
        max_size=3,
    )
)
def test_any_json_is_read_or_refused_with_its_place(tmp_path, rows):
    path = lines(tmp_path, rows)
    try:
        questions = load_questions(path, Layout()).questions
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert all(one.question and 0 <= one.answer < len(one.options) for one in questions)


@pytest.mark.parametrize("columns", ["text,label", "label,text", "id,text,label", "text,label,id"])
@pytest.mark.parametrize(
    "message", ["Hi,\nWhere is my order?", "Where is my order?\nThanks, Pat", "Hi, Where is my order?\nThanks"]
)
def test_quoted_cell_may_repeat_another_rows_message(tmp_path, columns, message):
    texts = ["Where is my order?", message, "Thanks", "Pat"]
    with (path := tmp_path / "messages.csv").open("w", newline="") as file:
        (writer := csv.DictWriter(file, columns.split(","), extrasaction="ignore")).writeheader()
        writer.writerows(
            {"id": f"m{n}", "text": text, "label": ("orders", "other")[n // 2]} for n, text in enumerate(texts)
        )
    assert [row[0] for row in read(path)] == texts
