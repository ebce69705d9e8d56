"""An `LLMPipeline`'s generation, which calls back, as an iterator that its reader drives."""

import threading
from collections import deque
from collections.abc import Generator
from functools import cache
from queue import SimpleQueue
from typing import Any

from garblegate.engines.models.openvino import import_genai

TEXT_LAG = 4  # tokens. The library's decoder holds back the text of the last three

Piece = tuple[str, list[int]]
"""New text, and tokens whose text has come by now."""


class Generation:
    """It runs on a thread of its own, and makes a token only when the last has been taken."""

    def __init__(self, pipeline: Any, tokenizer: Any, inputs: Any, config: Any) -> None:
        self.result: Any = None
        self._arguments = inputs, config
        self._pipeline = pipeline
        self._tokenizer = tokenizer
        self._pieces: SimpleQueue[Piece | BaseException | None] = SimpleQueue()
        self._may_go_on: SimpleQueue[bool] = SimpleQueue()

    def pieces(self) -> Generator[Piece]:
        """Closing it cancels the generation, which also drops it from the pipeline's cache."""
        thread = threading.Thread(target=self._run, name="garblegate-pipeline", daemon=True)
        thread.start()
        try:
            while (piece := self._pieces.get()) is not None:
                if isinstance(piece, BaseException):
                    raise piece
                yield piece
                self._may_go_on.put(True)
        finally:
            self._may_go_on.put(False)
            thread.join()

    def _run(self) -> None:
        streamer = _streamer_class(import_genai())(self._tokenizer, self._hand_over)
        try:
            self.result = self._pipeline.generate(*self._arguments, streamer)
            self._pieces.put(streamer.rest())
        except BaseException as error:
            self._pieces.put(error)
        self._pieces.put(None)

    def _hand_over(self, piece: Piece) -> bool:
        self._pieces.put(piece)
        if not (may_go_on := self._may_go_on.get()):
            self._may_go_on.put(False)  # should the library call again
        return may_go_on


@cache
def _streamer_class(genai: Any) -> Any:
    class Streamer(genai.StreamerBase):  # type: ignore[misc]
        def __init__(self, tokenizer: Any, hand_over: Any) -> None:
            super().__init__()
            self._hand_over = hand_over
            self._texts: list[str] = []
            self._tokens: deque[int] = deque()
            self._decoder = genai.TextStreamer(tokenizer, self._texts.append)

        def write(self, tokens: int | list[int]) -> Any:
            self._tokens.extend(tokens if isinstance(tokens, list) else [tokens])
            self._decoder.write(tokens)
            may_go_on = self._hand_over(self._take(len(self._tokens) - TEXT_LAG))
            return genai.StreamingStatus.RUNNING if may_go_on else genai.StreamingStatus.CANCEL

        def end(self) -> None:
            self._decoder.end()

        def rest(self) -> Piece:
            return self._take(len(self._tokens))

        def _take(self, tokens: int) -> Piece:
            text = "".join(self._texts)
            self._texts.clear()
            return text, [self._tokens.popleft() for _ in range(tokens)]

    return Streamer
