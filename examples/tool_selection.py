"""Offer an agent's model only the tools that fit the request. It needs no key."""

from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.tools import StructuredTool

from curatedecide import Team
from curatedecide_langchain import TeamToolSelectorMiddleware

JOBS = {
    "get_weather": "Get the weather forecast for a city",
    "send_email": "Send an email to a contact",
    "convert_currency": "Convert an amount between two currencies",
    "book_table": "Reserve a table at a restaurant",
    "find_flights": "Search for flights between two airports",
    "translate": "Translate text into another language",
    "set_reminder": "Remind the user at a given time",
    "play_music": "Play a song or an album",
}


class ShowsItsTools(GenericFakeChatModel):
    """Put your own chat model in its place. This one only prints what it is offered."""

    def bind_tools(self, tools: Any, **_: Any) -> ShowsItsTools:
        print("Offered:", ", ".join(tool.name for tool in tools))
        return self


team = Team(curator="embed:sentence-transformers/all-MiniLM-L6-v2", decider="hf:google/flan-t5-base")
agent = create_agent(
    ShowsItsTools(messages=iter(["Done."])),
    [StructuredTool.from_function(lambda: "", name=name, description=job) for name, job in JOBS.items()],
    middleware=[TeamToolSelectorMiddleware(team, max_tools=2)],
)
agent.invoke({"messages": [("user", "How many yen do I get for 200 euros?")]})
