"""Routing and tool selection on BANKING77, HWU64 and ToolE. Tune on `--split valid`; the docs give `--split test`."""

import csv
import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from curatedecide import Decision, Embedder, Embeddings, Option, Team, fit, load_scorer, run_sync
from curatedecide.concurrency.streaming import all_or_none
from curatedecide.fitting.fit import DEFAULT_MODELS
from curatedecide.report.text import percent
from curatedecide.runs.selections import ndcg
from evals import routing_peers
from evals.common import arguments, print_table
from evals.conversations import conversations

INTENT_SETS = ("banking77", "hwu64")
MINILM, MPNET, _ = DEFAULT_MODELS
LANGUAGE_MODEL = "hf:google/flan-t5-base"
MAX_ERROR, CORRECTIONS = 0.05, 200


class Remembering(Embedder):
    """Embeds each text once in a whole run. Nothing that is timed uses it."""

    is_local = True

    def __init__(self, inner: Embedder) -> None:
        self.name, self.inner = inner.name, inner
        self.known: dict[tuple[str, str], Any] = {}

    async def embed(self, texts: Sequence[str], kind: Any) -> Embeddings:
        if new := [text for text in texts if (kind, text) not in self.known]:
            vectors = (await self.inner.embed(new, kind)).vectors
            self.known |= {(kind, text): vector for text, vector in zip(new, vectors, strict=True)}
        return Embeddings([self.known[kind, text] for text in texts])

    async def fingerprint(self) -> str:
        return await self.inner.fingerprint()


@cache
def remembering(spec: str) -> Remembering:
    return Remembering(load_scorer(spec).embedder)


class Labelled(NamedTuple):
    texts: list[str]
    labels: list[Any]

    @classmethod
    def read(cls, path: Path, most: int | None = None) -> Labelled:
        with path.open(newline="") as file:
            rows = list(map(json.loads, file) if path.suffix == ".jsonl" else csv.DictReader(file))
        rows = [rows[place] for place in np.random.default_rng(0).permutation(len(rows))[:most]]
        return cls([row["text"] for row in rows], [row["label"] for row in rows])

    def right(self, choices: Sequence[Decision | str]) -> np.ndarray:
        return np.array([getattr(one, "choice", one) for one in choices]) == np.array(self.labels)

    def options(self, descriptions: dict[str, str] | None = None, *, taught: bool = True) -> list[Option]:
        def examples(name: str) -> tuple[str, ...]:
            return tuple(text for text, label in zip(*self, strict=True) if taught and label == name)

        described = descriptions or dict.fromkeys(sorted(set(self.labels)), "")
        return [Option(name, description, examples(name)) for name, description in described.items()]


class Study:
    def __init__(self, folder: Path, split: str, messages: int) -> None:
        self.folder, self.split, self.messages = folder, split, messages

    def file(self, name: str, part: str) -> Path:
        return self.folder / "intents" / f"{name}_{part}.csv"

    def fitted(self, *files: Path, log: Path | None = None, **settings: Any) -> Team:
        return fit(*files, models=list(map(remembering, DEFAULT_MODELS)), **settings).team(log=log)

    def accuracy(self) -> Iterator[list[object]]:
        for name in INTENT_SETS:
            train, test = self.file(name, "train_10"), Labelled.read(self.file(name, self.split))
            started = time.perf_counter()
            advice = fit(train)
            took = time.perf_counter() - started
            team = advice.team({member: remembering(member) for member in advice.recommended.members})
            claimed = f"`fit`, {len(team.members)} members; it expected {percent(advice.recommended.accuracy)}"
            yield [name, claimed, percent(test.right(team.decide_many(test.texts)).mean()), f"{took:.0f}"]

    def peers(self) -> Iterator[list[object]]:
        yield from self.accuracy()
        for name in INTENT_SETS:
            train, test = (Labelled.read(self.file(name, part)) for part in ("train_10", self.split))
            for peer, learn in routing_peers.PEERS.items():
                started = time.perf_counter()
                accuracy = learn(*train)
                took = time.perf_counter() - started
                yield [name, peer, percent(accuracy(*test)), f"{took:.0f}"]

    def _promise(self, name: str, what: str, team: Team) -> list[object]:
        test = Labelled.read(self.file(name, self.split))
        right = test.right(decisions := team.decide_many(test.texts))
        answered = ~np.array([decision.abstained for decision in decisions])
        return [name, what, *map(percent, (right.mean(), answered.mean(), 1 - right[answered].mean()))]

    def abstaining(self) -> Iterator[list[object]]:
        """Staff correct only the mistakes, among validation messages."""
        for name in INTENT_SETS:
            with tempfile.TemporaryDirectory() as folder:
                train, log = self.file(name, "train_10"), Path(folder, "decisions.jsonl")
                yield self._promise(name, "10 examples", self.fitted(train, max_error=MAX_ERROR))
                team, traffic = (
                    self.fitted(train, max_error=MAX_ERROR, log=log),
                    Labelled.read(self.file(name, "valid")),
                )
                pairs = zip(team.decide_many(traffic.texts), traffic.labels, strict=True)
                mistakes = [(decision.id, label) for decision, label in pairs if decision.choice != label][:CORRECTIONS]
                for mistake in mistakes:
                    team.feedback(*mistake)
                refitted = self.fitted(train, log, max_error=MAX_ERROR)
                yield self._promise(name, f"And {len(mistakes)} corrections", refitted)

    def scope(self) -> Iterator[list[object]]:
        team = self.fitted(self.file("banking77", "train_10"))
        inside, outside = (team.decide_many(Labelled.read(self.file(name, self.split)).texts) for name in INTENT_SETS)
        area = roc_auc_score([1] * len(inside) + [0] * len(outside), [one.in_scope for one in (*inside, *outside)])
        yield [f"{area:.3f}", *(percent(np.mean([one.abstained for one in part])) for part in (inside, outside))]

    def talking(self) -> Iterator[list[object]]:
        """HWU64's `general_` intents, such as assent, are follow-ups themselves, so it is also shown without them."""
        for name in INTENT_SETS:
            train, test = self.file(name, "train_10"), Labelled.read(self.file(name, self.split), self.messages)
            names, few = (
                Labelled.read(train).options(taught=False),
                Labelled(*(part[: self.messages // 4] for part in test)),
            )
            teams = {"`fit`": (self.fitted(train), test), "MiniLM, names only": (self._alone(MINILM, names), test)}
            if name == "banking77":
                teams["A default team, names only, on a quarter"] = self._default_team(names), few
            for what, (team, asked) in teams.items():
                kinds = conversations(asked.texts, self.split).values()
                right = np.array([asked.right(team.decide_many([(turns, None) for turns in kind])) for kind in kinds])
                yield [name, what, *map(percent, right.mean(1))]
                if not (is_request := ~np.char.startswith(asked.labels, "general_")).all():
                    yield [f"{name}, less `general_`", what, *map(percent, right[:, is_request].mean(1))]

    def _default_team(self, options: Sequence[Option]) -> Team:
        return Team(curator=remembering(MINILM), decider=LANGUAGE_MODEL, options=options)

    def _alone(self, spec: str, options: Sequence[Option]) -> Team:
        bind = {spec: remembering(spec)} if spec in DEFAULT_MODELS else {}
        return Team(stages=[{"member": spec}], bind=bind, options=options)

    def defaults(self) -> Iterator[list[object]]:
        for name in INTENT_SETS:
            train = Labelled.read(self.file(name, "train_10"))
            test = Labelled.read(self.file(name, self.split), self.messages)
            few = Labelled(*(part[: self.messages // 4] for part in test))
            alone = few.right(self._alone(LANGUAGE_MODEL, train.options(taught=False)).decide_many(few.texts)).mean()
            for taught in (False, True):
                options = train.options(taught=taught)
                teams = (
                    self._alone(MINILM, options),
                    self._default_team(options),
                )
                right = [test.right(team.decide_many(test.texts)).mean() for team in teams]
                yield [name, 10 * taught, *map(percent, (alone, *right))]

    def tools(self) -> Iterator[list[object]]:
        folder = self.folder / "tools"
        described, train = json.loads((folder / "tools.json").read_text()), folder / "one_tool_train_5.csv"
        files = [f"one_tool_{self.split}.csv", *(["two_tools_test.jsonl"] if self.split == "test" else [])]
        bare = Labelled.read(train).options(described, taught=False)
        teams = {
            "Descriptions only: MiniLM and mpnet": Team(
                curator=remembering(MINILM), decider=remembering(MPNET), k=None, options=bare
            ),
            "5 examples a tool: `fit`": self.fitted(train, labels=folder / "tools.json"),
        }
        for what, team in teams.items():
            yield [what, *(f"{_mean_ndcg(team, Labelled.read(folder / file)):.3f}" for file in files)]


def _mean_ndcg(team: Team, requests: Labelled) -> float:
    names, figures = [option.name for option in team.options], []
    for start in range(0, len(requests.texts), 32):
        texts, labels = (part[start : start + 32] for part in requests)
        selections = run_sync(all_or_none([team.aselect(text, timeout=None) for text in texts]))
        for selection, label in zip(selections, labels, strict=True):
            figures.append(ndcg(selection.indices, set(map(names.index, [label] if isinstance(label, str) else label))))
    return float(np.mean(figures))


HEADERS = {
    "peers": ["Set", "Router", "Right, %", "Seconds to fit"],
    "abstaining": ["Set", "Fitted on", "Right, %", "Answered, %", "Wrong among those, %"],
    "scope": ["AUROC", "Abstains on BANKING77, %", "On HWU64, %"],
    "talking": ["Set", "Team", *conversations([], "test")],
    "tools": ["nDCG@5", "One tool", "Two tools"],
    "defaults": ["Set", "Examples", "flan-t5-base, on a quarter", "MiniLM", "A default team"],
}


def main() -> None:
    parser = arguments(__doc__, folder="holds intents/ and tools/")
    parser.add_argument("--split", choices=["valid", "test"], default="valid")
    parser.add_argument("--messages", type=int, default=400, help="for conversations and for a language model")
    parser.add_argument("--only", choices=[*HEADERS, "accuracy"], nargs="+", default=list(HEADERS))
    given = parser.parse_args()
    study = Study(given.folder, given.split, given.messages)
    for part in given.only:
        print_table(HEADERS.get(part, HEADERS["peers"]), getattr(study, part)())


if __name__ == "__main__":
    main()
