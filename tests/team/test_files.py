import json

import pytest

from curatedecide import FakeScorer, Stage, Team, evaluate
from curatedecide.errors import ConfigError, InputError
from curatedecide.policy.plan import Plan
from tests.helpers import FRUIT


def test_a_team_file_round_trips(tmp_path, server):
    prompt = {"instruction": 'Say "which"\n', "shots": 1, "examples": [("e", ("x", "y"), 1)]}
    spec = f"vllm:m@{server.url}"
    team = Team(curator=spec, decider=spec, k=3, gate=0.99, timeout=None, prompt=prompt, backend={"rate": 500})
    team.save(tmp_path / "team.toml")
    loaded = Team.load(tmp_path / "team.toml")
    assert loaded.plan == team.plan
    assert loaded.decide("'fig'", FRUIT).choice == "fig"


def test_names_that_are_not_specs_must_be_bound_and_the_error_says_how(tmp_path):
    Plan(stages=[Stage(member="Yi-34B")]).save(path := tmp_path / "team.toml")
    with pytest.raises(ConfigError, match=r"bind=\{'Yi-34B': SPEC\}"):
        Team.load(path)
    with pytest.raises(ConfigError, match="not one of the members"):
        Team.load(path, bind={"Yi": FakeScorer()})
    assert Team.load(path, bind={"Yi-34B": FakeScorer({"fig": 0})}).decide("q", FRUIT).choice == "fig"


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (plan := Plan(stages=[Stage(member="é")])).save(path := tmp_path / "team.toml")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert Plan.read(path) == plan


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"format_version = 3", "upgrade"),
        (b"k = 3", "not a team file"),
        (b"format_version = ", "not valid TOML"),
        (b"format_version = 1\n[[stages]]\nmember = 'a'\nwieght = 2", "wieght"),
        (b"format_version = 1\nlog = 'x'\n[[stages]]\nmember = 'a'", "log"),
        (b"format_version = 1\n[[stages]]\nmember = 'a'\nweight = 0", "every weight is 0"),
        (b"format_version = 1\n[[stages]]\nmember = 'a'\nearlier_weights = [1]", "earlier_weights"),
        ("format_version = 1".encode("utf-16"), "UTF-8"),
        (b"a = " + b"[" * 5_000, "not valid TOML"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_cause(tmp_path, content, cause):
    (path := tmp_path / "team.toml").write_bytes(content)
    with pytest.raises((ConfigError, InputError), match=cause):
        Team.load(path)


def test_a_decision_log_can_be_labelled_and_evaluated(tmp_path):
    log, model = tmp_path / "decisions.jsonl", FakeScorer()
    team = Team(curator=model, decider=model, log=log)
    conversation = [{"role": "assistant", "content": "Hello"}, {"role": "user", "content": "q"}]
    choices = [team.decide(question, {"a": "first", "b": None}).choice for question in ("p", conversation, "r")]
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    log.write_text(
        "\n".join(
            json.dumps(line | {"answer": answer}) for line, answer in zip(lines, [*choices[:2], None], strict=True)
        )
    )

    asked, model.requests = model.requests, []
    result = evaluate([model], log, answer_format="text")
    assert (result.questions, result.models[0].accuracy) == (2, 1)
    assert set(model.requests) == set(asked[:2])
    assert "1 logged decisions have no answer" in result.notes[0]
