"""A team behind LangChain's decision-model interface."""

from collections.abc import Mapping, Sequence

from langchain_core.decisions import BaseDecisionModel, ClassifierResponse, Question, State
from langchain_core.messages import BaseMessage
from pydantic import Field, InstanceOf

from curatedecide import Team, run_sync
from curatedecide.errors import InputError
from curatedecide.frameworks import answer_questions, parse_state

_MEDIA = ("image", "image_url", "audio", "video", "file")


class TeamDecisionModel(BaseDecisionModel):
    """Answers `Noul`, `Choice` and `Score` questions about text, messages or JSON: `TeamDecisionModel(team=team)`."""

    team: InstanceOf[Team] = Field(exclude=True)
    model: str = "curatedecide"

    @property
    def _provider(self) -> str:
        return "curatedecide"

    def _classify(self, state: State, questions: dict[str, Question]) -> ClassifierResponse:
        return run_sync(self._aclassify(state, questions))

    async def _aclassify(self, state: State, questions: dict[str, Question]) -> ClassifierResponse:
        wire = {name: question.model_dump() for name, question in questions.items()}
        answers, usage = await answer_questions(self.team, parse_state(_plain(state)), wire)
        tokens = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
        return ClassifierResponse.model_validate({"model": self.model, "answers": answers, "usage": tokens})


def _plain(value: object) -> object:
    if isinstance(value, BaseMessage):
        tool_calls = {"tool_calls": _plain(calls)} if (calls := getattr(value, "tool_calls", None)) else {}
        return {"role": getattr(value, "role", value.type), "content": _plain(value.content), **tool_calls}
    if isinstance(value, Mapping):
        if value.get("type") in _MEDIA and value.keys() & {"base64", "url", "image_url", "file_id"}:
            raise InputError("a team reads only text, and the state holds media")
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, Sequence) and not isinstance(value, str) else value
