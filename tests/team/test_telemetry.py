import logging

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as names
from opentelemetry.semconv._incubating.metrics import gen_ai_metrics

from curatedecide import FakeScorer, Team
from curatedecide.members.telemetry import CAPTURE_VARIABLE
from tests.helpers import FRUIT

exporter, reader = InMemorySpanExporter(), InMemoryMetricReader()


@pytest.fixture(scope="module", autouse=True)
def sdk():
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    metrics.set_meter_provider(MeterProvider([reader]))
    yield
    exporter.shutdown()


def spans(team):
    exporter.clear()
    return team.decide("a private question", FRUIT), exporter.get_finished_spans()


def test_spans_and_metrics_follow_the_conventions(server):
    team = Team(
        curator=f"vllm:small@{server.url}",
        decider=f"vllm:large@{server.url}",
        backend={"input_price": 2, "output_price": 10},
    )
    decision, (curator, decider, whole) = spans(team)
    assert (curator.name, decider.name, curator.parent.span_id) == ("chat small", "chat large", whole.context.span_id)
    assert (decider.attributes[names.GEN_AI_PROVIDER_NAME], decider.attributes[names.GEN_AI_REQUEST_MODEL]) == (
        "vllm",
        "large",
    )
    assert (
        sum(span.attributes[names.GEN_AI_USAGE_INPUT_TOKENS] for span in (curator, decider))
        == decision.usage.input_tokens
    )
    assert decision.usage.cost == pytest.approx((2 * decision.usage.input_tokens + 10 * 2) / 1e6)
    recorded = {
        metric.name for scope in reader.get_metrics_data().resource_metrics[0].scope_metrics for metric in scope.metrics
    }
    assert {gen_ai_metrics.GEN_AI_CLIENT_TOKEN_USAGE, gen_ai_metrics.GEN_AI_CLIENT_OPERATION_DURATION} <= recorded


def test_histograms_have_the_conventions_buckets():
    spans(Team(curator=FakeScorer(), decider=FakeScorer()))
    bounds = {
        metric.name: list(metric.data.data_points[0].explicit_bounds)
        for scope in reader.get_metrics_data().resource_metrics[0].scope_metrics
        for metric in scope.metrics
    }
    seconds = [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92]
    assert bounds["gen_ai.client.operation.duration"] == bounds["curatedecide.decision.duration"] == seconds
    tokens = [1, 4, 16, 64, 256, 1024, 4096, 16384, 65536, 262144, 1048576, 4194304, 16777216, 67108864]
    assert bounds["gen_ai.client.token.usage"] == tokens


def test_prompts_stay_out_unless_asked_for(monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "curatedecide")
    team = Team(
        curator=FakeScorer(error=ValueError("cannot read a private question")), decider=FakeScorer(), fallback=True
    )
    _, recorded = spans(team)
    assert recorded[0].attributes["error.type"] == "MemberError"
    assert "other members will answer" in caplog.text
    assert "private" not in caplog.text + "".join(span.to_json() for span in recorded)
    monkeypatch.setenv(CAPTURE_VARIABLE, "true")
    assert "private" in spans(team)[1][0].attributes[names.GEN_AI_INPUT_MESSAGES]
