"""Checks a back end against itself: one text must give the same probabilities, however it is computed."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace
from statistics import median

from garblegate.backends.fingerprint import (
    PASSAGES,
    PLACES,
    PROMPTS,
    Comparison,
    Reading,
    compare,
    has_probabilities,
    likeliest,
)
from garblegate.backends.probe import Probe
from garblegate.backends.reader import Reader
from garblegate.doctor import causes
from garblegate.doctor.recall import filler
from garblegate.doctor.result import Result, Run, compared, judged
from garblegate.errors import UpstreamUnavailable

SAMPLED = slice(PLACES // 2 - 1, None, PLACES // 2)  # of the prompts: the middle and the end of each passage
GENERATED_TOKENS = 4
LONG_TOKENS = 1200  # past two batches of the usual 512
LONG_SHARE = 0.6  # of a smaller window
LIST = "otter, candle, marble, window, pepper, ladder, violin, harbor, button, forest, pillow, rocket"
FEWEST_COPIED = 0.5  # of the words that it copies in a short prompt


class Consistency:
    def __init__(self, probe: Probe, run: Run, readings: list[Reading], window: int | None) -> None:
        """`readings` are its fingerprint, which was taken one request at a time and with the prompt cache."""
        self._probe = probe
        self._run = run
        self._readings = readings
        self._window = window
        self._can_bypass = "cache" in probe.runtime.repairs
        self._reader = Reader(probe)
        self._uncached = Reader(replace(probe, remedy="cache")) if self._can_bypass else self._reader

    async def results(self) -> AsyncIterator[Result]:
        if has_probabilities(self._readings):
            alone = await self._run(self._uncached.readings(PROMPTS[SAMPLED])) if self._can_bypass else None
            yield self._with_and_without_cache(alone)
            yield await self._generated_and_in_a_batch()
            yield await self._alone_and_in_parallel(alone or self._readings[SAMPLED])
        else:
            yield Result("Against itself", "skipped", "this runtime gives no log-probabilities")
        yield await self._short_and_long()
        if "cpu" in self._probe.runtime.repairs:
            yield await self._gpu_and_cpu()

    def _with_and_without_cache(self, uncached: list[Reading] | None) -> Result:
        test = "With and without the cache"
        if uncached is None:
            return Result(test, "skipped", "this runtime cannot bypass its cache")
        return compared(test, compare(self._readings[SAMPLED], uncached), causes.PROMPT_CACHE)

    async def _generated_and_in_a_batch(self) -> Result:
        test, generated = "Token by token and in a batch", {}
        for passage in PASSAGES:
            continuation = await self._run(self._reader.continuation(passage, GENERATED_TOKENS))
            if len(continuation) > 1:
                generated[passage + "".join(token for token, _ in continuation[:-1])] = continuation[-1][1]
        if not generated:
            return Result(test, "skipped", "it continued none of the texts")
        comparison = compare(list(generated.values()), await self._run(self._uncached.readings(list(generated))))
        # A text may be split into other tokens than those that wrote it, so a few places can rightly differ.
        return compared(test, Comparison(comparison.method, [median(comparison.distances)]), causes.KERNELS)

    async def _alone_and_in_parallel(self, alone: list[Reading]) -> Result:
        test = "Alone and in parallel"
        if not self._probe.runtime.serves_in_parallel:
            return Result(test, "skipped", "this runtime is not known to serve requests in parallel")
        together = await asyncio.gather(*(self._run(self._uncached.reading(prompt)) for prompt in PROMPTS[SAMPLED]))
        return compared(test, compare(alone, together), causes.BATCHING)

    async def _short_and_long(self) -> Result:
        """Any model goes on with a list that it has just read, wherever in its window that stands."""
        test, words = "Short and long prompts", LIST.split()
        prompts = [f"The list: {LIST}.\nThe list again: {' '.join(words[:count])}" for count in range(3, len(words))]
        tokens = round(min(LONG_TOKENS, LONG_SHARE * (self._window or 2 * LONG_TOKENS)))
        short = await self._run(self._reader.readings(prompts))
        try:
            long = await self._run(self._reader.readings([f"{filler(tokens)}\n\n{prompt}" for prompt in prompts]))
        except UpstreamUnavailable as failure:
            return Result(test, "skipped", f"given {tokens:,} tokens, it {failure}")
        copied = [
            sum(
                bool(likeliest(reading)) and word.startswith(likeliest(reading))
                for reading, word in zip(side, words[3:], strict=True)
            )
            for side in (short, long)
        ]
        is_lost = copied[1] < FEWEST_COPIED * copied[0]
        fault = f"it copies {copied[0]} words of a list, and only {copied[1]} after {tokens:,} tokens"
        return judged(test, fault if is_lost else "", causes.LONG_PROMPTS)

    async def _gpu_and_cpu(self) -> Result:
        test, probe = "GPU and CPU", self._probe
        if not await self._run(probe.runtime.is_on_a_gpu(probe.client, probe.model)):
            return Result(test, "skipped", "the model is not on a GPU")
        try:
            on_cpu = await self._run(Reader(replace(probe, remedy="cpu")).readings(PROMPTS))
        finally:
            await self._run(probe.runtime.reload(probe.client, probe.model, 0))  # or it would stay on the CPU
        return compared(test, compare(self._readings, on_cpu), causes.GPU)
