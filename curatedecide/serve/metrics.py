"""The server's counts, for Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from curatedecide.team.decision import Decision

SECONDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)


class Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        self.in_flight = Gauge("curatedecide_decisions_in_flight", "Decisions being made", registry=own)
        self._decisions = Counter("curatedecide_decisions", "Decisions made", ["abstained", "degraded"], registry=own)
        self._requests = Histogram(
            "curatedecide_request_seconds", "Time to answer", ["route", "status"], registry=own, buckets=SECONDS
        )

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).observe(seconds)

    def count_decision(self, decision: Decision) -> None:
        self._decisions.labels(str(decision.abstained).lower(), str(decision.degraded).lower()).inc()
