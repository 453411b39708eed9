"""The names that a question file's columns go by, and what a user can say where they do not tell."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from curatedecide.data.cells import HeaderTest, column_name
from curatedecide.members.request import Option
from curatedecide.team.decision_log import FEEDBACK

# Each role's usual names, in order of preference. The rarer ones count only where no usual one does.
QUESTION = (
    "question", "text", "message", "utterance", "query", "prompt", "input", "sentence", "question_text", "stem",
    "question_stem", "goal", "startphrase", "hypothesis", "sentence2", "sentence_2", "question2", "text_b", "text2",
)  # fmt: skip
RARER_QUESTION = re.compile(
    r"(?:[a-z]+_)?(?:text|message|utterance|query|question|body|content|description|review|tweet|comment|request)"
    r"|problem|statement|claim|instruction|inputs|utt|ctx|messages|conversation"
)
HEADING = re.compile(r"(?:[a-z]+_)?(?:title|subject|headline)")
PASSAGE = re.compile(
    r"(?:\w+_)?(?:passage|context|article|paragraph|story|document|scenario|background|dialogue|dialog|abstract)s?"
    r"(?:_text)?|task_prefix"
)
FIRST_OF_A_PAIR = ("premise", "sentence1", "sentence_1", "question1", "text_a", "text1")
RIGHT_ANSWER = (
    "correct_answer",
    "best_answer",
    "right_answer",
    "answer",
    "correct",
    "correct_option",
    "target",
    "gold",
)
ANSWER = (
    "answer", *RIGHT_ANSWER, "answer_key", "answerkey", "answer_index", "answer_idx", "answer_letter", "correct_choice",
    "correct_answer_num", "correct_index", "correctanswer", "cop", "gold_label", "label_text", "label_name", "label",
)  # fmt: skip
CLASS = ("intent", "category")
RARER_ANSWER = (
    "correct_answers", "final_decision", "ground_truth", "solution", "key", "expected", "output", "targets", "labels",
    "class", "class_index", "sentiment", "route",
)  # fmt: skip
LIST = (
    "options", "choices", "target_scores", "mc1_targets", "endings", "answer_choices", "answer_options", "candidates",
    "alternatives", "multiple_choice_targets", "choice", "answers",
)  # fmt: skip
DISTRACTOR = re.compile(
    r"(?:distractor|(?:incorrect|wrong|false)_?(?:answer|option|choice))s?_?(?:\d+|[a-z])?|(?:incorrect|wrong)_?\d+"
)
EXPLANATION = re.compile(r"expla|^exp$|rational|reason|solution|support|cot|answer|note|comment|source|meta|other|url")
# Labels that say that no option applies.
SURELY_NO_OPTION = ("oos", "out of scope", "out of domain")
MAYBE_NO_OPTION = ("none", "none of the above", "none of these", "no intent", "no match", "off topic")
SUBJECT, ID = ("subject", "topic", "category"), ("question_id", "id")


@dataclass(frozen=True)
class Layout:
    """What the user has said about a file, where its column names do not tell."""

    question_column: str | None = None
    answer_column: str | None = None
    answer_format: str | None = None
    labels: Path | None = None
    context_columns: Sequence[str] | None = None
    options: tuple[Option, ...] = ()
    """A fitted team's label set, for a file that has none."""
    is_for_learning: bool = False
    may_be_written: bool = False
    is_written: bool = False
    """Whether questions with no options may have answers that are written out, and whether they are known to."""

    @property
    def says_unlabelled(self) -> bool:
        return column_name(self.answer_column) == "none"

    @property
    def header_tests(self) -> list[HeaderTest]:
        """The strictest first, so that a title above the header is not taken for it."""
        if self.is_for_learning or (self.answer_column and not self.says_unlabelled):
            return [self.is_header]
        return [self.is_header, lambda names: self._asks(names) and sum(map(bool, names)) > 1, self._asks]

    def is_header(self, names: Collection[str]) -> bool:
        # A log that was rotated may start with feedback.
        answering = (*ANSWER, *CLASS, *RARER_ANSWER, *LIST)
        return FEEDBACK in names or (self._asks(names) and _has(names, self.answer_column, answering))

    def _asks(self, names: Collection[str]) -> bool:
        asking = [name for name in names if RARER_QUESTION.fullmatch(name) or PASSAGE.fullmatch(name)]
        return _has(names, self.question_column, (*QUESTION, *asking, "title"))


def _has(names: Collection[str], given: str | None, usual: Iterable[str]) -> bool:
    return column_name(given) in names if given else any(name in names for name in usual)
