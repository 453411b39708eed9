"""Errors, each in the shape that its protocol's clients expect."""

import logging
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response

from curatedecide.errors import (
    CurateDecideError,
    DeadlineError,
    InputError,
    LimitError,
    OverloadedError,
    PromptTooLongError,
    UnreadableTextError,
)
from curatedecide.members.own_options import OtherOptionsError

logger = logging.getLogger("curatedecide")

OPENAI_PATH, MCP_PATH = "/v1/decisions", "/mcp"
_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found", 429: "rate_limit_error"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
# JSON-RPC's codes for an invalid request and for a server's own error.
_INVALID_REQUEST, _SERVER_ERROR = -32600, -32000


class RefusalError(Exception):
    """`place` is where in the request a value is wrong."""

    def __init__(self, status: int, message: str, place: tuple[str | int, ...] = ("body",)) -> None:
        super().__init__(message)
        self.status, self.message, self.place = status, message, place

    def response(self, path: str) -> Response:
        status, kind = (
            self.status,
            _TYPES.get(self.status, "api_error" if self.status >= 500 else "invalid_request_error"),
        )
        body: dict[str, Any] = {"detail": {"error_type": kind, "message": self.message}}
        if path == OPENAI_PATH:
            status, where = 400 if status == 422 else status, ".".join(map(str, self.place[1:])) or None
            body = {"error": {"message": self.message, "type": kind, "param": where, "code": None}}
        elif path == MCP_PATH:
            status, code = 400 if status == 422 else status, _SERVER_ERROR if status == 429 else _INVALID_REQUEST
            body = {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": self.message}}
        elif status == 422:
            body = {"detail": [{"loc": self.place, "msg": self.message, "type": "value_error"}]}
        return as_response(body, status, _HEADERS.get(status))


def as_response(body: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(body), status, headers, "application/json")


def refusal_for(error: CurateDecideError) -> RefusalError:
    """A member's error names servers and files, so it goes to the log, and the caller gets only its kind."""
    if isinstance(error, OverloadedError):
        return RefusalError(429, "the team is too busy to answer in time; try again")
    if isinstance(error, PromptTooLongError | LimitError):
        return RefusalError(
            413, str(error) if isinstance(error, LimitError) else "the question is too long for the team"
        )
    if isinstance(error, UnreadableTextError):
        return RefusalError(422, "the team cannot read the script of these options")
    if isinstance(error, InputError | OtherOptionsError):
        return RefusalError(422, str(error))
    logger.error("%s", error)
    return RefusalError(
        504 if isinstance(error, DeadlineError) else 502, f"the team could not answer: {type(error).__name__}"
    )
