import asyncio
import os
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from evals.stand_in import StandIn

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["LANGSMITH_TRACING"] = "false"
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def private_store(tmp_path, monkeypatch):
    monkeypatch.setattr("curatedecide.scores.store.user_cache_path", lambda _: tmp_path / "default store")


@pytest.fixture(scope="session")
def data():
    """Public data sets that are too large to ship."""
    folder = Path(os.environ.get("CURATEDECIDE_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set CURATEDECIDE_TEST_DATA to a folder with the public data sets")
    return folder


@pytest.fixture(scope="session")
def sixteen(data):
    from curatedecide import read_scores

    return read_scores(data / "scores" / "mmlu_16_models.parquet")


@pytest.fixture
def serve():
    """Starts stand-in servers on a loop of their own."""
    loop, servers = asyncio.new_event_loop(), []
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def start(**options):
        servers.append(asyncio.run_coroutine_threadsafe(StandIn(**options).start(), loop).result())
        servers[-1].kill = lambda server=servers[-1]: asyncio.run_coroutine_threadsafe(server.stop(), loop).result()
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def server(serve):
    return serve()
