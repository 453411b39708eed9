"""Prompts and labels as token ids, for backends that can ask for a token's logprob by its id."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from curatedecide.backend.prompt import Prompt
from curatedecide.backend.replies import answer_tokens
from curatedecide.backend.writing import Writing
from curatedecide.errors import LogprobsError, PromptTooLongError
from curatedecide.members.scorer import log_sum
from curatedecide.members.unreadable import is_unreadable, unreadable_error, unreadable_question_error

type Tokens = tuple[int, ...]

# Templates that ignore `enable_thinking` leave the reply at one of these points, short of its answer.
_SKIP_THINKING = {"<think>": "\n</think>\n\n", "<|start|>assistant": "<|channel|>final<|message|>"}
# "B. ", "B) ", "(B) " or "B: " inside a line, with more of the same text after it. True labels start their lines.
_LABEL_LOOKALIKE = re.compile(r"(?:(?<=[^\S\n])|(?<=[^\S\n]\())[A-Z](?=[.):](?:[^\S\n]|\n ))")
_AFTER_PRONOUN = (
    "'m 'd 'll 've ’m ’d am apologize believe can cannot choose could do don guess have must need pick recommend "
    "really select should suggest think understand was will won would"
)
# More than a token of ordinary text has. A longer prompt is tried in part first, as tokenising it takes seconds.
_CHARACTERS_PER_TOKEN = 8
# A small model can repeat itself for ever, and in this process nothing else would stop it.
WRITING_TOKENS, THINKING_TOKENS = 1_024, 16_384


class LabelTokens:
    """Every spelling of each label in one vocabulary, and the next-token reads that score them."""

    def __init__(self, model: str, encode: Callable[[str], Tokens], labels: str, style: str) -> None:
        self.spellings = [_spellings(encode, label, style) for label in labels]
        every = [tokens for spellings in self.spellings for tokens in spellings]
        if len(set(every)) < len(every) or not all(self.spellings):
            raise LogprobsError(model, f"its tokenizer cannot tell the labels {labels} apart; use another model")

    @staticmethod
    def texts_needed(labels: str, style: str) -> list[str]:
        """Every text that `encode` may be asked for, so that a caller can fetch their tokens first."""
        forms = (" {}", "Answer:", "Answer: {}") if style == "plain" else (" {}", "{}", "\n", "\n{}")
        return list(dict.fromkeys(form.format(label) for label in labels for form in forms))

    @cached_property
    def reads(self) -> dict[Tokens, list[int]]:
        """For each run of tokens to append to the prompt, the ids whose logprobs are needed next."""
        reads: dict[Tokens, set[int]] = {}
        for spellings in self.spellings:
            for tokens in spellings:
                for place, token in enumerate(tokens):
                    reads.setdefault(tokens[:place], set()).add(token)
        return {prefix: sorted(ids) for prefix, ids in reads.items()}

    def __str__(self) -> str:
        longest = max(len(tokens) for spellings in self.spellings for tokens in spellings)
        spellings = max(map(len, self.spellings))
        return f"read by id; the most spellings of a label: {spellings}; the most tokens in one: {longest}"

    def combine(self, found: Mapping[Tokens, Mapping[int, float]]) -> list[float]:
        """Each label's logprob: multiplied along a spelling's tokens and summed over its spellings."""
        chances = found[()]
        totals = []
        for spellings in self.spellings:
            values = []
            for tokens in spellings:
                value = chances[tokens[0]]
                for place in range(1, len(tokens)):
                    value += found[tokens[:place]][tokens[place]]
                values.append(value)
            totals.append(log_sum(values))
        return totals


def _spellings(encode: Callable[[str], Tokens], label: str, style: str) -> list[Tokens]:
    def after(context: str, text: str) -> Tokens:
        head, whole = encode(context), encode(context + text)
        return whole[len(head) :] if whole[: len(head)] == head else encode(text)

    spaced = encode(f" {label}")
    if style == "plain":
        found = {spaced if len(spaced) == 1 else after("Answer:", f" {label}")}
    else:
        found = {spaced, bare := encode(label)}
        if bare == spaced[-1:]:
            # SentencePiece puts a space before any text, which hides the bare letter's own token.
            found.add(after("\n", label))
    found.discard(())
    return sorted(tokens for tokens in found if len(tokens) == 1) or sorted(found)


class PromptEncoder:
    """Turns prompts into ids with a transformers tokenizer. Use it from one thread."""

    def __init__(self, model: str, tokenizer: Any, limit: int, *, is_encoder_decoder: bool = False) -> None:
        self.model, self._tokenizer, self._is_encoder_decoder = model, tokenizer, is_encoder_decoder
        self._limit = limit
        self._labels: dict[tuple[str, str], LabelTokens] = {}
        self._drops_line_breaks = self._encode_bare("a\nb") == self._encode_bare("a b")
        # Mistral's own tokenizers leave this a stub. They have no template either, and never read text as special.
        self._is_mistrals = callable(tokenizer.added_tokens_decoder)
        self._can_chat = self._is_mistrals or bool(tokenizer.chat_template)
        added = () if self._is_mistrals else tokenizer.added_tokens_decoder.values()
        # Those in angle brackets were already defused when the prompt was written.
        self._odd_specials = [
            token.content
            for token in added
            if token.special and len(token.content) > 1 and not (token.content[0] == "<" and token.content[-1] == ">")
        ]

    @cached_property
    def after_pronoun(self) -> list[int]:
        """Tokens that follow the word "I", and not the label."""
        start = len(self._encode_bare("I"))
        phrases = [self._encode_bare(f"I {word}" if word.isalpha() else f"I{word}") for word in _AFTER_PRONOUN.split()]
        return sorted({token for phrase in phrases for token in phrase[start : start + 1]})

    def _refuse_far_too_long(self, prompt: Prompt | Writing) -> None:
        if prompt.characters > (most := _CHARACTERS_PER_TOKEN * self._limit):
            start = "".join(content for _, content in prompt.messages)[:most]
            if len(self._encode_bare(start)) > self._limit:
                raise self._too_long(f"{prompt.characters:,} characters")

    def encode_writing(self, writing: Writing) -> tuple[list[int], int]:
        """The prompt's ids, and how many tokens the reply may have."""
        self._refuse_far_too_long(writing)
        messages = [{"role": role, "content": self._defused(content, "")} for role, content in writing.messages]
        if self._can_chat:
            ids = self._chat(messages, writing.thinking, {})
        else:
            ids = self._tokenizer.encode("\n\n".join(one["content"] for one in messages) + "\n", verbose=False)
        if len(ids) >= self._limit:
            raise self._too_long(f"{len(ids):,} tokens")
        if self._tokenizer.unk_token_id in ids and is_unreadable(self._tokenizer, writing.question):
            raise unreadable_question_error(self.model)
        may_think = writing.thinking or (writing.thinking is None and "think" in (self._tokenizer.chat_template or ""))
        wanted = writing.max_tokens or (THINKING_TOKENS if may_think else WRITING_TOKENS)
        return ids, wanted if self._is_encoder_decoder else min(wanted, self._limit - len(ids))

    def encode(self, prompt: Prompt) -> tuple[list[int], LabelTokens]:
        self._refuse_far_too_long(prompt)
        if prompt.style == "chat" and self._can_chat:
            style, ids = "chat", self._templated(prompt)
        else:
            style, ids = "plain", self._tokenizer.encode(self._untemplated(prompt), verbose=False)
        if (prompt.labels, style) not in self._labels:
            self._labels[prompt.labels, style] = LabelTokens(self.model, self._encode_bare, prompt.labels, style)
        labels = self._labels[prompt.labels, style]
        if len(ids) + max(map(len, labels.reads)) + (answer_tokens(prompt) > 1) > self._limit:
            raise self._too_long(f"{len(ids):,} tokens")
        if self._tokenizer.unk_token_id in ids:
            options = [option.text for option in prompt.options]
            question, *lost = (is_unreadable(self._tokenizer, text) for text in (prompt.question, *options))
            if error := unreadable_error(self.model, question, options, lost):
                raise error
        return ids, labels

    def _too_long(self, size: str) -> PromptTooLongError:
        problem = f"the prompt has {size} and the limit is {self._limit:,} tokens"
        return PromptTooLongError(self.model, f"{problem}; shorten the question or use fewer shots")

    def _encode_bare(self, text: str) -> Tokens:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _defused(self, text: str, labels: str) -> str:
        if self._drops_line_breaks:
            # T5 reads the prompt as one line, where only its shape marks a label. A space or a quote does not hide it.
            text = _LABEL_LOOKALIKE.sub(lambda found: f"_{found[0]}_" if found[0] in labels else found[0], text)
        for special in self._odd_specials:
            text = text.replace(special, f"{special[0]} {special[1:]}")
        return text

    def _templated(self, prompt: Prompt) -> list[int]:
        messages = [
            {"role": role, "content": self._defused(content, prompt.labels)} for role, content in prompt.messages
        ]
        return self._chat(messages, False, _SKIP_THINKING)

    def _chat(self, messages: list[dict[str, str]], thinking: bool | None, skips: Mapping[str, str]) -> list[int]:
        if self._is_mistrals:
            return list(self._tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False))
        switch = {} if thinking is None else {"enable_thinking": thinking}
        text = self._tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True, **switch)
        text += next((skip for end, skip in skips.items() if text.rstrip().endswith(end)), "")
        return list(self._encode_bare(text))

    def _untemplated(self, prompt: Prompt) -> str:
        if prompt.style == "plain":
            return prompt.messages[0].content
        parts = [
            f"{self._defused(content, prompt.labels)}\nAnswer:" if role == "user" else f" {content}\n\n"
            for role, content in prompt.messages
        ]
        # An encoder-decoder starts its reply afresh; a base model needs the cue to carry on from.
        return "".join(parts).removesuffix("\nAnswer:" if self._is_encoder_decoder else "")
