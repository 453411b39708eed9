import csv
import json
import unicodedata

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from curatedecide.data.categories import CATEGORIES
from curatedecide.data.datasets import load_questions
from curatedecide.data.layout import Layout
from curatedecide.data.splits import HubUnreachableError
from curatedecide.errors import InputError

EXPECTED = [("Pick, please", ["None", "NA", "007"], 2), ("Two\nlines", ["é", "x;y"], 0)]
CLEAN = 'question,A,B,C,answer\n"Pick, please",None,NA,007,C\n"Two\nlines",é,x;y,,A\n'


def read(path, **layout):
    return [
        (one.question, [option.name for option in one.options], one.answer)
        for one in load_questions(path, Layout(**layout)).questions
    ]


def saved(tmp_path, text, name="questions.csv"):
    (tmp_path / name).write_text(text, "utf-8", newline="")
    return tmp_path / name


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        "My quiz;;;;\n\nQuestion ;Option A;Option B;Option C;Correct Answer\r\n;;;;\r\nPick, "
        'please;None;NA;007;c\r\n"Two\nlines";é;"x;y";;a\r\n\r\n',
        'answer\ttext\tchoice1\tchoice2\tchoice3\n007\tPick, please\tNone\tNA\t007\né\t"Two\nlines"\té\tx;y\n',
        'question,options,answer\n"Pick, please",None|NA|007,2\n"Two\nlines","[\'é\', \'x;y\']",0\n',
        'question,options,answer\n"Pick, please","[""None"", ""NA"", ""007""]",3\n"Two\nlines",é | x;y,1\n',
    ],
    ids=["clean", "bom", "semicolons and a title", "tabs and text answers", "lists from 0", "lists from 1"],
)
def test_a_csv_as_people_save_it(tmp_path, text):
    assert read(saved(tmp_path, text)) == EXPECTED


def test_other_formats(tmp_path):
    rows = [{"Question": question, "choices": options, "answer": answer} for question, options, answer in EXPECTED]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "q.parquet")
    book = openpyxl.Workbook()
    for row in [["Quiz"], [], *csv.reader(CLEAN.splitlines(keepends=True))]:
        book.active.append(row)
    book.save(tmp_path / "q.xlsx")
    lines, array = (
        saved(tmp_path, "\n\n".join(map(json.dumps, rows)), "q.jsonl"),
        saved(tmp_path, json.dumps(rows, indent=1), "q.json"),
    )
    assert [read(path) for path in (tmp_path / "q.parquet", tmp_path / "q.xlsx", lines, array)] == [EXPECTED] * 4


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1, max_size=12).map(
    lambda text: f"¿{text}?"
)


@given(
    st.lists(st.tuples(TEXT, st.lists(TEXT, min_size=3, max_size=3), st.integers(0, 2)), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
)
def test_any_text_survives_any_separator(tmp_path, rows, separator):
    with (tmp_path / "q.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(
            [["question", *"abc", "answer"], *([q, *o, "ABC"[a]] for q, o, a in rows)]
        )

    def typed(text):
        return unicodedata.normalize("NFC", text).replace("\xa0", " ")

    assert read(tmp_path / "q.csv") == [(typed(q), list(map(typed, o)), a) for q, o, a in rows]


def test_one_label_set_for_all_rows(tmp_path):
    path = saved(tmp_path, "text,category\nlost it,card\nsend 5,Transfer\nnew one, Card\n")
    assert read(path) == [
        (text, ["card", "Transfer"], answer) for text, answer in (("lost it", 0), ("send 5", 1), ("new one", 0))
    ]
    assert read(path, labels=saved(tmp_path, "fees\ntransfer\ncard\n", "labels.txt"))[0] == (
        "lost it",
        ["fees", "transfer", "card"],
        2,
    )


def test_an_accent_matches_however_it_is_encoded_and_an_empty_labels_file_says_so(tmp_path):
    path = saved(tmp_path, "text,label\na,caf\u00e9\nb,Cafe\u0301\nc,tea\n")
    assert [(len(options), answer) for _, options, answer in read(path)] == [(2, 0), (2, 0), (2, 1)]
    with pytest.raises(InputError, match=r"labels\.txt: there are no options"):
        read(path, labels=saved(tmp_path, "\n", "labels.txt"))


def test_labels_can_have_descriptions_and_one_or_more_example_utterances(tmp_path):
    labels = [{"name": "card", "description": "Cards", "examples": "lost it"}, {"name": "fees", "examples": ["a", "b"]}]
    layout = Layout(labels=saved(tmp_path, json.dumps(labels), "labels.json"))
    (question,) = load_questions(saved(tmp_path, "text,label\nq,fees\n"), layout).questions
    assert question.options == (("card", "Cards", ("lost it",)), ("fees", "", ("a", "b")))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("question,a,b,c,answer\nq,x,y,z,1\nr,x,y,z,2\n", "--answer-format index0 or --answer-format index1"),
        ("question,a,b,c,answer\nq,2,0,1,0\n", "--answer-format text or --answer-format index0"),
        ("question,a,b,answer\nq,B,A,A\n", "--answer-format text or --answer-format letter"),
        ('question,a,b,answer\n"q\nq",x,y,A\n\nr,x,y,C\ns,x,y,B\n', "line 5: the answer 'C'"),
        ("question,a,b,c,answer\nq,x,,z,A\n", "line 2: option 2 is empty"),
        ("question,a,b,answer\n,x,y,A\n", "line 2: its question is empty"),
        ("question,a,b,truth\nq,x,y,A\nr,x,y,B\n", "'truth'.* --answer-column none"),
        ("message\nWhere is my card?\n", "--labels"),
        ("question,a,b,answer\nq, and more,x,y,A\n", "line 2: more cells"),
        ('question,a,b,answer\n"q,x,y,A\n', "line 2: not valid CSV"),
        ("id,question,a,b,answer\n1,q,x,y,A\n1,r,x,y,A\n", "line 3: its id '1'"),
        ("question,options,answer\nq,['x' 'y'],A\n", "line 2: its options must be a list"),
        ("text,label\nq,0\nr,1\ns,1\n", "--labels"),
        ("question,answer\nq,Paris\nr,Rome\ns,Oslo\n", "has no options"),
        ("ask,reply\nq,x\n", "--question-column"),
        ("question,a,b,answer\n", "no questions"),
    ],
)
def test_a_doubtful_file_names_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(tmp_path, text))


def test_a_flag_settles_it(tmp_path):
    path = saved(tmp_path, "ask,a,b,c,key\nq,x,y,z,1\n")
    assert read(path, question_column="Ask", answer_column="key", answer_format="index1") == [("q", ["x", "y", "z"], 0)]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Puts files where the real client keeps a data set that it has downloaded."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def add(repository, name, table):
        folder, commit = tmp_path / f"datasets--{repository.replace('/', '--')}", "0" * 40
        for path in (folder / "refs" / "main", file := folder / "snapshots" / commit / name):
            path.parent.mkdir(parents=True, exist_ok=True)
        (folder / "refs" / "main").write_text(commit)
        pq.write_table(table, file)

    return add


def test_mmlu_from_the_hub(hub):
    with pytest.raises(HubUnreachableError, match="cais/mmlu"):
        load_questions("mmlu")
    subjects = ["anatomy", "anatomy", "philosophy"]
    for split in ("test", "dev"):
        rows = [
            {"question": f"{split} {n}", "subject": subject, "choices": list("wxyz"), "answer": n}
            for n, subject in enumerate(subjects)
        ]
        hub("cais/mmlu", f"all/{split}-00000-of-00001.parquet", pa.Table.from_pylist(rows))
    found = load_questions("mmlu")
    assert [(one.id, one.answer) for one in found.questions] == [
        ("anatomy/0", 0),
        ("anatomy/1", 1),
        ("philosophy/0", 2),
    ]
    assert found.chosen(["Humanities"], None, 0, 1, (1, 1)).worked == {"philosophy": [("dev 2", tuple("wxyz"), 2)]}
    with pytest.raises(InputError, match="--shots cannot be 2"):
        found.chosen([], None, 0, 2, (1, 1))
    with pytest.raises(InputError, match="anatomy, philosophy"):
        found.chosen(["anatomie"], None, 0, 0, (1, 1))


def test_another_hub_data_set_with_numbered_labels(hub):
    features = {"info": {"features": {"label": {"names": ["sad", "glad"]}}}}
    hub(
        "some/moods",
        "data/validation-00000.parquet",
        pa.table({"text": ["hooray"], "label": [1]}, metadata={"huggingface": json.dumps(features)}),
    )
    assert read("hub:some/moods@validation") == [("hooray", ["sad", "glad"], 1)]


def test_the_public_data_sets(data):
    mmlu = load_questions(data / "mmlu")
    assert (len(mmlu.questions), {one.subject for one in mmlu.questions}) == (14_042, set(CATEGORIES))
    assert sum(any(option.name == "None" for option in one.options) for one in mmlu.questions) == 10
    few, more, shard = (
        mmlu.chosen([], limit, 0, 0, shard).questions for limit, shard in ((5, (1, 1)), (10, (1, 1)), (10, (2, 2)))
    )
    assert (few, shard) == (more[:5], more[1::2])
    assert len(load_questions(data / "mmlu_pro").questions) == 12_032
    banking = load_questions(data / "banking77" / "test.csv").questions
    assert (len(banking), len(banking[0].options), banking[0].options[banking[0].answer].name) == (
        3_080,
        77,
        "card_arrival",
    )
