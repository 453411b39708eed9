"""Showing a language model or a reranker each option's examples that are most like the question."""

import heapq
import re
from dataclasses import replace
from functools import lru_cache

from curatedecide.members.request import Option, Request

LONGEST_EXAMPLE = 300


def _trigrams(text: str) -> frozenset[str]:
    words = f" {' '.join(re.findall(_WORD, text[:LONGEST_EXAMPLE].casefold()))} "
    return frozenset(words[start : start + 3] for start in range(len(words) - 2))


_WORD = re.compile(r"\w+")


@lru_cache(maxsize=1_024)
def _each_trigrams(examples: tuple[str, ...]) -> list[frozenset[str]]:
    return list(map(_trigrams, examples))


def with_nearest_examples(request: Request) -> Request:
    """The request with those examples in its options' descriptions.

    Likeness is by letters and needs no model, so a request's prompt is the same in any team and can be stored.
    """
    if not request.nearest:
        return request
    asked = _trigrams(request.question)

    def described(option: Option) -> Option:
        likeness = [len(asked & own) / (len(asked | own) or 1) for own in _each_trigrams(option.examples)]
        places = heapq.nlargest(request.nearest, range(len(likeness)), likeness.__getitem__)
        quoted = ", ".join(f'"{option.examples[place][:LONGEST_EXAMPLE]}"' for place in places)
        return Option(option.name, f"{option.description} such as {quoted}".strip() if quoted else option.description)

    return replace(request, options=tuple(map(described, request.options)), nearest=0)
