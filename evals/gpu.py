"""`hf:` on a GPU beside lm-evaluation-harness, with random weights in real models' shapes. Nothing is downloaded.

The targets, in bfloat16, are 5 times the harness 5-shot and 1.5 times zero-shot, and float32 within 1e-3 of the CPU.
The 8B shape needs 17 GB of disk, and for float32, 40 GB of memory on the GPU and on the host.
Without a GPU, `--device cpu --shapes tiny` shows that the script runs, and nothing about speed.
"""

import gc
import string
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lm_eval.models.huggingface import HFLM
from tokenizers import ByteLevelBPETokenizer
from transformers import PreTrainedTokenizerFast, Qwen3Config

from curatedecide import Example, PromptSettings, Request, Scorer, load_scorer, run_sync
from curatedecide.backend.prompt import render
from curatedecide.members.request import build_request
from curatedecide.stats.arrays import Floats
from evals.common import arguments, print_table
from evals.speed import HEADER, at_batch, mmlu, ours, random_model, row

QWEN3 = {"vocab_size": 151_936, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 40_960}
TINY = {"vocab_size": 8_000, "num_key_value_heads": 2, "head_dim": 16}


def shape(width: int, inner: int, layers: int, heads: int, **others: Any) -> Qwen3Config:
    return Qwen3Config(
        hidden_size=width, intermediate_size=inner, num_hidden_layers=layers, num_attention_heads=heads, **others
    )


SHAPES = {
    "0.6B": shape(1_024, 3_072, 28, 16, tie_word_embeddings=True, **QWEN3),
    "8B": shape(4_096, 12_288, 36, 32, **QWEN3),
    "tiny": shape(64, 128, 2, 4, **TINY),
}
CHECKED_IN_FLOAT32 = 4


def made_up(shots: int, subjects: int, each: int) -> list[Request]:
    """Questions of random words, about as long as MMLU's."""
    rng = np.random.default_rng(shots)
    words = ["".join(rng.choice(list(string.ascii_lowercase), rng.integers(2, 9))) for _ in range(1_000)]

    def text(median: int) -> str:
        return " ".join(rng.choice(words, 1 + int(median * rng.lognormal(0, 0.7))))

    def question() -> Example:
        return Example(f"{text(30)}?", tuple(f"{text(6)} {number}" for number in range(4)), int(rng.integers(4)))

    requests, plain = [], PromptSettings(style="plain")
    for _ in range(subjects):
        subject, examples = text(2), [question() for _ in range(shots)]
        for asked in (question() for _ in range(each)):
            requests.append(build_request(asked.question, asked.options, plain, examples=examples, subject=subject))
    return requests


def trained_tokenizer(requests: Sequence[Request]) -> PreTrainedTokenizerFast:
    """About a token a word, and one for each label, as a real one has."""
    core, texts = ByteLevelBPETokenizer(), [render(one).messages[0].content for one in requests]
    labels = [" A B C D"] * len(texts)
    core.train_from_iterator(texts + labels, TINY["vocab_size"], show_progress=False, special_tokens=["<end>"])
    return PreTrainedTokenizerFast(tokenizer_object=core._tokenizer, eos_token="<end>")


def release() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def ours_when_warm(model: str, settings: dict[str, str], requests: Sequence[Request]) -> tuple[float, Floats]:
    """The first call to a GPU loads its kernels. It is made with other questions, so no answer is in the cache."""
    scorer: Scorer = load_scorer(f"hf:{model}", settings)
    run_sync(scorer.prepare())
    # This one shares the first one's weights.
    ours(load_scorer(f"hf:{model}", settings), made_up(1, 1, 32))
    return ours(scorer, requests)


def harness_at_best(peer: HFLM, sizes: Sequence[int], requests: Sequence[Request]) -> tuple[int, tuple[float, Floats]]:
    """Each size runs twice, so that the harness too is warm, for every shape."""
    tries = []
    for size in sorted([*sizes, *sizes]):
        with suppress(torch.OutOfMemoryError):
            tries.append((size, at_batch(peer, size, requests)))
    if not tries:
        raise SystemExit("the harness ran out of memory at every size; give smaller --batch-sizes")
    return min(tries, key=lambda one: one[1][0])


def measure(name: str, work: dict[str, list[Request]], given: Any) -> Iterator[list[object]]:
    tokenizer = trained_tokenizer([one for requests in work.values() for one in requests])
    with random_model(SHAPES[name], tokenizer, given.device, "bfloat16") as model:
        for shots, requests in work.items():
            release()
            mine = ours_when_warm(model, {"dtype": "bfloat16", "device": given.device}, requests)
            release()
            peer = HFLM(model, dtype="bfloat16", device=given.device, use_kernels=given.hub_kernels)
            size, theirs = harness_at_best(peer, given.batch_sizes, requests)
            del peer
            yield row(f"{name}, {shots}, bfloat16", len(requests), f"lm-evaluation-harness, batch {size}", mine, theirs)

        few, scores = [one for requests in work.values() for one in requests[:CHECKED_IN_FLOAT32]], []
        for device in (given.device, "cpu"):
            release()
            scores.append(ours(load_scorer(f"hf:{model}", {"dtype": "float32", "device": device}), few)[1])
        yield [f"{name}, float32", "`hf:` on the CPU", "", "", "", f"{abs(scores[0] - scores[1]).max():.0e}"]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--mmlu", type=Path, help="MMLU's folder; without it, questions are made up")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["0.6B", "8B"])
    parser.add_argument("--subjects", type=int, default=4)
    parser.add_argument("--questions", type=int, default=100, help="for each subject")
    parser.add_argument("--batch-sizes", nargs="+", type=int, default=[8, 16, 32, 64], help="tried for the harness")
    parser.add_argument("--hub-kernels", action="store_true", help="let the harness download transformers' kernels")
    given = parser.parse_args()
    is_gpu = torch.device(given.device).type == "cuda"
    if is_gpu and not torch.cuda.is_available():
        parser.error("there is no CUDA GPU; to try the script, pass --device cpu --shapes tiny")

    def questions(shots: int) -> list[Request]:
        counts = shots, given.subjects, given.questions
        return mmlu(given.mmlu, *counts) if given.mmlu else made_up(*counts)

    work = {"5-shot": questions(5), "zero-shot": questions(0)}
    hardware = torch.cuda.get_device_name(given.device) if is_gpu else f"{given.device}, with no GPU"
    print(f"On {hardware}; torch {torch.__version__}; {'MMLU' if given.mmlu else 'made-up questions'}")
    print_table(HEADER, (cells for name in given.shapes for cells in measure(name, work, given)))


if __name__ == "__main__":
    main()
