"""The doctor's tests."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from garblegate.backends.probe import CHAT_TOKENS, CHAT_TURNS, Answer, Probe
from garblegate.doctor import causes
from garblegate.steps import Steps
from garblegate.wire.documents import Json

Run = Callable[[Steps[Any]], Awaitable[Any]]

TURNS = (*CHAT_TURNS, ("What is the capital of Spain?", "madrid"))
OPEN_QUESTIONS = ("Why is the sky blue?", "How do I boil an egg?")
OPEN_TOKENS = 64


@dataclass(frozen=True, slots=True)
class Result:
    test: str
    verdict: Literal["passed", "warning", "failed", "skipped"]
    detail: str = ""
    cause: str = ""


class Examination:
    def __init__(self, probe: Probe, run: Run) -> None:
        self._probe = probe
        self._run = run
        self._chats = True
        """Whether it answers a plain question in a few tokens. Base and reasoning models do not."""

    async def results(self) -> AsyncIterator[Result]:
        yield (known := await self._known_answers())
        if known.verdict == "failed" and known.cause != causes.LATER_TURNS:
            return
        yield await self._open_questions()
        cached = await self._converse(self._probe)
        can_bypass = "cache" in self._probe.runtime.repairs
        uncached = await self._converse(replace(self._probe, remedy="cache")) if can_bypass else cached
        yield _judged("Several turns", cached, causes.LATER_TURNS if uncached else causes.PROMPT_CACHE)
        if can_bypass:
            yield _judged("Several turns, no prompt cache", uncached, causes.LATER_TURNS)
        else:
            yield Result("Several turns, no prompt cache", "skipped", "this runtime cannot bypass its cache")
        yield await self._parallel_requests()

    async def _known_answers(self) -> Result:
        test, check = "Known answers", await self._run(self._probe.check())
        if check.verdict == "passed":
            self._chats = not check.detail
            return Result(test, "passed") if self._chats else Result(test, "warning", check.detail, causes.TEMPLATE)
        if check.verdict != "failed":
            return Result(test, "failed", check.detail, causes.NO_ANSWER)
        return Result(test, "failed", check.detail, causes.LATER_TURNS if check.turn > 1 else causes.COMPUTATION)

    async def _open_questions(self) -> Result:
        """Some faults show only in a longer answer, or only when it is sampled."""
        fault = ""
        for seed, question in enumerate(OPEN_QUESTIONS):
            answer = await self._run(self._probe.chat(_asking(question), OPEN_TOKENS, seed))
            fault = fault or self._fault_in(answer, "")
        if self._chats and not fault:  # a sampler may stray, but not every time
            asked = (self._probe.chat(_asking(question), CHAT_TOKENS, seed) for seed, (question, _) in enumerate(TURNS))
            answers = [await self._run(steps) for steps in asked]
            wrong = [answer for answer, (_, word) in zip(answers, TURNS, strict=True) if not answer.has(word)]
            fault = str(wrong[0]) if len(wrong) == len(TURNS) else ""
        return _judged("Sampled answers", fault, causes.COMPUTATION if self._chats else causes.TEMPLATE)

    async def _converse(self, probe: Probe) -> str:
        messages: list[Json] = []
        for turn, (question, word) in enumerate(TURNS, 1):
            messages += _asking(question)
            answer = await self._run(probe.chat(messages, CHAT_TOKENS))
            if fault := self._fault_in(answer, word):
                return f"in turn {turn}, {fault}"
            messages.append({"role": "assistant", "content": answer.text})
        return ""

    async def _parallel_requests(self) -> Result:
        asking = (self._run(self._probe.chat(_asking(question), CHAT_TOKENS)) for question, _ in TURNS)
        answers = await asyncio.gather(*asking)
        faults = (self._fault_in(answer, word) for answer, (_, word) in zip(answers, TURNS, strict=True))
        return _judged("Parallel requests", next(filter(None, faults), ""), causes.BATCHING)

    def _fault_in(self, answer: Answer, word: str) -> str:
        return "" if answer.status == 200 and answer.has(word if self._chats else "") else str(answer)


def _asking(question: str) -> list[Json]:
    return [{"role": "user", "content": question}]


def _judged(test: str, fault: str, cause: str) -> Result:
    return Result(test, "failed", fault, cause) if fault else Result(test, "passed")
