"""The flags of `eval`. Each field is the keyword of the same name in `evaluate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from curatedecide.cli.shared import Costs, PaperK, PaperTemperature
from curatedecide.errors import ConfigError


@dataclass
class SampleFlags:
    subjects: Annotated[str | None, Option(metavar="A,B", help="Subjects, or MMLU's categories.")] = None
    limit: Annotated[int | None, Option(help="A seeded sample of this many questions.")] = None
    seed: Annotated[int, Option(help="Fixes the sample and the teams' draws.")] = 0
    shard: Annotated[str, Option(metavar="I/N", help="Run the Ith of N parts.")] = "1/1"


@dataclass
class ColumnFlags:
    question_column: Annotated[str | None, Option(help="Where its name does not tell.")] = None
    answer_column: Annotated[str | None, Option(help="Where its name does not tell; or none.")] = None
    context_column: Annotated[
        list[str] | None, Option(help="A column to show before the question, such as a passage; or none.")
    ] = None
    answer_format: Annotated[str | None, Option(help="letter, index0, index1, text, or for eval, written.")] = None
    labels: Annotated[Path | None, Option(metavar="FILE", help="The label set: a name to a line, or JSON.")] = None


@dataclass
class PromptFlags:
    shots: Annotated[int | None, Option(help="Worked examples in each prompt.")] = None
    prompt: Annotated[str | None, Option(help="chat (the default), or plain: lm-evaluation-harness's.")] = None
    instruction: Annotated[str | None, Option(help="What to ask about each text.")] = None
    rotations: Annotated[int | None, Option(help="Average over this many rotations of the options.")] = None
    dtype: Annotated[str | None, Option(help="float32, bfloat16 or float16.")] = None


@dataclass
class WritingFlags:
    samples: Annotated[int, Option(help="Have each model write this many answers to a question.")] = 1
    same_answer: Annotated[str | None, Option(help="exact (the default); loose, for prose; or verbatim, for code.")] = (
        None
    )


@dataclass
class PaperFlags:
    k: PaperK = 3
    temperature: PaperTemperature = 0.5
    decider_sees: Annotated[str, Option(help="shortlist or all, in the paper's team.")] = "shortlist"
    shortlists: Annotated[str, Option(help="all: score each one where there are 10 or fewer; or drawn.")] = "all"


@dataclass
class RunFlags:
    out: Annotated[Path, Option(metavar="DIR", help="{run} stands for a digest of the run.")] = Path("runs/{run}")
    costs: Costs = None
    max_cost: Annotated[float | None, Option(help="Stop before spending more than this.")] = None
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the calls and estimate their cost.")] = False


@dataclass
class StoreFlags:
    store: Annotated[Path | None, Option(metavar="DIR", help="By default, in your cache folder.")] = None
    no_store: Annotated[bool, Option("--no-store", help="Neither read nor keep stored scores.")] = False

    @property
    def setting(self) -> Path | bool:
        if self.store and self.no_store:
            raise ConfigError("give --store or --no-store, not both")
        return self.store or not self.no_store
