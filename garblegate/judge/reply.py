"""The judge of one reply: it sends each delta to the judge of its text, and says which frames may leave."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from garblegate.detectors.api import INVISIBLE_TOKENS, ChannelKind, Context
from garblegate.detectors.hooks import Plugins
from garblegate.errors import GarbledOutput, UpstreamUnavailable
from garblegate.judge.calls import CallJudges
from garblegate.judge.flaws import Flaws
from garblegate.judge.holding import HeldFrames, Mark
from garblegate.judge.text import SWITCH, TextJudge
from garblegate.steps import Do, Steps
from garblegate.wire.base import Format
from garblegate.wire.deltas import CallDelta, Delta, Finish, Frame, TextDelta, Usage
from garblegate.wire.request import Request

MOST_TEXTS = 1024  # each has detectors of its own, which take memory


class ReplyJudge:
    """Call `read` with each frame, and `read_break` if the stream breaks off. Both raise `GarbledOutput` on proof."""

    def __init__(
        self,
        request: Request,
        wire: Format,
        context: Context,
        plugins: Plugins,
        on_appeal: bool = False,
        in_thought: bool = False,
        flaws: Flaws | None = None,
    ) -> None:
        """`wire` and `context` are those of the request as the back end got it."""
        self.is_whole = False
        self.pieces = 0
        """How many deltas of output there have been, which is about how many tokens."""
        self.flaws = flaws or Flaws()
        self._request = request
        self._finals_due = request.choices if wire.final_per_choice else 0
        self._context = context
        self._plugins = plugins
        self._held = HeldFrames()
        self._calls = CallJudges(request.document, context, plugins, on_appeal, self.flaws)
        self._on_appeal = on_appeal
        self._texts: dict[tuple[ChannelKind, int], TextJudge] = {}
        self._texts["content", 0] = TextJudge(context, plugins, on_appeal, in_thought, self.flaws)
        self._speaking: dict[int, TextJudge] = {}
        """For each choice, the text that it last added to."""
        self._finishes: dict[int, str] = {}
        self._reported_tokens = 0
        self._has_hidden_reasoning = request.hides_reasoning

    @property
    def degraded(self) -> bool:
        return any(text.degraded for text in self._all_texts())

    @property
    def failed_detectors(self) -> list[str]:
        return [name for text in self._all_texts() for name in text.failed]

    @property
    def has_reasoned(self) -> bool:
        return any(kind == "reasoning" or text.has_thought for (kind, _), text in self._texts.items())

    @property
    def has_finished(self) -> bool:
        """Each choice has its finish reason."""
        return len(self._finishes) >= self._request.choices

    def held_frames(self) -> list[Frame]:
        """With the one that was being read when the judge raised."""
        return self._held.frames()

    def read(self, frame: Frame) -> Steps[Sequence[Frame]]:
        """Returns the frames that may now leave, often none."""
        marks: list[Mark] = []
        self._held.add(frame, marks)
        has_judged = False
        for delta in frame.deltas:
            if type(delta) is not TextDelta:
                has_judged |= yield from self._read_other(delta, marks)
                continue
            text = self._texts.get((delta.kind, delta.choice)) or self._open(delta.kind, delta.choice)
            if self._speaking.get(delta.choice) is not text:
                has_judged |= yield from self._switch(delta.choice, text)
            self.pieces += 1
            if text.add(delta.text):
                yield from text.judge()
                has_judged = True
            marks.append((text, text.length))
        if frame.is_final and len(self._finishes) >= self._finals_due:
            yield from self._end()
            return self._held.take_all()
        if self._finishes and self.has_finished:
            return ()  # only the final event is missing, and until it comes another attempt may be needed
        return self._held.take_safe() if has_judged or frame.is_progress else ()

    def note_time(self, now: float) -> Sequence[Frame]:
        """Returns the frames of tool calls that may not be held any longer."""
        return self._held.take_safe() if self._calls.note_time(now) and not self.has_finished else ()

    def read_break(self) -> Steps[None]:
        """Runtimes choke on their own garbage, so what was said is judged as it stands."""
        for text in self._all_texts():
            if text.length:
                yield from text.judge("broken")

    def verdict_here(self, code: str, message: str, detector: str) -> GarbledOutput:
        """For a fault that is not in the text, and lies where the first choice's latest text ends."""
        speaking = self._speaking.get(0)
        (channel, _), text = next(
            (entry for entry in self._texts.items() if entry[1] is speaking),
            (("content", 0), self._texts["content", 0]),
        )
        return text.with_evidence(GarbledOutput(code, message, detector, text.length, channel))

    def _read_other(self, delta: Delta, marks: list[Mark]) -> Steps[bool]:
        """Returns whether any text was judged."""
        if isinstance(delta, CallDelta):
            call, has_judged = self._calls.judge_of(delta), False
            if self._speaking.get(delta.choice) is not call.text:
                has_judged = yield from self._switch(delta.choice, call.text)
            self.pieces += 1
            if delta.name:
                yield Do.PAUSE  # a whole reply may have a thousand calls
            if call.add(delta):
                yield from call.text.judge()
                has_judged = True
            marks.append((call, call.text.length))
            return has_judged
        if isinstance(delta, Finish):
            yield from self._finish(delta)
            return True
        if isinstance(delta, Usage):
            self._reported_tokens = delta.completion_tokens
        else:
            self._has_hidden_reasoning = True
        return False

    def _open(self, kind: ChannelKind, choice: int) -> TextJudge:
        if len(self._texts) >= MOST_TEXTS:
            raise UpstreamUnavailable(f"sent more than {MOST_TEXTS} choices")
        context = self._context
        if kind == "reasoning":
            context = replace(context, channel=kind, answer_due=False, structured=False)
        text = self._texts[kind, choice] = TextJudge(context, self._plugins, self._on_appeal, flaws=self.flaws)
        return text

    def _switch(self, choice: int, text: TextJudge) -> Steps[bool]:
        """The last words of the text before must not wait for a block that never fills."""
        previous, self._speaking[choice] = self._speaking.get(choice), text
        if previous:
            yield from previous.judge(SWITCH)
        return previous is not None

    def _finish(self, finish: Finish) -> Steps[None]:
        if finish.reason in ("abort", "error"):
            raise UpstreamUnavailable(f"gave up on the answer, with the finish reason {finish.reason}")
        if finish.choice in self._finishes:
            return
        is_spent = finish.may_hide_length and 0 < self._context.token_budget <= self._reported_tokens
        reason = self._finishes[finish.choice] = "length" if is_spent else finish.reason
        text = self._speaking.get(finish.choice)
        if text and text in self._texts.values() and not text.is_blank:
            yield from text.judge(reason)
        yield from self._calls.finish(finish.choice, reason)

    def _end(self) -> Steps[None]:
        if not self._finishes or self._speaking.keys() - self._finishes.keys():
            raise UpstreamUnavailable("ended its stream without a finish reason")
        for choice, reason in self._finishes.items():
            content = self._texts.get(("content", choice)) or self._open("content", choice)
            if reason == "stop" and not (content.is_blank or self._request.has_stop_sequences):
                content.leave_thought()  # unless the client's own stop sequence may be the closing tag
            if content.is_blank:  # only now is the usage known, which tells how many tokens came to nothing
                yield from content.judge(SWITCH if self._may_be_blank(choice) else reason)
        for text in self._all_texts():
            if text.safe < text.length:  # it came after its own finish reason
                yield from text.judge(SWITCH)
        self.is_whole = True

    def _may_be_blank(self, choice: int) -> bool:
        if self._calls.of_choice(choice):
            return True
        has_reasoned = self._has_hidden_reasoning or ("reasoning", choice) in self._texts
        has_reasoned |= self._texts["content", choice].has_thought
        if self._finishes[choice] == "length":
            return has_reasoned
        ended_at_once = max(self._reported_tokens, self.pieces) <= INVISIBLE_TOKENS * self._request.choices
        if self._request.follows_tool_result:
            return ended_at_once or has_reasoned
        return self._request.has_stop_sequences and ended_at_once

    def _all_texts(self) -> Iterator[TextJudge]:
        yield from self._texts.values()
        for call in self._calls.all.values():
            yield call.text
