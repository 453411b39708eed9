"""Labelled messages as examples, and as questions to test on while each is left out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from curatedecide.data.answers import loosely
from curatedecide.data.datasets import load_questions
from curatedecide.data.label_sets import labels_from_answers, read_labels
from curatedecide.data.layout import Layout
from curatedecide.data.questions import NONE_APPLIES, LabelledQuestion, Taught
from curatedecide.errors import InputError, LimitError
from curatedecide.fitting.corrections import DecisionLogs, infer_routes, match_routes
from curatedecide.members.follow_ups import earlier_request
from curatedecide.members.request import Message, Option, parse_options

MAX_EXAMPLES = 50_000


class Messages(NamedTuple):
    """`tests` are the fair sample: each is also an example, and has one answer."""

    taught: Taught
    tests: list[LabelledQuestion]
    notes: list[str]


class _Message(NamedTuple):
    text: str
    labels: frozenset[str]
    is_correction: bool


def read_messages(files: Sequence[str | Path], layout: Layout) -> Messages:
    """Options are matched by name across the files. A message that is repeated counts once."""
    listed = read_labels(layout.labels).options if layout.labels else ()
    options, notes = {loosely(option.name): option for option in listed}, list[str]()
    logs, labelled = DecisionLogs(notes), list[tuple[_Message, tuple[Message, ...]]]()
    spellings, places = list[str](), list[str]()
    data_files = [file for file in files if not logs.try_add(Path(file).expanduser())]
    for file in data_files:
        questions = load_questions(file, replace(layout, is_for_learning=True))
        notes += questions.notes
        _add_options(file, questions.questions, options)
        for one in questions.questions:
            answers = (one.answer, *questions.further_answers.get(one.id, ()))
            labels = frozenset(loosely(one.options[answer].name) for answer in answers if answer != NONE_APPLIES)
            spellings += [options[label].name for label in labels]
            places += [str(file)] * len(labels)
            labelled.append((_Message(one.question, labels, False), one.history))

    # A call's options and descriptions are its caller's own, so a log adds no route to those of the other files.
    decisions, are_corrections = logs.read_labelled(layout)
    if not data_files and (are_corrections or not decisions):
        raise InputError(
            "these logs have only corrections, or no answers yet; give the files that the team was first fitted on too"
        )
    options = options or {loosely(route.name): route for route in infer_routes(decisions)}
    for decision, labels in match_routes(decisions, options.keys(), notes):
        labelled.append((_Message(decision.question, labels, are_corrections), decision.history))

    messages: dict[str, _Message] = {}
    repeats = follow_ups = 0
    for message, history in labelled:
        if earlier_request(message.text, history) is not None:
            follow_ups += 1
            continue
        repeats += (key := loosely(message.text)) in messages
        messages[key] = _merged(messages[key], message) if key in messages else message
    if len(options) < 2:
        raise InputError(f"a router needs at least two labels, and these messages have {len(options)}")
    if len(data_files) > 1 and not listed:
        # A slip may be plain only beside another file's labels.
        labels_from_answers(spellings, places, [])
    if len(messages) > MAX_EXAMPLES:
        raise LimitError(
            f"there are {len(messages):,} different messages, and the limit is {MAX_EXAMPLES:,}; use a sample"
        )
    corrections = sum(message.is_correction for message in messages.values())
    counted = {
        "messages repeat an earlier one, and count once": repeats,
        "short turns follow up an earlier request, and were left out": follow_ups,
        "corrections from a log are examples only: they set no weight, calibration or gain": corrections,
    }
    notes += [f"{count:,} {what}." for what, count in counted.items() if count]
    return Messages(*_taught_and_tests(options, list(messages.values())), notes)


def _add_options(file: str | Path, questions: Sequence[LabelledQuestion], options: dict[str, Option]) -> None:
    lists = list({one.options: None for one in questions})
    if len(lists) > 1 and len({frozenset(own) for own in lists}) > len(questions) / 2:
        raise InputError(
            f"{file}: each row has options of its own, so there is no label set to learn; use eval and advise"
        )
    for option in (option for own in lists for option in own):
        known = options.setdefault(loosely(option.name), option)
        options[loosely(option.name)] = known._replace(description=known.description or option.description)


def _merged(earlier: _Message, later: _Message) -> _Message:
    """A correction overrules. Otherwise a message with two labels is an example of both."""
    if later.labels == earlier.labels:
        return earlier._replace(is_correction=earlier.is_correction and later.is_correction)
    return (
        later
        if later.is_correction
        else earlier
        if earlier.is_correction
        else earlier._replace(labels=earlier.labels | later.labels)
    )


def _taught_and_tests(
    options: dict[str, Option], messages: Sequence[_Message]
) -> tuple[Taught, list[LabelledQuestion]]:
    texts = {loosely(message.text) for message in messages}
    examples = {name: [one for one in option.examples if loosely(one) not in texts] for name, option in options.items()}
    for message in messages:
        for label in message.labels:
            examples[label].append(message.text)
    taught = parse_options([option._replace(examples=tuple(examples[name])) for name, option in options.items()])
    places = {name: place for place, name in enumerate(options)}
    tests = [
        LabelledQuestion(str(number), one.text, taught, places[min(one.labels)] if one.labels else NONE_APPLIES)
        for number, one in enumerate(messages)
        if len(one.labels) <= 1 and not one.is_correction
    ]
    return Taught(taught, tuple(one.text for one in messages if not one.labels)), tests
