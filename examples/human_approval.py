"""A model shortlists, and you decide. It needs no key."""

from typing import Any, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from curatedecide import Team
from curatedecide_langgraph import decision_node

ACTIONS = ["refund the order", "send a replacement", "reset the password", "close the account", "update the address"]


class State(TypedDict, total=False):
    question: str
    decision: dict[str, Any]


team = Team(curator="embed:sentence-transformers/all-MiniLM-L6-v2", decider="human", k=2)
graph = StateGraph(State).add_node("approve", decision_node(team, options=ACTIONS)).add_edge(START, "approve")
app, config = graph.compile(InMemorySaver()), {"configurable": {"thread_id": "ticket-1"}}

result = app.invoke({"question": "The lamp I ordered arrived broken. I want my money back."}, config)
while "__interrupt__" in result:
    shown = result["__interrupt__"][0].value
    result = app.invoke(Command(resume=input(f"{shown['question']}\n{' or '.join(shown['shortlist'])}? ")), config)
print("Approved:", result["decision"]["choice"])
