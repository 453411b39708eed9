"""The files that docs/architecture.md shows are put into a copy of the package, with no other change."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from pydantic import SecretStr

from curatedecide import BackendSettings, Embedder, Embeddings, FakeScorer, Option, Team, evaluate, load_scorer
from curatedecide.errors import ConfigError, LogprobsError, UnreadableTextError
from curatedecide.members import registry
from tests.conftest import ROOT
from tests.helpers import FRUIT, write_questions
from tests.test_examples import blocks

CUT = """
import numpy as np
from curatedecide.policy.cuts import Cut
from curatedecide.policy.rule_kinds import Cutter
RULE = Cutter(lambda lag, belief, _, alive: Cut.keeping(belief >= belief.max(1)[:, None] - lag), lambda *_: [1.5], str)
"""
STOP = """
import numpy as np
from curatedecide.policy.rule_kinds import Stopper
RULE = Stopper(lambda belief: np.diff(np.sort(np.exp(belief))[:, -2:])[:, 0], np.linspace(0, 1, 11), str)
"""


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extended")
    shutil.copytree(ROOT / "curatedecide", folder / "curatedecide")
    shown = [re.match(r"# (curatedecide/\S+)", block) for block in blocks(ROOT / "docs" / "architecture.md", "python")]
    files = {found[1]: found.string for found in shown if found}
    assert len(files) == 3
    for name, text in (
        files | {"curatedecide/policy/rules/lag.py": CUT, "curatedecide/policy/rules/lead.py": STOP}
    ).items():
        (folder / name).write_text(text)

    def run(code):
        options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}"}}
        return subprocess.check_output([sys.executable, "-c", code], text=True, **options).strip()

    return folder, run


def test_new_rules_reach_live_teams_replay_and_the_search(extended):
    found = extended[1]("""
from curatedecide import Stage
from curatedecide.advisor.letters import Letters
from curatedecide.advisor.search import Search
from curatedecide.policy.plan import Plan
from tests.helpers import synthetic
from tests.policy.test_one_policy import assert_live_is_offline, simulate
table = synthetic({"a": 1.2, "b": 1.2})
Plan(stages=[Stage(member="a", lag=1.5, lead=0.5), Stage(member="b")], combine="average").save("team.toml")
assert_live_is_offline(plan := Plan.read("team.toml"), table.take(range(60)))
simulated = simulate(plan, table, beliefs=True)
assert 0.1 < simulated.calls[1].mean() < 0.9 and simulated.recall.mean() < 1
curves = Search(table, 2, [], None, Letters()).curves
print(*sorted({name for one in curves for name in (one.rule, one.policy.combine, *one.policy.stages[0].model_extra)}))
""")
    assert found == "average confidence decider gate lag lead pool"


def test_a_new_data_source_and_a_new_importer(extended):
    folder, run = extended
    assert run("from curatedecide import *; print(evaluate([FakeScorer()], 'sums:30', store=False).questions)") == "30"
    np.savez(folder / "mine.npz", logprobs=[[0.0, -1], [-2, 0], [0, -3]], answers=[0, 1, 1])
    code = "from curatedecide import *; t = read_scores('mine.npz'); print(t.models, t.correct.sum())"
    assert run(code) == "['mine'] 2.0"


class Letters(Embedder):
    name = "letters"

    def __init__(self):
        self.seen = []

    async def embed(self, texts, kind):
        self.seen += [(kind, text) for text in texts]
        vectors = [[text.count(letter) for letter in "abcdefghijklmnopqrstuvwxyz"] for text in texts]
        return Embeddings(vectors, unreadable=[place for place, text in enumerate(texts) if not text.isascii()])

    async def fingerprint(self):
        return self.name


def test_any_embedder_gets_option_vectors_a_cache_and_history():
    team = Team(curator=(letters := Letters()), decider=letters, k=2)
    options = [Option("zz_top", examples=("plum",)), Option("kiwi"), Option("fig")]
    first = team.decide_many([("plum", options), ("wiki", options)])
    assert [decision.choice for decision in first] == ["zz_top", "kiwi"]
    assert team.decide([("assistant", "fig?"), ("user", "yes")], options).choice == "fig"
    assert [letters.seen.count(("document", text)) for text in ("fig", "kiwi", "zz top")] == [1, 1, 1]
    with pytest.raises(UnreadableTextError, match="the question"):
        team.decide("李子", options)


@pytest.mark.parametrize("vectors", [[[np.nan, 1]], [], [[1, 0]] * 9])
def test_an_embedder_that_gives_no_vectors_is_an_error(vectors):
    class Broken(Letters):
        async def embed(self, texts, kind):
            return Embeddings(vectors)

    with pytest.raises(LogprobsError, match="a vector of finite numbers"):
        Team(curator=Broken(), decider="human").decide("q", FRUIT)


class RegionSettings(BackendSettings):
    region: int = 1
    token: SecretStr | None = None


@pytest.fixture
def plugin(monkeypatch):
    def open_spec(spec, settings, usual=registry._open):
        if not spec.startswith("hf:plugin"):
            return usual(spec, settings)
        scorer = FakeScorer(name=spec)
        scorer.settings = RegionSettings.read(settings)
        return scorer

    monkeypatch.setattr(registry, "_open", open_spec)
    return "hf:plugin"


def test_a_plugins_own_settings_reach_it_alone_and_are_saved_without_its_secrets(plugin, server, tmp_path):
    other, given = f"vllm:m@{server.url}", {"region": "7", "token": "hunter22", "labels_by_id": False, "retries": 1}
    team = Team(curator=plugin, decider=other, backend=given)
    assert team.scorers[plugin].settings.token.get_secret_value() == "hunter22"
    team.save(tmp_path / "team.toml")
    loaded = Team.load(tmp_path / "team.toml")
    assert [stage.backend.model_dump(exclude_defaults=True) for stage in loaded.stages] == [
        {"retries": 1, "region": 7},
        {"retries": 1, "labels_by_id": False},
    ]
    run = evaluate([plugin, other], write_questions(tmp_path / "q.csv", 3), backend=given, out=tmp_path / "run").out
    assert json.loads((run / "run.json").read_text())["backends"][plugin] == {"retries": 1, "region": 7}
    written = [(tmp_path / "team.toml").read_text(), (run / "run.json").read_text(), repr(team.plan)]
    assert "hunter22" not in "".join(written) + repr(BackendSettings(**given))


@pytest.mark.parametrize(("given", "cause"), [({"regoin": 1}, "no member here has"), ({"region": "x"}, "integer")])
def test_a_setting_that_nobody_takes_is_an_error(plugin, given, cause, tmp_path):
    for use in (
        lambda: load_scorer(plugin, given),
        lambda: Team(curator=plugin, decider="human", backend=given),
        lambda: Team(stages=[{"member": plugin, "backend": given}]),
        lambda: evaluate([plugin], write_questions(tmp_path / "q.csv"), backend=given),
    ):
        with pytest.raises(ConfigError, match=cause):
            use()
