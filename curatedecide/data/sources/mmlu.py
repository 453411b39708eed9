"""MMLU, from the hub, or from a folder in its original CSV layout or in the hub's Parquet layout."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from curatedecide.data.categories import CATEGORIES
from curatedecide.data.layout import Layout
from curatedecide.data.questions import LabelledQuestion, QuestionSet
from curatedecide.data.rows import csv_lines, parquet_schema, read_parquet
from curatedecide.data.source import Source
from curatedecide.data.splits import download
from curatedecide.errors import InputError
from curatedecide.members.request import Example, Option

REPOSITORY = "cais/mmlu"
HUB_FILES = ("all/test-00000-of-00001.parquet", "all/dev-00000-of-00001.parquet")
_COLUMNS = {"subject", "question", "choices", "answer"}
_ANSWERS = {letter: index for index, letter in enumerate("ABCD")}


def is_mmlu(folder: Path) -> bool:
    if files := sorted(folder.glob("test/*_test.csv")):
        # With a header, it is another set that borrowed the layout.
        return not any(cells[-1:] in (["answer"], ["Answer"], ["label"]) for _, cells in islice(csv_lines(files[0]), 1))
    files = _parquet_files(folder, "test")
    return bool(files and _parquet_files(folder, "dev")) and set(parquet_schema(files[0]).names) >= _COLUMNS


def read_mmlu(folder: Path) -> QuestionSet:
    """Text is kept byte for byte, so that plain prompts match lm-evaluation-harness's."""
    worked: dict[str, list[Example]] = {}
    for one in _split(folder, "dev"):
        worked.setdefault(one.subject, []).append(one.as_example())
    columns = {"question": ["question"], "options": ["choices"], "answer": ["answer"], "subject": ["subject"]}
    return QuestionSet(list(_split(folder, "test")), worked, columns=columns)


def _parquet_files(folder: Path, split: str) -> list[Path]:
    """Folders are merged only where each is a subject. Others, such as languages, are configurations."""
    files = sorted(folder.glob(f"all/{split}-*.parquet")) or sorted(folder.glob(f"*/{split}-*.parquet"))
    return (
        files
        if len({path.parent for path in files}) == 1
        else [path for path in files if path.parent.name in CATEGORIES]
    )


def _split(folder: Path, split: str) -> Iterator[LabelledQuestion]:
    seen: Counter[str] = Counter()
    for subject, question, options, answer in _rows(folder, split):
        yield LabelledQuestion(f"{subject}/{seen[subject]}", question, tuple(map(Option, options)), answer, subject)
        seen[subject] += 1


def _rows(folder: Path, split: str) -> Iterator[tuple[str, str, list[str], int]]:
    files = sorted(folder.glob(f"{split}/*_{split}.csv"))
    for path in files:
        for line, cells in csv_lines(path):
            if not any(cells):
                continue
            if len(cells) != 6 or (letter := cells[5].strip().upper()) not in _ANSWERS:
                raise InputError(
                    f"{path}, line {line}: MMLU's rows have a question, four options and a letter, with commas between"
                )
            yield path.stem.removesuffix(f"_{split}"), cells[0], cells[1:5], _ANSWERS[letter]
    for path in [] if files else _parquet_files(folder, split):
        table = read_parquet(path)
        if not _COLUMNS.issubset(table.column_names):
            raise InputError(
                f"{path} lacks MMLU's columns; to read it as your own data, name the file and not its folder"
            )
        for row in table.to_pylist():
            yield row["subject"], row["question"], row["choices"], row["answer"]


def _is_named(data: str | Path) -> bool:
    return isinstance(data, str) and data.lower() == "mmlu"


def _takes(data: str | Path) -> bool:
    return _is_named(data) or ((folder := Path(data).expanduser()).is_dir() and is_mmlu(folder))


def _read(data: str | Path, layout: Layout) -> QuestionSet:
    return read_mmlu(download(REPOSITORY, HUB_FILES) if _is_named(data) else Path(data).expanduser())


SOURCE = Source("mmlu", _takes, _read)
