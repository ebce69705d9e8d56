"""The public guard for one text."""

from collections.abc import Sequence
from contextlib import suppress

from garblegate.detectors.api import ChannelKind, Context
from garblegate.detectors.hooks import DetectorFactory, Plugins, load_plugins
from garblegate.engines.reference import Reference, choose_reference
from garblegate.errors import Flaw, GarbledOutput
from garblegate.judge.text import TextJudge
from garblegate.steps import RunJob
from garblegate.transports.blocking import run_job


class Guard:
    """Holds back a stream of text until it looks healthy, and raises `GarbledOutput` once it is proven not to be.

    It waits for slow detectors, so the same text always gets the same verdict.
    """

    def __init__(
        self,
        prompt: str = "",
        *,
        system: str = "",
        channel: ChannelKind = "content",
        on_appeal: bool = False,
        reference: bool | str | Reference = True,
        sensitivity: float = 1.0,
        detectors: Sequence[DetectorFactory] | Plugins | None = None,
    ) -> None:
        """`prompt` is the user's last turn, and `system` whatever else the model was told.

        `on_appeal` gives odd text time to end by itself, for when the model is known to be sound. `reference` is
        whether to use the reference model, or which. `detectors` replace the installed ones.
        """
        if detectors is None:
            detectors = load_plugins(choose_reference(reference), sensitivity)
        plugins = detectors if isinstance(detectors, Plugins) else Plugins(detectors, sensitivity)
        context = Context(
            f"{system}\n{prompt}" if system else prompt,
            channel,
            answer_due=channel == "content",
            structured=channel == "tool",
            user_turn=prompt,
        )
        self._judge = TextJudge(context, plugins, on_appeal)
        self._held = ""
        self._cut: GarbledOutput | None = None

    @property
    def degraded(self) -> bool:
        """Whether a detector has failed, or its job."""
        return self._judge.degraded

    @property
    def warnings(self) -> list[Flaw]:
        """The defects and blemishes so far. Some are found only by `finish`."""
        return self._judge.flaws.found

    def feed(self, chunk: str) -> str:
        """Take the next chunk. Returns the text that is now safe to show, often none."""
        self._held += chunk
        return self._release(None) if self._judge.add(chunk) or self._cut else ""

    def finish(self, reason: str = "stop") -> str:
        """End the text, with "stop" or "length". Returns all that was still held."""
        return self._release(reason or "stop")

    def _release(self, finish: str | None) -> str:
        if self._cut:
            raise self._cut
        judging, result = self._judge.judge(finish), None
        try:
            with suppress(StopIteration):
                while True:
                    wanted = judging.send(result)
                    result = run_job(wanted) if isinstance(wanted, RunJob) else None
        except GarbledOutput as cut:
            self._cut = cut
            raise
        count = len(self._held) - (self._judge.length - self._judge.safe)
        released, self._held = self._held[:count], self._held[count:]
        return released
