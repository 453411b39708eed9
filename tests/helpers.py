import csv
import json
import subprocess
import sys

import numpy as np

from curatedecide import Option, Request, Scorer, Scores, ScoreTable

FRUIT = ["apple", "pear", "plum", "fig", "lime", "date", "kiwi"]


def request(question="Which is 'plum'?", options=FRUIT[:4], **fields):
    return Request(question, tuple(map(Option, options)), **fields)


def synthetic(skills, questions=400, options=4, seed=0, shared_noise=0.0, rounded=False):
    """Models that see the answer through noise: their own, and some that they share."""
    generator = np.random.default_rng(seed)
    answers = generator.integers(options, size=questions)
    common = shared_noise * generator.normal(size=(questions, options))
    scores = {
        name: skill * np.eye(options)[answers] + common + generator.normal(size=common.shape)
        for name, skill in skills.items()
    }
    return ScoreTable.from_arrays(
        {name: values.round() if rounded else values for name, values in scores.items()}, answers
    )


class TableScorer(Scorer):
    """Plays one model of a table live. The question is a row's number, and each option's name its index."""

    def __init__(self, table, name):
        self.name, self.rows, self.asked = name, table.scores(name), []
        self.picks_only = name in table.pickers

    async def score(self, request):
        self.asked.append(int(request.question))
        values = [self.rows[int(request.question), int(option.name)] for option in request.options]
        return Scores(pick=int(np.argmax(values))) if self.picks_only else Scores(values)

    async def fingerprint(self):
        return self.name


def write_questions(path, count=30, options=4):
    """Questions that the stand-in server can answer, since most quote their answer."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["question", "options", "answer", "subject"])
        for number in range(count):
            names = [f"thing {number}-{place}" for place in range(options)]
            answer = names[number * 7 % options]
            writer.writerow(
                [
                    f"Which is '{answer}'?" if number % 3 else f"Guess {number}",
                    json.dumps(names),
                    answer,
                    f"topic {number % 2}",
                ]
            )
    return path


def cli(*arguments, cwd=None, **options):
    command = [sys.executable, "-m", "curatedecide", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=240, check=False, **options)


def cli_json(*arguments, **options):
    done = cli(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
