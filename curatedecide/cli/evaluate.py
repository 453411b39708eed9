import gc
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from curatedecide.cli.eval_flags import (
    ColumnFlags,
    PaperFlags,
    PromptFlags,
    RunFlags,
    SampleFlags,
    StoreFlags,
    WritingFlags,
)
from curatedecide.cli.shared import (
    Backend,
    Bind,
    Json,
    finish,
    named_values,
    working,
)
from curatedecide.report.layout import Table

if TYPE_CHECKING:
    from curatedecide import Evaluation
    from curatedecide.runs.reading import Reading

LONGEST_EXAMPLE = 3_000
# A run keeps every reply, and at Python's own threshold the collector goes through them all again and again.
OBJECTS_BETWEEN_COLLECTIONS = 50_000


def command(
    *,
    model: Annotated[list[str] | None, Option(metavar="SPEC", help="Repeat it for each model.")] = None,
    data: Annotated[str, Option(help="mmlu, mmlu-pro, hub:OWNER/NAME[/CONFIG][@SPLIT], a file or a folder.")] = "mmlu",
    team: Annotated[Path | None, Option(metavar="FILE", help="A team file to run.")] = None,
    bind: Bind = None,
    backend: Backend = None,
    sample: SampleFlags,
    columns: ColumnFlags,
    prompting: PromptFlags,
    writing: WritingFlags,
    paper: PaperFlags,
    run: RunFlags,
    storing: StoreFlags,
    as_json: Json = False,
) -> None:
    """Score models on questions, labelled or not, and run each pair beside its exact prediction."""
    from curatedecide import evaluate
    from curatedecide.cli.progress import showing_progress
    from curatedecide.report.terminal import show

    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    stream = sys.stderr if as_json else sys.stdout
    try:
        with working(), showing_progress() as progress:
            result = evaluate(
                model or [],
                data,
                team=team,
                bind=named_values("--bind", bind),
                backend=named_values("--backend", backend),
                store=storing.setting,
                progress=progress,
                on_read=lambda read: show(_describe_reading(read), stream),
                **vars(sample) | vars(columns) | vars(prompting) | vars(writing) | vars(paper) | vars(run),
            )
    except KeyboardInterrupt:
        typer.echo(
            "Stopped." if storing.no_store else "Stopped. Finished calls are stored, and the same command resumes.",
            err=True,
        )
        raise typer.Exit(130) from None
    finish(result, as_json, lambda: _describe(result))


def _describe_reading(read: Reading) -> Iterator[str]:
    among = f" of {read.available:,}" if read.available != read.questions else ""
    options = " to ".join(f"{count:,}" for count in sorted({read.fewest_options, read.most_options}))
    each = f"{options} options each" if read.most_options else "no options: the models write their answers"
    yield f"Read {read.questions:,}{among} questions, with {each}."
    yield "Columns used: " + "; ".join(f"{', '.join(names)} as {role}" for role, names in read.columns.items())
    yield f"Columns not used: {', '.join(read.unused_columns) or 'none'}"
    yield from (f"Note: {note}" for note in read.notes)
    example, half = read.example, LONGEST_EXAMPLE // 2
    if len(example) > LONGEST_EXAMPLE:
        example = f"{example[:half]} [{len(example) - 2 * half:,} more characters] {example[-half:]}"
    answer = f", whose answer is {read.example_answer!r}" if read.example_answer else ""
    yield f"\nOne question as a language model will see it{answer}:\n"
    yield textwrap.indent(example, "    ") + "\n"


def _describe(result: Evaluation) -> Iterator[str | Table]:
    from curatedecide.report import summaries, text

    names = text.short_names([model.model for model in result.models])
    if result.planned is not None:
        rows = [
            [one.model, f"{one.calls:,}", f"{one.stored:,}", text.number(one.estimated_cost, ".3g")]
            for one in result.planned
        ]
        caption = (
            "Calls are an upper limit, unless a remote model no longer gives its stored scores. Costs assume four "
            "characters a token; give --costs for a model with none."
        )
        yield Table(
            f"Dry run on {result.questions:,} questions",
            ["Model", "Calls", "Stored", "Cost"],
            rows,
            1,
            caption,
        )
    else:
        yield from summaries.of_evaluation(result)
        yield (
            f"\n{result.questions + result.unlabelled or result.read.questions:,} questions, {result.calls:,} new calls"
            + (f", {result.checks:,} more to check stored scores" if result.checks else "")
            + (f", {result.spent:.4g} spent" if result.spent else "")
        )
        yield from [text.models_table(result.models)] if result.models else []
        yield from text.team_tables(result.teams, names)
        if result.abstention:
            yield Table(
                "The team file, when it may abstain", ["", "Value [95%]"], text.abstention_rows(result.abstention)
            )
        if result.selections:
            rows = [
                [
                    " → ".join(one.members),
                    text.number(one.ndcg, ".3f"),
                    text.percent(one.recall),
                    text.percent(one.all_found),
                ]
                for one in result.selections
            ]
            title = f"The best five, on {result.selections[0].questions:,} questions that need several options"
            yield Table(title, ["Team", "nDCG", "Right options found, %", "All found, %"], rows)
    yield ""
    for model, count in Counter(failure.model for failure in result.failures).items():
        first = next(failure for failure in result.failures if failure.model == model)
        yield (
            f"{count:,} calls failed for {model}, and the same command retries them. The first, "
            f"{first.question_id}: {first.error}"
        )
    yield from (f"Note: {note}" for note in result.notes if note not in result.read.notes)
    if result.out:
        yield f"Wrote {result.out}."
    if paper := text.paper_tables(result.teams, names):
        yield summaries.PAPERS
        yield from [text.sampling_table(result.models), *paper]
