"""MMLU-Pro, from the hub."""

from dataclasses import replace
from pathlib import Path

from curatedecide.data.layout import Layout
from curatedecide.data.questions import QuestionSet
from curatedecide.data.source import Source
from curatedecide.data.sources.hub import read_hub


def read(data: str | Path, layout: Layout) -> QuestionSet:
    # It has each answer twice, as a letter and as an index.
    return read_hub("hub:TIGER-Lab/MMLU-Pro", replace(layout, answer_column=layout.answer_column or "answer"))


SOURCE = Source("mmlu-pro", lambda data: str(data).lower() == "mmlu-pro", read)
