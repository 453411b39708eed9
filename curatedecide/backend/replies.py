"""Reading label scores from replies in OpenAI's format. A doubtful reply is an error, never a guess."""

import math
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from curatedecide.backend.prompt import Prompt
from curatedecide.errors import (
    CollapsedLogprobsError,
    LogprobsError,
    NoAnswerError,
    PromptTooLongError,
    RejectedError,
    UnavailableError,
)
from curatedecide.members.scorer import Inspection, Scores, log_sum
from curatedecide.members.usage import Usage

type Json = Mapping[str, Any]
type TopList = Sequence[tuple[str, float]]

NO_VALUE = -9999.0
BY_TEXT = 'matched by text in the top list, as "A" and " A"'
# Below this the model is not answering with a letter at all, and the labels' odds are noise.
LEAST_LABEL_MASS = 1e-5
# The ninth label is also a word, which only the next tokens tell from it.
PRONOUN, TOKENS_PAST_PRONOUN = "I", 3
# GPT-5.1 and later spend some of the limit before their first visible token, and refuse a limit of 1.
UNSEEN_TOKENS = 3
# Ollama cuts a prompt to its context or to half of it, which are round numbers, and adds a few tokens.
ROUND_CONTEXT, MOST_ADDED_TOKENS = 512, 8


class NullLogprobsError(LogprobsError):
    """The reply has no logprobs at all."""


def reply_usage(reply: Json, cost: float | None = None) -> Usage:
    """One call, with the token counts of a reply in OpenAI's format."""
    counts = reply.get("usage") or {}
    try:
        return Usage(1, int(counts.get("prompt_tokens") or 0), int(counts.get("completion_tokens") or 0), cost)
    except AttributeError, TypeError, ValueError:
        return Usage(1, cost=cost)


def reply_text(model: str, reply: Json) -> tuple[str, bool]:
    """What the model wrote, and whether it was cut off there. A refusal is an error."""
    try:
        choice = reply["choices"][0]
        message, ending = choice.get("message") or {}, choice.get("finish_reason")
        text, refusal = choice.get("text") or message.get("content"), message.get("refusal")
    except AttributeError, LookupError, TypeError:
        raise _malformed(model) from None
    if refusal or ending == "content_filter":
        raise NoAnswerError(model, "it refused to answer, or the provider's content filter stopped it")
    return str(text or ""), ending == "length"


def answer_tokens(prompt: Prompt) -> int:
    """How many tokens to let a model write when only the first is scored."""
    return TOKENS_PAST_PRONOUN if prompt.style == "chat" and PRONOUN in prompt.labels else 1


def hosted_answer_tokens(prompt: Prompt) -> int:
    """The same for a hosted model, whose name, behind a proxy or a deployment, does not say what it is."""
    return answer_tokens(prompt) + UNSEEN_TOKENS * (prompt.style == "chat")


def refuse_cut_prompt(model: str, reply: Json, prompt: Prompt) -> None:
    """A server that cuts a prompt and answers 200 shows it only by counting fewer tokens than there were words."""
    read = reply_usage(reply).input_tokens
    if read < ROUND_CONTEXT or read % ROUND_CONTEXT > MOST_ADDED_TOKENS:
        return
    if (words := sum(len(content.split()) for _, content in prompt.messages)) > read:
        cure = "raise its context (for Ollama, OLLAMA_CONTEXT_LENGTH), shorten the question or use fewer shots"
        raise PromptTooLongError(model, f"the server cut a prompt of {words:,} words to {read:,} tokens; {cure}")


def pronoun_error(model: str) -> NoAnswerError:
    return NoAnswerError(model, 'it began a sentence with "I", such as a refusal, and did not give an option\'s label')


def refuse_non_answer(model: str, reply: Json, prompt: Prompt) -> None:
    """Before a reply's logprobs are read: "I'm sorry" puts all its probability on option I."""
    text, _ = reply_text(model, reply)
    refuse_cut_prompt(model, reply, prompt)
    if answer_tokens(prompt) > 1 and (found := re.match(r"\s*I(?:['’]| +([a-z].*))", text)):
        option = prompt.options[prompt.labels.index(PRONOUN)]
        if not (found[1] and option.text.startswith(found[1])):
            raise pronoun_error(model)


def top_list(model: str, reply: Json) -> TopList:
    """The tokens listed for the first position of a chat or completions reply."""
    try:
        logprobs = reply["choices"][0].get("logprobs") or {}
        if logprobs.get("content"):
            first = logprobs["content"][0]
            listed = [(entry["token"], entry["logprob"]) for entry in first.get("top_logprobs") or [first]]
        elif logprobs.get("top_logprobs"):
            listed = list((logprobs["top_logprobs"][0] or {}).items())
        else:
            listed = []
        values = [(str(token), NO_VALUE if value is None else float(value)) for token, value in listed]
    except AttributeError, LookupError, TypeError, ValueError:
        raise _malformed(model) from None
    if not values:
        cure = "use a model that gives them, or set logprobs=False so that this one picks"
        raise NullLogprobsError(model, f"the reply has no logprobs; {cure}")
    if not all(value < 1e-3 for _, value in values):
        raise CollapsedLogprobsError(model, "the reply's logprobs are NaN or above 0; check the server's dtype")
    # vLLM lists the sampled token twice.
    return list(dict.fromkeys(values))


def _malformed(model: str) -> UnavailableError:
    return UnavailableError(model, "the reply is not a completion in OpenAI's format; check the URL")


def collapsed(model: str) -> CollapsedLogprobsError:
    """The error for a reply that has placeholders in place of logprobs."""
    return CollapsedLogprobsError(
        model,
        "the server sent -9999 or a collapsed list in place of the labels' logprobs; on vLLM, upgrade to 0.34 or let "
        "no client ask by token id, and if a provider always does this, set logprobs=False so that it picks",
    )


def with_label_mass(model: str, scores: Scores, labels: object, listed: int | None = None) -> Scores:
    """Refuse true logprobs that leave next to nothing for the labels. `labels` says how they were read."""
    values = scores.logprobs or ()
    known = [value for value, bound in zip(values, scores.bounds or [False] * len(values), strict=True) if not bound]
    mass = math.exp(log_sum(known)) if known else 0.0
    if mass < LEAST_LABEL_MASS:
        cure = "turn its thinking off or use an instruction-tuned model"
        raise LogprobsError(model, f"it did not answer with an option's label (no labels are likely); {cure}")
    return Scores(values, scores.bounds, None, scores.usage, Inspection(min(mass, 1.0), labels, listed))


def scores_from_top(model: str, reply: Json, prompt: Prompt, cost: float | None = None) -> Scores:
    """A label that is not listed gets an upper bound: the list's lowest value, or what the list leaves over."""
    refuse_non_answer(model, reply, prompt)
    listed, usage = top_list(model, reply), reply_usage(reply, cost)
    found: dict[str, list[float]] = {label: [] for label in prompt.labels}
    spaced_only = prompt.style == "plain" and any(token[:1] in " ▁Ġ" for token, _ in listed)
    for token, value in listed:
        label = token[1:] if token[:1] in " ▁Ġ" else None if spaced_only else token
        if label in found and value > NO_VALUE:
            found[label].append(value)
    missing = [not values for values in found.values()]
    if not any(missing):
        return with_label_mass(
            model, Scores([log_sum(values) for values in found.values()], usage=usage), BY_TEXT, len(listed)
        )
    values = [value for _, value in listed]
    if len(values) < 2 or min(values) <= NO_VALUE:
        raise collapsed(model)
    left_over = -math.expm1(log_sum(values))
    # Just under the lowest, so that a bound never ties with a label that was listed.
    bound = min(min(values), math.log(left_over) if left_over > 1e-3 else 0.0) - 1e-6
    return with_label_mass(
        model,
        Scores([log_sum(own) if own else bound for own in found.values()], missing, usage=usage),
        BY_TEXT,
        len(listed),
    )


async def resolve_bounds(
    scores: Scores, prompt: Prompt, send: Callable[[dict[str, Any]], Awaitable[Json]]
) -> Scores | None:
    """Get each missing label's true value by putting it in the prompt. None if the server cannot do that.

    `send` makes the same call again with the given fields changed. This is vLLM's `prompt_logprobs`.
    """
    logprobs, bounds, usages = list(scores.logprobs or ()), list(scores.bounds or ()), [scores.usage]
    for index in [index for index, bound in enumerate(bounds) if bound]:
        label = prompt.labels[index]
        changes: dict[str, Any] = {"prompt_logprobs": 0, "max_tokens": 1}
        if prompt.style == "plain":
            changes["prompt"] = f"{prompt.messages[0].content} {label}"
        else:
            changes["messages"] = [*prompt.as_dicts(), {"role": "assistant", "content": label}]
            changes |= {"continue_final_message": True, "add_generation_prompt": False}
        try:
            reply = await send(changes)
            (last,) = (reply.get("prompt_logprobs") or reply["choices"][0]["prompt_logprobs"])[-1].values()
            token, value = last["decoded_token"].strip(), float(last["logprob"])
        except RejectedError, AttributeError, LookupError, TypeError, ValueError:
            return None
        usages.append(reply_usage(reply))
        if token == label and NO_VALUE < value <= 0:
            logprobs[index], bounds[index] = value, False
    return replace(scores, logprobs=logprobs, bounds=bounds if any(bounds) else None, usage=Usage.total(usages))
