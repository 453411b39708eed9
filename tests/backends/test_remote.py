"""Faults and hosted providers, against stand-in servers. tests/live has the real ones."""

import asyncio
import logging
import time
import traceback

import pytest
from scipy.special import log_softmax

from curatedecide import Decision, FakeScorer, Team, load_scorer, run_sync
from curatedecide.errors import (
    ConfigError,
    LogprobsError,
    MemberError,
    PromptTooLongError,
    RejectedError,
    UnavailableError,
)
from curatedecide.members.check import check_scorer
from curatedecide_litellm import LiteLLMScorer
from curatedecide_litellm.provider import URL_PROVIDERS
from evals.stand_in import PASSING_FAULTS, true_score
from tests.helpers import FRUIT, request

SPECS = ["vllm:m@{}", "litellm:hosted_vllm/m@{}/v1", "litellm:openai/m@{}/v1"]
every_backend = pytest.mark.parametrize("spec", SPECS)
KEY = "sk-very-secret-0123456789"


def score(spec, server, asked=None, **settings):
    scorer = load_scorer(spec.format(server.url), settings)
    try:
        return run_sync(scorer.score(asked or request()))
    finally:
        run_sync(scorer.aclose())


def truth(asked):
    return pytest.approx(
        log_softmax([true_score("m", asked.question, option.name) for option in asked.options]), abs=1e-5
    )


@every_backend
@pytest.mark.parametrize("style", ["chat", "plain"])
@pytest.mark.parametrize("count", [4, 77])
def test_every_backend_gives_the_servers_scores(spec, server, style, count):
    asked = request("Which?", [f"intent {number}" for number in range(count)], style=style)
    scores = score(spec, server, asked)
    assert (scores.logprobs, scores.bounds) == (truth(asked), None)
    assert scores.usage.calls == len(server.calls)


@pytest.mark.parametrize("spec", SPECS[:2])
def test_a_label_past_the_top_list_gets_its_true_value_where_the_server_can_give_it(spec, server):
    server.knows_ids, server.top_cap = False, 2
    scores = score(spec, server)
    assert (scores.logprobs, scores.bounds) == (truth(request()), None)


@every_backend
def test_and_is_a_bound_where_it_cannot(spec, serve):
    server = serve(is_vllm=False)
    server.top_cap = 2
    scores = score(spec, server)
    assert sum(scores.bounds) == 2
    assert scores.logprobs.index(max(scores.logprobs)) == 2


@every_backend
@pytest.mark.parametrize("fault", [*PASSING_FAULTS, "hang"])
def test_a_passing_fault_is_retried_in_one_layer(spec, server, fault):
    score(spec, server)
    server.script.append(fault)
    assert score(spec, server, attempt_timeout=1).logprobs == truth(request())
    server.calls.clear()
    server.script.extend([fault] * 5)
    with pytest.raises(UnavailableError):
        score(spec, server, retries=1, attempt_timeout=1)
    assert len(server.calls) == 2


@every_backend
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("400", RejectedError),
        ("401", RejectedError),
        ("too_long", PromptTooLongError),
        ("no_labels", LogprobsError),
    ],
)
def test_a_lasting_fault_is_a_typed_error_and_is_not_retried(spec, server, fault, kind):
    server.script.append(fault)
    with pytest.raises(kind, match=r"m@http://127"):
        score(spec, server)
    assert len(server.calls) == 1


@every_backend
def test_retry_after_is_obeyed(spec, server):
    score(spec, server)
    server.retry_after, started = "1", time.monotonic()
    server.script.append("429")
    score(spec, server)
    assert time.monotonic() - started >= 1


@every_backend
@pytest.mark.parametrize(("fault", "cause"), [("huge", "larger than the limit"), ("307", "307")])
def test_a_huge_reply_and_a_redirect_are_refused(spec, server, fault, cause):
    server.script.append(fault)
    with pytest.raises(RejectedError, match=cause):
        score(spec, server)
    assert len(server.calls) == 1


@every_backend
def test_a_dead_server_is_one_line(spec, server):
    server.kill()
    with pytest.raises(UnavailableError, match=r"(?i)connect") as caught:
        score(spec, server, retries=0)
    assert "\n" not in str(caught.value)


async def test_replicas_keep_a_prefix_together_and_survive_a_death(serve):
    one, two = serve(delay=0.005), serve(delay=0.005)
    spec = f"vllm:m@{one.url},{two.url}"
    async with Team(curator=spec, decider=spec) as team:
        for number in range(30):
            await team.adecide(f"q{number}", FRUIT)
        seen = [{call["messages"][0]["content"].partition("\n")[0] for call in server.calls} for server in (one, two)]
        assert all(seen)
        assert not seen[0] & seen[1]

        results = {}
        async for index, result in team.astream((f"{number} '{FRUIT[number % 7]}'", FRUIT) for number in range(400)):
            results[index] = result.choice
            if len(results) == 100:
                await asyncio.to_thread(one.kill)
    assert results == {number: FRUIT[number % 7] for number in range(400)}


async def test_retries_are_not_spent_on_a_dead_replica_while_the_other_falters(serve):
    dead, faltering = serve(), serve()
    await asyncio.to_thread(dead.kill)
    faltering.script.extend(["503", "", "", ""] * 100)
    spec = f"vllm:m@{dead.url},{faltering.url}"
    async with Team(curator=spec, decider=spec, backend={"retries": 8}) as team:
        results = await team.adecide_many([(f"{number} 'fig'", FRUIT) for number in range(100)])
    assert [getattr(result, "choice", result) for result in results] == ["fig"] * 100


async def test_under_a_storm_of_faults_no_decision_is_wrong_or_lost(serve):
    spec = f"vllm:m@{serve(fault_rate=0.2).url}"
    async with Team(curator=spec, decider=spec, backend={"attempt_timeout": 1, "concurrency": 200}) as team:
        results = await team.adecide_many(
            [(f"{number} '{FRUIT[number % 7]}'", FRUIT) for number in range(600)], concurrency=200
        )
    made = {number: result.choice for number, result in enumerate(results) if not isinstance(result, MemberError)}
    assert 450 < len(made) < 600
    assert made == {number: FRUIT[number % 7] for number in made}


def test_claude_decides_by_naming_its_pick(server):
    team = Team(
        curator=FakeScorer(dict.fromkeys(FRUIT[:5], 0)), decider=f"litellm:anthropic/claude-haiku-4-5@{server.url}"
    )
    decision = team.decide("Which is 'fig'?", FRUIT)
    assert (decision.choice, decision.probabilities) == ("fig", None)
    assert decision.replies[1].usage.cost > 0
    assert "logprobs" not in server.calls[0]


def test_a_users_router_is_used_as_it_is(server):
    from litellm import Router

    router = Router(
        [
            {
                "model_name": "mine",
                "litellm_params": {"model": "openai/m", "api_base": f"{server.url}/v1", "api_key": KEY},
            }
        ]
    )
    assert run_sync(LiteLLMScorer("mine", router=router).score(request())).logprobs == truth(request())
    assert server.headers[-1]["Authorization"] == f"Bearer {KEY}"
    router.retire()


@pytest.mark.parametrize("spec", [SPECS[0], *(f"litellm:{provider}/m@{{}}/v1" for provider in sorted(URL_PROVIDERS))])
def test_a_url_draws_no_providers_key(spec, server, monkeypatch):
    for name in [*URL_PROVIDERS, "vllm", "google", "togetherai", "fireworks", "or"]:
        monkeypatch.setenv(f"{name.upper()}_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEY)
    monkeypatch.setenv("CURATEDECIDE_API_KEYS", f"{server.url}1={KEY}")
    server.script.append("401")
    with pytest.raises(RejectedError):
        score(spec, server, retries=0)
    assert KEY not in repr(server.headers) + repr(server.calls)


def test_a_provider_with_ambient_credentials_takes_no_url(server):
    with pytest.raises(ConfigError, match="cannot take a URL"):
        load_scorer(f"litellm:bedrock/m@{server.url}")
    with pytest.raises(ConfigError, match="cannot be a URL"):
        load_scorer(f"litellm:huggingface/{server.url}")


@every_backend
@pytest.mark.parametrize("way", ["setting", "variable", "url"])
def test_a_secret_reaches_its_server_and_nothing_else(spec, server, way, monkeypatch, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "curatedecide")
    if way == "variable":
        monkeypatch.setenv("CURATEDECIDE_API_KEYS", f"{server.url}={KEY}")
    url = server.url.replace("//", f"//user:{KEY}@") if way == "url" else server.url
    team = Team(
        curator=spec.format(url), decider=spec.format(url), backend={"api_key": KEY} if way == "setting" else {}
    )
    decision = team.decide("q", FRUIT)
    assert isinstance(decision, Decision)
    sent = server.headers[-1]["Authorization"].split()[-1]
    assert sent == KEY or way == "url"

    server.script.extend(["503", "401"])
    with pytest.raises(RejectedError) as caught:
        team.decide("again", FRUIT)
    team.save(tmp_path / "team.toml")
    fingerprints = [run_sync(scorer.fingerprint()) for scorer in team.scorers.values()]
    public = [
        team,
        team.plan.model_dump(),
        team.scorers,
        fingerprints,
        decision,
        caplog.text,
        (tmp_path / "team.toml").read_text(),
    ]
    everything = repr([*public, traceback.format_exception(caught.value), caught.value.__context__])
    assert KEY not in everything
    assert sent not in everything


def test_check_says_what_a_model_can_do_and_the_cure(serve):
    def check(server, **settings):
        report = run_sync(check_scorer(load_scorer(f"vllm:m@{server.url}", settings)))
        return report, {finding.check: finding for finding in report.findings}

    report, findings = check(serve())
    assert (report.can_curate, report.can_decide, report.label_mass) == (True, True, pytest.approx(0.9))
    assert "by id" in findings["label tokens"].detail

    hosted = serve(is_vllm=False)
    hosted.top_cap = 5
    assert "top_logprobs=5" in check(hosted)[1]["logprob cap"].detail
    hosted.script.append("null")
    report, findings = check(hosted, logprobs=True)
    assert not report.can_curate
    assert "logprobs=False" in findings["logprobs"].detail
    report, _ = check(hosted, logprobs=False)
    assert (report.can_curate, report.can_decide, "counts as a vote" in report.findings[-1].detail) == (
        True,
        True,
        True,
    )
