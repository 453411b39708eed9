"""Conversations in each client's format, through every interface that takes a JSON state."""

import json
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.decisions import Noul
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_openai_messages
from pydantic_ai import Agent
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, ToolCallPart, ToolReturnPart, UserPromptPart

from curatedecide import FakeScorer, Team
from curatedecide.errors import InputError
from curatedecide.frameworks import parse_state
from curatedecide_langchain import TeamDecisionModel
from curatedecide_pydantic_ai import TeamModel
from tests.serve.conftest import served  # noqa: F401

FIRST, REPLY, LAST = "Where is my order?", "It left today.", "Cancel it"
LANGCHAIN = [
    HumanMessage(FIRST, name="pat"),
    AIMessage("", tool_calls=[{"name": "track", "args": {"order": 7}, "id": "1"}]),
    ToolMessage("shipped", tool_call_id="1"),
    AIMessage(REPLY),
    HumanMessage([{"type": "text", "text": LAST}], name="pat"),
]
OPENAI = convert_to_openai_messages(LANGCHAIN)
STATES = {
    "openai": OPENAI,
    "openai with null content": [message | {"content": message["content"] or None} for message in OPENAI],
    "under messages": {"messages": OPENAI},
    "langchain dumps": [message.model_dump() for message in LANGCHAIN],
    "responses": [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": FIRST}]},
        {"type": "function_call", "name": "track", "arguments": "{}"},
        {"type": "function_call_output", "output": "shipped"},
        {"role": "assistant", "content": [{"type": "output_text", "text": REPLY}]},
        {"role": "user", "content": LAST},
    ],
    "anthropic": [
        {"role": "user", "content": FIRST},
        {"role": "assistant", "content": [{"type": "tool_use", "name": "track", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "content": "shipped"}]},
        {"role": "assistant", "content": REPLY},
        {"role": "user", "content": LAST},
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": FIRST}]},
        {"role": "model", "parts": [{"functionCall": {"name": "track"}}]},
        {"role": "user", "parts": [{"functionResponse": {"response": "shipped"}}]},
        {"role": "model", "parts": [{"text": REPLY}]},
        {"role": "user", "parts": [{"text": LAST}]},
    ],
    "pydantic ai": {
        "history": [
            {"user": FIRST},
            {"tool_call": {"name": "track", "args": {}}},
            {"tool_return": {"name": "track", "content": "shipped"}},
            {"assistant": REPLY},
        ],
        "text": LAST,
    },
}


@pytest.fixture
def scorer():
    return FakeScorer()


@pytest.fixture
def team(scorer):
    return Team(stages=[{"member": "member"}], bind={"member": scorer})


def assert_conversation(request):
    # Pydantic AI adds a system message about tools that the agent no longer has.
    first, call, result, reply = (message for message in request.history if message.role != "system")
    assert (request.question, first, reply) == (LAST, ("user", FIRST), ("assistant", REPLY))
    assert (call.role, "track" in call.content, result.role, "shipped" in result.content) == ("tool", True) * 2


@pytest.mark.parametrize("name", STATES)
def test_systemone_reads_the_conversation(served, team, scorer, name):  # noqa: F811
    reply = served(team).post("/v1/systemone", json={"state": STATES[name], "questions": {"a": {"type": "noul"}}})
    assert reply.status_code == 200
    assert_conversation(scorer.requests[0])


@pytest.mark.parametrize("state", [LANGCHAIN, OPENAI, {"messages": LANGCHAIN}])
def test_langchain_decision_model_reads_the_conversation(team, scorer, state):
    TeamDecisionModel(team=team).invoke({"state": state, "questions": {"a": Noul(instructions="Urgent?")}})
    assert_conversation(scorer.requests[0])


async def test_pydantic_ai_model_reads_its_message_history(team, scorer):
    history = [
        ModelRequest([UserPromptPart(FIRST)]),
        ModelResponse([ToolCallPart("track", {}, "1")]),
        ModelRequest([ToolReturnPart("track", "shipped", "1")]),
        ModelResponse([TextPart(REPLY)]),
    ]
    await Agent(TeamModel(team), output_type=Literal["cancel", "track"]).run(LAST, message_history=history)
    assert_conversation(scorer.requests[0])


def test_single_message_and_context_beside_messages():
    assert parse_state({"role": "user", "content": LAST, "name": "pat"}) == [("user", LAST)]
    assert parse_state({"messages": OPENAI[:1], "tier": "gold"}) == [("system", '{"tier": "gold"}'), ("user", FIRST)]


@pytest.mark.parametrize(
    "state",
    [[], {"text": "hi"}, [{"role": "user", "name": "pat"}], {"history": [1, 2], "text": "hi"}, [*OPENAI, "other"]],
)
def test_other_json_stays_text(state):
    assert json.loads(parse_state(state)) == state


def test_record_with_no_user_turn_is_not_checked_for_media():
    state = {"type": "ticket", "content": [{"type": "document", "title": "Invoice"}]}
    assert json.loads(parse_state(state)) == state


def test_server_refuses_media(served, team):  # noqa: F811
    state = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
    reply = served(team).post("/v1/systemone", json={"state": state, "questions": {"a": {"type": "noul"}}})
    assert (reply.status_code, "only text" in reply.text) == (422, True)


WORDS = st.sampled_from(["role", "user", "content", "parts", "type", "text", "messages", "history", "done", "image"])
JSON_VALUES = st.recursive(
    WORDS | st.none() | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner)
)


@given(JSON_VALUES, JSON_VALUES)
def test_any_json_gives_text_or_messages_with_a_user_turn(state, content):
    for value in (state, [{"role": "user", "content": content}], {"history": state, "text": content}):
        try:
            question = parse_state(value)
        except InputError:
            continue
        assert isinstance(question, str) or "user" in [role for role, text in question if isinstance(text, str)]
