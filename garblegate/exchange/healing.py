"""What to try when a sound model has fallen into a loop, or has thought and not answered.

Sampling is changed only here, after the loop is proven: a penalty on forty rightly equal labels gives wrong ones.
"""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal

from garblegate.adapters.runtime import Runtime
from garblegate.errors import GarbledOutput
from garblegate.exchange.results import Cut
from garblegate.wire.base import Format
from garblegate.wire.deltas import CallDelta, Frame
from garblegate.wire.documents import Json
from garblegate.wire.request import Request

Action = Literal["rewind", "restart", "close_thought", "thinking_off"]

LOOP_CODES = ("repetition_loop", "near_loop", "whitespace_flood", "symbol_flood")
MOST_REWINDS = 3  # the first mends nine loops in ten, and each costs the tokens of another proof
MOST_LOOP_SHOWN = 1024  # characters. After more, even a finished answer would be a looping one
SEEDS = 2**31  # every runtime takes a signed 32-bit one
TEMPERATURE, TEMPERATURE_STEP = 0.6, 0.1  # enough to leave a greedy path, and low enough to keep to the subject
END_OF_SENTENCE = re.compile(r"[.!?](?=\s)|[。！？\n]")


@dataclass(frozen=True, slots=True)
class Healing:
    action: Action
    channel: str
    kept: Sequence[Frame] = field(repr=False)
    """Good frames that the client has not been given yet. The answer goes on from their end."""
    rewound: int
    """The characters after those, which were thrown away."""
    number: int

    def as_restart(self) -> "Healing":
        thrown_away = sum(len(frame.text() + frame.text("reasoning")) for frame in self.kept)
        return Healing("restart", self.channel, (), self.rewound + thrown_away, self.number)


def can_heal(cut: Cut) -> bool:
    is_stuck = cut.verdict.code in LOOP_CODES or is_unanswered_thought(cut)
    return is_stuck and not cut.verdict.cause and cut.garbage_shown <= MOST_LOOP_SHOWN


def next_healing(cut: Cut, earlier: Sequence[Healing], may_keep: bool) -> Healing | None:
    """`may_keep` is false where the answer cannot be continued in the middle, and so starts again."""
    action = _next_action(cut, earlier)
    if action is None:
        return None
    verdict, kept = cut.verdict, list[Frame]()
    if may_keep and action != "thinking_off" and verdict.channel != "tool":
        kept = _up_to_last_output(cut.unshown) if is_unanswered_thought(cut) else _good_frames(cut)
    rewound = sum(len(frame.text() + frame.text("reasoning")) for frame in cut.unshown[len(kept) :])
    channel = "reasoning" if is_unanswered_thought(cut) else verdict.channel
    return Healing(action, channel, kept, rewound, len(earlier))


def text_before_onset(cut: Cut) -> str:
    """The content that was good, and that the client has not been given."""
    content = "".join(frame.text() for frame in cut.unshown)
    return content[: max(cut.unshown_before_onset, 0)] if cut.verdict.is_in_content else content


def sampling_for(healing: Healing, request: Request, wire: Format, document: Json, runtime: Runtime) -> Json:
    """The settings to change. The seed follows from the request, so that a greedy one stays repeatable."""
    asked, settings = wire.sampling(document), runtime.against_repetition(wire, healing.number)
    if asked.get("temperature") is not None:  # every runtime's default is warm enough
        settings["temperature"] = round(TEMPERATURE + TEMPERATURE_STEP * healing.number, 2)
    settings = {key: value for key, value in settings.items() if not _is_at_least(asked.get(key), value)}
    if wire.has_seed:
        settings["seed"] = (zlib.crc32(request.body) + healing.number) % SEEDS
    return settings


def _next_action(cut: Cut, earlier: Sequence[Healing]) -> Action | None:
    if cut.verdict.channel != "reasoning" and not is_unanswered_thought(cut):
        rewinds = sum(healing.channel != "reasoning" for healing in earlier)
        return "rewind" if rewinds < MOST_REWINDS else None
    done = [healing.action for healing in earlier if healing.channel == "reasoning"]
    if "thinking_off" in done:
        return None
    if "close_thought" in done:
        return "thinking_off"
    return "close_thought" if done or is_unanswered_thought(cut) else "rewind"


def is_unanswered_thought(cut: Cut) -> bool:
    return cut.verdict.code == "empty_output" and cut.has_reasoned


def _up_to_last_output(frames: Sequence[Frame]) -> list[Frame]:
    count = max((number for number, frame in enumerate(frames, 1) if frame.has_output), default=0)
    return list(frames[:count])


def _good_frames(cut: Cut) -> list[Frame]:
    """Up to the last sentence or line that ended before the garbage began."""
    texts = [frame.text(_kind_of(cut.verdict)) for frame in cut.unshown]
    before_onset = "".join(texts)[: max(cut.unshown_before_onset, 0) + 1]
    end = max((found.end() for found in END_OF_SENTENCE.finditer(before_onset)), default=0)
    # A token may hold a full stop and the line break after it, so the frame in which the sentence ends is kept whole.
    count = (
        next((number for number, length in enumerate(accumulate(map(len, texts)), 1) if length >= end), 0) if end else 0
    )
    kept = list(cut.unshown[:count])
    return [] if any(type(delta) is CallDelta for frame in kept for delta in frame.deltas) else kept


def _kind_of(verdict: GarbledOutput) -> str:
    return "content" if verdict.is_in_content else "reasoning"


def _is_at_least(asked: object, ours: object) -> bool:
    return isinstance(asked, int | float) and isinstance(ours, int | float) and asked >= ours
