"""Each command on many messages and intents, with three members that answer at once.

The members reach the commands as `instant:SKILL`, through a plugin's entry point on a temporary path.
"""

import csv
import json
import os
import tempfile
from pathlib import Path
from zlib import crc32

import numpy as np

from curatedecide import BackendSettings, Request, Scorer, Scores
from evals.common import arguments, command, print_table

SKILLS = (3.5, 4.0, 4.5)
EXAMPLES = 10
SHARPNESS, REASKING_NOISE = 1.5, 0.3
NOISE = np.random.default_rng(0).normal(size=1 << 18).tolist()
NUMBERS = {f"intent_{number}": number for number in range(1_000)}


def place_in_noise(seed: str) -> int:
    return crc32(seed.encode()) % (len(NOISE) - len(NUMBERS))


class Skilled(Scorer):
    """The right intent leads by `skill`. Half of the noise is shared by all members, and a shortlist adds more."""

    def __init__(self, skill: str, settings: BackendSettings) -> None:
        self.name, self.skill, self.settings = f"instant:{skill}", float(skill), settings

    async def score(self, request: Request) -> Scores:
        message, shown = request.question, [NUMBERS[option.name] for option in request.options]
        shared, own, again = map(place_in_noise, (message, self.name + message, f"{sum(shown)}{message}{self.name}"))
        logits = [NOISE[shared + one] + NOISE[own + one] + REASKING_NOISE * NOISE[again + one] for one in shown]
        if (answer := int(message.rpartition(" ")[2])) in shown:
            logits[shown.index(answer)] += self.skill
        return Scores([SHARPNESS * logit for logit in logits])

    async def fingerprint(self) -> str:
        return self.name


def write_inputs(folder: Path, count: int, intents: int) -> None:
    generator, names = np.random.default_rng(0), [f"intent_{number}" for number in range(intents)]
    answers = generator.permutation(count) % intents
    texts = [f"Hello, my order {number} has gone wrong, on topic {answer}" for number, answer in enumerate(answers)]
    with (folder / "messages.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *zip(texts, [names[one] for one in answers], strict=True)])
    with (folder / "unlabelled.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text",), *zip(texts, strict=True)])
    (folder / "labels.txt").write_text("\n".join(names))
    examples = [
        {"name": name, "examples": [f"Could you help with request {one} about {name}?" for one in range(EXAMPLES)]}
        for name in names
    ]
    (folder / "examples.json").write_text(json.dumps(examples))
    (plugin := folder / "instant-0.dist-info").mkdir()
    (plugin / "METADATA").write_text("Name: instant\nVersion: 0\n")
    (plugin / "entry_points.txt").write_text("[curatedecide.scorers]\ninstant = evals.many_intents:Skilled\n")


def commands(folder: Path) -> dict[str, list[object]]:
    """By name. Later ones read what earlier ones wrote."""

    def evaluation(run: str, data: str = "messages.csv", models: int = len(SKILLS)) -> list[object]:
        members = [f"--model=instant:{skill}" for skill in SKILLS[:models]]
        return ["eval", *members, "--data", folder / data, "--store", folder / f"{run}-store", "--out", folder / run]

    run, taught, team, page = folder / "run", folder / "taught", folder / "team.toml", folder / "report.html"
    return {
        "eval": evaluation("run"),
        "eval again": evaluation("run"),
        "advise": ["advise", run, "--out", team],
        "report": ["report", run, "--out", page],
        "replay": ["replay", team, run],
        "eval one model": evaluation("one", models=1),
        "eval examples": [*evaluation("taught"), "--labels", folder / "examples.json"],
        "advise examples": ["advise", taught],
        "report examples": ["report", taught, "--out", page],
        "eval unlabelled": [*evaluation("unlabelled", "unlabelled.csv"), "--labels", folder / "labels.txt"],
        "label": ["label", folder / "unlabelled", "--count", 250, "--out", folder / "sheet.csv"],
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--messages", type=int, default=5_000)
    parser.add_argument("--intents", type=int, default=150)
    parser.add_argument("--only", nargs="+", choices=list(commands(Path())), help="rows to run; by default all")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_inputs(Path(name), given.messages, given.intents)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [name, os.environ.get("PYTHONPATH")]))
        chosen = {row: line for row, line in commands(Path(name)).items() if not given.only or row in given.only}
        print_table(
            [f"{given.messages:,} messages, {given.intents} intents", "The whole command"],
            ([row, command(*line)] for row, line in chosen.items()),
        )


if __name__ == "__main__":
    main()
