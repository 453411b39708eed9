"""The time that each interface adds, at a usual size and at ten times that. Members are instant fakes."""

import asyncio
import csv
import itertools
import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from langchain.agents.middleware import ModelRequest
from langchain_core.decisions import Choice
from langchain_core.messages import HumanMessage
from langchain_core.tools import StructuredTool
from pydantic_ai.models.decision import ChoiceQuestion, DecisionRequest

from curatedecide import Team, read_scores, replay
from curatedecide.data.datasets import load_questions
from curatedecide_langchain import TeamDecisionModel, TeamToolSelectorMiddleware
from curatedecide_langgraph import decision_node, router_node
from curatedecide_pydantic_ai import TeamModel
from evals.common import Instant, command, print_table, seconds

CALLS = 300


def decisions(count: int) -> dict[str, float]:
    """Milliseconds for one call. Each question is new, so that nothing is remembered."""
    team, options = (
        Team(curator=Instant(), decider=Instant()),
        {f"route_{number}": "What it is for" for number in range(count)},
    )
    node, router, middleware = decision_node(team), router_node(team, options), TeamToolSelectorMiddleware(team)
    tools = [StructuredTool.from_function(lambda: "", name=name, description=text) for name, text in options.items()]
    langchain_model, pydantic_model, choice = (
        TeamDecisionModel(team=team),
        TeamModel(team),
        Choice(instructions="Which?", criteria=options),
    )
    questions = (f"Question {number}" for number in itertools.count())

    async def passed_on(request: Any) -> Any:
        return request

    calls: dict[str, Callable[[str], Any]] = {
        "`adecide`": lambda question: team.adecide(question, options),
        "`decision_node`": lambda question: node.ainvoke({"question": question, "options": options}),
        "`router_node`": lambda question: router.ainvoke({"messages": [HumanMessage(question)]}),
        "LangChain middleware": lambda question: middleware.awrap_model_call(
            ModelRequest(model=None, messages=[HumanMessage(question)], tools=tools), passed_on
        ),
        "LangChain decision model": lambda question: langchain_model.ainvoke(
            {"state": question, "questions": {"route": choice}}
        ),
        "Pydantic AI decision model": lambda question: pydantic_model.decide(
            DecisionRequest(state=question, questions={"route": ChoiceQuestion(criteria=options)}), {}
        ),
    }

    async def repeat(call: Callable[[str], Any]) -> None:
        for _ in range(CALLS):
            await call(next(questions))

    times = {"`decide`": seconds(lambda: team.decide(next(questions), options), CALLS)}
    times |= {name: seconds(lambda call=call: asyncio.run(repeat(call)), 3) / CALLS for name, call in calls.items()}
    return {name: 1000 * took for name, took in times.items()}


def write_everywhere(table: pa.Table, stem: Path) -> None:
    pq.write_table(table, stem.with_suffix(".parquet"))
    with stem.with_suffix(".csv").open("w", newline="") as file, stem.with_suffix(".jsonl").open("w") as lines:
        writer = csv.writer(file)
        writer.writerow(table.column_names)
        for row in (row for batch in table.to_batches(10_000) for row in batch.to_pylist()):
            writer.writerow(row.values())
            print(json.dumps(row), file=lines)


def tables(rows: int, folder: Path) -> dict[str, str]:
    generator, count = np.random.default_rng(0), rows // 16
    answers = generator.integers(4, size=count)
    logits = (
        np.linspace(0.5, 2, 16)[:, None, None] * np.eye(4)[answers]
        + generator.normal(size=(count, 4))
        + generator.normal(size=(16, count, 4))
        - 9
    )
    columns = {
        "question_id": np.tile(np.arange(count), 16),
        "model": np.repeat(np.arange(16), count),
        "answer": np.tile(answers, 16),
    }
    write_everywhere(
        pa.table(columns | {"logprobs": pa.FixedSizeListArray.from_arrays(logits.ravel(), 4)}), folder / "scores"
    )
    scores, team = folder / "scores.parquet", folder / "team.toml"
    results = {
        "`advise` command": command("advise", scores, "--out", team),
        "`report` command": command("report", scores, "--out", folder / "report.html"),
    }
    results["`replay`"] = f"{seconds(partial(replay, team, scores)):.2f} s"
    for suffix in ("parquet", "jsonl", "csv"):
        results[f"Reading scores, {suffix}"] = f"{seconds(partial(read_scores, folder / f'scores.{suffix}')):.2f} s"
    return results


def questions(count: int, folder: Path) -> dict[str, str]:
    rows = [
        {
            "question": f"What about {number}? " * 8,
            "a": "one",
            "b": "two",
            "c": "three",
            "d": str(number),
            "answer": "ABCD"[number % 4],
        }
        for number in range(count)
    ]
    write_everywhere(pa.Table.from_pylist(rows), folder / "questions")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for cells in (list(rows[0]), *(list(row.values()) for row in rows)):
        sheet.append(cells)
    book.save(folder / "questions.xlsx")
    samples = (
        {
            "doc_id": number,
            "doc": {"question": row["question"], "choices": list("wxyz")},
            "target": "0",
            "filtered_resps": [["-1.5", "False"]] * 4,
        }
        for number, row in enumerate(rows)
    )
    (folder / "samples.jsonl").write_text("\n".join(map(json.dumps, samples)))
    readers = {
        f"Reading questions, {suffix}": partial(load_questions, folder / f"questions.{suffix}")
        for suffix in ("parquet", "jsonl", "csv", "xlsx")
    }
    readers["Importing a harness log"] = partial(read_scores, folder / "samples.jsonl")
    return {name: f"{seconds(read):.2f} s" for name, read in readers.items()}


def side_by_side(usual: dict[str, Any], large: dict[str, Any], form: str = "{}") -> Iterator[list[str]]:
    return ([name, form.format(usual[name]), form.format(large[name])] for name in usual)


def main() -> None:
    print_table(["One decision", "20 options", "200 options"], side_by_side(decisions(20), decisions(200), "{:.2f} ms"))
    with tempfile.TemporaryDirectory() as name:
        print_table(
            ["16 models", "100,000 rows", "1,000,000 rows"],
            side_by_side(*(tables(rows, Path(name)) for rows in (10**5, 10**6))),
        )
        print_table(
            ["Questions", "10,000", "100,000"],
            side_by_side(*(questions(count, Path(name)) for count in (10**4, 10**5))),
        )


if __name__ == "__main__":
    main()
