"""What a member is asked: a question or conversation, its options and worked examples."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, cast

from pydantic import BaseModel, ConfigDict, Field

from curatedecide.errors import InputError, LimitError
from curatedecide.members.references import LONGEST_SHORT_LIST, references, without_own_labels

MAX_OPTIONS = 1_000
MAX_CHARACTERS = 2_000_000
MAX_UTTERANCE_CHARACTERS = 20_000_000
# Hosted providers list 20 logprobs at most. Every backend keeps to that, so that all give the same scores.
GROUP_SIZE = 20


class Option(NamedTuple):
    """One thing to choose. `examples` are utterances that mean it; embedding members use them."""

    name: str
    description: str = ""
    examples: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return f"{self.name}: {self.description}" if self.description else self.name


class Message(NamedTuple):
    """One turn of a conversation. `role` is "user", "assistant", "system" or "tool"."""

    role: str
    content: str


class Example(NamedTuple):
    """A worked example; `answer` is the index of its right option."""

    question: str
    options: tuple[str, ...]
    answer: int


class PromptSettings(BaseModel):
    """How language models are asked. A team file records those that its weights were fitted with."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    style: Literal["chat", "plain"] = "chat"
    instruction: str = ""
    rotations: int = Field(default=1, ge=1, le=20)
    shots: int = Field(default=0, ge=0)
    examples: tuple[Example, ...] = ()
    nearest: int = Field(default=0, ge=0, le=20)


type Options = Iterable[str | Option] | Mapping[str, str | None]
type Question = str | Sequence[Message | Mapping[str, str]]


@dataclass(frozen=True, slots=True)
class Request:
    """`question` is the last user message, and `history` the rest of the conversation.

    `own_labels` says that the options' names begin with labels, such as "(B)", which a prompt must not repeat.
    A model that cannot learn from options' examples is shown the `nearest` few of each. `out_of_scope` has examples
    that no option covers. A member that `proposes` writes its own answer, and then there may be no options. It draws
    at random for any `sample` after the first.
    """

    question: str
    options: tuple[Option, ...]
    history: tuple[Message, ...] = ()
    examples: tuple[Example, ...] = ()
    subject: str = ""
    instruction: str = ""
    style: Literal["chat", "plain"] = "chat"
    rotations: int = 1
    own_labels: bool = False
    nearest: int = 0
    out_of_scope: tuple[str, ...] = ()
    proposes: bool = False
    sample: int = 1

    @property
    def characters_in_each_call(self) -> int:
        """Of the conversation and the worked examples, which go with every group of options."""
        texts = [self.question, *(turn.content for turn in self.history)]
        texts += [text for example in self.examples for text in (example.question, *example.options)]
        return sum(map(len, texts))

    def showing(self, indices: Iterable[int]) -> Request:
        """The same request with only these options."""
        options = tuple([self.options[index] for index in indices])
        rest = (self.history, self.examples, self.subject, self.instruction, self.style, self.rotations)
        return Request(self.question, options, *rest, self.own_labels, self.nearest, self.out_of_scope, self.proposes)


class CheckedOptions(tuple[Option, ...]):
    """Options that need no second look. Most programs use one list again and again, so what it tells is kept."""

    def __reduce__(self) -> tuple[type, tuple[tuple[Option, ...]]]:
        # A string's hash differs from one process to the next.
        return CheckedOptions, (tuple(self),)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(tuple(self))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple([option.name for option in self])

    @cached_property
    def have_examples(self) -> bool:
        return any(option.examples for option in self)

    @cached_property
    def have_own_labels(self) -> bool:
        return without_own_labels(self.names) is not self.names

    @cached_property
    def all_text(self) -> str:
        return "".join([option.name + option.description for option in self])


def build_request(
    question: Question,
    options: Options,
    prompt: PromptSettings,
    *,
    examples: Iterable[Example] = (),
    subject: str = "",
    instruction: str = "",
    out_of_scope: tuple[str, ...] = (),
    may_be_empty: bool = False,
    proposes: bool = False,
) -> Request:
    """Check what a user passed, and put it in the one form that scorers see."""
    text, history = (question, ()) if isinstance(question, str) else _split_conversation(question)
    if not (may_be_empty or text.strip()):
        raise InputError("the question is empty")
    parsed = CheckedOptions() if proposes and options == () else parse_options(options)
    shots = tuple(map(_checked_example, examples or prompt.examples))
    parts = [text, instruction, parsed.all_text, *[turn.content for turn in history]]
    parts += [part for shot in shots for part in (shot.question, *shot.options)]
    check_texts(parts, "the question, options and worked examples", MAX_CHARACTERS)
    return Request(
        text,
        parsed,
        history,
        shots,
        subject,
        instruction or prompt.instruction,
        prompt.style,
        prompt.rotations,
        prompt.style == "chat" and parsed.have_own_labels,
        prompt.nearest,
        out_of_scope,
        proposes,
    )


def parse_options(options: Options) -> CheckedOptions:
    """A list or a {name: description} dict as checked `Option`s, which a team then takes without checking again."""
    if type(options) is CheckedOptions:
        return options
    if type(options) in (list, tuple, dict) and len(options := cast("Any", options)) <= MAX_OPTIONS:
        items = tuple(options.items() if type(options) is dict else options)
        with suppress(TypeError):  # Example utterances may be in a list, which cannot be a key.
            return _parse_remembered(items, type(options) is dict)
    return _parse(options)


def named_options(names: Sequence[str]) -> CheckedOptions:
    """As `parse_options`, but quicker for a list of stripped names that will not be met again."""
    if not (0 < len(names) <= MAX_OPTIONS and all(names)):
        return _parse(names)
    return CheckedOptions([tuple.__new__(Option, (name, "", ())) for name in names])


@lru_cache(maxsize=32)
def _parse_remembered(items: tuple[Any, ...], is_dict: bool) -> CheckedOptions:
    return _parse(dict(items) if is_dict else items)


def is_item_sequence(value: object) -> bool:
    """Whether iterating gives its items in order. Text gives characters, a table its columns, and a dict its keys."""
    is_table = hasattr(type(value), "columns")
    return isinstance(value, Iterable) and not (is_table or isinstance(value, str | bytes | Mapping | set | frozenset))


def _parse(options: Options) -> CheckedOptions:
    if isinstance(options, Mapping):
        options = [Option(name, description or "") for name, description in options.items()]
    elif not is_item_sequence(options):
        raise InputError(f"options must be a list or a {{name: description}} dict, not {type(options).__name__}")
    parsed: list[Option] = []
    for given in options:
        if len(parsed) == MAX_OPTIONS:
            raise LimitError(f"there are more than {MAX_OPTIONS:,} options, which is the limit")
        option = given if isinstance(given, Option) else Option(given)
        if not (isinstance(option.name, str) and isinstance(option.description, str)):
            raise InputError(f"option {len(parsed) + 1} is not text; give its name and description as strings")
        if not option.name.strip():
            raise InputError(f"option {len(parsed) + 1} is empty")
        if type(option.examples) is not tuple:
            examples: Any = () if option.examples is None else option.examples
            is_several = isinstance(examples, Iterable) and not isinstance(examples, str)
            option = option._replace(examples=tuple(examples) if is_several else (examples,))
        parsed.append(option)
    if not parsed:
        raise InputError("there are no options; give at least one")
    utterances = [text for option in parsed for text in option.examples]
    check_texts(utterances, "the options' example utterances", MAX_UTTERANCE_CHARACTERS)
    return CheckedOptions(parsed)


def check_texts(texts: list[str], subject: str, limit: int) -> None:
    """Done here because, in a model, one bad text would fail every call that is batched with it."""
    try:
        whole = "".join(texts)
        if len(whole) > limit:
            raise LimitError(f"there are {len(whole):,} characters in {subject}; the limit is {limit:,}")
        whole.encode()
    except TypeError:
        raise InputError(f"{subject} must all be text") from None
    except UnicodeEncodeError:
        raise InputError(f"{subject} must be valid Unicode, and one has a lone surrogate") from None


def _checked_example(example: Example) -> Example:
    question, options, answer = example
    if not 0 <= answer < len(options):
        raise InputError(f"a worked example has {len(options)} options, so its answer cannot be {answer}")
    return Example(question, tuple(options), answer)


def _split_conversation(
    conversation: Sequence[Message | Mapping[str, str]],
) -> tuple[str, tuple[Message, ...]]:
    try:
        turns = [
            Message(turn["role"], turn["content"]) if isinstance(turn, Mapping) else Message._make(turn)
            for turn in conversation
        ]
    except KeyError, TypeError:
        raise InputError("the question must be text, or a list of messages with a role and content") from None
    if not all(isinstance(part, str) for turn in turns for part in turn):
        raise InputError("the role and content of each message must be text")
    asked = [index for index, turn in enumerate(turns) if turn.role == "user"]
    if not asked:
        raise InputError("the conversation has no message with the role 'user'")
    return turns.pop(asked[-1]).content, tuple(turns)


def _names(options: Sequence[Option]) -> tuple[str, ...]:
    return options.names if type(options) is CheckedOptions else tuple([option.name for option in options])


def refers_to_others(options: tuple[Option, ...]) -> bool:
    """Whether a decider must see every option, as with "Both A and B".

    "None of the above" keeps its meaning in a shortlist, so it does not make a decider read a long list.
    """
    needs_others, rules_out = references(_names(options))
    return needs_others or (rules_out and len(options) <= LONGEST_SHORT_LIST)


def depends_on_order(options: Sequence[Option]) -> bool:
    return any(references(_names(options)))
