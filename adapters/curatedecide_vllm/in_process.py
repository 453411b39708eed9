"""vLLM in this process. Its `LLM` is not thread-safe, so one thread makes every call."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from pydantic import Field

from curatedecide import BackendSettings, Scores, Usage
from curatedecide.backend import (
    Backlog,
    Batcher,
    LetterScorer,
    Prompt,
    PromptEncoder,
    Read,
    Writing,
    Written,
    limit_hub_timeouts,
    run_jobs,
    weights_identity,
)
from curatedecide.errors import MemberError, require_extra


class EngineSettings(BackendSettings):
    """`gpu_memory_utilization` is this member's share of the GPU. By default vLLM claims 0.92 for each."""

    gpu_memory_utilization: float | None = Field(default=None, gt=0, le=1)


class VllmScorer(LetterScorer):
    """`engine` is passed on to `vllm.LLM`, as in `VllmScorer(name, gpu_memory_utilization=0.4)`."""

    settings: EngineSettings
    is_local = can_propose = is_pure = True

    def __init__(self, model: str, settings: BackendSettings | None = None, **engine: object) -> None:
        require_extra("vllm", "vllm")
        self.model, self.name, self.settings = model, f"vllm:{model}", EngineSettings.read(settings)
        self.engine = {"dtype": self.settings.dtype or "auto", **engine}
        self.picks_only = bool(self.settings.thinking)
        self._batcher: Batcher[Any, Any] | None = None

    @property
    def batcher(self) -> Batcher[Any, Any]:
        if self._batcher is None:
            # Kept out of `engine`, since it does not change the scores.
            share = self.settings.gpu_memory_utilization
            options = ({"gpu_memory_utilization": share} if share else {}) | self.engine
            load = partial(_Engine, self.name, self.model, options)
            self._batcher = Batcher.shared((self.name, repr(self.engine)), self.name, load)
        return self._batcher

    @property
    def backlog(self) -> Backlog[Any]:
        return self.batcher.backlog

    async def identity(self) -> str:
        return f"vllm {await asyncio.to_thread(weights_identity, self.name, self.model)} {self.engine}"

    async def prepare(self) -> None:
        await self.batcher.prepare()

    async def aclose(self) -> None:
        self._batcher, self.is_prepared = None, False

    async def score_labels(self, prompt: Prompt) -> Scores:
        scores: Scores = await self.batcher.run(prompt, prompt.characters)
        return scores

    async def write(self, writing: Writing) -> Written:
        written: Written = await self.batcher.run(writing, writing.work)
        return written


class _Engine:
    def __init__(self, name: str, model: str, options: dict[str, Any]) -> None:
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        # Otherwise vLLM starts a process that runs the user's script again.
        os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
        limit_hub_timeouts()
        from vllm import LLM

        try:
            self.llm = LLM(model, **options)
        except ValueError as error:
            if "Free memory on device" not in str(error):
                raise
            cure = "give the vllm: members shares that add up to under 1, such as gpu_memory_utilization=0.45 for two"
            raise MemberError(name, f"does not fit in the GPU's free memory; {cure} ({error})") from error
        tokenizer = self.llm.get_tokenizer()
        # vLLM's wrapper of Mistral's own tokenizers has only part of transformers' interface.
        tokenizer = getattr(tokenizer, "transformers_tokenizer", tokenizer)
        # vLLM needs room for the one token that it generates.
        self.encoder = PromptEncoder(name, tokenizer, self.llm.model_config.max_model_len - 1)

    def __call__(self, jobs: Sequence[Prompt | Writing]) -> Iterator[tuple[int, Scores | Written | Exception]]:
        return run_jobs(self.encoder, jobs, self._run, self._generate)

    def _generate(self, jobs: Sequence[tuple[Writing, list[int], int]]) -> Iterator[tuple[int, Written]]:
        from vllm import SamplingParams

        prompts = [{"prompt_token_ids": ids} for _, ids, _ in jobs]
        settings = [SamplingParams(max_tokens=room, temperature=writing.temperature) for writing, _, room in jobs]
        for index, output in enumerate(self.llm.generate(prompts, settings, use_tqdm=False)):
            reply = output.outputs[0]
            usage = Usage(1, len(jobs[index][1]), len(reply.token_ids))
            yield index, Written(reply.text, usage, reply.finish_reason == "length")

    def _run(self, reads: Sequence[Read]) -> Iterator[tuple[int, list[float]]]:
        from vllm import SamplingParams

        prompts = [{"prompt_token_ids": [*read.prompt, *read.reply]} for read in reads]
        settings = [SamplingParams(max_tokens=1, temperature=0, logprob_token_ids=read.wanted) for read in reads]
        for index, output in enumerate(self.llm.generate(prompts, settings, use_tqdm=False)):
            listed = output.outputs[0].logprobs[0]
            yield index, [listed[token].logprob for token in reads[index].wanted]
