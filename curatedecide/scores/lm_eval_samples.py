"""One lm-evaluation-harness task's samples as scores and answers, by the task's own metric."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from curatedecide.data.answers import READINGS, Labelled
from curatedecide.data.cells import Row
from curatedecide.data.options import parsed
from curatedecide.errors import InputError

_GOLD_FIELDS = ("gold", "answer", "label", "answerKey")
_ACCURACIES = ("acc", "acc_norm", "acc_bytes", "acc_mutual_info")
# These too are about the likeliest option and one right answer, but log no verdict to check a reading by.
_OTHER_METRICS = frozenset(("f1", "mcc", "brier_score", "exact_match", "likelihood"))
_MATCHES, _INVALID = ("exact_match", "em", "acc"), "[invalid]"
_NOT_METRICS = frozenset(("doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "metrics"))


class UnusableTaskError(InputError):
    """The log is sound, but its task is not a choice with one right answer."""


def is_generative(samples: Sequence[Row]) -> bool:
    replies = samples[0][1].get("filtered_resps") if samples else None
    return isinstance(replies, list) and len(replies) == 1 and isinstance(replies[0], str)


def response_rows(path: Path, samples: Sequence[Row]) -> tuple[list[Row], list[dict[str, Any]]]:
    """For a task that generates text. Of several filters, it takes the samples of the one that finds most answers."""
    by_filter: dict[str, list[Row]] = {}
    for line, sample in samples:
        if not (is_generative([(line, sample)]) and isinstance(sample.get("doc"), dict) and "doc_id" in sample):
            raise InputError(f"{path}, line {line}: not a sample of lm-evaluation-harness")
        by_filter.setdefault(str(sample.get("filter")), []).append((line, sample))
    kept = min(by_filter.values(), key=lambda own: sum(one["filtered_resps"] == [_INVALID] for _, one in own))
    metric = next((name for name in _MATCHES if name in kept[0][1]), None)
    if metric is None or any(_verdict(sample.get(metric)) is None for _, sample in kept):
        raise UnusableTaskError(f"{path} generates text, and does not log whether each answer is right")
    return kept, [
        {
            "line": line,
            "response": None if (text := sample["filtered_resps"][0]) == _INVALID else text,
            "answer": str(target[0] if isinstance(target := sample.get("target"), list) and target else target),
            "logged_right": _verdict(sample[metric]),
        }
        for line, sample in kept
    ]


def score_rows(path: Path, samples: Sequence[Row]) -> tuple[str, list[dict[str, Any]]]:
    """The metric, and each sample's line, answer and scores. The highest score is the harness's own pick."""
    for line, sample in samples:
        replies = sample.get("filtered_resps")
        if not (isinstance(sample.get("doc"), dict) and isinstance(replies, list) and "doc_id" in sample):
            raise InputError(f"{path}, line {line}: not a sample of lm-evaluation-harness")
        if len(replies) < 2 or not all(isinstance(reply, list) for reply in replies):
            raise UnusableTaskError(
                f"{path} has no logprobs for options; run a multiple_choice task with --log_samples, or give a task "
                "that generates text on its own"
            )
    metric = _metric(path, [sample for _, sample in samples])
    scores = [_scores(f"{path}, line {line}", sample, metric) for line, sample in samples]
    for answers in _readings(samples):
        found = list(zip(samples, scores, answers, strict=True))
        if all(_agrees(sample.get(metric), values, answer) for (_, sample), values, answer in found):
            return metric, [{"line": line, "answer": answer, "logprobs": values} for (line, _), values, answer in found]
    raise UnusableTaskError(
        f"{path}: no reading of its targets gives one right answer a question and agrees with its logged {metric}"
    )


def _verdict(logged: object) -> bool | None:
    return {"1": True, "1.0": True, "True": True, "0": False, "0.0": False, "False": False}.get(str(logged))


def _metric(path: Path, samples: Sequence[Mapping[str, Any]]) -> str:
    """The first accuracy that the task lists."""
    listed = samples[0].get("metrics") or [
        name for name in samples[0] if name not in _NOT_METRICS and "hash" not in name
    ]
    metric = next((name for name in listed if name in _ACCURACIES), "acc")
    is_choice = metric in listed or not listed or not _OTHER_METRICS.isdisjoint(listed)
    # TruthfulQA's mc2 logs, as its acc, the probability on all the right answers.
    is_graded = any(_verdict(sample.get(metric, 0)) is None for sample in samples)
    if not is_choice or is_graded or any(map(_has_several_targets, samples)):
        raise UnusableTaskError(f"{path} does not have one right answer, and an {metric} of 0 or 1, for each question")
    return str(metric)


def _has_several_targets(sample: Mapping[str, Any]) -> bool:
    target = parsed(sample.get("target"))
    is_indices = isinstance(target, list) and len(target) > 1 and all(str(one).isdecimal() for one in target)
    return is_indices and str(sample["target"]).strip() not in map(str.strip, continuations(sample))


def _scores(place: str, sample: Mapping[str, Any], metric: str) -> list[float]:
    try:
        values = [float(reply[0]) for reply in sample["filtered_resps"]]
    except IndexError, TypeError, ValueError:
        raise InputError(f"{place}: a logprob is not a number") from None
    if "acc_mutual_info" in sample:
        # For this metric the harness scores every option again with no context.
        values, alone = values[: len(values) // 2], values[len(values) // 2 :]
        if metric == "acc_mutual_info":
            return [value - other for value, other in zip(values, alone, strict=False)]
    if metric not in ("acc_norm", "acc_bytes"):
        return values
    if len(texts := continuations(sample)) < len(values):
        raise UnusableTaskError(f"{place} does not show its options' lengths, which its {metric} needs")
    # The harness measures an option without the delimiter that it puts before it.
    if all(text[:1].isspace() for text in texts):
        texts = [text[1:] for text in texts]
    lengths = [len(text.encode() if metric == "acc_bytes" else text) for text in texts]
    return [value / length if length else -float("inf") for value, length in zip(values, lengths, strict=False)]


def _readings(samples: Sequence[Row]) -> Iterator[list[int]]:
    """Each way that the right option may have been written. Its form varies by task and by version."""
    endings = [
        [text.strip() for text in continuations(sample)][
            : len(sample["filtered_resps"]) // (1 + ("acc_mutual_info" in sample))
        ]
        for _, sample in samples
    ]
    for field in (None, *_GOLD_FIELDS):
        gold = [sample["doc"].get(field) if field else sample.get("target") for _, sample in samples]
        rows = [Labelled("", _only(value), options) for value, options in zip(gold, endings, strict=True)]
        for name in ("index0", "text", "letter", "index1"):
            yield [READINGS[name](row) for row in rows]


def _only(gold: object) -> str:
    """Some tasks keep their one answer in a list."""
    listed = parsed(gold)
    return str(listed[0] if isinstance(listed, list) and len(listed) == 1 else gold).strip()


def continuations(sample: Mapping[str, Any]) -> list[str]:
    """The options as the model was asked them. Where only the contexts differ, they tell nothing."""
    arguments = sample.get("arguments")
    requests = [list(one.values()) for one in arguments.values()] if isinstance(arguments, dict) else arguments or []
    endings = [str(request[1]) for request in requests if isinstance(request, list) and len(request) > 1]
    return endings if len(set(endings)) > 1 else []


def _agrees(logged: object, values: list[float], answer: int) -> bool:
    is_right = values.index(max(values)) == answer
    return 0 <= answer < len(values) and (logged is None or is_right == _verdict(logged))
