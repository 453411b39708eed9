"""An instant stand-in for a vLLM server on loopback, for load and faults. Its replies follow recorded real ones."""

import asyncio
import math
import random
import re
import subprocess
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import orjson
from aiohttp import web

PASSING_FAULTS = ("429", "500", "503", "drop", "truncate", "garbage", "collapse")
LASTING_FAULTS = ("400", "401", "null", "no_labels")
FAULTS = (*PASSING_FAULTS, *LASTING_FAULTS, "hang")
SPACED = 1_000
_OPTION = re.compile(r"^([A-Z])\. (.*)$", re.MULTILINE)
_QUESTION = re.compile(r"^(?:Question|Message): (.*)$", re.MULTILINE)


def true_score(model: str, question: str, option: str) -> float:
    """The logit that the stand-in gives an option. One that the question quotes stands out."""
    return (
        5 * (f"'{option}'" in question)
        - zlib.crc32(f"{option}|{question}|{model}".encode()) * 2654435761 % 2**32 / 2**30
    )


def word_counts(text: str, weights: str = "") -> list[float]:
    """The stand-in's embedding: texts are alike if they share words."""
    vector = [0.0] * 255 + [0.3]
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32((weights + word).encode()) % 255] += 1
    return vector


def tokenize(text: str) -> list[int]:
    return [ord(piece[-1]) + SPACED * (len(piece) > 1) for piece in re.findall(r" [A-Z]|.", text, re.DOTALL)]


def _text(token: int) -> str:
    return f" {chr(token - SPACED)}" if token > SPACED else chr(token)


class StandIn:
    """`script` has faults for the next calls; `fault_rate` draws others. Unless `is_vllm`, it is a hosted provider.

    Other `weights` give other scores under the same name, and `choice` replaces fields of each reply's choice.
    `refuse` sees each call's body, and may give an error to send in place of the reply.
    """

    def __init__(
        self, *, fault_rate: float = 0.0, delay: float = 0.0, is_vllm: bool = True, records: bool = True
    ) -> None:
        self.fault_rate, self.delay, self.is_vllm = fault_rate, delay, is_vllm
        self.knows_ids = is_vllm
        self.version = "0.34.0"
        self.weights = ""
        self.choice: dict[str, Any] = {}
        self.top_cap, self.longest_input = 20, 32_000
        self.retry_after = "0"
        self.refuse: Callable[[dict[str, Any]], web.Response | None] = lambda _: None
        self.gives_logprobs = True
        self.cards: list[dict[str, Any]] = []
        self.cuts_to: int | None = None
        self.script: deque[str] = deque()
        self.calls: deque[dict[str, Any]] = deque(maxlen=None if records else 0)
        self.headers: deque[dict[str, str]] = deque(maxlen=None if records else 0)
        self.in_flight = self.most_in_flight = self.cancelled = 0
        self._random = random.Random(0)

    async def start(self, port: int = 0) -> StandIn:
        self._runner = web.ServerRunner(
            web.Server(self._handle, access_log=None, handler_cancellation=True), shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port, backlog=4_096).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if self.headers.maxlen is None:
            self.headers.append(dict(request.headers) | {"target": request.path_qs})
        if request.method == "GET":
            if request.path == "/version":
                return _json({"version": self.version}) if self.is_vllm else _json({}, 404)
            return _json({"data": self.cards})
        body = orjson.loads(await request.read())
        if request.path == "/tokenize":
            return _json({"tokens": tokenize(body["prompt"])}) if self.is_vllm else _json({}, 404)
        self.calls.append(body)
        if (refused := self.refuse(body)) is not None:
            return refused
        if request.path.endswith("/responses"):
            return _json(self._response(body))
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        fault = (
            self.script.popleft()
            if self.script
            else "too_long"
            if max(map(len, body.get("input", [""]))) > self.longest_input
            else self._random.choice(FAULTS)
            if self._random.random() < self.fault_rate
            else ""
        )
        try:
            if self.delay or fault == "hang":
                await asyncio.sleep(60 if fault == "hang" else self.delay)
            return await self._faulty(request, body, fault) if fault else _json(self._reply(request.path, body))
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        finally:
            self.in_flight -= 1

    async def _faulty(self, request: web.BaseRequest, body: dict[str, Any], fault: str) -> web.StreamResponse:
        if fault.isdigit():
            said = f"refused with {request.headers.get('Authorization')}"
            return _json(
                {"error": {"message": said}},
                int(fault),
                {"Retry-After": self.retry_after, "Location": f"{self.url}/elsewhere"},
            )
        if fault == "too_long":
            return _json({"error": {"message": "This model's maximum context length is 2048 tokens."}}, 400)
        if fault in ("garbage", "huge"):
            return web.Response(
                body=b'{"choices": [{"logp' if fault == "garbage" else b" " * (20 << 20),
                content_type="application/json",
            )
        if fault in ("drop", "truncate", "hang"):
            response = web.StreamResponse(headers={"Content-Length": "500", "Content-Type": "application/json"})
            if fault == "truncate":
                await response.prepare(request)
                await response.write(b'{"choices": [')
            assert request.transport
            request.transport.close()
            return response
        return _json(self._reply(request.path, body, fault))

    def _embeddings(self, body: dict[str, Any]) -> dict[str, Any]:
        data = [
            {"object": "embedding", "index": index, "embedding": word_counts(text, self.weights)}
            for index, text in enumerate(body["input"])
        ]
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(map(len, body["input"])) // 4)
        return {"object": "list", "model": body["model"], "data": data[::-1], "usage": usage}

    def _reranking(self, body: dict[str, Any]) -> dict[str, Any]:
        odds = [true_score(body["model"], body["query"], text) for text in body["documents"]]
        results = [{"index": index, "relevance_score": 1 / (1 + math.exp(-one))} for index, one in enumerate(odds)]
        return {"results": sorted(results, key=lambda one: -one["relevance_score"]), "usage": {"total_tokens": 9}}

    def _written(self, body: dict[str, Any], prompt: str) -> dict[str, Any]:
        """It adds the numbers in the question, and is wrong in a way of its own on a quarter of them."""
        luck = zlib.crc32(f"{prompt[:40]}|{body['model']}{self.weights}".encode()) * 2654435761 % 2**32 / 2**32
        total = sum(map(int, re.findall(r"\d+", prompt))) + (luck < 0.25) * (1 + int(luck * 200))
        fields = {"reasoning": "I added them.", "answer": str(total)}
        text = (
            orjson.dumps(fields).decode() if "response_format" in body else f"I added them.\nFinal answer: **{total}**"
        )
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}, **self.choice}
        usage = {"prompt_tokens": 30, "completion_tokens": 10, "total_tokens": 40}
        return {
            "id": "1",
            "object": "chat.completion",
            "created": 1,
            "model": body["model"],
            "choices": [choice],
            "usage": usage,
        }

    def _response(self, body: dict[str, Any]) -> dict[str, Any]:
        """OpenAI's Responses API."""
        chat = self._reply("/chat/completions", {"model": body["model"], "messages": body["input"]})
        label = chat["choices"][0]["message"]["content"]
        text = orjson.dumps({"answer": label}).decode() if "text" in body else label
        content = [{"type": "output_text", "text": text, "annotations": []}]
        return {
            "id": "1",
            "object": "response",
            "created_at": 1,
            "model": body["model"],
            "status": "completed",
            "output": [{"id": "2", "type": "message", "role": "assistant", "status": "completed", "content": content}],
        }

    def _reply(self, path: str, body: dict[str, Any], fault: str = "") -> dict[str, Any]:
        if path.endswith(("/embeddings", "/rerank")):
            return self._embeddings(body) if "input" in body else self._reranking(body)
        turns = body.get("messages") or [{"content": body.get("prompt", "")}]
        forced = turns[-1]["content"] if body.get("continue_final_message") else ""
        prompt = turns[-2 if forced else -1]["content"]
        prompt = prompt if isinstance(prompt, str) else prompt[0]["text"]
        if "Work it out" in prompt:
            return self._written(body, prompt)
        block = prompt.rpartition("\n\n")[2]
        question = found[1] if (found := _QUESTION.search(block)) else block.partition("\n")[0]
        weights = {
            ord(label) + SPACED * ("prompt" in body): math.exp(true_score(body["model"] + self.weights, question, text))
            for label, text in _OPTION.findall(block)
        }
        total = sum(weights.values()) / 0.9
        chances = {token: math.log(weight / total) - 30 * (fault == "no_labels") for token, weight in weights.items()}
        best = max(chances, key=chances.__getitem__)
        if self.knows_ids and (ids := body.get("logprob_token_ids")):
            listed = [(token, chances.get(token, -60.0)) for token in (best, *ids)]
        else:
            others = {ord("a") + place: -9.0 - place / 10 for place in range(20)}
            listed = sorted((chances | others).items(), key=lambda entry: -entry[1])
            listed = listed[: min(self.top_cap, body.get("top_logprobs") or body.get("logprobs") or 1)]
        if fault == "collapse":
            listed = [listed[0], (ord("?"), -9999.0)]
        named = [
            (f"token_id:{token}" if self.is_vllm and body.get("return_tokens_as_token_ids") else _text(token), value)
            for token, value in listed
        ]
        tokens = min(len(prompt) // 4, self.cuts_to or len(prompt))
        if path.endswith("/messages"):
            said = [{"type": "text", "text": f"The answer is {_text(best)}."}]
            return {
                "id": "1",
                "type": "message",
                "role": "assistant",
                "model": body["model"],
                "content": said,
                "stop_reason": "end_turn",
                "usage": {"input_tokens": tokens, "output_tokens": 6},
            }
        choice: dict[str, Any]
        if "prompt" in body:
            choice = {
                "text": _text(best),
                "logprobs": {
                    "tokens": [named[0][0]],
                    "token_logprobs": [named[0][1]],
                    "top_logprobs": [dict(named)],
                    "text_offset": [0],
                },
            }
        else:
            entries = [{"token": token, "logprob": value, "bytes": None} for token, value in named]
            choice = {
                "message": {"role": "assistant", "content": _text(best)},
                "logprobs": {"content": [entries[0] | {"top_logprobs": entries}]},
            }
        if fault == "null" or "logprobs" not in body or not self.gives_logprobs:
            choice["logprobs"] = None
        return {
            "id": "1",
            "object": "text_completion" if "prompt" in body else "chat.completion",
            "created": 1,
            "model": body["model"],
            "choices": [
                {"index": 0, "finish_reason": "length" if "logprobs" in body else "stop", **choice, **self.choice}
            ],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 1, "total_tokens": tokens + 1},
            "prompt_logprobs": [None, {"1": {"logprob": chances[ord(forced)], "decoded_token": forced}}]
            if forced and self.is_vllm
            else None,
        }


def refusal(status: int, message: str, headers: dict[str, str] | None = None, **fields: Any) -> web.Response:
    """An error in OpenAI's format, for `StandIn.refuse`."""
    return _json({"error": {"message": message, **fields}}, status, headers)


def _json(body: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(body=orjson.dumps(body), status=status, headers=headers, content_type="application/json")


@contextmanager
def in_its_own_process(fault_rate: float = 0.0) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """The URL and process of a stand-in, which ends with this block."""
    command = [sys.executable, "-m", "evals.stand_in", str(fault_rate)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip(), process
        finally:
            process.kill()


async def _serve() -> None:
    server = await StandIn(fault_rate=float(sys.argv[1]), records=False).start()
    print(server.url, flush=True)
    # It stops by itself when its parent does.
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(_serve())
