"""Decisions a second against an instant stand-in vLLM server on loopback, beside hand-written LiteLLM calls."""

import asyncio
import gc
import os
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypedDict

from langgraph.graph import START, StateGraph

from curatedecide import Team
from curatedecide_langgraph import decision_node
from evals.common import print_table
from evals.stand_in import in_its_own_process

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

OPTIONS = [f"option {number}" for number in range(8)]
CONCURRENCY, SECONDS, ROUNDS = 64, 1.5, 5


class State(TypedDict, total=False):
    question: str
    options: list[str]
    decision: Any


def by_hand(url: str) -> Callable[[State], Awaitable[State]]:
    """What a user would write without this library."""
    import litellm

    async def ranked(model: str, question: str, options: list[str]) -> list[str]:
        listed = "\n".join(f"{chr(65 + place)}. {option}" for place, option in enumerate(options))
        messages = [{"role": "user", "content": f"Question: {question}\n{listed}\nAnswer with the letter only."}]
        reply = await litellm.acompletion(
            f"hosted_vllm/{model}", messages, api_base=f"{url}/v1", max_tokens=1, logprobs=True, top_logprobs=20
        )
        scores = {entry.token: entry.logprob for entry in reply.choices[0].logprobs.content[0].top_logprobs}
        return sorted(options, key=lambda option: -scores.get(chr(65 + options.index(option)), -99))

    async def node(state: State) -> State:
        shortlist = (await ranked("small", state["question"], state["options"]))[:5]
        return {"decision": (await ranked("large", state["question"], shortlist))[0]}

    return node


async def rate(decide: Callable[[State], Awaitable[object]]) -> float:
    """Every question differs, so that no calls are merged."""
    # LiteLLM logs in the background, and what it leaves must not be charged to the next way.
    await asyncio.sleep(0.5)
    gc.collect()
    done, started = 0, time.perf_counter()

    async def worker(name: int) -> None:
        nonlocal done
        while time.perf_counter() - started < SECONDS:
            await decide({"question": f"Question {name} {done}?", "options": OPTIONS})
            done += 1

    await asyncio.gather(*map(worker, range(CONCURRENCY)))
    return done / (time.perf_counter() - started)


def in_a_graph(node: Any) -> Callable[[State], Awaitable[object]]:
    return StateGraph(State).add_node("choose", node).add_edge(START, "choose").compile().ainvoke


async def compare(url: str) -> None:
    direct = Team(curator=f"vllm:small@{url}", decider=f"vllm:large@{url}")
    relayed = Team(curator=f"litellm:hosted_vllm/small@{url}/v1", decider=f"litellm:hosted_vllm/large@{url}/v1")
    async with direct, relayed:
        ways = {
            "Hand-written LangGraph node, two LiteLLM calls": in_a_graph(by_hand(url)),
            "`Team` on `vllm:`": lambda state: direct.adecide(state["question"], state["options"]),
            "`decision_node` on `vllm:`, in a graph": in_a_graph(decision_node(direct)),
            "Two bare LiteLLM calls": by_hand(url),
            "`Team` on `litellm:`": lambda state: relayed.adecide(state["question"], state["options"]),
        }
        rounds = [[await rate(way) for way in ways.values()] for _ in range(ROUNDS + 1)][1:]
    rates = [sorted(column)[ROUNDS // 2] for column in zip(*rounds, strict=True)]
    print_table(
        ["Way", "Decisions a second", "Against the first row"],
        [[name, f"{one:,.0f}", f"{one / rates[0]:.1f}"] for name, one in zip(ways, rates, strict=True)],
    )


if __name__ == "__main__":
    with in_its_own_process() as (address, _):
        asyncio.run(compare(address))
