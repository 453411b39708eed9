"""A team behind Pydantic AI's decision-model interface."""

from dataclasses import asdict

from pydantic import TypeAdapter
from pydantic_ai.exceptions import ModelAPIError, UserError
from pydantic_ai.models.decision import (
    DecisionAnswer,
    DecisionModel,
    DecisionModelSettings,
    DecisionRequest,
    DecisionResponse,
)
from pydantic_ai.usage import RequestUsage

from curatedecide import Team
from curatedecide.errors import MemberError
from curatedecide.frameworks import answer_questions, parse_state

_ANSWERS = TypeAdapter(dict[str, DecisionAnswer])


class TeamModel(DecisionModel[None]):
    """`Agent(TeamModel(team), output_type=...)`, for outputs made of booleans, literals, enums and rubrics."""

    def __init__(self, team: Team, *, settings: DecisionModelSettings | None = None) -> None:
        super().__init__(settings=settings)
        self.team = team

    @property
    def model_name(self) -> str:
        return " > ".join(self.team.members)

    @property
    def system(self) -> str:
        return "curatedecide"

    async def decide(self, request: DecisionRequest, model_settings: DecisionModelSettings) -> DecisionResponse:
        if request.images:
            raise UserError("a team reads only text, and the request holds images")
        wire = {name: asdict(question) for name, question in request.questions.items()}
        try:
            answers, usage = await answer_questions(self.team, parse_state(request.state), wire)
        except MemberError as error:
            # This is the error that FallbackModel moves on from.
            raise ModelAPIError(self.model_name, str(error)) from error
        tokens = RequestUsage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
        return DecisionResponse(answers=_ANSWERS.validate_python(answers), model_name=self.model_name, usage=tokens)
