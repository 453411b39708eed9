"""What is not an answer never becomes a decision."""

import json

import numpy as np
import pytest
import torch
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from curatedecide import BackendSettings, Option, Request, Team, load_scorer, run_sync
from curatedecide.backend import PromptEncoder, pick_from_reply, score_reads
from curatedecide.backend.prompt import render
from curatedecide.errors import LogprobsError, MemberError, NoAnswerError, UnreadableTextError
from curatedecide_langchain import ChatModelScorer
from tests.backends import tiny_models
from tests.backends.test_remote import every_backend, score, truth
from tests.backends.test_transformers import FLAN, MINILM, SMOL
from tests.helpers import FRUIT, request

TWELVE = request("Which is 'desk 1'?", [f"desk {number}" for number in range(12)])


def pick(text, ending="stop"):
    return pick_from_reply("m", {"choices": [{"text": text, "finish_reason": ending}]}, render(TWELVE)).pick


@pytest.mark.parametrize(
    ("text", "letter"),
    [
        ("I", "I"),
        ("I. desk 8", "I"),
        ("The answer is I.", "I"),
        ("I'd go with B.", "B"),
        ("I think the answer is B because it is quoted.", "B"),
        ("A. desk 0 is wrong.\n\n**Answer:** B", "B"),
        ('{"answer": "B"}', "B"),
        ("It quotes the second.\nB", "B"),
    ],
)
def test_a_pick_among_nine_or_more(text, letter):
    assert pick(text) == ord(letter) - ord("A")


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("I'm sorry, I can't help", "stop"),
        ("I, for one, cannot say.", "stop"),
        ("I cannot recommend option B.", "stop"),
        ("The answer is not B.", "stop"),
        ("A. is wrong.\nB. is wrong.\nNone fits.", "stop"),
        ('{"answer": null}', "stop"),
        ("<think>The answer is B. But", "stop"),
        ("Maybe the answer is B. Or", "length"),
        ("The answer is B. Wait, no", "length"),
        ("I", "length"),
        ("B", "content_filter"),
    ],
)
def test_a_refusal_or_a_cut_is_an_error(text, ending):
    with pytest.raises(NoAnswerError):
        pick(text, ending)


@every_backend
def test_a_pick_is_structured_where_the_server_allows(spec, server):
    assert score(spec, server, TWELVE, logprobs=False).pick == 1
    assert server.calls[-1]["response_format"]["json_schema"]["schema"]["properties"]["answer"]["enum"][-1] == "L"
    server.script.append("400")
    assert score(spec, server, TWELVE, logprobs=False).pick == 1
    assert "response_format" not in server.calls[-1]


@every_backend
@pytest.mark.parametrize("logprobs", [None, False])
@pytest.mark.parametrize(
    "choice",
    [
        {"message": {"role": "assistant", "content": "I'm sorry"}},
        {"message": {"role": "assistant", "content": None, "refusal": "No."}},
        {"finish_reason": "content_filter"},
    ],
)
def test_a_servers_refusal_is_typed_whether_it_is_scored_or_read(spec, server, logprobs, choice):
    server.choice = choice
    with pytest.raises(NoAnswerError):
        score(spec, server, TWELVE, logprobs=logprobs)
    assert [call.get("max_tokens") != 1 for call in server.calls] == [True]


@pytest.mark.parametrize(
    "ending", [{"stop_reason": "max_tokens"}, {"done_reason": "length"}, {"stop_reason": "refusal"}]
)
def test_a_langchain_model_that_was_stopped_has_not_picked(ending):
    model = GenericFakeChatModel(messages=iter([AIMessage("The answer is B.", response_metadata=ending)]))
    with pytest.raises(NoAnswerError):
        run_sync(ChatModelScorer(model).score(TWELVE))


async def test_a_langchain_model_picks_by_structured_output(server):
    model = ChatOpenAI(model="m", base_url=f"{server.url}/v1", api_key="none")
    scorer = ChatModelScorer(model, BackendSettings(logprobs=False))
    server.choice = {"message": {"role": "assistant", "content": json.dumps({"answer": "I"})}}
    try:
        assert (await scorer.score(TWELVE)).pick == 8
        assert server.calls[0]["response_format"]["type"] == "json_schema"
        server.choice = {"message": {"role": "assistant", "content": "B is"}, "finish_reason": "length"}
        with pytest.raises(NoAnswerError):
            await scorer.score(TWELVE)
    finally:
        await model.root_async_client.close()


@pytest.mark.parametrize(("following", "is_pronoun"), [("'m", True), (".", False)])
def test_in_process_the_label_i_is_told_from_the_word(following, is_pronoun):
    tokenizer = AutoTokenizer.from_pretrained(SMOL)

    def run(reads):
        for index, read in enumerate(reads):
            (likely,) = tokenizer.encode(following if read.reply else "I")
            yield index, [-0.1 if token == likely else -9.0 for token in read.wanted]

    ((_, outcome),) = score_reads(PromptEncoder("m", tokenizer, 999), [render(TWELVE)], run)
    assert isinstance(outcome, NoAnswerError) if is_pronoun else np.argmax(outcome.logprobs) == 8


@pytest.mark.parametrize(
    ("versions", "by_id"),
    [
        (["0.32.0+cpu"], False),
        (["0.33.1"], False),
        (["0.34.0rc1"], False),
        ([None], False),
        (["0.34.0", "0.30.0"], False),
        (["0.34.0"], True),
        (["1.2.0", "0.35.1+cu130"], True),
    ],
)
def test_labels_are_asked_by_id_only_where_that_harms_no_other_client(serve, versions, by_id):
    servers = [serve() for _ in versions]
    for server, version in zip(servers, versions, strict=True):
        server.version = version
    spec = "vllm:m@" + ",".join(server.url for server in servers)
    assert score(spec, servers[0]).logprobs == truth(request())
    assert ["logprob_token_ids" in call for server in servers for call in server.calls] == [by_id]


def test_a_model_that_leaves_nothing_for_the_labels_is_refused(tmp_path):
    model = AutoModelForCausalLM.from_pretrained(tiny_models.save(tmp_path, "phi"))
    with torch.no_grad():
        model.lm_head.bias[0] = 40
    model.save_pretrained(tmp_path)
    with pytest.raises(LogprobsError, match="no labels are likely"):
        run_sync(load_scorer(f"hf:{tmp_path}").score(request()))


def test_a_model_of_the_wrong_kind_is_refused_and_the_advice_is_sound(tmp_path):
    config = AutoConfig.for_model("bert", **tiny_models.SIZES, vocab_size=264, num_labels=1)
    AutoModelForSequenceClassification.from_config(config).save_pretrained(tmp_path)
    tiny_models.tokenizer().save_pretrained(tmp_path)
    for spec, advice in [
        (f"embed:{tmp_path}", "cross-encoder.*use rerank:"),
        (f"hf:{tmp_path}", "cross-encoder.*use rerank:"),
        (f"embed:{SMOL}", f"use hf:{SMOL}"),
        (f"hf:{MINILM}", f"use embed:{MINILM}"),
    ]:
        for use in (lambda scorer: scorer.fingerprint(), lambda scorer: scorer.score(request())):
            with pytest.raises(MemberError, match=advice):
                run_sync(use(load_scorer(spec)))


@pytest.mark.parametrize("spec", [f"hf:{FLAN}", f"embed:{MINILM}"])
def test_text_that_the_tokenizer_loses_fails_alone(spec):
    items = [
        ("我想退款，订单迟迟没有送达", FRUIT),
        ("😡😡", FRUIT),
        ("I want a refund", ["退款", "delivery"]),
        ("Is a plum (李) a fruit of ½ size?", ["plum", "∮"]),
    ]
    results = Team(stages=[{"member": spec}]).decide_many(items)
    assert [type(result) for result in results[:3]] == [UnreadableTextError] * 3
    assert [result.is_question for result in results[:3]] == [True, True, False]
    assert len(results[3].probabilities) == 2


def test_an_option_is_known_by_its_readable_examples():
    options = (Option("退款", examples=("I want my money back",)), Option("配送", examples=("Where is my parcel?",)))
    scores = run_sync(load_scorer(f"embed:{MINILM}").score(Request("My parcel is late", options)))
    assert np.argmax(scores.logprobs) == 1
