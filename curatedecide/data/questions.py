"""Labelled questions, and the seeded choice of which to run."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from curatedecide.data.categories import CATEGORIES
from curatedecide.errors import InputError
from curatedecide.members.request import Example, Message, Option

NO_ANSWER = -1
"""The answer of a question that nobody has labelled."""
NONE_APPLIES = -2
"""The answer of a question that none of its options covers."""


class Taught(NamedTuple):
    """A label set whose options have examples, and examples that none of them covers."""

    options: tuple[Option, ...] = ()
    out_of_scope: tuple[str, ...] = ()


class LabelledQuestion(NamedTuple):
    id: str
    question: str
    options: tuple[Option, ...]
    answer: int
    subject: str = ""
    history: tuple[Message, ...] = ()

    def as_example(self) -> Example:
        return Example(self.question, tuple(option.text for option in self.options), self.answer)


@dataclass(frozen=True)
class QuestionSet:
    """`worked` has a data set's own worked examples for each subject, if it comes with any.

    `columns` has the columns that were read, by role, and `unused` the others.
    """

    questions: Sequence[LabelledQuestion]
    worked: Mapping[str, Sequence[Example]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    unused: Sequence[str] = ()
    available: int = 0
    """How many questions the data has, once some have been chosen."""
    further_answers: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """By id, for a question that needs several options: those beside its `answer`."""
    are_corrections: bool = False
    """Whether the questions were labelled because of how they were decided, and so are no random sample."""
    written: Mapping[str, str] | None = None
    """By id, for questions that have no options: the answers that are known."""

    def chosen(
        self, subjects: Iterable[str], limit: int | None, seed: int, shots: int, shard: tuple[int, int]
    ) -> QuestionSet:
        """The questions to run, and `shots` examples for each subject. A larger limit only adds questions."""
        questions = sorted(
            self._of_subjects(subjects), key=lambda one: hashlib.sha256(f"{seed}:{one.id}".encode()).digest()
        )
        used, notes = {one.subject for one in questions}, self.notes
        if self.worked:
            worked = {subject: self.worked.get(subject, ())[:shots] for subject in used}
            if scarce := sorted(subject for subject in used if len(worked[subject]) < shots):
                raise InputError(
                    f"{scarce[0]} has {len(worked[scarce[0]])} worked examples, so --shots cannot be {shots}"
                )
        else:
            plain = (
                [one for one in questions if one.answer >= 0 and one.id not in self.further_answers]
                if shots
                else questions
            )
            if shots > len(plain):
                raise InputError(
                    f"--shots {shots} needs that many questions with an answer, and there are {len(plain)}"
                )
            if shots == len(questions):
                raise InputError(f"--shots {shots} would use up all {len(questions)} questions as worked examples")
            taken = {one.id: one.as_example() for one in plain[: -shots - 1 : -1]}
            worked = dict.fromkeys(used, tuple(taken.values()))
            questions = [one for one in questions if one.id not in taken]
            if shots:
                notes += (f"{shots} questions serve as worked examples and are not scored.",)
        number, count = shard
        if not (questions := questions[:limit][number - 1 :: count]):
            raise InputError(f"shard {number}/{count} has no questions")
        return replace(self, questions=questions, worked=worked, notes=notes, available=len(self.questions))

    def _of_subjects(self, subjects: Iterable[str]) -> Sequence[LabelledQuestion]:
        def plain(name: str) -> str:
            return name.strip().casefold().replace(" ", "_")

        known, wanted = {plain(one.subject) for one in self.questions}, set[str]()
        for name in map(plain, subjects):
            matches = {name} & known or {subject for subject in known if CATEGORIES.get(subject) == name}
            if not matches:
                raise InputError(
                    f"there is no subject {name!r}; the data has: {', '.join(sorted(known - {''})) or 'none'}"
                )
            wanted |= matches
        return [one for one in self.questions if not wanted or plain(one.subject) in wanted]
