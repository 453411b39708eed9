"""A decision as the state and the stream hold it."""

from dataclasses import asdict
from typing import Any

from curatedecide import Decision, Usage
from curatedecide_langgraph.state import stream_writer


def no_decision() -> dict[str, Any]:
    """For a turn with no text. Its choice is null, so that no later node acts on a guess."""
    nothing: dict[str, Any] = dict.fromkeys(Decision.model_fields)
    nothing |= {"shortlist": [], "shortlist_indices": [], "replies": []}
    return nothing | {"usage": asdict(Usage()), "latency": 0.0, "degraded": False, "abstained": True}


def to_record(decision: Decision) -> dict[str, Any]:
    """If no member could read the question, the choice is null, as for a turn with no text."""
    record = decision.model_dump()
    if decision.is_unanswered:
        return no_decision() | {name: record[name] for name in ("id", "replies", "latency", "degraded")}
    return record


def announce_decision(record: dict[str, Any]) -> dict[str, Any]:
    stream_writer()({"event": "decision", "decision": record})
    return record
