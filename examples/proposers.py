"""Three small models answer in their own words, and the answer with the most votes joins the conversation."""

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from curatedecide import Team
from curatedecide_langgraph import proposers_node

team = Team(
    proposers=["hf:google/flan-t5-base", "hf:google/flan-t5-small", "hf:HuggingFaceTB/SmolLM2-135M-Instruct"],
    same_answer="loose",
    backend={"max_tokens": 120},
)
builder = StateGraph(MessagesState).add_node("answer", proposers_node(team)).add_edge(START, "answer")
graph, thread = builder.compile(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}

question = "Ana has a red hat and a blue coat. What colour is her coat?"
for event in graph.stream({"messages": [question]}, thread, stream_mode="custom"):
    if event["event"] == "proposal":
        print(f"{event['member']}: {event['answer'] or event['error']}")
print("The team:", graph.get_state(thread).values["messages"][-1].content)
