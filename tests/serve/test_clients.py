"""Other people's clients and checkers, against a running server."""

import subprocess
import sys
from pathlib import Path
from typing import Literal

import langchain_typesafe
import openai
import pytest
import typesafe_sdk
from langchain_core.decisions import Choice
from langchain_openai.decisions import OpenAIClassifier
from mcp import Client
from pydantic_ai import Agent
from pydantic_ai.models.system_one import SystemOneModel
from pydantic_ai.providers.system_one import SystemOneProvider

from curatedecide import FakeScorer, Team, load_scorer
from curatedecide.errors import NoAnswerError, RejectedError
from tests.helpers import FRUIT
from tests.serve.conftest import command, in_a_thread

MEMBER = FakeScorer({"billing": 0.0, "tech": -3.0, "yes": 0.0, "high": 0.0, "true": 0.0})
DESKS = {"tech": "Faults", "billing": None}
BIN = Path(sys.executable).parent


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with in_a_thread(Team(curator=MEMBER, decider=MEMBER, log=tmp_path_factory.mktemp("log") / "log.jsonl")) as client:
        yield str(client.base_url).rstrip("/")


def test_typesafe_sdk(url):
    questions = {
        "desk": typesafe_sdk.Choice(instructions="Who?", criteria=DESKS),
        "urgent": typesafe_sdk.Noul(instructions="Urgent?"),
        "anger": typesafe_sdk.Score(instructions="How angry?", criteria=["low", "high"]),
    }
    with typesafe_sdk.TypeSafeClient(api_key="unused", base_url=url) as client:
        answers = client.system_one(state={"text": "Charged twice"}, questions=questions).answers
    assert (answers["desk"].choice, answers["urgent"].noul, answers["anger"].score) == (
        "billing",
        pytest.approx(1),
        pytest.approx(1),
    )
    assert answers["desk"].confidence == pytest.approx(2 * answers["desk"].probabilities["billing"] - 1)


def test_openai(url):
    questions = [
        {
            "type": "choice",
            "name": "desk",
            "instructions": "Who?",
            "choices": [{"value": "tech"}, {"value": "billing"}],
        },
        {"type": "choice", "instructions": "Is it?", "choices": [{"value": False}, {"value": True}]},
        {"type": "predicate", "instructions": [{"type": "input_text", "text": "Urgent?"}]},
        {"type": "score", "instructions": "How angry?", "levels": [{"label": "low"}, {"label": "high"}]},
    ]
    turns = [
        {"role": "user", "content": [{"type": "input_json", "data": {"order": 7}}]},
        {"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "paid twice"},
    ]
    with openai.OpenAI(api_key="unused", base_url=f"{url}/v1", _strict_response_validation=True) as client:
        desk, flag, urgent, anger = client.decisions.create(model="any", input=turns, questions=questions).answers
        assert (MEMBER.requests[-1].question, MEMBER.requests[-1].history[-1]) == (
            '{"order": 7}',
            ("tool", "paid twice"),
        )
        assert [model.id for model in client.models.list()] == ["mine"]
        with pytest.raises(openai.BadRequestError, match="at least 1"):
            client.decisions.create(model="any", input="q", questions=[])
    assert (desk.name, desk.choice, flag.choice) == ("desk", "billing", True)
    assert (urgent.probability, anger.score) == (pytest.approx(1), pytest.approx(1))


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_mcp(url, mode):
    async with Client(f"{url}/mcp", mode=mode) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["decide", "feedback"]
        decided = (await client.call_tool("decide", {"question": "Charged twice", "options": DESKS})).structured_content
        assert decided["choice"] == "billing"
        assert not (await client.call_tool("feedback", {"id": decided["id"], "answer": "tech"})).is_error
        refused = await client.call_tool("decide", {"question": "Charged twice"})
        assert (refused.is_error, "no options" in refused.content[0].text) == (True, True)


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
def test_langchain(url):
    typesafe = langchain_typesafe.TypeSafeClassifier(api_key="unused", base_url=url)
    asked = {
        "state": "Charged twice",
        "questions": {"desk": langchain_typesafe.Choice(instructions="Who?", criteria=DESKS)},
    }
    assert typesafe.invoke(asked).choices["desk"].choice == "billing"
    typesafe.client.close()
    theirs = OpenAIClassifier(model="any", api_key="unused", base_url=f"{url}/v1")
    asked["questions"] = {"desk": Choice(instructions="Who?", criteria=DESKS)}
    assert theirs.invoke(asked).choices["desk"].choice == "billing"


async def test_pydantic_ai(url):
    model = SystemOneModel("any", provider=SystemOneProvider(base_url=url, api_key="unused"))
    async with Agent(model, output_type=Literal["tech", "billing"], instructions="Who?") as agent:
        assert (await agent.run("Charged twice")).output == "billing"


@pytest.mark.parametrize("path", ["", "/v1/systemone", "/v1/decisions"])
def test_a_served_team_is_a_member_of_another(url, path):
    outer = Team(curator=FakeScorer(dict.fromkeys(DESKS, 0.0)), decider=f"decisions:mine@{url}{path}")
    turns = [
        {"role": role, "content": text} for role, text in (("user", "Hi"), ("assistant", "Yes?"), ("user", "Twice"))
    ]
    decision = outer.decide(turns, ["tech", "billing", "billing"])
    assert (decision.index, MEMBER.requests[-1].question, len(MEMBER.requests[-1].history)) == (1, "Twice", 2)
    assert decision.probabilities[:2] == pytest.approx(
        Team(curator=MEMBER, decider=MEMBER).decide("q", DESKS).probabilities
    )
    with pytest.raises(RejectedError, match="255 options"):
        Team(stages=[{"member": outer.members[1]}]).decide("q", list(map(str, range(256))))


def test_a_members_refusal_and_key(served):
    client = served(Team(stages=[{"member": "m"}], bind={"m": MEMBER}, min_confidence=0.99), key="secret-key")
    spec = f"decisions:m@{str(client.base_url).rstrip('/')}/v1/decisions"
    with pytest.raises(RejectedError, match="401"):
        Team(stages=[{"member": spec}]).decide("q", FRUIT)
    with pytest.raises(NoAnswerError, match="declined"):
        Team(stages=[{"member": "m"}], bind={"m": load_scorer(spec, {"api_key": "secret-key"})}).decide("q", FRUIT)


def test_a_real_team_passes_jevcompat(tmp_path):
    # One rule is asked in Korean, which these English-only models cannot read.
    team = Team(curator="embed:sentence-transformers/all-MiniLM-L6-v2", decider="hf:google/flan-t5-small")
    team.save(tmp_path / "team.toml")
    with command(tmp_path / "team.toml", key="secret-key") as (url, _):
        words = [BIN / "jevcompat", "test", url, "--key", "secret-key", "--json", tmp_path / "report.json"]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert "MUST 32/32" in done.stdout, done.stdout


def test_schemathesis_finds_no_server_error(url, tmp_path):
    words = [BIN / "schemathesis", "run", f"{url}/openapi.json", "--checks", "not_a_server_error", "--seed", "1"]
    done = subprocess.run([*words, "--max-examples", "40"], capture_output=True, text=True, cwd=tmp_path, check=False)
    assert done.returncode == 0, done.stdout
    assert "Tested: 7" in done.stdout
