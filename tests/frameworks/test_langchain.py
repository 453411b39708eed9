import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.decisions import Box, Choice, Noul, Score
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from scipy.special import softmax

from curatedecide import FakeScorer, Team
from curatedecide.errors import ConfigError, InputError, MemberError
from curatedecide_langchain import TeamDecisionModel, TeamToolSelectorMiddleware
from evals.stand_in import true_score
from tests.frameworks.test_langgraph import IMAGE, run  # noqa: F401
from tests.helpers import FRUIT

TOOLS = [StructuredTool.from_function(lambda: "done", name=name, description=f"Buy a {name}") for name in FRUIT]


class Recording(GenericFakeChatModel):
    offered: list

    def bind_tools(self, tools, **_):
        self.offered.append([tool.name for tool in tools])
        return self


def test_the_middleware_narrows_the_tools_once_a_turn(run):  # noqa: F811
    curator = FakeScorer({"fig": 0, "kiwi": -1, "plum": -2})
    middleware = TeamToolSelectorMiddleware(
        Team(curator=curator, decider=FakeScorer({})), max_tools=2, always_include=["apple"]
    )
    call = AIMessage("", tool_calls=[{"name": "fig", "args": {}, "id": "1"}])
    model = Recording(messages=iter([call, "Bought."]), offered=[])
    result = run(
        create_agent(model, TOOLS, middleware=[middleware]),
        {"messages": [("user", "Hi"), ("ai", "Yes?"), ("user", "A fig")]},
    )
    assert [message.content for message in result["messages"][-2:]] == ["done", "Bought."]
    assert model.offered == [["apple", "fig", "kiwi"]] * 2
    (asked,) = curator.requests
    assert (asked.question, len(asked.history), asked.options[0].text) == ("A fig", 2, "pear: Buy a pear")


@pytest.mark.parametrize(
    ("last", "most", "offered"),
    [
        ([("user", "yes please")], 1, ["fig"]),
        ([("user", "ok"), ("ai", "When?"), ("user", "on Friday, at nine")], 2, ["fig", "lime"]),
        ([("user", "No, a kiwi instead")], 1, ["kiwi"]),
        ([IMAGE], 1, FRUIT),
    ],
)
def test_a_follow_up_keeps_its_requests_tool(last, most, offered):
    def mentions(question, names):
        return [9.0 * (name in question) + 0.1 * (name == "lime") for name in names]

    model = Recording(messages=iter(["Done."]), offered=[])
    middleware = TeamToolSelectorMiddleware(Team(curator=mentions, decider=mentions), max_tools=most)
    said = [("user", "Please buy me a fig from the market"), ("ai", "Shall I go ahead?"), *last]
    create_agent(model, TOOLS, middleware=[middleware]).invoke({"messages": said})
    assert model.offered == [offered]


def test_an_unknown_tool_to_include_is_an_error():
    middleware = TeamToolSelectorMiddleware(Team(curator=FakeScorer(), decider=FakeScorer()), always_include=["durian"])
    with pytest.raises(ConfigError, match="durian"):
        create_agent(Recording(messages=iter([]), offered=[]), TOOLS, middleware=[middleware]).invoke(
            {"messages": ["Hi"]}
        )


@pytest.mark.parametrize(
    "state", ["It broke", [HumanMessage("It broke")], {"ticket": HumanMessage("It broke"), "age": 3}]
)
def test_the_team_answers_typed_questions(state, run):  # noqa: F811
    scorer = FakeScorer({"yes": 0, "no": -1, "tech": 0, "calm": 0, "angry": 0})
    questions = {
        "urgent": Noul(instructions="Is it urgent?"),
        "desk": Choice(instructions="Which desk?", criteria={"billing": None, "tech": {"for": "faults"}}),
        "mood": Score(instructions="How cross?", criteria=["calm", "uneasy", "angry"]),
    }
    response = run(
        TeamDecisionModel(team=Team(curator=scorer, decider=scorer)), {"state": state, "questions": questions}
    )
    assert response.nouls["urgent"].noul == pytest.approx(softmax([0, -1.5])[0])
    assert (response.choices["desk"].choice, set(response.choices["desk"].probabilities)) == (
        "tech",
        {"billing", "tech"},
    )
    assert response.scores["mood"].score == pytest.approx(1)
    assert response.usage["output_tokens"] == 3
    assert {request.instruction for request in scorer.requests} == {"Is it urgent?", "Which desk?", "How cross?"}
    assert "It broke" in scorer.requests[0].question


def test_what_a_team_cannot_answer_is_refused():
    model = TeamDecisionModel(team=Team(curator=FakeScorer(), decider=FakeScorer(picks_only=True)))
    question = {"a": Noul(instructions="Is it?")}
    with pytest.raises(ConfigError, match="needs probabilities"):
        model.invoke({"state": "x", "questions": question})
    with pytest.raises(InputError, match="not 'box'"):
        model.invoke({"state": "x", "questions": {"a": Box(instructions="Where?")}})
    with pytest.raises(InputError, match="media"):
        model.invoke({"state": [{"type": "image", "base64": "", "mime_type": "image/png"}], "questions": question})


def test_a_users_chat_model_scores_options_and_keeps_its_key(server):
    async def decide():
        model = ChatOpenAI(model="m", base_url=f"{server.url}/v1", api_key="sk-very-secret")
        team = Team(curator=model, decider=model, combine="decider")
        try:
            decision = await team.adecide("q", FRUIT[:4])
            server.script.append("401")
            with pytest.raises(MemberError, match=r"Bearer \*\*\*"):
                await team.adecide("q", FRUIT[:4])
        finally:
            await model.root_async_client.close()
        return decision

    assert asyncio.run(decide()).probabilities == pytest.approx(
        softmax([true_score("m", "q", name) for name in FRUIT[:4]])
    )
