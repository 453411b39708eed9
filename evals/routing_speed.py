"""A fitted router's speed beside sentence-transformers' `encode` alone, `fit` beside SetFit, and what 8 bits cost."""

import asyncio
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from langgraph.graph import START, MessagesState, StateGraph
from sentence_transformers import SentenceTransformer

from curatedecide import Team, fit, load_scorer
from curatedecide.fitting.fit import DEFAULT_MODELS
from curatedecide.report.text import percent
from curatedecide_langgraph import router_node
from evals import routing_peers
from evals.common import arguments, mean_points, print_table, seconds
from evals.routing import INTENT_SETS, MINILM, Labelled, Remembering

ROUNDS, ONE_BY_ONE, IN_BULK = 5, 60, 2_000


def interleaved(ways: dict[str, Callable[[], object]], rounds: int = ROUNDS) -> dict[str, float]:
    """Each way's median seconds. They take turns, so that a slow spell of the machine falls on all."""
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            # torch's and NumPy's threads spin for a while after their work, which must not count against the next.
            time.sleep(0.3)
            times[name].append(seconds(way))
    return {name: statistics.median(own) for name, own in times.items()}


class Race:
    def __init__(self, folder: Path) -> None:
        self.folder, self.peer = folder, SentenceTransformer(routing_peers.MINILM, device="cpu")
        self.texts = Labelled.read(self.file("banking77", "test")).texts

    def file(self, name: str, part: str) -> Path:
        return self.folder / "intents" / f"{name}_{part}.csv"

    def router(self, file: Path | None = None, **backend: object) -> Team:
        team = fit(file or self.file("banking77", "train_10"), models=[MINILM], backend=backend).team()
        team.decide("Hello")
        return team

    def one(self) -> Iterator[list[str]]:
        team, large = self.router(), self.router(self.folder / "banking77" / "train.csv")
        exact, node = self.router(dtype="float32"), router_node(team)
        builder = StateGraph(MessagesState).add_node("route", node).add_edge(START, "route")
        for option in team.options:
            builder.add_node(option.name, lambda _: None)
        graph = builder.compile()

        async def awaited(texts: list[str]) -> None:
            for text in texts:
                await team.adecide(text)

        def each(call: Callable[[str], object]) -> Callable[[list[str]], object]:
            return lambda texts: list(map(call, texts))

        ways = {
            "`decide`": each(team.decide),
            "`adecide`": lambda texts: asyncio.run(awaited(texts)),
            "`router_node`": each(lambda text: node.invoke({"messages": [("user", text)]})),
            "A whole graph with that node": each(lambda text: graph.invoke({"messages": [text]})),
            "`select`": each(team.select),
            "`decide`, in float32": each(exact.decide),
            "`decide`, fitted on 10,003 examples": each(large.decide),
        }
        inputs = {
            "BANKING77": (self.texts[:ONE_BY_ONE], ways),
            "HWU64, which is shorter": (Labelled.read(self.file("hwu64", "test"), ONE_BY_ONE).texts, ["`decide`"]),
            "Ten messages joined": ([" ".join(self.texts[start:200:20]) for start in range(20)], ["`decide`"]),
        }
        for what, (texts, names) in inputs.items():
            calls = {"peer": each(self.peer.encode)} | {name: ways[name] for name in names}
            times = interleaved({name: partial(call, texts) for name, call in calls.items()})
            for name in names:
                ours, theirs = (1000 * times[one] / len(texts) for one in (name, "peer"))
                yield [name, what, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}"]

    def bulk(self) -> Iterator[list[object]]:
        texts, team, exact = self.texts[:IN_BULK], self.router(), self.router(dtype="float32")
        encode, embedder = self.peer.encode, team.scorers[MINILM].embedder
        sizes = interleaved({str(size): partial(encode, texts[:512], batch_size=size) for size in (16, 32, 64, 128)}, 2)
        size = int(min(sizes, key=sizes.__getitem__))
        ways = {
            "`decide_many`": partial(team.decide_many, texts),
            "`decide_many`, in float32": partial(exact.decide_many, texts),
            "Only its embedding": lambda: asyncio.run(embedder.embed(texts, "query")),
        }
        times = interleaved({"peer": partial(encode, texts, batch_size=size)} | ways, 3)
        for name in ways:
            ours, theirs = (len(texts) / times[one] for one in (name, "peer"))
            yield [name, f"{ours:.0f}", f"{theirs:.0f}, batch {size}", f"{ours / theirs:.2f}"]

    def fitting(self) -> Iterator[list[str]]:
        """Each is timed from the model's name to a router, loading included."""
        train, test = self.file("banking77", "train_10"), Labelled.read(self.file("banking77", "test"))
        started = time.perf_counter()
        team = self.router()
        ours = time.perf_counter() - started
        yield ["`fit`, on MiniLM", percent(test.right(team.decide_many(test.texts)).mean()), f"{ours:.1f}", ""]
        started = time.perf_counter()
        accuracy = routing_peers.setfit(*Labelled.read(train))
        theirs = time.perf_counter() - started
        yield [routing_peers.SETFIT, percent(accuracy(*test)), f"{theirs:.0f}", f"{theirs / ours:.0f}"]

    def precision(self) -> Iterator[list[str]]:
        """Over both sets' validation and test messages."""
        teams = {spec.rpartition("/")[2]: [spec] for spec in DEFAULT_MODELS} | {"`fit`'s default": DEFAULT_MODELS}
        right: dict[tuple[str, bool], list[bool]] = {}
        for int8 in (False, True):
            models = {spec: Remembering(load_scorer(spec, {"int8": int8}).embedder) for spec in DEFAULT_MODELS}
            for name in INTENT_SETS:
                for what, specs in teams.items():
                    team = fit(self.file(name, "train_10"), models=[models[spec] for spec in specs]).team()
                    for asked in (Labelled.read(self.file(name, part)) for part in ("valid", "test")):
                        right.setdefault((what, int8), []).extend(asked.right(team.decide_many(asked.texts)))
        for what in teams:
            exact, coarse = (np.array(right[what, int8], float) for int8 in (False, True))
            yield [what, f"{100 * exact.mean():.2f}", f"{100 * coarse.mean():.2f}", mean_points(coarse - exact)]


HEADERS = {
    "one": ["One decision", "Messages", "Ours, ms", "`encode` alone", "Times"],
    "bulk": ["In bulk", "Ours, a second", "`encode` alone", "Times"],
    "fitting": ["BANKING77, 10 examples", "Right, %", "Seconds", "Times as long"],
    "precision": ["Right, %", "float32", "8 bits", "Difference, points"],
}


def main() -> None:
    parser = arguments(__doc__, folder="holds intents/ and banking77/")
    parser.add_argument("--only", choices=list(HEADERS), nargs="+", default=list(HEADERS))
    given = parser.parse_args()
    race = Race(given.folder)
    for part in given.only:
        print_table(HEADERS[part], getattr(race, part)())


if __name__ == "__main__":
    main()
