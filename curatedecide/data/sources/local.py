"""A file, or a folder that holds a test split."""

from pathlib import Path

from curatedecide.data.layout import Layout
from curatedecide.data.own_data import read_own_data
from curatedecide.data.questions import QuestionSet
from curatedecide.data.source import Source
from curatedecide.data.splits import split_files


def read(data: str | Path, layout: Layout) -> QuestionSet:
    path = Path(data).expanduser()
    return read_own_data(split_files(path, "test") if path.is_dir() else [path], layout)


# Last, since it takes anything that exists.
SOURCE = Source("a file or a folder", lambda data: Path(data).expanduser().exists(), read, order=100)
