"""One attempt's frames, waiting in order until all their text is safe."""

from collections import deque
from dataclasses import replace

from garblegate.detectors.api import INVISIBLE_TOKENS, Context
from garblegate.detectors.hooks import Panel
from garblegate.errors import GarbledOutput, UpstreamUnavailable
from garblegate.guard.outcome import Outcome
from garblegate.guard.watch import Judging, Pause, Watch
from garblegate.wire import RESPONSES
from garblegate.wire.base import Channel, Format, Frame, Request
from garblegate.wire.documents import object_in
from garblegate.wire.escapes import Unescaper

MOST_HELD_BYTES = 256 << 20
MOST_CHANNELS = 1024
MOST_EQUAL_CALLS = 50


class Gate:
    """Call `admit` with each frame. Whenever it says so, run `judge` and then `take` what may leave."""

    def __init__(self, wire: Format, context: Context, request: Request, panel: Panel) -> None:
        choices = request.choices
        self._wire = wire
        self._request = request
        self._reported_tokens = 0
        self._reasoned = request.hides_reasoning
        self._finals_due = choices if wire.final_per_choice else 0
        self._context = context
        self._choices = choices
        self._panel = panel
        self._watches: dict[Channel, Watch] = {}
        self._ready: Watch | None = None
        self._unescapers: dict[Channel, Unescaper] = {}
        self._channel: Channel = ("content", 0, "none yet")  # that of the latest text
        self._speaking: dict[int, Channel] = {}
        self._finished: dict[int, str] = {}
        self._to_judge: list[tuple[Watch, str | None]] = []
        # Each frame waits with its marks: a watch, and the offset that must be safe in it.
        self._queue: deque[tuple[Frame, list[tuple[Watch, int]]]] = deque()
        self._held_bytes = 0
        self.whole = False
        self.pieces = 0

    @property
    def degraded(self) -> bool:
        return any(watch.degraded for watch in self._watches.values())

    def get_ready(self) -> None:
        """Sets up the detectors for the answer now, while there is nothing else to do."""
        self._ready = Watch(self._context, self._panel)

    def report_to(self, outcome: Outcome) -> None:
        for watch in self._watches.values():
            outcome.degraded |= watch.degraded
            outcome.plugin_errors += watch.failed

    def admit(self, frame: Frame) -> bool:
        marks = []
        for channel, piece in frame.texts:
            if channel != self._channel:
                self._switch_to(channel)
            watch = self._watches[channel]
            self.pieces += 1
            if watch.add(self._unescapers[channel].feed(piece) if channel[0] == "tool" else piece):
                self._to_judge.append((watch, None))
            marks.append((watch, watch.length))
        self._queue.append((frame, marks))
        self._held_bytes += len(frame.raw)
        if self._held_bytes > MOST_HELD_BYTES:
            raise UpstreamUnavailable(f"sent more than {MOST_HELD_BYTES >> 20} MiB that could not be released")
        if frame.data and (frame.finishes or not marks):
            self._note_usage(frame)
        for choice, reason in frame.finishes:
            spent = self._wire is RESPONSES and 0 < self._context.token_budget <= self._reported_tokens
            self._finish(choice, "length" if spent else reason)
        if frame.final and len(self._finished) >= self._finals_due:
            self._end()
        return bool(self._to_judge) or frame.final or frame.progress

    def judge(self) -> Judging:
        to_judge, self._to_judge = self._to_judge, []
        for watch, finish in to_judge:
            if len(to_judge) > 1:
                yield Pause()
            yield from watch.judge(finish)

    def judge_broken(self) -> Judging:
        """The stream broke off. What it had said is judged as it stands."""
        for watch in self._watches.values():
            if watch.length:
                yield from watch.judge("broken")

    def cut(self, code: str, message: str, detector: str) -> GarbledOutput:
        """For a fault that is not in the text, and lies where the latest text ends."""
        watch = self._watches[self._channel]
        return watch.with_evidence(GarbledOutput(code, message, detector, watch.length, self._channel[0]))

    def take(self) -> list[Frame]:
        """Frames without text leave with the next text, so a reply neither starts nor finishes on trust."""
        count = len(self._queue) if self.whole else self._count_safe()
        frames = [self._queue.popleft()[0] for _ in range(count)]
        self._held_bytes = self._held_bytes - sum([len(frame.raw) for frame in frames]) if self._queue else 0
        return frames

    def _note_usage(self, frame: Frame) -> None:
        usage = self._wire.usage_in(frame.data or {})
        if isinstance(tokens := usage.get(self._wire.usage_keys[1]), int):
            self._reported_tokens = tokens
        details = object_in(usage.get("completion_tokens_details") or usage.get("output_tokens_details"))
        self._reasoned |= frame.hidden_reasoning or bool(details.get("reasoning_tokens"))

    def _count_safe(self) -> int:
        if len(self._finished) >= self._choices:
            return 0  # only the final event is missing, and until it comes another attempt may be needed
        count = 0
        for position, (frame, marks) in enumerate(self._queue, 1):
            for watch, offset in marks:
                if watch.safe < offset:
                    return count
            if self._unescapers and self._has_open_call(frame):
                return count
            if marks or frame.progress:
                count = position
        return count

    def _has_open_call(self, frame: Frame) -> bool:
        return any(kind == "tool" and choice not in self._finished for (kind, choice, _), _ in frame.texts)

    def _open(self, channel: Channel) -> None:
        if len(self._watches) >= MOST_CHANNELS:
            raise UpstreamUnavailable(f"sent more than {MOST_CHANNELS} choices and tool calls")
        kind = channel[0]
        if kind == "tool":
            self._check_for_a_loop_of_calls()
            self._unescapers[channel] = Unescaper()
        if kind == "content":
            self._watches[channel], self._ready = self._ready or Watch(self._context, self._panel), None
        else:
            context = replace(self._context, channel=kind, answer_due=False, structured=kind == "tool")
            self._watches[channel] = Watch(context, self._panel)

    def _check_for_a_loop_of_calls(self) -> None:
        """Each call is watched apart, so no detector can see the same one made again and again."""
        latest = [self._watches[channel].latest for channel in list(self._unescapers)[-MOST_EQUAL_CALLS:]]
        if len(latest) == MOST_EQUAL_CALLS and len(set(latest)) == 1 and latest[0]:
            message = f"The model made the same tool call {MOST_EQUAL_CALLS} times, so garblegate cut it."
            raise GarbledOutput("repetition_loop", message, "loop", 0, "tool")

    def _switch_to(self, channel: Channel) -> None:
        if channel not in self._watches:
            self._open(channel)
        previous = self._speaking.get(channel[1], channel)
        self._channel = self._speaking[channel[1]] = channel
        if previous != channel and previous[0] != "tool":  # its last words must not wait for a block that never fills
            self._to_judge.append((self._watches[previous], "switch"))

    def _finish(self, choice: int, reason: str) -> None:
        if reason in ("abort", "error"):
            raise UpstreamUnavailable(f"gave up on the answer, with the finish reason {reason}")
        if choice in self._finished:
            return
        self._finished[choice] = reason
        for channel, watch in self._watches.items():
            if channel[1] == choice and (channel[0] != "content" or watch.latest.strip()):
                self._to_judge.append((watch, reason))

    def _judge_blank_answers(self) -> None:
        """Only now is the usage known, which tells how many tokens came to nothing."""
        for choice, reason in self._finished.items():
            channel: Channel = ("content", choice, 0)
            if channel not in self._watches:
                self._open(channel)
            if not self._watches[channel].latest.strip():
                self._to_judge.append((self._watches[channel], "switch" if self._may_be_blank(choice) else reason))

    def _may_be_blank(self, choice: int) -> bool:
        kinds = {kind for kind, owner, _ in self._watches if owner == choice}
        reasoned = self._reasoned or "reasoning" in kinds
        if "tool" in kinds:
            return True
        if self._finished[choice] == "length":
            return reasoned
        ended_at_once = max(self._reported_tokens, self.pieces) <= INVISIBLE_TOKENS * self._choices
        if self._request.follows_tool_result:
            return ended_at_once or reasoned
        return self._request.has_stop_sequences and ended_at_once

    def _end(self) -> None:
        if not self._finished or self._speaking.keys() - self._finished.keys():
            raise UpstreamUnavailable("ended its stream without a finish reason")
        self._judge_blank_answers()
        # Text that came after its own finish reason is judged too.
        self._to_judge += [(watch, "switch") for watch in self._late_watches()]
        self.whole = True

    def _late_watches(self) -> list[Watch]:
        closing = [watch for watch, finish in self._to_judge if finish]
        return [watch for watch in self._watches.values() if watch.safe < watch.length and watch not in closing]
