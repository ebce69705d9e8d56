"""The doctor's tests with known answers."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace

from garblegate.backends.health import Check
from garblegate.backends.probe import CHAT_TOKENS, CHAT_TURNS, OPEN_QUESTION, OPEN_TOKENS, Answer, Probe
from garblegate.doctor import causes
from garblegate.doctor.result import Result, Run, judged
from garblegate.wire.documents import Json

TURNS = (*CHAT_TURNS, ("What is the capital of Spain?", "madrid"))
OPEN_QUESTIONS = (OPEN_QUESTION, "How do I boil an egg?")


class Examination:
    def __init__(self, probe: Probe, run: Run) -> None:
        self._probe = probe
        self._run = run
        self._chats = True
        """Whether it answers a plain question in a few tokens. Base and reasoning models do not."""

    async def results(self, is_brief: bool = False) -> AsyncIterator[Result]:
        """A test that would fail for the reason that an earlier one did is left out, with its wrong advice."""
        yield (known := await self._known_answers(is_brief))
        if is_brief or known.cause not in ("", causes.TEMPLATE, causes.LATER_TURNS):
            return
        yield (sampled := await self._open_questions())
        if sampled.verdict == "failed":
            return
        cached = await self._converse(self._probe)
        can_bypass = "cache" in self._probe.runtime.repairs
        uncached = await self._converse(replace(self._probe, remedy="cache")) if can_bypass else cached
        yield judged("Several turns", cached, causes.LATER_TURNS if uncached else causes.PROMPT_CACHE)
        if can_bypass:
            yield judged("Several turns, no prompt cache", uncached, causes.LATER_TURNS)
        else:
            yield Result("Several turns, no prompt cache", "skipped", "this runtime cannot bypass its cache")
        if not uncached:
            yield await self._parallel_requests()

    async def _known_answers(self, is_brief: bool) -> Result:
        test, check = "Known answers", await self._run(self._probe.check())
        if check.verdict == "passed":
            self._chats = not check.detail
            return Result(test, "passed") if self._chats else Result(test, "warning", check.detail, causes.TEMPLATE)
        if check.verdict == "wrong":  # a comparison that follows can tell which it is
            return Result(test, "warning" if is_brief else "failed", check.detail, causes.OTHER_TRADE)
        if check.verdict == "inconclusive" and check.status == 200:
            self._chats = False
            return Result(test, "warning", "it was still thinking", causes.TEMPLATE)
        return Result(test, "failed", check.detail, causes.of_check(check, await self._is_on_a_gpu(check)))

    async def _is_on_a_gpu(self, check: Check) -> bool | None:
        probe = self._probe
        return await self._run(probe.runtime.is_on_a_gpu(probe.client, probe.model)) if check.status == 200 else None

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
        return judged("Sampled answers", fault, causes.SAMPLING if self._chats else causes.TEMPLATE)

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
        return judged("Parallel requests", next(filter(None, faults), ""), causes.BATCHING)

    def _fault_in(self, answer: Answer, word: str) -> str:
        return "" if answer.status == 200 and answer.has(word if self._chats else "") else str(answer)


def _asking(question: str) -> list[Json]:
    return [{"role": "user", "content": question}]
