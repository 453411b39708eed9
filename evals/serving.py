"""`curatedecide serve` beside LiteLLM's proxy on /v1/systemone, and under overload."""

import argparse
import asyncio
import os
import random
import statistics
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import orjson
from aiohttp import web

from curatedecide import Team
from curatedecide.serve.desk import Desk
from curatedecide.serve.listening import serve
from evals.common import Instant, print_table
from evals.vllm_server import serving

KEY = "sk-only-for-this-benchmark"
DESKS = ["refunds", "late delivery", "broken item", "password reset", "invoices", "vouchers"]
HEADERS = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
PROXY_CONFIG = """model_list:
  - model_name: team
    litellm_params: {{model: typesafe/jev-latest, api_base: "{url}", api_key: unused}}
general_settings: {{master_key: {key}}}
"""
_numbers = count()


@asynccontextmanager
async def instant_upstream() -> AsyncIterator[str]:
    async def answer(request: web.BaseRequest) -> web.Response:
        (name,) = orjson.loads(await request.read())["questions"]
        chances = dict.fromkeys(DESKS, 0.1) | {DESKS[0]: 0.5}
        choice = {"type": "choice", "choice": DESKS[0], "confidence": 0.4, "probabilities": chances}
        body = {"model": "jev-latest", "answers": {name: choice}, "usage": {"input_tokens": 9, "output_tokens": 1}}
        return web.Response(body=orjson.dumps(body), content_type="application/json")

    await (runner := web.ServerRunner(web.Server(answer, access_log=None))).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    await runner.cleanup()


async def ask(session: aiohttp.ClientSession, url: str) -> int:
    question = {"type": "choice", "instructions": "Which desk?", "criteria": dict.fromkeys(DESKS, "A desk")}
    body = {"model": "team", "state": f"My parcel {next(_numbers)} has not come", "questions": {"desk": question}}
    async with session.post(f"{url}/v1/systemone", data=orjson.dumps(body), headers=HEADERS) as reply:
        await reply.read()
        return reply.status


def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


async def rate(url: str, callers: int, seconds: float) -> float:
    """Answers a second, for callers that each ask again at once."""
    statuses, started = Counter[int](), time.perf_counter()

    async def caller(session: aiohttp.ClientSession) -> None:
        while time.perf_counter() - started < seconds:
            statuses[status := await ask(session, url)] += 1
            assert status in (200, 429), status

    async with _session() as session:
        await asyncio.gather(*(caller(session) for _ in range(callers)))
    return statuses[200] / (time.perf_counter() - started)


async def flooded(url: str, offered: float, seconds: float) -> float:
    """Answers a second under Poisson arrivals, once the queue has had a third of the time to fill."""
    answered, tasks, started, due = [], [], time.perf_counter(), 0.0

    async def one(session: aiohttp.ClientSession) -> None:
        if await ask(session, url) == 200:
            answered.append(time.perf_counter() - started)

    async with _session() as session:
        while (due := due + random.expovariate(offered)) < seconds:
            if (wait := started + due - time.perf_counter()) > 0:
                await asyncio.sleep(wait)
            tasks.append(asyncio.create_task(one(session)))
        await asyncio.gather(*tasks)
    return sum(seconds / 3 < when < seconds for when in answered) / (seconds * 2 / 3)


async def measure(proxy: str | None, seconds: float, folder: Path, stack: ExitStack) -> None:
    def served(team: Team) -> str:
        team.save(path := folder / f"{next(_numbers)}.toml")
        return stack.enter_context(serving([sys.executable, "-m", "curatedecide", "serve", str(path)]))

    async with instant_upstream() as upstream:
        instant = stack.enter_context(serving([sys.executable, "-m", "evals.serving", "--instant"]))
        urls = {"`serve`, two instant members": instant}
        urls["`serve`, one member at an instant server"] = served(Team(stages=[{"member": f"decisions:m@{upstream}"}]))
        if proxy:
            (folder / "proxy.yaml").write_text(PROXY_CONFIG.format(url=upstream, key=KEY))
            command = [proxy, "--config", str(folder / "proxy.yaml")]
            urls["LiteLLM's proxy, to the same server"] = stack.enter_context(serving(command, "/health/liveliness"))
        rounds = [[await rate(url, 64, seconds) for url in urls.values()] for _ in range(4)][1:]
    rates = [statistics.median(own) for own in zip(*rounds, strict=True)]
    print_table(["Server", "Requests a second"], [[name, f"{one:,.0f}"] for name, one in zip(urls, rates, strict=True)])

    rows = [["Instant members, 2,048 callers", rates[0], await rate(instant, 2_048, 2 * seconds)]]
    real = Team(stages=[{"member": "embed:sentence-transformers/all-MiniLM-L6-v2"}], timeout=5)
    *servers_cores, last_core = sorted(os.sched_getaffinity(0))
    for name, is_apart in (("the callers on its cores", False), ("the callers on a core of their own", True)):
        if is_apart:
            os.sched_setaffinity(0, servers_cores)
            os.environ["OMP_NUM_THREADS"] = str(len(servers_cores))
        url = served(real)
        if is_apart:
            os.sched_setaffinity(0, [last_core])
        capacity = [await rate(url, 64, seconds) for _ in range(2)][-1]
        rows.append([f"all-MiniLM-L6-v2 at 4×, {name}", capacity, await flooded(url, 4 * capacity, 4 * seconds)])
    print_table(
        ["Overload", "Capacity, a second", "Answered"],
        [[name, f"{most:,.0f}", f"{got / most:.0%}"] for name, most, got in rows],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--proxy", help="the litellm command of an environment that has litellm[proxy]")
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--instant", action="store_true", help="only serve instant members")
    parser.add_argument("--host")
    parser.add_argument("--port", type=int)
    given = parser.parse_args()
    if given.instant:
        serve(Desk(Team(curator=Instant(), decider=Instant()), "team"), given.host, given.port, KEY, [], print)
        return
    os.environ |= {"CURATEDECIDE_SERVE_KEY": KEY, "LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_TELEMETRY": "False"}
    with TemporaryDirectory() as folder, ExitStack() as stack:
        asyncio.run(measure(given.proxy, given.seconds, Path(folder), stack))


if __name__ == "__main__":
    main()
