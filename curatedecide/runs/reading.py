"""What a run took from its data, to be shown before any model is asked."""

from pydantic import BaseModel

from curatedecide.backend.letters import groups_of
from curatedecide.backend.prompt import Prompt, render
from curatedecide.backend.writing import Writing, to_propose
from curatedecide.data.questions import NO_ANSWER, NONE_APPLIES, QuestionSet
from curatedecide.members.nearest import with_nearest_examples
from curatedecide.members.request import GROUP_SIZE, Request
from curatedecide.members.settings import BackendSettings

_NO_OPTION = {NO_ANSWER: None, NONE_APPLIES: "none of the options"}


class Reading(BaseModel):
    """`columns` has the columns that were used, by role. `questions` counts those of this run, and `available` all.

    `example` is what a language model is shown of one question, after any worked examples, and `example_answer`
    is its right option, if it has one. Of a long list of options, it has the group that holds the answer.
    """

    columns: dict[str, list[str]]
    unused_columns: list[str]
    questions: int
    available: int
    fewest_options: int
    most_options: int
    example: str
    example_answer: str | None
    notes: list[str]


def describe(chosen: QuestionSet, request: Request) -> Reading:
    """`request` is the first question's."""
    counts, first = [len(one.options) for one in chosen.questions], chosen.questions[0]
    example: Prompt | Writing
    if request.proposes:
        example, answer = to_propose(request, BackendSettings(), in_json=False), (chosen.written or {}).get(first.id)
    else:
        group = next(group for group in groups_of(counts[0], GROUP_SIZE) if max(first.answer, 0) in group)
        example, answer = render(with_nearest_examples(request.showing(group))), None
    return Reading(
        columns={role: list(names) for role, names in chosen.columns.items()},
        unused_columns=list(chosen.unused),
        questions=len(counts),
        available=chosen.available,
        fewest_options=min(counts),
        most_options=max(counts),
        example=example.messages[-1].content,
        example_answer=first.options[first.answer].name if first.answer >= 0 else answer or _NO_OPTION[first.answer],
        notes=list(chosen.notes),
    )
