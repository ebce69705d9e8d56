"""Whether one model on one back end is to be trusted, and when to look at it again."""

import time
from dataclasses import dataclass, field
from typing import Literal

from garblegate.adapters.runtime import Repair
from garblegate.wire.documents import Json

STRIKES = 3  # prompts that are cut in a row. A sound model loops on one now and then
CHECK_DELAY = 2.5  # seconds for the cut generation to wind down, and for a fresh try to have the runtime to itself
FIRST_BACK_OFF, LONGEST_BACK_OFF = 5.0, 60.0  # seconds: from a quick restart to a check that costs next to nothing


@dataclass(frozen=True, slots=True)
class Check:
    verdict: Literal["passed", "failed", "unreachable", "inconclusive"]
    detail: str = ""
    turn: int = 1
    """In which it failed."""
    at: float = field(default_factory=time.time)


@dataclass(slots=True)
class Health:
    model: str
    """As a request would name it."""
    out: bool = False
    remedy: Repair | None = None
    """What every request needs, for the answer to be good."""
    load_options: Json = field(default_factory=dict)
    """Those of the request that was cut. A check with any others could make the runtime reload."""
    last_check: Check | None = None
    check_at: float | None = None
    is_being_checked: bool = False
    _prompts_cut: set[int] = field(default_factory=set)
    _unchecked_cuts: int = 0
    _back_off: float = FIRST_BACK_OFF

    def is_due(self) -> bool:
        return self.check_at is not None and self.check_at <= time.monotonic() and not self.is_being_checked

    def note_answer(self) -> None:
        self._prompts_cut.clear()
        self._unchecked_cuts = 0

    def note_sound(self) -> None:
        """It knew an answer in the conversation that was cut, so the cut says nothing against it."""
        self.note_answer()
        if not (self.out or self.remedy):
            self.check_at = None

    def note_cut(self, prompt: str, load_options: Json) -> None:
        """One prompt can loop on a sound model, so by itself it calls only for a check."""
        self.load_options = load_options
        if self.out:
            return
        self._prompts_cut.add(hash(prompt))
        self._unchecked_cuts += 1
        if len(self._prompts_cut) >= STRIKES:
            self.take_out()
            return
        self.out = self._unchecked_cuts >= STRIKES  # only until the check, which is overdue
        self.check_at = self.check_at or time.monotonic() + CHECK_DELAY

    def check_now(self) -> None:
        self.check_at = time.monotonic()

    def take_out(self) -> None:
        self.out, self.check_at = True, time.monotonic() + self._back_off
        self._back_off = min(2 * self._back_off, LONGEST_BACK_OFF)

    def leave_undecided(self) -> None:
        """A check could not be made, so the model stays where it is."""
        if self.out:
            self.take_out()
        else:
            self.put_back(self.remedy)

    def put_back(self, remedy: Repair | None = None) -> None:
        if self.out:
            self._prompts_cut.clear()
        self.out, self.remedy, self._unchecked_cuts, self._back_off = False, remedy, 0, FIRST_BACK_OFF
        self.check_at = time.monotonic() + LONGEST_BACK_OFF if remedy else None  # to see if it is still needed
