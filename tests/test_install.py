"""Fresh environments, used from outside the checkout. `make test-install` runs these."""

import os
import re
import shutil
import subprocess
import tomllib

import httpx
import pytest

from tests.conftest import ROOT
from tests.helpers import write_questions
from tests.serve.conftest import command

pytestmark = pytest.mark.install

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
UV = os.environ.get("UV", "uv")
PYTHON = (ROOT / ".python-version").read_text().strip()
FAKES = "from curatedecide import *; team = Team(curator=FakeScorer({'b': 0}), decider=FakeScorer({'b': 0}))\n"
EXTRAS = {
    "router": "from curatedecide import Team\nassert Team(stages=[{'member': 'embed:sentence-transformers/"
    "all-MiniLM-L6-v2'}]).decide('My puppy needs a walk', ['tree', 'dog']).index == 1",
    "serve": "import curatedecide.serve.listening",
    "local": "from curatedecide import Team\nassert Team(curator='embed:sentence-transformers/all-MiniLM-L6-v2', "
    "decider='hf:google/flan-t5-small').decide('Which is a dog?', ['tree', 'dog']).index == 1",
    "litellm": "from curatedecide import Team\nassert Team(curator='litellm:openai/m@URL/v1', "
    "decider='litellm:hosted_vllm/m@URL/v1').decide(\"'b'\", ['a', 'b']).index == 1",
    "langgraph": FAKES
    + "from curatedecide_langgraph import *\nassert decision_node(team).invoke({'question': 'q', 'options': "
    "['a', 'b']})['decision']['index'] == 1",
    "langchain": FAKES + "from curatedecide_langchain import *\nfrom langchain_core.decisions import Choice\n"
    "assert TeamDecisionModel(team=team).invoke({'state': 'q', 'questions': {'x': Choice(instructions='?', "
    "criteria={'a': None, 'b': None})}}).choices['x'].choice == 'b'",
    "pydantic-ai": FAKES
    + "from curatedecide_pydantic_ai import *\nfrom pydantic_ai import Agent\nfrom typing import Literal\n"
    "assert Agent(TeamModel(team), output_type=Literal['a', 'b']).run_sync('q').output == 'b'",
    "openai-agents": FAKES + "from agents import *\nfrom curatedecide_openai_agents import *\n"
    "from agents.testing import ScriptedModel, assistant_message\nset_tracing_disabled(True)\n"
    "a, b = (Agent(name, model=ScriptedModel([[assistant_message(name)]])) for name in 'ab')\n"
    "triage = Agent('triage', model=TeamHandoffModel(team, fallback=a), handoffs=[a, b])\n"
    "assert Runner.run_sync(triage, 'q').final_output == 'b'",
    "adk": FAKES + "from google.adk import Agent\nfrom curatedecide_adk import *\n"
    "assert Agent(name='a', before_model_callback=[team_transfer(team), team_tools(team)]).before_model_callback",
    "crewai": FAKES + "import os\nos.environ.update(CREWAI_DISABLE_TELEMETRY='true', OTEL_SDK_DISABLED='true')\n"
    "from curatedecide_crewai import *\n"
    "assert TeamTask(description='q', expected_output='a', agent_team=team).agent_team is team",
}


def run(*words, cwd=None):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, cwd=cwd, check=False)
    assert done.returncode == 0, done.stderr[-3_000:]
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(UV, "build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture
def environment(tmp_path, capsys):
    """Installs into a fresh environment, and gives its `bin`. Its size is shown, for the docs."""
    folder = tmp_path / "env"

    def install(*requirements, python=PYTHON):
        run(UV, "venv", "--python", python, folder)
        run(UV, "pip", "install", "--python", folder, *requirements)
        with capsys.disabled():
            extras = re.search(r"\[.*\]|$", str(requirements[0]))[0]
            print(f"\ncuratedecide{extras} on {python}: {run('du', '-sm', folder).split()[0]} MB")
        return folder / "bin"

    yield install
    shutil.rmtree(folder)


@pytest.mark.parametrize("way", ["wheel", "git", "lowest versions", "3.15"])
def test_a_bare_install_runs_the_main_job(way, wheel, environment, server, tmp_path):
    lowest = [re.sub(">=", "==", line) for line in PROJECT["dependencies"]]
    requirements = {"git": [f"git+{ROOT.as_uri()}"], "lowest versions": [wheel, *lowest]}.get(way, [wheel])
    tools = environment(*requirements, python=way if way == "3.15" else PYTHON)
    installed = run(UV, "pip", "freeze", "--python", tools / "python")
    assert not re.search(r"^(torch|litellm|vllm|langgraph)=", installed, re.MULTILINE)
    assert len(list(tools.parent.glob("lib/*/site-packages/curatedecide*/py.typed"))) == 10

    def curatedecide(*arguments):
        return run(tools / "curatedecide", *arguments, cwd=tmp_path)

    models = [part for name in "ab" for part in ("--model", f"vllm:{name}@{server.url}")]
    curatedecide("eval", *models, "--data", write_questions(tmp_path / "q.csv"), "--no-store", "--out", "run")
    assert "Verdict" in curatedecide("advise", "run", "--out", "team.toml")
    assert "Accuracy" in curatedecide("replay", "team.toml", "run")
    assert "Wrote report.html" in curatedecide("report", "run")
    assert curatedecide("decide", "'b'", "a", "b", "--team", "team.toml").startswith("b\n")


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_router_is_fitted_and_served_with_no_torch(way, wheel, environment, tmp_path):
    source = wheel.as_uri() if way == "wheel" else f"git+file://localhost{ROOT}"
    tools = environment(f"curatedecide[router,serve] @ {source}")
    assert not re.search(
        r"^(torch|transformers)=", run(UV, "pip", "freeze", "--python", tools / "python"), re.MULTILINE
    )
    shutil.copy(ROOT / "examples" / "tickets.csv", tmp_path)
    run(tools / "curatedecide", "fit", "tickets.csv", "--out", "router.toml", cwd=tmp_path)
    with command("router.toml", python=tools / "python", cwd=tmp_path) as (url, _):
        reply = httpx.post(f"{url}/v1/decide", json={"question": "My parcel has not come"})
    assert (reply.json()["choice"], reply.json()["abstained"]) == ("delivery", False)


@pytest.mark.parametrize("python", [PYTHON, "3.15"])
@pytest.mark.parametrize("extra", EXTRAS)
def test_each_extra_works_alone_at_its_lowest_versions(extra, python, wheel, environment, server, tmp_path):
    lowest = [line.replace(">=", "==", 1) for line in PROJECT["optional-dependencies"][extra] if ">=" in line]
    tools = environment(f"{wheel}[{extra}]", *lowest, python=python)
    assert run(
        tools / "python", "-c", EXTRAS[extra].replace("URL", server.url) + "\nprint('done')", cwd=tmp_path
    ).endswith("done\n")
