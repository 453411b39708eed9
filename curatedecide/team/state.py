"""A decision that is taken a step at a time, as its caller holds it."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, Field, model_validator

from curatedecide.errors import InputError, MemberError, reported_as
from curatedecide.members.request import Request, parse_options
from curatedecide.members.scorer import Scores, checked_scores
from curatedecide.team.decision import Reply


class State(BaseModel):
    """All that a decision has learnt so far. Users hold it as plain JSON."""

    request: Request
    seed: int = Field(ge=0)
    replies: list[Reply]
    id: str = ""

    @classmethod
    def read(cls, state: Mapping[str, Any]) -> Self:
        with reported_as(InputError, "not a state from Team.begin"):
            return cls.model_validate(state)

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        if self.request.proposes:
            distinct = {reply.answer for reply in self.replies if reply.answer}
            self._check_replies([reply for reply in self.replies if reply.shown], set(range(len(distinct))))
        else:
            self._check_replies(self.replies, set(range(len(parse_options(self.request.options)))))
        return self

    @staticmethod
    def _check_replies(replies: list[Reply], everyone: set[int]) -> None:
        for reply in replies:
            if not reply.shown or not everyone.issuperset(reply.shown):
                raise ValueError(f"the reply of {reply.member} is about options that the question does not have")
            if reply.error is None:
                pick = reply.shown.index(reply.pick) if reply.pick in reply.shown else None
                try:
                    checked_scores(
                        reply.member,
                        Scores(reply.logprobs, reply.bounds, pick, in_scope=reply.in_scope),
                        len(reply.shown),
                    )
                except MemberError as error:
                    raise ValueError(str(error)) from None
