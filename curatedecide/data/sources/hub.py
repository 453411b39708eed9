"""A data set on the Hugging Face hub."""

import re
from dataclasses import replace
from pathlib import Path

from curatedecide.data.layout import Layout
from curatedecide.data.own_data import read_own_data
from curatedecide.data.questions import QuestionSet
from curatedecide.data.source import Source
from curatedecide.data.sources import mmlu
from curatedecide.data.splits import SUFFIXES, download, split_files

_NAME = re.compile(r"hub:([^/@]+/[^/@]+)(?:/([^@]+))?(?:@(\w+))?")


def read_hub(data: str | Path, layout: Layout) -> QuestionSet:
    ((repository, config, split),) = _NAME.findall(str(data))
    split = split or "test"
    folder = download(repository, [f"{config and config + '/'}*{split}*{suffix}" for suffix in SUFFIXES])
    known = "index0" if repository == mmlu.REPOSITORY else None
    return read_own_data(
        split_files(folder / config, split), replace(layout, answer_format=layout.answer_format or known)
    )


SOURCE = Source("hub:OWNER/NAME", lambda data: bool(_NAME.fullmatch(str(data))), read_hub)
