"""Which turn of a conversation holds the request: the last, or one that it follows up."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from curatedecide.members.option_models import OptionModel
from curatedecide.members.request import Message, Request
from curatedecide.members.text_vectors import Vectors
from curatedecide.stats.arrays import Floats

MOST_EARLIER_TURNS, MOST_WORDS_IN_A_FOLLOW_UP = 3, 4
# The log-odds that a turn is a new request, from a logistic regression on the validation files of docs/benchmarks.md.
# It is new if it is long and close to the options, and unlike both a stock follow-up and what the bot has just said.
CONSTANT, WITH_EXAMPLES, PER_LOG_WORD, PER_CLOSENESS, PER_EARLIER_CLOSENESS = -3.4, -2.7, 2.6, 21.1, -3.5
PER_LIKENESS_TO_FOLLOW_UP, PER_LIKENESS_TO_BOT, USUAL_LIKENESS_TO_BOT = -10.5, -12.7, 0.1
# Set by hand: a bot's offer takes over only if it is plainly about an option.
BY_THE_BOT = -6.0
BYTES_PER_WORD, MOST_WORDS, LONGEST_SENTENCE = 6, 30, 300
_OFFER = re.compile(r"\b(?:would you like|do you want|shall i|should i|want me to)\b.*\?$", re.IGNORECASE)
# "Thanks." or "Never mind that," before the part that matters.
_OPENING = re.compile(r"^(?:(?:\S{1,12} ){0,2}\S{1,12}[.,!:] +){1,2}(?=\S+ \S)")


class Turn(NamedTuple):
    """`after` is the bot's last sentence before it, if any."""

    text: str
    after: str = ""
    is_bots: bool = False


def earlier_request(question: str, history: Sequence[Message]) -> str | None:
    """With no model to judge by: the user's turn before this one, if this is too short to say anything of its own."""
    earlier = [text for role, text in history if role == "user"]
    return earlier[-1] if earlier and len(question.split()) <= MOST_WORDS_IN_A_FOLLOW_UP else None


def turns_that_count(request: Request) -> list[Turn]:
    """Oldest first: the user's latest turns, what the bot has offered, and the question."""
    turns: list[Turn] = []
    said = ""
    for role, text in (*request.history, Message("user", request.question)):
        if role == "assistant" and text.strip():
            said = re.split(r"(?<=[.!?])\s+", text.strip()[-LONGEST_SENTENCE:])[-1]
        elif role == "user" and text.strip():
            if _OFFER.search(said) or (said and not turns):
                turns.append(Turn(said, is_bots=True))
            turns.append(Turn(_without_opening(text) if turns else text, said))
            said = ""
    users = [place for place, turn in enumerate(turns) if not turn.is_bots]
    return turns[users[-MOST_EARLIER_TURNS - 1] :] if len(users) > MOST_EARLIER_TURNS else turns


def _without_opening(text: str) -> str:
    """An opening that is a good part of the turn, as in "Lost card, please help", is no mere opening."""
    rest = _OPENING.sub("", text)
    return rest if 2 * len(rest) > len(text) else text


def read_conversation(
    model: OptionModel, turns: list[Turn], vectors: Mapping[str, Vectors], follow_ups: Vectors
) -> tuple[Floats, float]:
    """The options' log-probabilities, and `in_scope`. Each turn takes over by its chance of being a new request."""
    each = model.read(np.array([vectors[turn.text] for turn in turns]))
    logprobs, closeness, in_scope = (part[0] for part in each)
    for number, (text, after, is_bots) in list(enumerate(turns))[1:]:
        # Some scripts put no spaces between words.
        words = len(text.split()) if text.isascii() else max(len(text.split()), len(text.encode()) / BYTES_PER_WORD)
        like_bot = model.closeness(vectors[text][None] @ vectors[after])[0] if after else USUAL_LIKENESS_TO_BOT
        odds = (
            CONSTANT
            + WITH_EXAMPLES * model.has_examples
            + BY_THE_BOT * is_bots
            + PER_LOG_WORD * math.log(min(words, MOST_WORDS))
            + PER_CLOSENESS * each.closeness[number]
            + PER_EARLIER_CLOSENESS * closeness
            + PER_LIKENESS_TO_FOLLOW_UP * model.closeness(follow_ups @ vectors[text]).max()
            + PER_LIKENESS_TO_BOT * like_bot
        )
        new, old = -np.logaddexp(0, [-odds, odds])
        logprobs = np.logaddexp(new + each.logprobs[number], old + logprobs)
        closeness += math.exp(new) * (each.closeness[number] - closeness)
        in_scope += math.exp(new) * (each.in_scope[number] - in_scope)
    return logprobs, min(max(float(in_scope), 0.0), 1.0)
