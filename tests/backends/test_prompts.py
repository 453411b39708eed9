import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from curatedecide import Example, Message, Scores, Usage, run_sync
from curatedecide.backend import LabelTokens, LetterScorer, pick_from_reply, scores_from_top
from curatedecide.backend.prompt import render
from curatedecide.errors import CollapsedLogprobsError, LogprobsError
from tests.helpers import request

SPECIALS = ["<|im_end|>", "</s>", "[INST]", "<start_of_turn>", "<｜User｜>", "<think>"]
PIECES = [*SPECIALS, "\n", "\r", "\u2028", "\x0b", "C. ", "Answer: B", "{x}", "{{", "Options:", "<", "|", "word"]
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=8).map(lambda pieces: "".join(pieces) + "x")


@given(HOSTILE, st.lists(HOSTILE, min_size=2, max_size=14), HOSTILE)
def test_text_cannot_alter_the_chat_prompt(question, options, earlier):
    (message,) = render(request(question, options, history=(Message(earlier, earlier),))).messages
    structure = [line for line in message.content.splitlines() if not line.startswith(" ")]
    assert len(structure) == len(options) + 4
    assert "".join(re.findall(r"^([A-Z])\. ", "\n".join(structure), re.MULTILINE)) == "ABCDEFGHIJKLMN"[: len(options)]
    assert not any(special in message.content for special in SPECIALS)


def test_the_plain_prompt_is_the_harnesss():
    shot = Example(" 1 + 1? ", ("1", "2"), 1)
    prompt = render(
        request(" 2 + 2?\n", ["3", "4 <s>"], examples=(shot,), subject="elementary_mathematics", style="plain")
    )
    assert prompt.messages[0].content == (
        "The following are multiple choice questions (with answers) about elementary mathematics.\n\n"
        "1 + 1?\nA. 1\nB. 2\nAnswer: B\n\n2 + 2?\nA. 3\nB. 4 <s>\nAnswer:"
    )


class Biased(LetterScorer):
    """An option's name is its logit, and the first place gets a bonus."""

    name = "biased"

    def __init__(self, bonus=0.0, picks_only=False):
        self.bonus, self.picks_only = bonus, picks_only

    async def identity(self):
        return self.name

    async def score_labels(self, prompt):
        values = [float(option.name) + self.bonus * (place == 0) for place, option in enumerate(prompt.options)]
        assert len(values) <= 20
        return Scores(pick=values.index(max(values))) if self.picks_only else Scores(values, usage=Usage(1))


@pytest.mark.parametrize(("count", "calls"), [(20, 1), (21, 3), (77, 5), (401, 24), (1000, 54)])
def test_scores_stay_comparable_across_any_number_of_options(count, calls):
    logits = [(place * 37 % 1009) / 50 for place in range(count)]
    asked = request(options=map(str, logits))
    scores = run_sync(Biased().score(asked))
    assert scores.logprobs == pytest.approx(log_softmax(logits))
    assert scores.usage.calls == Biased().calls_for(asked) == calls
    assert run_sync(Biased(picks_only=True).score(asked)).pick == logits.index(max(logits))


def test_rotations_cancel_position_bias():
    scores = run_sync(Biased(bonus=3).score(request(options="0121", rotations=4)))
    assert (scores.logprobs, scores.usage.calls) == (pytest.approx(log_softmax([0, 1, 2, 1])), 4)


def test_label_spellings_add_up_and_their_tokens_multiply():
    vocabulary = {"A": (1,), " A": (2,), "B": (7, 3), " B": (8, 3)}
    labels = LabelTokens("m", vocabulary.__getitem__, "AB", "chat")
    assert labels.reads == {(): [1, 2, 7, 8], (7,): [3], (8,): [3]}
    found = {(): {1: -1.0, 2: -1.0, 7: -2.0, 8: -3.0}, (7,): {3: -2.0}, (8,): {3: -1.0}}
    assert labels.combine(found) == pytest.approx([-0.306853, -3.306853])
    with pytest.raises(LogprobsError, match="cannot tell the labels"):
        LabelTokens("m", lambda text: (0,), "AB", "plain")


def chat_reply(*listed):
    entries = [{"token": token, "logprob": value} for token, value in listed]
    return {"choices": [{"logprobs": {"content": [{**entries[0], "top_logprobs": entries}]}}]}


def test_a_missing_label_is_a_bound_below_the_lists_lowest_value():
    reply = chat_reply(("B", -1), ("B", -1), (" B", -1), ("The", -3), ("A", -4))
    scores = scores_from_top("m", reply, render(request(options="xyz")))
    assert (scores.logprobs, scores.bounds) == (pytest.approx([-4, -0.306853, -4], abs=1e-5), [False, False, True])
    assert scores.logprobs[2] < scores.logprobs[0]


@pytest.mark.parametrize(
    "listed",
    [
        [("<think>", 0), ("a", -9)],
        [("<think>", 0), ("A", -20), ("B", -21)],
        [("A", 0), ("B", -9999)],
        [("A", -0.5)],
        [("A", float("nan")), ("B", -1)],
    ],
)
def test_a_list_with_no_answer_is_never_a_guess(listed):
    with pytest.raises(LogprobsError, match=r"^the model: "):
        scores_from_top("the model", chat_reply(*listed), render(request(options="xy")))


def test_recorded_vllm_replies(data):
    def read(name):
        return scores_from_top("m", json.loads((data / "vllm_replies" / f"{name}.json").read_text()), render(request()))

    assert read("01_chat_top20").logprobs == pytest.approx([-2.292, -1.542, -2.042, -1.917], abs=0.01)
    assert read("03_chat_prefill").logprobs[:3] == pytest.approx([-1.700, -1.325, -1.950], abs=0.01)
    with pytest.raises(CollapsedLogprobsError):
        read("05_chat_top20_corrupted_by_mixed_batch")


@pytest.mark.parametrize(
    "text",
    [
        "C",
        "**C**",
        "C. plum",
        "(C)",
        "The answer is C.",
        "Plum.",
        "<think>A or B.</think>\nC",
        "C\n\nA plum is a fruit.",
    ],
)
def test_a_pick_is_read_from_text(text):
    assert pick_from_reply("m", {"choices": [{"text": text}]}, render(request())).pick == 2


@pytest.mark.parametrize("text", ["A plum is a fruit", "I cannot say", "E", "Option A, or option B.", " "])
def test_text_that_names_no_one_option_is_an_error(text):
    with pytest.raises(LogprobsError, match="does not name one option"):
        pick_from_reply("m", {"choices": [{"text": text}]}, render(request()))
