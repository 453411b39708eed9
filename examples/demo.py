"""`make demo`: small real models on the CPU, through the node, through eval and advise, and as a fitted router."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any, TypedDict

from langgraph.graph import START, StateGraph

from curatedecide import Team, fit
from curatedecide.data.datasets import load_questions
from curatedecide.data.splits import HubUnreachableError
from curatedecide_langgraph import decision_node

CURATOR, DECIDER = "hf:google/flan-t5-small", "hf:google/flan-t5-base"
SHIPPED = Path(__file__).with_name("questions.csv")
TICKETS = Path(__file__).with_name("tickets.csv")


class State(TypedDict, total=False):
    question: str
    options: list[str]
    decision: dict[str, Any]


def curatedecide(*arguments: str) -> None:
    print(f"\n$ curatedecide {' '.join(arguments)}", flush=True)
    if failed := subprocess.run([sys.executable, "-m", "curatedecide", *arguments], check=False).returncode:
        sys.exit(failed)


def choose_data() -> str:
    if path := os.environ.get("MMLU"):
        return path
    try:
        load_questions("mmlu")
    except HubUnreachableError:
        print("\nThe hub's MMLU cannot be reached, so the demo uses its own small, model-labelled question set.")
        return os.path.relpath(SHIPPED)
    return "mmlu"


os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
team = Team(curator=CURATOR, decider=DECIDER, k=3)
graph = StateGraph(State).add_node("choose", decision_node(team)).add_edge(START, "choose").compile()
asked = {"question": "Which animal barks?", "options": ["A cow", "A duck", "A dog", "A cat"]}
decision = graph.invoke(asked)["decision"]
print(f"In a LangGraph node: {asked['question']}\n  shortlist {decision['shortlist']}\n  choice {decision['choice']!r}")

data = choose_data()
run = f"runs/demo-{Path(data).stem}"
curatedecide("eval", "--model", CURATOR, "--model", DECIDER, "--data", data, "--limit", "80", "--out", run)
curatedecide("advise", run, "--out", f"{run}/team.toml")

print("\nNow a router, from the model-written tickets of an outdoor shop.")
advice = fit(TICKETS, max_error=0.15)
print(*advice.reasons[:3], sep="\n")
router = advice.team()

tickets = [(text, option.name) for option in router.options for text in option.examples]
names = [option.name for option in router.options]
unfitted = Team(stages=[{"member": advice.best_single.model}]).decide_many([(text, names) for text, _ in tickets])
by_names = sum(one.choice == label for one, (_, label) in zip(unfitted, tickets, strict=True)) / len(tickets)
learnt = advice.recommended.accuracy
print(f"\nFrom the routes' names alone, {by_names:.1%} of tickets go to the right place. Fitted, {learnt:.1%} do,")
print(f"each left out in turn: a gain of {100 * (learnt - by_names):+.1f} points.\n")
for message in ("The courier never brought my tent", "Who painted the Mona Lisa?"):
    routed = router.decide(message)
    outcome = "abstains, and leaves it to a person" if routed.abstained else f"goes to {routed.choice}"
    print(f"{message!r} {outcome} (confidence {routed.confidence:.2f}, in scope {routed.in_scope:.2f})")
