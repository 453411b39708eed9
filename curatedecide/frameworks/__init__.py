"""The public toolkit for framework adapters: what more than one of them needs, with no framework imported."""

from curatedecide.frameworks.conversation import recent
from curatedecide.frameworks.states import as_text, parse_state
from curatedecide.frameworks.tools import ToolSelector
from curatedecide.frameworks.typed_questions import answer_questions

__all__ = ["ToolSelector", "answer_questions", "as_text", "parse_state", "recent"]
