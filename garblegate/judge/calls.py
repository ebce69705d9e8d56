"""The judge of a reply's tool calls: each call's text, each call as a whole, and the calls as a sequence."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from garblegate.detectors.api import Context
from garblegate.detectors.hooks import Plugins
from garblegate.errors import GarbledOutput, UpstreamUnavailable
from garblegate.judge.flaws import Flaws
from garblegate.judge.text import TextJudge
from garblegate.steps import Do, Steps, computed
from garblegate.wire.base import MALFORMED
from garblegate.wire.calls import ToolCall, ToolCalls
from garblegate.wire.deltas import CallDelta
from garblegate.wire.documents import LARGE_REPLY, Json, has_spans
from garblegate.wire.escapes import Unescaper
from garblegate.wire.tools import CallKey, key_of_call, offered_names, stuck_call

CALLS = "calls"  # the detector that its findings name
MOST_CALLS = 1024  # each has detectors of its own, which take memory
LONGEST_HOLD = 9  # seconds from one tick to another, so at most 10 in all. Agents drop a stream that stays silent

LONGEST_CYCLE = 8  # calls
MOST_CYCLING_CALLS = 50  # thirty dice may be rolled at once
MOST_CYCLES = 12  # of several calls. A light may be made to blink ten times
STOPPED_CYCLING_CALLS, STOPPED_CYCLES = 8, 3  # where only the token limit ended them
SHOWN_OF_A_CALL = 64  # characters, in the evidence of a cycle
STUCK_TURNS = 5  # with the same result. An agent may poll a few times

CONTROL_MARKS = re.compile(r"[<>|｜\[\]\n\ufffd]")


class CallJudge:
    """One call. None of it is `safe` while it is held, so that a bad one can be tried again unseen."""

    def __init__(self, call: ToolCall, text: TextJudge, is_held: bool) -> None:
        self.call = call
        self.text = text
        self.is_held = is_held
        self._unescaper = Unescaper()

    @property
    def safe(self) -> int:
        return -1 if self.is_held else self.text.safe

    @cached_property
    def identity(self) -> int:
        """For a call that has ended."""
        return hash((self.call.name, self.call.arguments))

    def add(self, delta: CallDelta) -> bool:
        """Returns whether there is now enough to judge."""
        return self.text.add(self._unescaper.feed(self.call.extend(delta)))


class CallJudges:
    def __init__(self, request: Json, context: Context, plugins: Plugins, on_appeal: bool, flaws: Flaws) -> None:
        self.all: dict[ToolCall, CallJudge] = {}
        self._request = request
        self._context = context
        self._plugins = plugins
        self._on_appeal = on_appeal
        self._flaws = flaws
        self._calls = ToolCalls()
        self._held_since: float | None = None
        self._is_holding = True

    def judge_of(self, delta: CallDelta) -> CallJudge:
        call = self._calls.call_of(delta)
        if call not in self.all:
            if len(self.all) >= MOST_CALLS:
                raise UpstreamUnavailable(f"sent more than {MOST_CALLS} tool calls")
            _check_for_cycle(self.of_choice(call.choice), is_stopped=False)
            context = replace(self._context, channel="tool", answer_due=False, structured=True)
            text = TextJudge(context, self._plugins, self._on_appeal, flaws=self._flaws)
            self.all[call] = CallJudge(call, text, self._is_holding)
        return self.all[call]

    def of_choice(self, choice: int) -> list[CallJudge]:
        return [judge for call, judge in self.all.items() if call.choice == choice]

    def note_time(self, now: float) -> bool:
        """Returns whether the calls have just been held for as long as they may be."""
        if not (self.all and self._is_holding):
            return False
        self._held_since = now if self._held_since is None else self._held_since
        self._is_holding = now - self._held_since < LONGEST_HOLD
        for judge in self.all.values():
            judge.is_held &= self._is_holding
        return not self._is_holding

    def finish(self, choice: int, reason: str) -> Steps[None]:
        calls = self.of_choice(choice)
        for call in calls:
            yield Do.PAUSE
            yield from call.text.judge(reason)
        if reason == "length":
            _check_for_cycle(calls[:-1], is_stopped=True)
        whole_calls = calls[:-1] if reason == "length" else calls
        if functions := [judge for judge in whole_calls if judge.call.is_function]:
            is_long = has_spans(self._request) or sum(judge.text.length for judge in functions) > LARGE_REPLY
            yield from computed(lambda: self._check_whole_calls(functions), is_long)
        for call in calls:
            call.is_held = False

    def _check_whole_calls(self, judges: Sequence[CallJudge]) -> None:
        try:
            offered, stuck = offered_names(self._request), stuck_call(self._request, STUCK_TURNS)
        except MALFORMED:
            offered, stuck = set(), None  # the runtime took the request, so its shape is no fault of the answer's
        for judge in judges:
            if defect := _defect_of(judge.call, offered):
                self._flaws.note(judge.text.flaw("defect", *defect, CALLS, onset=0))
            elif _repeats(judge.call, stuck):
                reason = f"makes a call that has had the same result {STUCK_TURNS} times running"
                self._flaws.note(judge.text.flaw("blemish", "repeated_call", reason, CALLS, onset=0))


def _defect_of(call: ToolCall, offered: set[str]) -> tuple[str, str] | None:
    """With no tools in the request, the server may have its own."""
    if call.name not in offered and (offered or not call.name or CONTROL_MARKS.search(call.name)):
        return "unknown_tool", "calls a tool by a name that was not offered"
    try:
        json.loads(call.arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return "invalid_arguments", "makes a tool call whose arguments are not JSON"
    return None


def _repeats(call: ToolCall, stuck: CallKey | None) -> bool:
    return stuck is not None and key_of_call(call.name, call.arguments) == stuck


def _check_for_cycle(judges: Sequence[CallJudge], is_stopped: bool) -> None:
    """Each call is judged apart, so no detector can see the same few made again and again."""
    if len(judges) < STOPPED_CYCLING_CALLS or not judges[-1].text.length:
        return
    identities = [judge.identity for judge in judges[-MOST_CYCLING_CALLS:]]
    for period in range(1, LONGEST_CYCLE + 1):
        count = _calls_for_proof(period, is_stopped)
        latest = identities[-count:]
        is_cycle = len(latest) == count and latest[period:] == latest[:-period]
        if is_cycle and (period == 1 or len(set(latest)) > 1):
            what = "the same tool call" if period == 1 else f"the same {period} tool calls"
            message = f"The model made {what} {count // period} times, so garblegate cut it."
            verdict = judges[-1].text.with_evidence(GarbledOutput("repetition_loop", message, "loop", 0, "tool"))
            if evidence := verdict.evidence:  # the loop is in no one call
                lines = (f"{judge.call.name} {judge.call.arguments[:SHOWN_OF_A_CALL]}" for judge in judges[-count:])
                evidence.text, evidence.start, evidence.scores = "\n".join(lines), 0, []
            raise verdict


def _calls_for_proof(period: int, is_stopped: bool) -> int:
    if is_stopped:
        return max(STOPPED_CYCLING_CALLS, STOPPED_CYCLES * period)
    return MOST_CYCLING_CALLS if period == 1 else min(MOST_CYCLES * period, MOST_CYCLING_CALLS)
