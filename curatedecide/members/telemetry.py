"""OpenTelemetry spans and metrics, after its GenAI conventions. Nothing is sent unless the program sets up an SDK."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from opentelemetry import metrics, trace

from curatedecide.members.request import Request
from curatedecide.members.usage import Usage

CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

_tracer, _meter = trace.get_tracer("curatedecide"), metrics.get_meter("curatedecide")
# The conventions' bucket boundaries. The SDK's own are for milliseconds, and put all calls under 5 s together.
_SECONDS, _TOKENS = [0.01 * 2**power for power in range(14)], [4**power for power in range(14)]
_tokens, _duration, _decisions = (
    _meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=boundaries)
    for name, unit, description, boundaries in (
        ("gen_ai.client.token.usage", "{token}", "Tokens used by a member's call", _TOKENS),
        ("gen_ai.client.operation.duration", "s", "Time taken by a member's call", _SECONDS),
        ("curatedecide.decision.duration", "s", "Time taken by a decision", _SECONDS),
    )
)
UNTRACED = nullcontext()


def _is_placeholder(provider: type) -> bool:
    return provider.__module__.startswith(("opentelemetry.trace", "opentelemetry.metrics"))


class Operation:
    """One span with its duration metric. An error is recorded by type alone: its text may quote the prompt."""

    def __init__(
        self, name: str, kind: trace.SpanKind, duration: metrics.Histogram, attributes: dict[str, str]
    ) -> None:
        self._name, self._kind, self._duration, self._attributes = name, kind, duration, attributes
        self._inputs, self._outputs = ({**attributes, "gen_ai.token.type": way} for way in ("input", "output"))

    def running(self, request: Request) -> AbstractContextManager[trace.Span | None]:
        """None if nothing is listening, since even spans that go nowhere cost a twentieth of a decision."""
        providers = type(trace.get_tracer_provider()), type(metrics.get_meter_provider())
        return UNTRACED if all(map(_is_placeholder, providers)) else self._recording(request)

    @contextmanager
    def _recording(self, request: Request) -> Iterator[trace.Span]:
        started, attributes = time.perf_counter(), self._attributes
        span = _tracer.start_span(self._name, kind=self._kind, attributes=attributes)
        try:
            if not span.is_recording():
                yield span
                return
            span.set_attribute("curatedecide.options", len(request.options))
            if os.environ.get(CAPTURE_VARIABLE, "").lower() in ("true", "span_only", "span_and_event"):
                span.set_attribute("gen_ai.input.messages", _messages(request))
            with trace.use_span(span, record_exception=False, set_status_on_exception=False):
                yield span
        except BaseException as error:
            attributes = {**attributes, "error.type": type(error).__name__}
            span.set_attributes(attributes)
            span.set_status(trace.StatusCode.ERROR)
            raise
        finally:
            span.end()
            self._duration.record(time.perf_counter() - started, attributes)

    def count(self, span: trace.Span, usage: Usage) -> None:
        span.set_attributes(
            {"gen_ai.usage.input_tokens": usage.input_tokens, "gen_ai.usage.output_tokens": usage.output_tokens}
        )
        _tokens.record(usage.input_tokens, self._inputs)
        _tokens.record(usage.output_tokens, self._outputs)


DECISION = Operation(
    "invoke_workflow curatedecide",
    trace.SpanKind.INTERNAL,
    _decisions,
    {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": "curatedecide"},
)


def member_call(name: str) -> Operation:
    scheme, colon, target = name.partition(":")
    provider, model = (scheme, target.partition("@")[0]) if colon else ("custom", name)
    if scheme.startswith("litellm") and "/" in model:
        provider, _, model = model.partition("/")
    operation = "embeddings" if scheme.endswith("embed") else "chat"
    attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model,
    }
    return Operation(f"{operation} {model}", trace.SpanKind.CLIENT, _duration, attributes)


def _messages(request: Request) -> str:
    asked = "\n".join([request.question, *(option.text for option in request.options)])
    turns = [*request.history, ("user", asked)]
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in turns])
