"""Guards any iterator of text."""

import asyncio
import logging
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, overload

from garblegate.exchange.outcome import Outcome
from garblegate.judge.blocks import DENSE_BLOCK
from garblegate.sdk.guard import Guard

log = logging.getLogger(__name__)

OnOutcome = Callable[[Outcome], object] | None


@overload
def guarded(chunks: AsyncIterable[str], prompt: str = "", **options: Any) -> AsyncIterator[str]: ...
@overload
def guarded(chunks: Iterable[str], prompt: str = "", **options: Any) -> Iterator[str]: ...
def guarded(chunks: Any, prompt: str = "", **options: Any) -> Any:
    """Yields the text that is safe to show. On garbage it closes `chunks` and raises `GarbledOutput`.

    The options are those of `Guard`, `on_outcome`, and `finish`: why the text ends, or a function that tells.
    """
    on_outcome, finish = options.pop("on_outcome", None), options.pop("finish", "stop")
    wrap = _guard_async if isinstance(chunks, AsyncIterable) else _guard_sync
    return wrap(chunks, lambda: Guard(prompt, **options), finish if callable(finish) else lambda: finish, on_outcome)


def _guard_sync(
    chunks: Any, make: Callable[[], Guard], finish: Callable[[], str], on_outcome: OnOutcome
) -> Iterator[str]:
    try:
        with recorded(guard := make(), on_outcome):
            yield from filter(None, map(guard.feed, filter(None, chunks)))
            rest = guard.finish(finish())
        yield from filter(None, [rest])
    finally:
        if hasattr(chunks, "close"):
            chunks.close()


async def _guard_async(
    chunks: Any, make: Callable[[], Guard], finish: Callable[[], str], on_outcome: OnOutcome
) -> AsyncIterator[str]:
    try:
        with recorded(guard := await asyncio.to_thread(make), on_outcome):
            unfed, fed = "", 0
            async for chunk in chunks:
                unfed += chunk or ""
                # Only the end of a block can call for work, so the rest is not worth a trip to a thread.
                if (fed + len(unfed)) // DENSE_BLOCK > fed // DENSE_BLOCK:
                    safe = await asyncio.to_thread(guard.feed, unfed)
                    fed, unfed = fed + len(unfed), ""
                    if safe:
                        yield safe
            rest = await asyncio.to_thread(lambda: guard.feed(unfed) + guard.finish(finish()))
        if rest:
            yield rest
    finally:
        if hasattr(chunks, "aclose"):
            await chunks.aclose()


@dataclass(slots=True)
class TokenCounts:
    prompt_tokens: int | None = None
    completion_tokens: int = 0


@contextmanager
def recorded(guard: Guard, on_outcome: OnOutcome) -> Iterator[TokenCounts]:
    """Reports the outcome of one text under one guard, with the counts that the block fills in."""
    counts, ending = TokenCounts(), None
    try:
        yield counts
    except BaseException as error:
        ending = error
        raise
    finally:
        tokens = counts.prompt_tokens, counts.completion_tokens
        report(Outcome.of_text(ending, guard.degraded, guard.warnings, *tokens), on_outcome)


def report(outcome: Outcome, on_outcome: OnOutcome) -> None:
    """A callback that fails must cost no answer, and hide no error."""
    try:
        if on_outcome:
            on_outcome(outcome)
    except Exception:
        log.exception("on_outcome failed for the request %s", outcome.id)
