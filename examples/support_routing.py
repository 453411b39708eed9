"""Route a support message to one of many desks. Small models run on the CPU, with no key."""

from langgraph.graph import START, MessagesState, StateGraph

from curatedecide import Team
from curatedecide_langgraph import router_node

DESKS = {
    "refunds": "Getting money back for an order",
    "delivery": "A parcel is late or lost",
    "damage": "An item arrived broken",
    "password": "Trouble logging in",
    "address": "Changing where we deliver",
    "invoices": "Copies of receipts and invoices",
    "discounts": "Promotion codes and vouchers",
    "privacy": "Seeing or deleting personal data",
}

team = Team(curator="embed:sentence-transformers/all-MiniLM-L6-v2", decider="hf:google/flan-t5-base")
graph = StateGraph(MessagesState)
graph.add_node("route", router_node(team, DESKS, min_confidence=0.6, fallback="reception"))
graph.add_edge(START, "route")
for desk in [*DESKS, "reception"]:
    graph.add_node(desk, lambda _, desk=desk: {"messages": [("ai", f"This is {desk}.")]})
app = graph.compile()

for message in ("My parcel was due on Monday and still has not come.", "I can't log in to my account."):
    print(message, "->", app.invoke({"messages": [("user", message)]})["messages"][-1].content)
