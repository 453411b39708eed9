"""What the three frameworks' tests share. It imports no framework."""

import re

from curatedecide import FakeScorer, Scorer, Scores, Team
from tests.conftest import ROOT

LONG_REQUEST = "Would you please go out to buy me one ripe fig for lunch"


class Reader(Scorer):
    """Prefers the option that the last message names, and is unsure if it names none."""

    name = "reader"

    def __init__(self):
        self.requests = []

    async def score(self, request):
        self.requests.append(request)
        return Scores([0.0 if option.name in request.question else -9.0 for option in request.options])

    async def fingerprint(self):
        return self.name


def reading_team():
    """A team that abstains unless the message names an option, and the requests that its curator gets."""
    curator = Reader()
    return Team(curator=curator, decider=Reader(), min_confidence=0.8), curator.requests


def failing_team(error):
    return Team(curator=FakeScorer(error=error), decider=FakeScorer(error=error))


def run_example(heading, llm, index=0, replace=("", "")):
    """Runs the page's first block, which makes `team`, and then one of those under the heading."""
    page = (ROOT / "docs" / "frameworks.md").read_text()
    section = page.split(f"\n### {heading}\n")[1].split("\n##")[0]
    names = {"__name__": "docs", "llm": llm}
    for text, language, place in ((page, "python", 0), (section, "py", index)):
        exec(re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)[place].replace(*replace), names)
    return names
