"""What `fit` learns from decision logs, as they are left by rotation, replicas and full disks."""

import csv
import json

import pytest

from curatedecide import FakeScorer, Option, Team, evaluate, fit
from curatedecide.data.layout import Layout
from curatedecide.errors import InputError
from curatedecide.fitting.messages import read_messages
from tests.fitting.messages import DESKS, Words, messages, write
from tests.serve.conftest import served  # noqa: F401

MESSAGE = "where did my crème brûlée go"


@pytest.fixture
def train(tmp_path):
    return write(tmp_path / "train.csv", messages(60))


@pytest.fixture
def log(tmp_path):
    return tmp_path / "decisions.jsonl"


@pytest.fixture
def team(log):
    return Team(curator=FakeScorer(), decider=FakeScorer(), options=DESKS, log=log)


def read_learnt(train, *logs):
    """Return {message: route, or None if out of scope} for what the logs add to `train`, and the notes."""
    taught, _, notes = read_messages([train, *logs], Layout())
    assert [option[:2] for option in taught.options] == [(name, "") for name in sorted(DESKS)]
    routes = {text: option.name for option in taught.options for text in option.examples}
    routes |= dict.fromkeys(taught.out_of_scope)
    return {text: route for text, route in routes.items() if text not in dict(messages(60))}, " ".join(notes)


def test_a_calls_own_options_and_descriptions_stay_out_of_the_router(train, log, tmp_path):
    team = Team(curator=FakeScorer(), decider=FakeScorer(), log=log)
    options = {"billing": "Account 4242 of tenant 42", "tenant_42_vip": "Private"}
    team.feedback(team.decide(MESSAGE, options).id, "billing")
    team.feedback(team.decide("a private request", options).id, "tenant_42_vip")
    learnt, notes = read_learnt(train, log)
    assert (learnt, "1 logged answers are not routes" in notes) == ({MESSAGE: "billing"}, True)
    fit(log, train, models=[Words()]).save(tmp_path / "router.toml")
    assert "tenant" not in (tmp_path / "router.toml").read_text()


def test_logs_alone_give_routes_only_if_every_call_offered_the_same(log):
    labels = dict(messages(30))
    team = Team(curator=FakeScorer(), decider=lambda text, _: labels.get(text, "billing"), k=None, log=log)
    options = [Option(name, f"About {name}") for name in DESKS]
    for text, label in messages(30):
        team.feedback(team.decide(text, options).id, label)
    team.feedback(team.decide(MESSAGE, [Option("billing", "Tenant 42"), *options[1:]]).id, "billing")
    routes = read_messages([log], Layout()).taught.options
    assert [route.description for route in routes] == ["", *(option.description for option in options[1:])]
    team.feedback(team.decide("another", [*options, "tenant_42_vip"]).id, "billing")
    with pytest.raises(InputError, match="offered different options"):
        read_messages([log], Layout())


def test_none_is_out_of_scope_only_if_the_call_offered_every_route(train, log, team):
    team.feedback(team.decide(MESSAGE, DESKS[:2]).id, None)
    team.feedback(team.decide("all routes").id, None)
    team.feedback(team.decide("all routes and more", [*DESKS, "extra"]).id, None)
    learnt, notes = read_learnt(train, log)
    assert (learnt, "offered only some" in notes) == ({"all routes": None, "all routes and more": None}, True)


def test_feedback_may_name_a_route_that_the_call_did_not_offer(train, log, team):
    team.feedback(team.decide(MESSAGE, DESKS[:2]).id, "returns")
    team.feedback(team.decide("another", DESKS[:2]).id, DESKS[1])
    assert read_learnt(train, log)[0] == {MESSAGE: "returns", "another": DESKS[1]}
    assert sorted(evaluate([], log, team=team).table.answers.tolist()) == [-2, 1]


@pytest.mark.parametrize("line_index", [0, 1, 2, 3])
@pytest.mark.parametrize("line_break", [b"\n", b""])
def test_line_cut_at_any_byte_loses_only_its_own_record(train, log, team, line_index, line_break):
    for text in (MESSAGE, "second"):
        team.feedback(team.decide(text).id, "returns")
    lines = log.read_bytes().splitlines(keepends=True)
    for length in range(1, len(lines[line_index]) - 1, 3):
        log.write_bytes(
            b"".join([*lines[:line_index], lines[line_index][:length] + line_break, *lines[line_index + 1 :]])
        )
        learnt, notes = read_learnt(train, log)
        assert (learnt, "cut short" in notes) == ({"second" if line_index < 2 else MESSAGE: "returns"}, True), length
    Team(curator=FakeScorer(), decider=FakeScorer(), log=log)


@pytest.mark.parametrize("garbage", [b"\0" * 40, b"disk quota exceeded", b"\xff\xfe\xfd", b"42", b'{"answer":x}'])
@pytest.mark.parametrize("line_index", [0, 1])
def test_invalid_line_is_skipped(train, log, team, garbage, line_index):
    team.feedback(team.decide(MESSAGE).id, "returns")
    (lines := log.read_bytes().splitlines()).insert(line_index, garbage)
    log.write_bytes(b"\n".join(lines))
    assert read_learnt(train, log)[0] == {MESSAGE: "returns"}


def test_feedback_is_joined_across_rotated_and_replica_logs(train, log, team, tmp_path):
    replica = Team(curator=FakeScorer(), decider=FakeScorer(), options=DESKS, log=tmp_path / "replica.log")
    decisions = [team.decide(f"message {number}") for number in range(3)]
    team.feedback(decisions[0].id, "billing")
    rotated = log.rename(tmp_path / "decisions.jsonl.1")
    team.feedback(decisions[1].id, "faults")
    replica.feedback(decisions[2].id, "offers")
    replica.feedback(decisions[0].id, "returns")
    expected = {"message 0": "returns", "message 1": "faults", "message 2": "offers"}
    logs = [log, tmp_path / "replica.log", rotated]
    for order in (logs, logs[::-1], logs + logs):
        assert read_learnt(train, *order)[0] == expected


def test_log_with_no_feedback_adds_nothing(train, log, team):
    assert read_learnt(train, log) == ({}, f"{log} is empty.")
    for count in (1, 2):
        team.decide(MESSAGE)
        assert read_learnt(train, log) == ({}, f"{count} logged decisions have no answer yet and were left out.")
    with pytest.raises(InputError, match="first fitted on"):
        read_messages([log], Layout())


def test_log_labelled_in_a_spreadsheet(train, log, team, tmp_path):
    team.decide(MESSAGE)
    team.decide("unlabelled")
    rows = [json.loads(line) for line in log.read_text().splitlines()]
    rows[0]["answer"] = "Returns "
    with (sheet := tmp_path / "log.csv").open("w", newline="") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        writer.writerows(rows)
    assert read_learnt(train, sheet)[0] == {MESSAGE: "returns"}


def test_relative_log_path_does_not_follow_chdir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    team = Team(curator=FakeScorer(), decider=FakeScorer(), options=DESKS, log="log.jsonl")
    (other_directory := tmp_path / "other").mkdir()
    monkeypatch.chdir(other_directory)
    team.feedback(team.decide(MESSAGE).id, "returns")
    assert (len((tmp_path / "log.jsonl").read_text().splitlines()), list(other_directory.iterdir())) == (2, [])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, []),
        ({"anwser": "billing"}, []),
        ({"answer": "biling"}, []),
        ({"answer": ""}, []),
        ({"answer": "billing", "id": "0" * 129}, []),
        ({"answer": None}, ["out_of_scope"]),
        ({"answer": "billing"}, ["billing"]),
    ],
)
def test_mcp_feedback_needs_an_explicit_answer(served, team, log, arguments, expected):  # noqa: F811
    call = {"name": "feedback", "arguments": {"id": "1"} | arguments}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    reply = served(team).post("/mcp", json=request, headers={"Accept": "application/json, text/event-stream"})
    assert reply.json()["result"]["isError"] == (not expected)
    assert [json.loads(line)["answer"] for line in log.read_text().splitlines()] == expected


@pytest.mark.parametrize(
    ("content", "cause"), [("{'text': 'a', 'label': 'b'}\n" * 2, "line 1: not valid JSON"), ("[]", "has no questions")]
)
def test_data_file_with_no_valid_row_is_not_taken_for_a_log(train, log, content, cause):
    log.write_text(content)
    with pytest.raises(InputError, match=cause):
        read_learnt(train, log)


def test_log_that_has_only_a_cut_line_adds_nothing(train, log):
    log.write_text('{"answer":null,"id":"12')
    assert read_learnt(train, log)[0] == {}
