import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from pydantic import ValidationError

from curatedecide import FakeScorer, Team, fit
from curatedecide.serve.guard import MAX_BODY_BYTES
from curatedecide.serve.native import DecideRequest
from curatedecide.serve.openai_decisions import DecisionsRequest
from curatedecide.serve.systemone import SystemOneRequest
from tests.helpers import FRUIT, cli
from tests.serve.conftest import command

ASKED = {"question": "Which is 'fig'?", "options": FRUIT}
CHOICE = {"state": "q", "questions": {"a": {"type": "choice", "criteria": dict.fromkeys(FRUIT)}}}
JSON = {"Content-Type": "application/json"}


def fake(**settings):
    return Team(curator=FakeScorer(), decider=FakeScorer(**settings))


def test_only_its_own_host_and_origin_are_answered(served):
    client = served(fake())
    for path in ("/v1/decide", "/mcp"):
        for headers in ({"Host": "other.example"}, {"Origin": "http://other.example"}, {"Origin": "null"}):
            assert client.post(path, json=ASKED, headers=headers).status_code == 403
    assert client.post("/v1/decide", json=ASKED, headers={"Origin": str(client.base_url)}).status_code == 200


def test_a_key_guards_all_but_health_and_the_docs(served):
    client = served(fake(), key="secret-key")
    paths = ("/health", "/docs", "/openapi.json", "/metrics", "/v1/models")
    assert [client.get(path).status_code for path in paths] == [200, 200, 200, 401, 401]
    given = ("Bearer wrong", "secret-key", "bearer secret-key")
    assert [client.post("/v1/decide", json=ASKED, headers={"Authorization": one}).status_code for one in given] == [
        401,
        401,
        200,
    ]
    assert client.post("/mcp", json={}).json()["error"]["code"] == -32600


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        (b" " * (MAX_BODY_BYTES + 1), 413, "larger"),
        (iter([b" " * MAX_BODY_BYTES, b"  "]), 413, "larger"),
        (b'{"state": ' + b"[" * 65, 422, "deeper"),
        (b'{"state": NaN}', 422, "not valid JSON"),
        (b'{"state": "\\ud800"}', 422, "not valid JSON"),
        (b'{"state": "' + b'[\\"' * 99 + b'", "questions": {}}', 422, "at least 1"),
    ],
    ids=range(6),
)
def test_limits(served, content, status, cause):
    reply = served(fake()).post("/v1/systemone", content=content, headers=JSON)
    assert (reply.status_code, cause in reply.text) == (status, True)


def test_a_request_names_no_model_and_an_error_names_no_server(served, server):
    client = served(Team(stages=[{"member": f"vllm:ours@{server.url}"}]))
    hostile = {"model": f"vllm:theirs@{server.url}", "api_base": server.url}
    assert client.post("/v1/systemone", json=CHOICE | hostile).json()["model"] == "mine"
    assert {call["model"] for call in server.calls} == {"ours"}
    server.script.append("401")
    reply = client.post("/v1/systemone", json=CHOICE)
    assert (reply.status_code, reply.json()["detail"]["message"]) == (502, "the team could not answer: RejectedError")


def test_a_full_queue_refuses_at_once_in_each_protocols_words(served):
    is_open, member = threading.Event(), FakeScorer()

    def waits(question, names):
        member.requests.append(question)
        is_open.wait(30)
        return names[0]

    client = served(Team(stages=[{"member": "m"}], bind={"m": waits}), max_queue=1)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, "/v1/systemone", json=CHOICE)
        while not member.requests:
            time.sleep(0.01)
        ours, theirs = (client.post(path, json=CHOICE) for path in ("/v1/systemone", "/v1/decisions"))
        is_open.set()
    assert (ours.status_code, ours.headers["retry-after"], first.result().status_code) == (429, "1", 200)
    assert ours.json()["detail"]["error_type"] == theirs.json()["error"]["type"] == "rate_limit_error"
    assert 'curatedecide_request_seconds_count{route="/v1/systemone",status="429"} 1.0' in client.get("/metrics").text


def test_abstaining_shows_in_every_protocol(served):
    client = served(Team(curator=FakeScorer(), decider=FakeScorer(), min_confidence=0.999))
    answer = client.post("/v1/systemone", json=CHOICE).json()["answers"]["a"]
    assert (answer["x_abstained"], answer["confidence"], sum(answer["probabilities"].values())) == (
        True,
        0,
        pytest.approx(1),
    )
    asked = {"input": "q", "questions": [{"type": "predicate", "instructions": "Is it?"}]}
    assert client.post("/v1/decisions", json=asked).json()["answers"][0]["type"] == "refusal"
    assert client.post("/v1/decide", json=ASKED).json()["abstained"]


def test_proposers_are_served_with_or_without_options(served):
    client = served(Team(proposers=[lambda _: "D", lambda _: "**D**"]))
    assert client.post("/v1/decide", json={"question": "q"}).json()["choice"] == "D"
    assert client.post("/v1/systemone", json=CHOICE).json()["answers"]["a"]["choice"] == "fig"
    assert "--log" in client.post("/v1/feedback", json={"id": "1", "answer": "D"}).text


def test_a_fitted_router_on_two_replicas_with_history_and_feedback(server, tmp_path):
    rows = [
        f"{words} number {n},{name}"
        for name, words in (("cards", "lost card"), ("loans", "new loan"))
        for n in range(9)
    ]
    (tmp_path / "messages.csv").write_text("\n".join(["text,label", *rows]))
    models, log = [f"embed:m@{server.url}"], tmp_path / "log.jsonl"
    fit(tmp_path / "messages.csv", models=models).save(team := tmp_path / "router.toml")
    with command(team, "--log", log) as (one, _), command(team, "--log", log) as (other, _):
        asked = {"question": "yes please", "history": [{"role": "user", "content": "I want a new loan"}]}
        assert httpx.post(f"{one}/v1/decide", json=asked).json()["choice"] == "loans"
        decided = httpx.post(f"{one}/v1/decide", json={"question": "a card for my loan"}).json()
        statuses = [
            httpx.post(f"{other}/v1/feedback", json={"id": decided["id"], "answer": name}).status_code
            for name in ("lones", "loans")
        ]
        foreign = httpx.post(f"{one}/v1/decide", json={"question": "Is it urgent?", "options": ["yes", "no"]})
    assert statuses == [422, 204]
    assert (foreign.status_code, "fitted for other options" in foreign.text) == (422, True)
    options = fit(tmp_path / "messages.csv", log, models=models).recommended.plan.options
    assert "a card for my loan" in next(option.examples for option in options if option.name == "loans")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_loses_no_accepted_request(serve, tmp_path, stop):
    slow = serve(delay=1.0)
    Team(stages=[{"member": f"vllm:m@{slow.url}"}]).save(tmp_path / "team.toml")
    with command(tmp_path / "team.toml") as (url, process), ThreadPoolExecutor(20) as pool, httpx.Client() as client:
        replies = [
            pool.submit(client.post, f"{url}/v1/decide", json=ASKED | {"instruction": str(n)}) for n in range(20)
        ]
        while len(slow.calls) < 20:
            time.sleep(0.01)
        process.send_signal(stop)
        assert ([reply.result().status_code for reply in replies], process.wait(20)) == ([200] * 20, 0)


def test_it_will_not_listen_beyond_loopback_without_a_key(tmp_path, monkeypatch):
    monkeypatch.delenv("CURATEDECIDE_SERVE_KEY", raising=False)
    Team(stages=[{"member": "hf:a"}]).save(tmp_path / "team.toml")
    done = cli("serve", tmp_path / "team.toml", "--host", "0.0.0.0", "--port", 0)
    assert (done.returncode, "CURATEDECIDE_SERVE_KEY" in done.stderr) == (2, True)


def build_tool_call(**arguments):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "decide", "arguments": arguments}}


PREDICATE = {"type": "predicate", "instructions": "Is it?"}
LIST_FIELDS = {
    "options": ("/v1/decide", lambda items: {"question": "q", "options": items}),
    "described options": ("/v1/decide", lambda items: {"question": "q", "options": dict(enumerate(items))}),
    "history": ("/v1/decide", lambda items: ASKED | {"history": items}),
    "input": ("/v1/decisions", lambda items: {"input": items, "questions": [PREDICATE]}),
    "content": (
        "/v1/decisions",
        lambda items: {"input": [{"role": "user", "content": items}], "questions": [PREDICATE]},
    ),
    "questions": ("/v1/decisions", lambda items: {"input": "q", "questions": items}),
    "choices": (
        "/v1/decisions",
        lambda items: {"input": "q", "questions": [PREDICATE | {"type": "choice", "choices": items}]},
    ),
    "named questions": ("/v1/systemone", lambda items: {"state": "q", "questions": dict(enumerate(items))}),
    "levels": ("/v1/systemone", lambda items: {"state": "q", "questions": {"a": {"type": "score", "criteria": items}}}),
}


@pytest.mark.parametrize("field", LIST_FIELDS)
def test_validation_stops_at_a_lists_first_error(field):
    path, build_body = LIST_FIELDS[field]
    model = {"/v1/decide": DecideRequest, "/v1/decisions": DecisionsRequest, "/v1/systemone": SystemOneRequest}[path]
    with pytest.raises(ValidationError) as caught:
        model.model_validate(json.loads(json.dumps(build_body([1] * 100_000))))
    assert caught.value.error_count() <= 10


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/decisions", {"input": [1] * 500_000, "questions": [PREDICATE]}, 400, "more JSON values"),
        ("/mcp", build_tool_call(question="q", options=[1] * 30_000), 400, "more JSON values"),
        ("/mcp", build_tool_call(question="q", history=json.dumps([1] * 500_000)), 200, "1 validation error"),
        ("/v1/decide", {"question": "q", "options": list(map(str, range(1_001)))}, 422, "at most 1000"),
        ("/v1/systemone", CHOICE | {"state": [{"role": "user", "content": "q"}] * 5_001}, 422, "5,001 messages"),
        ("/v1/decisions", {"input": "q" * 60_000, "questions": [PREDICATE] * 400}, 413, "questions times"),
        ("/v1/feedback", {"id": "0" * 1_000_000, "answer": "fig"}, 422, "128 printable"),
        ("/v1/feedback", {"id": "0", "answer": "f" * 200_001}, 413, "200,000"),
    ],
    ids=range(8),
)
def test_oversized_values_get_a_short_error(served, tmp_path, path, body, status, cause):
    client = served(Team(curator=FakeScorer(), decider=FakeScorer(), log=tmp_path / "log.jsonl"))
    reply = client.post(path, json=body, headers={"Accept": "application/json, text/event-stream"})
    assert (reply.status_code, cause in reply.text, len(reply.text) < 1_000) == (status, True, True), reply.text[:999]
    assert (tmp_path / "log.jsonl").read_text() == ""
