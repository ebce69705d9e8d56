"""The judge of a reply's tool calls: each call's text, and the calls as a sequence."""

from dataclasses import replace

from garblegate.detectors.api import Context
from garblegate.detectors.hooks import Plugins
from garblegate.errors import GarbledOutput, UpstreamUnavailable
from garblegate.judge.text import TextJudge
from garblegate.wire.calls import ToolCall, ToolCalls
from garblegate.wire.deltas import CallDelta
from garblegate.wire.escapes import Unescaper

MOST_CALLS = 1024  # each has detectors of its own, which take memory
MOST_EQUAL_CALLS = 50  # in a row. Thirty dice may be rolled at once


class CallJudge:
    """One call. None of it is `safe` until it has ended, since a client cannot use half a call."""

    def __init__(self, call: ToolCall, text: TextJudge) -> None:
        self.call = call
        self.text = text
        self.has_ended = False
        self._unescaper = Unescaper()

    @property
    def safe(self) -> int:
        return self.text.safe if self.has_ended else -1

    def add(self, delta: CallDelta) -> bool:
        """Returns whether there is now enough to judge."""
        return self.text.add(self._unescaper.feed(self.call.extend(delta)))


class CallJudges:
    def __init__(self, context: Context, plugins: Plugins, on_appeal: bool) -> None:
        self._on_appeal = on_appeal
        self.all: dict[ToolCall, CallJudge] = {}
        self._context = context
        self._plugins = plugins
        self._calls = ToolCalls()

    def judge_of(self, delta: CallDelta) -> CallJudge:
        call = self._calls.call_of(delta)
        if call not in self.all:
            self._check_sequence(list(self.all))
            context = replace(self._context, channel="tool", answer_due=False, structured=True)
            self.all[call] = CallJudge(call, TextJudge(context, self._plugins, self._on_appeal))
        return self.all[call]

    def of_choice(self, choice: int) -> list[CallJudge]:
        return [judge for call, judge in self.all.items() if call.choice == choice]

    def _check_sequence(self, calls: list[ToolCall]) -> None:
        """Each call is judged apart, so no detector can see the same one made again and again."""
        if len(calls) >= MOST_CALLS:
            raise UpstreamUnavailable(f"sent more than {MOST_CALLS} tool calls")
        latest = calls[-MOST_EQUAL_CALLS:]
        if (
            len(latest) == MOST_EQUAL_CALLS
            and self.all[latest[-1]].text.length
            and all(_are_equal(call, latest[-1]) for call in latest)
        ):
            message = f"The model made the same tool call {MOST_EQUAL_CALLS} times, so garblegate cut it."
            verdict = GarbledOutput("repetition_loop", message, "loop", 0, "tool")
            raise self.all[latest[-1]].text.with_evidence(verdict)


def _are_equal(one: ToolCall, other: ToolCall) -> bool:
    return one.name == other.name and one.arguments == other.arguments
