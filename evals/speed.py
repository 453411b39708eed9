"""Scoring speed beside its peers: the same weights, dtype and threads, in one run, with no store.

Loading the weights is left out on both sides. Each peer is tried at several settings, and its best counts.
"""

import asyncio
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import combinations
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from anyjev import Decider, Question
from anyjev.backends.hf import HFBackend
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.models.openai_completions import LocalCompletionsAPI
from scipy.special import log_softmax
from transformers import AutoModelForCausalLM, AutoTokenizer, GPTNeoXConfig

from curatedecide import Option, PromptSettings, Request, Scorer, Team, load_scorer, run_sync
from curatedecide.backend.prompt import render
from curatedecide.data.datasets import load_questions
from curatedecide.members.request import build_request
from curatedecide.stats.arrays import Floats
from evals.common import arguments, print_table, seconds
from evals.vllm_server import MODEL, vllm_server

HEADER = ("Work", "Peer", "Ours, a second", "Peer's", "Times", "Largest logprob difference")
ROUTES = (
    "Refunds and returns", "Delivery is late", "Change my address", "Reset a password", "Close my account",
    "A card was declined", "Invoices and receipts", "Report a bug", "Ask for a feature", "Pricing and plans",
    "Cancel an order", "An item is damaged", "Gift cards", "Privacy and my data", "Opening hours",
    "Jobs at the company", "Warranty claims", "Discount codes", "Talk to a person", "Partnerships",
)  # fmt: skip
MESSAGES = (
    "My parcel was due on Monday and still has not come.", "I can't log in any more.", "Do you open on Sundays?",
    "The lamp arrived with a cracked base, what now?", "Please send last month's invoice.", "Is there a cheaper plan?",
    "The app crashes whenever I open the basket.", "I moved house last week.", "Code SPRING10 is refused.",
)  # fmt: skip
# GPT-NeoX has no fast path.
PYTHIA_160M = GPTNeoXConfig(
    vocab_size=50_304, hidden_size=768, intermediate_size=3_072, num_hidden_layers=12, num_attention_heads=12
)


def mmlu(folder: Path, shots: int, subjects: int, each: int, style: str = "plain") -> list[Request]:
    """`each` questions from every one of a seeded choice of subjects."""
    chosen = load_questions(str(folder)).chosen((), None, 0, shots, (1, 1))
    names = np.random.default_rng(0).choice(sorted(chosen.worked), subjects, replace=False)
    questions = [one for name in names for one in [one for one in chosen.questions if one.subject == name][:each]]
    return [
        build_request(
            one.question,
            one.options,
            PromptSettings(style=style),
            examples=chosen.worked[one.subject],
            subject=one.subject,
        )
        for one in questions
    ]


@contextmanager
def random_model(config: Any, tokenizer: Any, device: str, dtype: str) -> Iterator[str]:
    """A folder with random weights, which are as fast as trained ones."""
    torch.manual_seed(0)
    with TemporaryDirectory() as folder:
        with torch.device(device):
            AutoModelForCausalLM.from_config(config, dtype=dtype).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        yield folder


def ours(scorer: Scorer, requests: Sequence[Request]) -> tuple[float, Floats]:
    async def score() -> None:
        replies.extend(await asyncio.gather(*map(scorer.score, requests)))

    replies: list[Any] = []
    run_sync(scorer.prepare())
    # Random weights need not favour the labels.
    with patch("curatedecide.backend.replies.LEAST_LABEL_MASS", 0):
        took = seconds(lambda: run_sync(score()))
    run_sync(scorer.aclose())
    return took, np.concatenate([reply.logprobs for reply in replies])


def harness(model: Any, requests: Sequence[Request]) -> tuple[float, Floats]:
    asked = [
        Instance("loglikelihood", {}, (render(one).messages[0].content, f" {label}"), 0)
        for one in requests
        for label in "ABCD"
    ]
    results: list[Any] = []
    took = seconds(lambda: results.extend(model.loglikelihood(asked, disable_tqdm=True)))
    return took, log_softmax(np.reshape([value for value, _ in results], (-1, 4)), 1).ravel()


def at_batch(peer: HFLM, size: int, requests: Sequence[Request]) -> tuple[float, Floats]:
    peer.batch_size_per_gpu = size
    return harness(peer, requests)


def speeds(count: int, mine: float, theirs: float) -> list[str]:
    return [f"{count / mine:.2f}", f"{count / theirs:.2f}", f"**{theirs / mine:.1f}**"]


def row(work: str, count: int, peer: str, mine: tuple[float, Floats], theirs: tuple[float, Floats]) -> list[object]:
    return [work, peer, *speeds(count, mine[0], theirs[0]), f"{abs(mine[1] - theirs[1]).max():.0e}"]


def whole_prompts(peer: HFLM, requests: Sequence[Request]) -> tuple[float, Floats]:
    """A plain transformers forward pass for each prompt, with logits at the last position only."""
    labels = [peer.tokenizer.encode(letter) + peer.tokenizer.encode(f" {letter}") for letter in "ABCDEFGHIJKLMNOPQRST"]
    results = []

    @torch.inference_mode()
    def score() -> None:
        for request in requests:
            inputs = peer.tokenizer.apply_chat_template(
                render(request).as_dicts(), add_generation_prompt=True, return_tensors="pt"
            )
            logits = peer.model(**inputs, logits_to_keep=1, use_cache=False).logits[0, -1]
            results.append(logits[torch.tensor(labels[: len(request.options)])].logsumexp(1).log_softmax(0).numpy())

    return seconds(score), np.concatenate(results)


def matrix_multiply_rate() -> float:
    left, right = torch.randn(2048, 2048), torch.randn(2048, 2048)
    return 2 * 2048**3 / min(seconds(partial(torch.mm, left, right)) for _ in range(8))


def on_the_cpu(model: str) -> Scorer:
    return load_scorer(f"hf:{model}", {"dtype": "float32", "device": "cpu"})


def ours_on_the_cpu(model: str, requests: Sequence[Request]) -> tuple[float, Floats]:
    return ours(on_the_cpu(model), requests)


def harness_on_the_cpu(model: str, requests: Sequence[Request]) -> tuple[int, tuple[float, Floats]]:
    peer, few = HFLM(model, dtype="float32", device="cpu"), requests[:: max(len(requests) // 16, 1)][:16]
    size = min((1, 4, 16), key=lambda size: at_batch(peer, size, few)[0])
    return size, at_batch(peer, size, requests)


def in_own_process(work: Callable[..., Any], *given: object) -> Any:
    """In one process the two sides share an allocator, and one's idle OpenMP threads slow the other's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *given).result()


def beside_harness(work: str, model: str, requests: Sequence[Request]) -> tuple[float, list[object]]:
    """Our seconds, and the row."""
    size, theirs = in_own_process(harness_on_the_cpu, model, requests)
    mine = in_own_process(ours_on_the_cpu, model, requests)
    return mine[0], row(work, len(requests), f"lm-evaluation-harness, batch {size}", mine, theirs)


def plain_path(folder: Path, each: int) -> Iterator[list[object]]:
    with random_model(PYTHIA_160M, AutoTokenizer.from_pretrained(MODEL), "cpu", "float32") as model:
        requests = mmlu(folder, 0, 8, each // 6)
        yield beside_harness("Zero-shot MMLU on the plain path, in Pythia-160M's shape", model, requests)[1]


def in_process(folder: Path, each: int) -> Iterator[list[object]]:
    peer, fresh = HFLM(MODEL, dtype="float32", device="cpu"), partial(on_the_cpu, MODEL)
    for name, requests in (("5-shot", mmlu(folder, 5, 2, each)), ("Zero-shot", mmlu(folder, 0, 8, each // 6))):
        took, cells = beside_harness(f"{name} MMLU, `hf:`", MODEL, requests)
        yield cells

    # Useful work: each distinct prefix once, through every weight but the embeddings.
    prompts = [peer.tokenizer.encode(render(one).messages[0].content) for one in requests]
    tokens = len({tuple(ids[: end + 1]) for ids in prompts for end in range(len(ids))})
    rate, peak = 2 * peer.model.num_parameters(exclude_embeddings=True) * tokens / took, matrix_multiply_rate()
    yield [
        "Zero-shot, in GFLOP/s",
        "`torch.mm`, 2048²",
        f"{rate / 1e9:.0f}",
        f"{peak / 1e9:.0f}",
        f"{rate / peak:.0%}",
        "",
    ]

    questions = mmlu(folder, 0, 16, 1, "chat")
    requests = [one.showing(shown) for one in questions for shown in (range(4), *combinations(range(4), 3))]
    yield row(
        "A question and all its shortlists",
        len(questions),
        "each prompt whole",
        ours(fresh(), requests),
        whole_prompts(peer, requests),
    )

    scorer, decisions = fresh(), []
    team = Team(stages=[{"member": "model"}], bind={"model": scorer})
    team.decide("Hello", ROUTES)
    took = seconds(lambda: decisions.extend(team.decide(message, ROUTES) for message in MESSAGES))
    base = Request("", tuple(map(Option, ROUTES)))
    theirs = whole_prompts(peer, [replace(base, question=message) for message in MESSAGES])
    yield row(
        "One decision among 20 fixed options, warm",
        len(MESSAGES),
        "a plain forward pass",
        (took, np.log([one.probabilities for one in decisions]).ravel()),
        theirs,
    )

    # Its "raw" level is its fastest: one pass, with none of its corrections. Its prompt differs, and so its scores.
    rival, question = Decider(HFBackend(MODEL, "cpu", "float32"), level="raw"), Question.choice("Which fits?", ROUTES)
    rival.decide("Hello", [question])
    rivals = seconds(lambda: [rival.decide(message, [question]) for message in MESSAGES])
    yield ["The same", "AnyJev", *speeds(len(MESSAGES), took, rivals), ""]


def on_a_server(folder: Path, each: int) -> Iterator[list[object]]:
    requests = mmlu(folder, 5, 1, each // 4)
    with vllm_server() as url:
        ours(load_scorer(f"vllm:{MODEL}@{url}"), [Request("Warm?", tuple(map(Option, "wxyz")), style="plain")])
        mine = ours(load_scorer(f"vllm:{MODEL}@{url}", {"attempt_timeout": 600}), requests)

        def client(size: int) -> LocalCompletionsAPI:
            return LocalCompletionsAPI(
                model=MODEL,
                base_url=f"{url}/v1/completions",
                tokenizer_backend="huggingface",
                batch_size=size,
                timeout=3_000,
            )

        size = min((1, 8), key=lambda size: harness(client(size), requests[:2])[0])
        yield row(
            "5-shot MMLU on a vLLM server",
            len(requests),
            f"its completions client, batch {size}",
            mine,
            harness(client(size), requests),
        )


def start_up() -> Iterator[list[object]]:
    for name, flags in (
        ("`import curatedecide`", ["-c", "import curatedecide"]),
        ("`--help`", ["-m", "curatedecide", "--help"]),
    ):
        took = seconds(partial(subprocess.run, [sys.executable, *flags], check=True, stdout=subprocess.DEVNULL), 7)
        yield [name, "", f"{took:.2f} s", "", "", ""]


def main() -> None:
    parser = arguments(__doc__, mmlu="MMLU's folder, or mmlu for the hub's copy")
    parser.add_argument("--questions", type=int, default=72, help="for each subject")
    parser.add_argument("--only", choices=["hf", "plain", "vllm"])
    given = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(torch.get_num_threads())
    parts = {"hf": in_process, "plain": plain_path, "vllm": on_a_server}
    rows = (
        one for name, part in parts.items() if given.only in (None, name) for one in part(given.mmlu, given.questions)
    )
    print_table(HEADER, (one for part in (start_up(), rows) for one in part))


if __name__ == "__main__":
    main()
