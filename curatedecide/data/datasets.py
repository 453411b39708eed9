"""From `--data` to questions."""

from pathlib import Path

from curatedecide.data.layout import Layout
from curatedecide.data.questions import QuestionSet
from curatedecide.data.source import Source
from curatedecide.discovery import discover
from curatedecide.errors import InputError


def load_questions(data: str | Path, layout: Layout | None = None) -> QuestionSet:
    sources: list[Source] = sorted(discover("curatedecide.data.sources", "SOURCE").values(), key=lambda one: one.order)
    for source in sources:
        if source.takes(data):
            return source.read(data, layout or Layout())
    raise InputError(f"{data} does not exist; --data takes {', '.join(source.form for source in sources)}")
