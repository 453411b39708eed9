import numpy as np
import pytest
from scipy.special import log_softmax

from curatedecide import Scores, Team, load_scorer, run_sync
from curatedecide.backend import LetterScorer
from curatedecide.errors import PromptTooLongError, RejectedError
from evals.stand_in import true_score
from tests.helpers import FRUIT, request

PROVIDERS = ["openai", "hosted_vllm", "together_ai", "mistral", "fireworks_ai", "openrouter"]
SPECS = ["embed:m@{}", "embed:m@{}/v1", *(f"litellm-embed:{name}/m@{{}}/v1" for name in PROVIDERS)]


@pytest.mark.parametrize("spec", SPECS)
async def test_a_remote_embedder_retries_reads_long_texts_and_keeps_its_key(server, spec):
    server.script.append("503")
    server.longest_input = 1_000
    async with Team(stages=[{"member": spec.format(server.url)}], backend={"api_key": "sk-very-secret"}) as team:
        assert (await team.adecide("one plum", FRUIT)).choice == "plum"
        calls = len(server.calls)
        assert (await team.adecide("a kiwi", FRUIT)).usage.calls == len(server.calls) - calls == 1
        assert (await team.adecide("fig " * 200 + "lime " * 900, FRUIT)).choice == "lime"
        server.script.append("401")
        with pytest.raises(RejectedError, match=r"refused with (Bearer \*\*\*|REDACTED)"):
            await team.adecide("a pear", FRUIT)
    assert {headers["target"] for headers in server.headers} == {"/v1/embeddings"}


@pytest.mark.parametrize(("ending", "path"), [("", "/v1/rerank"), ("/v2", "/v2/rerank"), ("/rerank", "/rerank")])
def test_a_remote_reranker_gives_log_odds_in_the_options_order(server, ending, path):
    scores = run_sync(load_scorer(f"rerank:m@{server.url}{ending}").score(request("q", FRUIT)))
    assert scores.logprobs == pytest.approx([true_score("m", "q", name) for name in FRUIT], abs=1e-6)
    assert server.headers[0]["target"] == path


class Narrow(LetterScorer):
    name, calls = "narrow", 0

    async def identity(self):
        return self.name

    async def score_labels(self, prompt):
        self.calls += 1
        if prompt.characters > 2_000:
            raise PromptTooLongError(self.name, "too long")
        return Scores([-len(option.name) / 100 for option in prompt.options])


def test_long_options_are_regrouped_and_a_long_question_is_refused_at_once():
    sizes = np.arange(300, 600, 20)
    scores = run_sync(Narrow().score(request("q", ["x" * size for size in sizes])))
    assert scores.logprobs == pytest.approx(log_softmax(-sizes / 100))
    with pytest.raises(PromptTooLongError):
        run_sync((scorer := Narrow()).score(request("q" * 3_000)))
    assert scorer.calls == 1
