"""Many decisions against two faulty stand-in replicas on loopback, one of which is killed half way."""

import asyncio
import sys
import time
from collections import Counter
from subprocess import Popen

import psutil
from scipy.special import softmax

from curatedecide import Decision, Team
from curatedecide.errors import MemberError
from evals.common import arguments, print_table
from evals.stand_in import in_its_own_process, true_score

OPTIONS = [f"option {number}" for number in range(8)]
CONCURRENCY = 500


def is_right(question: str, decision: Decision) -> bool:
    curator = {option: true_score("small", question, option) for option in OPTIONS}
    pooled = {
        option: true_score("large", question, option) + curator[option] / 2
        for option in sorted(OPTIONS, key=curator.get)[-5:]
    }
    chance = softmax(list(pooled.values())).max()
    return decision.choice == max(pooled, key=pooled.get) and abs(decision.confidence - chance) < 1e-6


async def soak(urls: str, doomed: Popen[str], count: int) -> bool:
    process, outcomes, memory, seen = psutil.Process(), Counter[str](), [], bytearray(count)
    backend = {"concurrency": CONCURRENCY, "attempt_timeout": 3}
    started, slowest = time.perf_counter(), 0.0
    async with Team(curator=f"vllm:small@{urls}", decider=f"vllm:large@{urls}", backend=backend) as team:
        questions = ((f"Question {number}?", OPTIONS) for number in range(count))
        async for index, result in team.astream(questions, concurrency=CONCURRENCY):
            seen[index] += 1
            if isinstance(result, Decision):
                outcomes["right" if is_right(f"Question {index}?", result) else "WRONG"] += 1
                slowest = max(slowest, result.latency)
            else:
                outcomes[type(result).__name__ if isinstance(result, MemberError) else "UNTYPED"] += 1
            if outcomes.total() % (count // 10) == 0:
                memory.append(round(process.memory_info().rss / 2**20))
            if outcomes.total() == count // 2:
                doomed.kill()
    await asyncio.sleep(0.1)
    left = [len(asyncio.all_tasks()) - 1, len(process.net_connections()), count - seen.count(1)]
    rows = [
        ["Outcomes", ", ".join(f"{name} {number:,}" for name, number in outcomes.most_common())],
        ["Time", f"{time.perf_counter() - started:.0f} s; the slowest decision {slowest:.1f} s"],
        ["Memory after each tenth, MB", ", ".join(map(str, memory))],
        ["Tasks left, sockets left, decisions lost", ", ".join(map(str, left))],
    ]
    print_table([f"{count:,} decisions", ""], rows)
    return not (any(left) or outcomes["WRONG"] or outcomes["UNTYPED"])


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--decisions", type=int, default=100_000)
    parser.add_argument("--fault-rate", type=float, default=0.2)
    given = parser.parse_args()
    with in_its_own_process(given.fault_rate) as (one, doomed), in_its_own_process(given.fault_rate) as (two, _):
        sys.exit(not asyncio.run(soak(f"{one},{two}", doomed, given.decisions)))


if __name__ == "__main__":
    main()
