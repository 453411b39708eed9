"""Made-up messages whose words give their label away, most of the time, and an embedder that counts words."""

import csv
import random

from curatedecide import Embedder, Embeddings
from evals.stand_in import word_counts

DESKS = ["billing", "delivery", "faults", "returns", "account", "offers"]


class Words(Embedder):
    is_local = True

    def __init__(self, name="words", weights=""):
        self.name, self.weights, self.seen = name, weights, []

    async def embed(self, texts, kind):
        self.seen += texts
        return Embeddings([word_counts(text, self.weights) for text in texts])

    async def fingerprint(self):
        return self.weights


def messages(count, seed=0, noise=0.5):
    draw = random.Random(seed)

    def word(desk):
        return f"{draw.choice(DESKS) if draw.random() < noise else desk}{draw.randrange(8)}"

    return [(" ".join(word(desk) for _ in range(6)), desk) for desk in (DESKS * count)[:count]]


def off_topic(count, seed=0):
    draw = random.Random(seed)
    return [" ".join(f"other{draw.randrange(30)}" for _ in range(6)) for _ in range(count)]


def write(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    return path
