"""Noticing text that a tokenizer turns into unknown tokens. A model gives all such text the same scores."""

from collections.abc import Sequence
from typing import Any

from curatedecide.errors import UnreadableTextError

# The start of a long text stands for all of it.
SAMPLED_CHARACTERS = 4_000
_PROBLEM = "its tokenizer cannot read {}; use a model that knows this script"


def is_unreadable(tokenizer: Any, text: str) -> bool:
    """Whether most of its letters and digits are lost, or where it has none, all of it."""
    text = text[:SAMPLED_CHARACTERS]
    if text.isascii() and any(map(str.isalnum, text)):
        return False
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    if "offset_mapping" not in encoded:
        return 2 * list(encoded["input_ids"]).count(tokenizer.unk_token_id) > len(encoded["input_ids"])
    spans = zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
    lost = {place for token, span in spans if token == tokenizer.unk_token_id for place in range(*span)}
    words = {place for place, character in enumerate(text) if character.isalnum()}
    if not words:
        return not encoded["input_ids"] or all(place in lost or one.isspace() for place, one in enumerate(text))
    return 2 * len(words & lost) > len(words)


def unreadable_error(
    model: str, question_is_lost: bool, options: Sequence[str], lost: Sequence[bool]
) -> UnreadableTextError | None:
    """A lone symbol among readable options, such as π, leaves a model enough to go by. A word does not."""
    words = [
        option for option, is_lost in zip(options, lost, strict=True) if is_lost and sum(map(str.isalpha, option)) > 1
    ]
    if question_is_lost:
        return unreadable_question_error(model)
    if not (words or all(lost)):
        return None
    return UnreadableTextError(model, _PROBLEM.format(f"the option {(words or options)[0][:30]!r}"))


def unreadable_question_error(model: str) -> UnreadableTextError:
    error = UnreadableTextError(model, _PROBLEM.format("the question"))
    error.is_question = True
    return error
