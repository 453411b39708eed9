"""A scorer at work: checked, priced, traced, and with identical calls merged if it is pure."""

from dataclasses import replace

from curatedecide.concurrency.merging import Merger
from curatedecide.errors import CurateDecideError, MemberError
from curatedecide.members import telemetry
from curatedecide.members.request import Request
from curatedecide.members.scorer import Scorer, Scores, checked_proposal, checked_scores
from curatedecide.members.usage import priced


class Member:
    def __init__(self, scorer: Scorer) -> None:
        self.scorer, self._price = scorer, scorer.settings.price
        self._merger: Merger[Scores] = Merger()
        self._operation = telemetry.member_call(scorer.name)

    def __reduce__(self) -> tuple[type, tuple[Scorer]]:
        """OpenTelemetry's instruments hold locks, so a copy looks them up again."""
        return Member, (self.scorer,)

    async def prepare(self) -> None:
        if not self.scorer.is_prepared:
            await self.scorer.prepare()
            vars(self.scorer)["is_prepared"] = True  # A scorer may be a frozen dataclass.

    async def aclose(self) -> None:
        vars(self.scorer)["is_prepared"] = False
        await self.scorer.aclose()

    async def answer(self, request: Request, *, is_traced: bool) -> tuple[Scores, bool]:
        """The scores, and whether an identical call in flight gave them."""
        if not self.scorer.is_pure:
            return await self.score(request, is_traced=is_traced), False
        return await self._merger.run(request, lambda: self.score(request, is_traced=is_traced))

    async def score(self, request: Request, *, is_traced: bool = True) -> Scores:
        """Whatever goes wrong in a scorer comes out as one of our errors."""
        scorer = self.scorer
        with self._operation.running(request) if is_traced else telemetry.UNTRACED as span:
            try:
                if request.proposes:
                    scores = checked_proposal(scorer.name, await scorer.propose(request), request)
                else:
                    scores = checked_scores(scorer.name, await scorer.score(request), len(request.options))
            except CurateDecideError:
                raise
            except scorer.passed_on:
                raise
            except Exception as error:
                raise MemberError(scorer.name, f"raised {type(error).__name__}: {error}") from error
            if span:
                self._operation.count(span, scores.usage)
        return scores if self._price is None else replace(scores, usage=priced(scores.usage, self._price))
