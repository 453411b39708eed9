"""The routes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp

from curatedecide.serve import native, openai_decisions, systemone
from curatedecide.serve.desk import Desk
from curatedecide.serve.guard import Access, Guard
from curatedecide.serve.mcp_tools import mcp_endpoint
from curatedecide.serve.refusals import MCP_PATH, OPENAI_PATH, RefusalError, as_response


async def _refuse(request: Request, error: Exception) -> Response:
    """A validation error's own report would repeat the request's values."""
    if isinstance(error, RequestValidationError):
        first = max(error.errors(), key=lambda one: len(one["loc"]))
        error = RefusalError(422, f"{'.'.join(map(str, first['loc'][1:]))}: {first['msg']}", tuple(first["loc"]))
    headers = error.headers if isinstance(error, HTTPException) else None
    refusal = RefusalError(error.status_code, error.detail) if isinstance(error, HTTPException) else error
    assert isinstance(refusal, RefusalError)
    response = refusal.response(request.scope["path"])
    response.headers.update(headers or {})
    return response


def build_app(desk: Desk, access: Access) -> ASGIApp:
    tools, started = mcp_endpoint(desk), datetime.now(UTC)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with tools.run():
            yield

    app = FastAPI(
        title="curatedecide", version=version("curatedecide"), lifespan=lifespan, redoc_url=None, redirect_slashes=False
    )
    for kind in (RefusalError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _refuse)

    @app.post("/v1/systemone")
    async def system_one(request: systemone.SystemOneRequest) -> Response:
        """Yes/no, choice and score questions, for typesafe-sdk and its kin."""
        return as_response(await systemone.answer(desk, request))

    @app.post(OPENAI_PATH)
    async def decisions(request: openai_decisions.DecisionsRequest) -> Response:
        """The same, for OpenAI's clients."""
        return as_response(await openai_decisions.answer(desk, request))

    @app.post("/v1/decide")
    async def decide(request: native.DecideRequest) -> native.Decided:
        """One question, as `Team.decide` takes it."""
        return await native.decide(desk, request)

    @app.post("/v1/feedback", status_code=204)
    async def feedback(request: native.Feedback) -> None:
        """Put a decision's right answer into the log, for `fit`."""
        desk.feedback(request.id, request.answer)

    @app.get("/v1/models")
    async def models() -> Response:
        """The one team, in both protocols' shapes."""
        card = {"name": desk.name, "description": "A curatedecide team.", "release_date": str(started.date())}
        entry = {"id": desk.name, "object": "model", "created": int(started.timestamp()), "owned_by": "curatedecide"}
        return as_response({"models": [card], "object": "list", "data": [entry]})

    @app.get("/health")
    async def health() -> dict[str, str]:
        """The server listens only once its members are loaded."""
        return {"status": "ok"}

    @app.get("/metrics")
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(desk.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    # With no session there is nothing to stream to a GET, which would only hold up a stop.
    app.router.routes.append(Route(MCP_PATH, StreamableHTTPASGIApp(tools), methods=["POST"]))
    return Guard(app, access, desk, {route.path for route in app.routes if isinstance(route, Route)})
