"""What an in-process team still answers when it is given more than it can do, or one very long message."""

import asyncio
import itertools
import random
import statistics
import time
from collections.abc import Iterator

from curatedecide import Team
from curatedecide.errors import MemberError
from evals.common import arguments, print_table

MINILM, SMALL = "embed:sentence-transformers/all-MiniLM-L6-v2", "hf:google/flan-t5-small"
TEAMS = [(MINILM, MINILM), (MINILM, "hf:google/flan-t5-base"), (SMALL, "hf:google/flan-t5-base")]
DESKS = ["refunds", "late delivery", "broken item", "password reset", "invoices", "vouchers", "returns", "jobs"]
SAID = ["my parcel has not come", "I cannot log in", "the lamp arrived cracked", "please send the bill again"]


def messages() -> Iterator[str]:
    """All differ, so that no calls are merged."""
    generator = random.Random(0)
    for number in itertools.count():
        yield f"Order {number}: {' and '.join(generator.sample(SAID, generator.randint(1, 3)))}."


async def attempt(team: Team, message: str) -> tuple[bool, float, float]:
    """Whether it was answered, how long that took, and when it ended."""
    started = time.perf_counter()
    try:
        await team.adecide(message, DESKS)
    except MemberError:
        return False, time.perf_counter() - started, time.perf_counter()
    return True, time.perf_counter() - started, time.perf_counter()


async def capacity(team: Team, texts: Iterator[str], seconds: float) -> float:
    """Decisions a second with no deadline and in full batches, which is the best that the team can do."""
    done, started = 0, time.perf_counter()
    while time.perf_counter() - started < seconds:
        await asyncio.gather(*[team.adecide(next(texts), DESKS, timeout=None) for _ in range(64)])
        done += 64
    return done / (time.perf_counter() - started)


async def offer(team: Team, texts: Iterator[str], rate: float, seconds: float) -> list[tuple[bool, float, float]]:
    """Poisson arrivals, which do not wait for answers."""
    generator, tasks = random.Random(1), []
    due = started = time.perf_counter()
    while (due := due + generator.expovariate(rate)) < started + seconds:
        if (wait := due - time.perf_counter()) > 0:
            await asyncio.sleep(wait)
        tasks.append(asyncio.create_task(attempt(team, next(texts))))
    return await asyncio.gather(*tasks)


async def measure(curator: str, decider: str, timeout: float, seconds: float) -> list[str]:
    texts = messages()
    async with Team(curator=curator, decider=decider, timeout=timeout) as team:
        await team.adecide(next(texts), DESKS, timeout=None)
        most = await capacity(team, texts, seconds / 3)
        row, refusals = [" → ".join(name.rpartition("/")[2] for name in team.members), f"{most:.1f}"], []
        for load in (2, 4):
            end = time.perf_counter() + seconds
            outcomes = await offer(team, texts, load * most, seconds)
            # The queue's first filling and last draining are left out, as they would flatter any design.
            steady = sum(answered and end - seconds + timeout < ended <= end for answered, _, ended in outcomes)
            row.append(f"{steady / (seconds - timeout) / most:.0%}")
            refusals += [took for answered, took, _ in outcomes if not answered]
        row.append(f"{1000 * statistics.median(refusals):,.1f}; {statistics.fmean(t >= timeout for t in refusals):.1%}")

        long = asyncio.create_task(attempt(team, "My parcel has still not come. " * 13_067))
        outcomes = await offer(team, texts, min(most / 4, 10), seconds / 2)
        answered, took, _ = await long
        row.append(f"{'answered' if answered else 'refused'} in {took:.1f} s")
        return [*row, f"{sum(answered for answered, *_ in outcomes)} of {len(outcomes)}"]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--timeout", type=float, default=5)
    parser.add_argument("--seconds", type=float, default=30, help="How long each load lasts.")
    given = parser.parse_args()
    header = ["Team", "Capacity, a second", "Answered at 2×", "At 4×", "A failure's median ms; share at the deadline"]
    print_table(
        [*header, "A 392,000-character message", "Answered after it"],
        (asyncio.run(measure(*members, given.timeout, given.seconds)) for members in TEAMS),
    )


if __name__ == "__main__":
    main()
