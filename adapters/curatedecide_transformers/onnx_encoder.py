"""Running a BERT-like encoder on ONNX Runtime, on a CPU."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from queue import SimpleQueue
from typing import Any

from curatedecide.backend import usable_cores
from curatedecide_transformers.bert_weights import Array, BertWeights
from curatedecide_transformers.onnx_graph import encoder_graph
from curatedecide_transformers.recipe import Pooling

# A pass cannot give way to other calls, and one of more tokens is no faster for each.
TOKENS_PER_PASS = 256
MOST_THREADS_FOR_ONE_PASS = 8


def _session(graph: bytes, threads: int) -> Any:
    # Its official builds report to Microsoft unless this is set before they start.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # The graph is already as it should be, and the optimiser would bring in slower fused operators.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Idle threads must not take cores from the next member.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _passes(windows: list[list[int]]) -> Iterator[list[int]]:
    """Indices of windows of one length, the longest first, so that the threads end together."""
    order = sorted(range(len(windows)), key=lambda index: -len(windows[index]))
    for length, group in groupby(order, lambda index: len(windows[index])):
        indices, size = list(group), max(TOKENS_PER_PASS // length, 1)
        yield from (indices[start : start + size] for start in range(0, len(indices), size))


def _on_threads[Result](work: Callable[[list[int]], Result], passes: list[list[int]], count: int) -> Iterator[Result]:
    """No pass is started while the caller has a result, since it may then be serving a more urgent call.

    An executor would not do that, and refuses all work once the main thread has ended.
    """
    waiting, finished, pause = deque(passes), SimpleQueue[Result | Exception](), threading.Lock()

    def next_pass() -> list[int]:
        with pause:
            return waiting.popleft() if waiting else []

    def work_through() -> None:
        try:
            while indices := next_pass():
                finished.put(work(indices))
        except Exception as error:
            finished.put(error)

    try:
        for _ in range(min(count, len(passes))):
            threading.Thread(target=work_through, daemon=False).start()
        for _ in passes:
            if isinstance(result := finished.get(), Exception):
                raise result
            with pause:
                yield result
    finally:
        with pause:
            waiting.clear()


class OnnxEncoder:
    """A lone pass is spread over the cores. Several get a core each, which is faster, since no thread waits."""

    def __init__(self, weights: BertWeights, pooling: Pooling, *, int8: bool) -> None:
        self._weights, self._cores = weights, usable_cores()
        self.most_tokens = weights.most_tokens
        graph, threads = encoder_graph(weights, pooling, int8=int8), min(self._cores, MOST_THREADS_FOR_ONE_PASS)
        self._on_one_core = _session(graph, 1)
        self._on_all_cores = _session(graph, threads) if threads > 1 else self._on_one_core

    def run(self, windows: list[list[int]]) -> Iterator[tuple[list[int], Array]]:
        def on(session: Any, indices: list[int]) -> tuple[list[int], Array]:
            return indices, session.run(None, self._weights.inputs([windows[index] for index in indices]))[0]

        passes = list(_passes(windows))
        if len(passes) == 1 or self._cores == 1:
            return map(partial(on, self._on_all_cores), passes)
        return _on_threads(partial(on, self._on_one_core), passes, self._cores)
