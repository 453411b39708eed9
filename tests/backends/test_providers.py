"""What particular providers and servers do, copied by a stand-in. The error texts are theirs."""

import asyncio
import os
import subprocess
import sys
import types
from importlib.machinery import ModuleSpec

import pytest
from langchain_openai import ChatOpenAI

from curatedecide import BackendSettings, Team, evaluate, load_scorer, run_sync
from curatedecide.errors import (
    ConfigError,
    LogprobsError,
    MemberError,
    PromptTooLongError,
    RejectedError,
    UnavailableError,
)
from curatedecide.members.check import check_scorer
from curatedecide.members.request import Request
from curatedecide_langchain import ChatModelScorer
from evals.stand_in import refusal
from tests.backends import tiny_models
from tests.backends.test_remote import SPECS, every_backend, score, truth
from tests.helpers import FRUIT, request

FIG = request("Which is 'fig'?", FRUIT)
PICK = FRUIT.index("fig")
every_member = pytest.mark.parametrize("spec", [*SPECS, "litellm:openrouter/m@{}/v1", "langchain"])
NO_LOGPROBS = "`logprobs` is not supported with this model"


@pytest.fixture
async def member(server):
    """Opens a member by its spec. For "langchain", `wrap` and `options` set up the chat model."""
    closers = []

    def open_member(spec, wrap=lambda model: model, options=None, **settings):
        if spec == "langchain":
            model = ChatOpenAI(model="m", base_url=f"{server.url}/v1", api_key="none", **options or {})
            closers.append(model.root_async_client.close)
            return ChatModelScorer(wrap(model), BackendSettings(**settings))
        scorer = load_scorer(spec.format(server.url), settings)
        closers.append(scorer.aclose)
        return scorer

    yield open_member
    for close in closers:
        await close()


def lose_logprobs(server, how):
    server.gives_logprobs = False
    if how == "refused":
        server.refuse = lambda body: refusal(400, NO_LOGPROBS) if body.get("logprobs") else None


@every_member
@pytest.mark.parametrize("how", ["refused", "null"])
async def test_a_model_with_no_logprobs_goes_on_picking(spec, how, server, member):
    lose_logprobs(server, how)
    scorer = member(spec)
    before = await scorer.fingerprint()
    replies = await asyncio.gather(*(scorer.score(FIG) for _ in range(3)))
    assert [(reply.logprobs, reply.pick) for reply in replies] == [(None, PICK)] * 3
    server.calls.clear()
    assert (await scorer.score(FIG)).pick == PICK
    assert [call.get("logprobs") for call in server.calls] == [None]
    assert (scorer.picks_only, await scorer.fingerprint()) == (True, before)

    with pytest.raises(RejectedError if how == "refused" else LogprobsError, match="logprobs=False"):
        await member(spec, logprobs=True).score(FIG)


@every_member
async def test_a_model_that_has_given_logprobs_may_not_leave_them_out(spec, server, member):
    scorer = member(spec)
    await scorer.score(FIG)
    server.calls.clear()
    server.script.append("null")
    with pytest.raises(LogprobsError, match="no logprobs"):
        await scorer.score(FIG)
    assert len(server.calls) == 1
    assert (await scorer.score(FIG)).logprobs == truth(FIG)


async def test_one_null_at_the_head_of_a_burst_is_a_fault(server, member):
    server.script.append("null")
    scorer = member(SPECS[0])
    replies = await asyncio.gather(*(scorer.score(FIG) for _ in range(5)), return_exceptions=True)
    assert [reply.logprobs for reply in replies if not isinstance(reply, LogprobsError)] == [truth(FIG)] * 4


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (400, "Requested sample logprobs of 20, which is greater than max allowed: 5"),
        (400, "Invalid value for 'top_logprobs': must be less than or equal to 5."),
        (422, "Input validation error: `top_n_tokens` must be >= 0 and <= 5. Given: 20"),
    ],
)
def test_a_cap_on_logprobs_is_not_a_lack_of_them(server, status, said):
    server.refuse = lambda body: refusal(status, said) if body.get("logprobs") else None
    with pytest.raises(RejectedError, match="set top_logprobs to"):
        score(SPECS[0], server)


@pytest.mark.parametrize("spec", [SPECS[2], "langchain"])
@pytest.mark.parametrize(
    ("status", "said"),
    [
        (403, "You are not allowed to request logprobs from this model"),
        (400, "Unable to submit request because Logprobs is not supported for this model."),
    ],
)
async def test_other_wordings_of_a_refusal(spec, server, member, status, said):
    server.refuse = lambda body: refusal(status, said) if body.get("logprobs") else None
    assert (await member(spec).score(FIG)).pick == PICK


def test_a_curator_that_turns_out_to_pick_keeps_its_place(serve):
    picker, scorer = serve(), serve()
    lose_logprobs(picker, "refused")
    team = Team(curator=f"vllm:a@{picker.url}", decider=f"vllm:b@{scorer.url}")
    assert [team.decide(f"Which is '{name}'?", FRUIT).choice for name in FRUIT[:3]] == list(FRUIT[:3])


def test_a_threshold_is_refused_from_the_first_decision_that_has_only_a_pick(server):
    lose_logprobs(server, "null")
    with pytest.raises(ConfigError, match="min_confidence needs probabilities"):
        Team(stages=[{"member": f"vllm:m@{server.url}"}], min_confidence=0.9).decide("Which is 'fig'?", FRUIT)


@pytest.mark.parametrize("is_noisy", [False, True])
def test_a_run_never_mixes_a_models_scores_with_its_picks(server, tmp_path, is_noisy):
    def run(count):
        path = tmp_path / f"{count}.csv"
        path.write_text("question,A,B,C,D,answer\n" + "".join(f"q{n},w,x,y,z,A\n" for n in range(count)))
        return evaluate([f"vllm:m@{server.url}"], path)

    def other_weights(_):
        server.weights = str(len(server.calls))

    assert (run(30).calls, run(30).table.pickers) == (30, frozenset())
    lose_logprobs(server, "null")
    if is_noisy:
        server.refuse = other_weights
    picked = run(40)
    assert (picked.calls, picked.failures, len(picked.table.pickers)) == (40, [], 1)
    assert run(40).calls == 0
    server.gives_logprobs, server.weights, server.refuse = True, "", lambda _: None
    scored = run(40)
    assert (scored.calls, scored.table.pickers) == (10, frozenset())


@pytest.mark.parametrize(
    ("how", "settings", "is_usable", "said"),
    [
        ("refused", {}, True, "refused or left out: it names its pick"),
        ("null", {}, True, "refused or left out: it names its pick"),
        ("null", {"logprobs": False}, True, "not asked for: it names its pick"),
        ("refused", {"logprobs": True}, False, NO_LOGPROBS),
        ("null", {"logprobs": True}, False, "the reply has no logprobs"),
    ],
)
async def test_check_says_why_there_are_no_logprobs(server, member, how, settings, is_usable, said):
    lose_logprobs(server, how)
    report = await check_scorer(member(SPECS[0], **settings))
    last = report.findings[-1]
    assert (report.can_curate, report.can_decide) == (is_usable, is_usable)
    assert (last.check, last.status) == ("logprobs", "warning" if is_usable else "failed")
    assert said in last.detail


async def test_check_does_not_blame_a_filter_on_logprobs(server, member):
    server.choice = {"finish_reason": "content_filter"}
    (finding,) = (await check_scorer(member(SPECS[0]))).findings
    assert (finding.check, "content filter" in finding.detail) == ("reply", True)


@pytest.mark.parametrize("spec", ["litellm:openai/gpt-5.1@{}/v1", SPECS[2], "langchain"])
async def test_gpt_5_gets_room_for_its_first_token(spec, server, member):
    said = "Could not finish the message because max_tokens or model output limit was reached."
    server.refuse = lambda body: (
        refusal(400, said) if (body.get("max_completion_tokens") or body["max_tokens"]) < 4 else None
    )
    scores = await member(spec).score(FIG)
    assert (scores.logprobs.index(max(scores.logprobs)), len(server.calls)) == (PICK, 1)


@pytest.mark.parametrize("logprobs", [None, True])
async def test_deepseek_is_told_not_to_think(server, member, logprobs):
    scorer = member("litellm:deepseek/deepseek-v4-flash@{}/v1", logprobs=logprobs)
    assert (await scorer.score(FIG)).logprobs
    assert server.calls[0]["thinking"] == {"type": "disabled"}


@pytest.mark.parametrize("spec", SPECS[:2])
async def test_a_mistral_tokenizer_gets_no_template_arguments(spec, server, member):
    said = "chat_template is not supported for Mistral tokenizers."
    server.refuse = lambda body: refusal(400, said) if "chat_template_kwargs" in body else None
    scorer = member(spec, thinking=False)
    assert [(await scorer.score(FIG)).logprobs for _ in range(2)] == [truth(FIG)] * 2
    assert ["chat_template_kwargs" in call for call in server.calls] == [True, False, False]
    assert (await member(spec, thinking=False).propose(Request("Why?", (), proposes=True))).proposal.answer


@every_backend
@pytest.mark.parametrize("logprobs", [None, False])
def test_a_prompt_that_ollama_cut_is_too_long(spec, server, logprobs):
    long = request("A few ordinary English words. " * 700)
    assert score(spec, server, long, logprobs=logprobs).usage.input_tokens > 5_000
    server.cuts_to = 2_050
    with pytest.raises(PromptTooLongError, match="to 2,050 tokens"):
        score(spec, server, long, logprobs=logprobs)


def test_tgi_gets_no_top_p(serve):
    server = serve(is_vllm=False)
    server.refuse = lambda body: refusal(422, "`top_p` must be > 0.0 and < 1.0") if body.get("top_p") == 1 else None
    assert score(SPECS[0], server, top_logprobs=5).logprobs == truth(request())


async def test_another_model_behind_llama_cpp_has_another_fingerprint(server, member):
    found = []
    for name, size in [("/models/a.gguf", 1), ("/models/a.gguf", 1), ("/models/b.gguf", 1), ("m", 1), ("m", 2)]:
        server.cards = [{"id": name, "created": len(found), "meta": {"n_params": 135, "size": size}}]
        found.append(await member(SPECS[0]).fingerprint())
    assert [found.index(one) for one in found] == [0, 0, 2, 3, 4]


async def test_a_server_that_stops_heeding_token_ids_is_read_by_its_top_list(server, member):
    scorer = member(SPECS[0], retries=0)
    await scorer.score(FIG)
    server.knows_ids = False
    assert (await scorer.score(FIG)).logprobs == truth(FIG)


RETRY_INFO = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "38s"}]


@pytest.mark.parametrize(
    ("spec", "headers", "fields", "seconds"),
    [
        *((spec, {"retry-after-ms": "1500", "Retry-After": "2"}, {}, 1.5) for spec in SPECS),
        *((spec, {}, {"details": RETRY_INFO}, 38) for spec in (*SPECS, "litellm:gemini/gemini-2.5-flash@{}")),
    ],
)
def test_a_wait_is_read_wherever_the_provider_puts_it(spec, server, headers, fields, seconds):
    server.refuse = lambda _: refusal(429, "You exceeded your current quota", headers, **fields)
    with pytest.raises(UnavailableError) as caught:
        score(spec, server, retries=0)
    assert caught.value.retry_after == seconds


@every_backend
def test_a_spent_quota_is_not_retried(spec, server):
    server.refuse = lambda _: refusal(429, "You exceeded your current quota", code="insufficient_quota")
    with pytest.raises(RejectedError, match="billing"):
        score(spec, server)
    assert len(server.calls) == 1


def test_litellm_is_told_to_fetch_nothing_before_it_is_imported():
    script = """
import os, sys
from curatedecide import load_scorer, run_sync

class Stop:
    def find_spec(self, name, *_):
        if name == "litellm":
            print(os.environ["LITELLM_LOCAL_MODEL_COST_MAP"], os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"])
            raise ImportError

scorer = load_scorer("litellm:anthropic/claude-haiku-4-5")
sys.meta_path.insert(0, Stop())
run_sync(scorer.prepare())
"""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM")}
    ran = subprocess.run([sys.executable, "-c", script], env=clean, capture_output=True, text=True)
    assert ran.stdout == "True True\n"


@pytest.mark.parametrize("wrap", [lambda model: model.with_retry(), lambda model: model.bind(seed=1).with_retry()])
async def test_a_langchain_model_with_retries_keeps_its_logprobs(member, wrap):
    scorer = member("langchain", wrap)
    assert (scorer.name, (await scorer.score(FIG)).logprobs) == ("langchain:m", truth(FIG))
    assert await scorer.fingerprint() == await member("langchain", wrap).fingerprint()


async def test_a_langchain_model_on_the_responses_api_picks(member):
    options = {"use_responses_api": True}
    assert (await member("langchain", options=options).score(FIG)).pick == PICK
    with pytest.raises(ConfigError, match="use_responses_api=False"):
        member("langchain", options=options, logprobs=True)


def test_two_vllm_engines_share_a_gpu(monkeypatch):
    claimed = []

    def engine(model, gpu_memory_utilization=0.92, **_):
        if sum(claimed) + gpu_memory_utilization > 1:
            raise ValueError("Free memory on device cuda:0 (6/80 GiB) on startup is less than desired")
        claimed.append(gpu_memory_utilization)
        return types.SimpleNamespace(
            get_tokenizer=tiny_models.tokenizer, model_config=types.SimpleNamespace(max_model_len=99)
        )

    monkeypatch.setitem(sys.modules, "vllm", types.SimpleNamespace(LLM=engine, __spec__=ModuleSpec("vllm", None)))
    monkeypatch.setattr(os, "environ", os.environ.copy())
    team = Team(curator="vllm:a", decider="vllm:b", backend={"gpu_memory_utilization": 0.45})
    for scorer in team.scorers.values():
        run_sync(scorer.prepare())
    assert claimed == [0.45, 0.45]
    with pytest.raises(MemberError, match="gpu_memory_utilization="):
        run_sync(load_scorer("vllm:c").prepare())


async def test_groq_picks_without_a_logprobs_request(member, server):
    scores = await member("litellm:groq/m@{}/v1").score(FIG)
    assert (scores.pick, [call.get("logprobs") for call in server.calls]) == (PICK, [None])
