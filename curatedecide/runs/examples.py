"""Giving a run's options their examples, and keeping those examples out of its questions."""

from dataclasses import replace

from curatedecide.data.answers import loosely
from curatedecide.data.questions import QuestionSet, Taught
from curatedecide.errors import InputError
from curatedecide.members.own_options import with_known_examples
from curatedecide.members.request import parse_options


def with_examples(questions: QuestionSet, known: Taught) -> tuple[QuestionSet, Taught]:
    """`known` is from a team file or a labels file. The result has options only if all questions share them."""
    rows = questions.questions
    lists = (
        {id(one.options): parse_options(one.options) for one in rows}
        if known.options and questions.written is None
        else {}
    )
    lists = {key: with_known_examples(options, parse_options(known.options)) for key, options in lists.items()}
    rows = [one._replace(options=lists[id(one.options)]) for one in rows] if lists else rows
    distinct = {id(one.options): one.options for one in rows}.values()
    seen = {loosely(text) for options in distinct for option in options for text in option.examples}
    if not seen:
        return replace(questions, questions=rows), Taught()
    seen.update(map(loosely, known.out_of_scope))
    if not (unseen := [one for one in rows if loosely(one.question) not in seen]):
        raise InputError("every question is one of the options' examples, so none can test them; give other messages")
    notes = questions.notes
    if overlap := len(rows) - len(unseen):
        notes += (f"{overlap:,} questions are also examples of the options, and were left out.",)
    taught = Taught(rows[0].options, known.out_of_scope) if len(set(distinct)) == 1 else Taught()
    return replace(questions, questions=unseen, notes=notes), taught
