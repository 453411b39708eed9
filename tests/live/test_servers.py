"""Against real servers on loopback. `make test-live` sets them up."""

import asyncio
import json
import os
import shutil
import subprocess

import aiohttp
import numpy as np
import pytest

from curatedecide import Team, load_scorer, run_sync
from curatedecide.errors import PromptTooLongError, RejectedError
from evals.vllm_server import ENVIRONMENT, MODEL, serving, vllm_python, vllm_server
from tests.conftest import ROOT
from tests.helpers import FRUIT, cli_json, request

pytestmark = pytest.mark.live

CITIES = ["Berlin", "Madrid", "Paris", "Rome"]
CAPITAL = "What is the capital of France?"
REQUESTS = {
    "chat": request(CAPITAL, CITIES),
    "plain": request(CAPITAL, CITIES, style="plain"),
    "30 options": request("Which is twelve?", map(str, range(30))),
}
PATIENT = {"attempt_timeout": 300}


def probabilities(spec, asked, **settings):
    scores = run_sync(load_scorer(spec, PATIENT | settings).score(asked))
    assert not scores.bounds
    return np.exp(scores.logprobs)


@pytest.fixture(scope="module")
def reference():
    return {name: probabilities(f"hf:{MODEL}", asked, dtype="float32") for name, asked in REQUESTS.items()}


@pytest.fixture(scope="class")
def url():
    with vllm_server() as url:
        yield url


@pytest.mark.parametrize(
    ("scheme", "model"),
    [("embed", "sentence-transformers/all-MiniLM-L6-v2"), ("rerank", "cross-encoder/ms-marco-MiniLM-L6-v2")],
)
def test_a_served_embedder_or_reranker_matches_the_local_one(scheme, model):
    flags = ["--model", model, "--dtype", "float32", "--enforce-eager", "--runner", "pooling"]
    asked, long = (
        request("Is it going to rain?", ["weather", "sport", "clouds"]),
        request("rain " * 900, ["weather", "sport"]),
    )
    with serving([vllm_python(), "-m", "vllm.entrypoints.openai.api_server", *flags]) as url:
        specs = [
            f"{scheme}:{model}@{url}",
            *([f"litellm-embed:hosted_vllm/{model}@{url}/v1"] if scheme == "embed" else []),
        ]
        local = probabilities(f"{scheme}:{model}", asked, dtype="float32")
        for spec in specs:
            assert probabilities(spec, asked) == pytest.approx(local, abs=2e-3)
            assert scheme == "rerank" or probabilities(spec, long).argmax() == 0


class TestVllmServer:
    @pytest.mark.parametrize("name", REQUESTS)
    def test_labels_by_id_match_transformers(self, url, reference, name):
        found = probabilities(f"vllm:{MODEL}@{url}", REQUESTS[name], labels_by_id=True)
        assert found == pytest.approx(reference[name], abs=1e-4)

    async def test_other_clients_top_lists_survive_our_default_requests(self, url):
        body = {"model": MODEL, "prompt": "The sky is", "max_tokens": 8, "logprobs": 5}

        async def spoilt(**settings):
            scorer = load_scorer(f"vllm:{MODEL}@{url}", PATIENT | settings)
            await scorer.score(REQUESTS["chat"])
            async with aiohttp.ClientSession() as session:

                async def other():
                    async with session.post(f"{url}/v1/completions", json=body) as reply:
                        return "-9999" in await reply.text() or reply.status != 200

                ours = [scorer.score(request(f"Which is {number}?")) for number in range(8)]
                results = await asyncio.gather(*(other() for _ in range(8)), *ours)
            await scorer.aclose()
            return sum(results[:8])

        assert await spoilt() == 0
        assert await spoilt(labels_by_id=True) > 0, "this vLLM has the fix, so SAFE_BY_ID can include it"

    @pytest.mark.parametrize("spec", ["vllm:{}@{}", "litellm:hosted_vllm/{}@{}/v1"])
    def test_a_pick_by_structured_output(self, url, spec):
        scorer = load_scorer(spec.format(MODEL, url), PATIENT | {"logprobs": False})
        assert run_sync(scorer.score(REQUESTS["chat"])).pick in range(4)

    @pytest.mark.parametrize("name", REQUESTS)
    @pytest.mark.parametrize("spec", ["litellm:hosted_vllm/{}@{}/v1", "vllm:{}@{}"])
    def test_a_top_list_matches_transformers(self, url, reference, name, spec):
        # A top list leaves out a label's rarer spelling.
        found = probabilities(spec.format(MODEL, url), REQUESTS[name])
        assert found == pytest.approx(reference[name], abs=2e-3)

    def test_labels_of_several_tokens(self, url, monkeypatch):
        monkeypatch.setattr("curatedecide.backend.prompt.LETTERS", ("10", "BQ", "11", "C"))
        served, local = (
            probabilities(spec, REQUESTS["chat"], dtype="float32", **own)
            for spec, own in ((f"vllm:{MODEL}@{url}", {"labels_by_id": True}), (f"hf:{MODEL}", {}))
        )
        assert served == pytest.approx(local, abs=1e-4)

    async def test_200_concurrent_decisions_match_those_made_one_at_a_time(self, url):
        spec, items = f"vllm:{MODEL}@{url}", [(f"Which fruit is number {number}?", FRUIT) for number in range(200)]
        async with Team(curator=spec, decider=spec, timeout=None, backend=PATIENT | {"concurrency": 200}) as team:
            together = await asyncio.gather(*[team.adecide(*item) for item in items])
            alone = [await team.adecide(*item) for item in items]
        assert np.array([one.probabilities for one in together]) == pytest.approx(
            np.array([one.probabilities for one in alone]), abs=1e-4
        )

    @pytest.mark.parametrize("spec", ["vllm:{}@{}", "litellm:hosted_vllm/{}@{}/v1"])
    def test_its_refusals_are_typed(self, url, spec):
        with pytest.raises(PromptTooLongError):
            probabilities(spec.format(MODEL, url), request("word " * 3_000))
        with pytest.raises(RejectedError, match="model's name"):
            probabilities(spec.format("other", url), request())

    @pytest.mark.parametrize("spec", ["vllm:{}@{}", "litellm:hosted_vllm/{}@{}/v1"])
    def test_it_proposes_by_structured_output(self, url, spec):
        decision = Team(proposers=[spec.format(MODEL, url)], backend={"max_tokens": 300}).decide(CAPITAL)
        assert "Paris" in decision.choice + decision.replies[0].reasoning
        assert not decision.choice.startswith("{")

    def test_check(self, url):
        assert cli_json("check", f"vllm:{MODEL}@{url}")["can_curate"]


IN_PROCESS = f"""
import json
from concurrent.futures import ThreadPoolExecutor
from curatedecide import BackendSettings, Team
from curatedecide_vllm import VllmScorer

scorer = VllmScorer({MODEL!r}, BackendSettings(dtype="float32"), max_model_len=2048, enforce_eager=True)
team = Team(stages=[{{"member": "model"}}], bind={{"model": scorer}}, timeout=None)
questions = ["Which?", "Why?", {CAPITAL!r}, "How?"]
with ThreadPoolExecutor(4) as pool:
    decisions = list(pool.map(lambda question: team.decide(question, {CITIES!r}), questions))
assert "Paris" in Team(proposers=[scorer]).decide({CAPITAL!r}).choice
print("RESULT", json.dumps(decisions[2].probabilities))
"""


def test_vllm_in_this_process_from_several_threads(reference):
    done = subprocess.run(
        [vllm_python(), "-c", IN_PROCESS],
        env=os.environ | ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=900,
        cwd=ROOT,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-3_000:]
    assert json.loads(done.stdout.partition("RESULT")[2].partition("\n")[0]) == pytest.approx(
        reference["chat"], abs=1e-4
    )


@pytest.mark.skipif(
    not (shutil.which("llama-server") and os.environ.get("GGUF")),
    reason=f"needs llama-server, and GGUF set to {MODEL} converted",
)
def test_llama_cpp(reference):
    with serving(["llama-server", "--model", os.environ["GGUF"]]) as url:
        assert cli_json("check", f"vllm:smol@{url}")["can_curate"]
        for spec in (f"vllm:smol@{url}", f"litellm:openai/smol@{url}/v1"):
            decision = Team(curator=spec, decider=spec, combine="decider").decide(CAPITAL, CITIES)
            assert decision.probabilities == pytest.approx(reference["chat"], abs=0.02)
            assert run_sync(load_scorer(spec, {"logprobs": False}).score(REQUESTS["chat"])).pick in range(4)
