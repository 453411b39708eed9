"""A real vLLM server on loopback, for the live tests and the benchmark. VLLM_PYTHON names a Python that has vLLM."""

import os
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
START_SECONDS = 600
ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "2",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
}


def vllm_python() -> str:
    return os.environ.get("VLLM_PYTHON", ".venv-vllm/bin/python")


@contextmanager
def serving(command: Sequence[str], health: str = "/health") -> Iterator[str]:
    """Run a server that takes --host and --port and answers at `health`, and yield its URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + START_SECONDS
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            command, env=os.environ | ENVIRONMENT, stdout=log, stderr=log, start_new_session=True
        ) as process,
    ):
        try:
            while not _is_healthy(url + health):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"the server did not start:\n{log.read()[-3_000:]}")
                time.sleep(0.5)
            yield url
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _is_healthy(url: str) -> bool:
    try:
        urllib.request.urlopen(url, timeout=5).close()
    except OSError as error:
        getattr(error, "close", lambda: None)()
        return False
    return True


@contextmanager
def vllm_server() -> Iterator[str]:
    """In float32, so that its scores can be compared closely with other backends'."""
    flags = ["--model", MODEL, "--dtype", "float32", "--max-model-len", "2048", "--enforce-eager"]
    with serving([vllm_python(), "-m", "vllm.entrypoints.openai.api_server", *flags]) as url:
        yield url
