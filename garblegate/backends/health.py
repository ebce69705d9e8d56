"""Whether one model on one back end is to be trusted, and when to look at it again.

Only a check condemns a model. A cut merely calls for one, since a sound model loops on some users' prompts.
"""

import time
from dataclasses import dataclass, field
from typing import Literal

from garblegate.adapters.runtime import Repair
from garblegate.backends.drift import Drift
from garblegate.wire.documents import Json

UNCHECKED_CUTS = 3  # in a row, after which a model that has never been checked waits for its check
CHECK_DELAY = 2.5  # seconds for the cut generation to wind down, and for a fresh try to have the runtime to itself
REST_AFTER_ACQUITTAL = 15.0  # seconds, so that one user's loops do not keep a model answering our questions
REST_AFTER_REPAIRS = 600.0  # seconds after repairs that did not help. Each may load the model anew
FIRST_BACK_OFF, LONGEST_BACK_OFF = 5.0, 60.0  # seconds: from a quick restart to a check that costs next to nothing


@dataclass(frozen=True, slots=True)
class Check:
    verdict: Literal["passed", "failed", "wrong", "unreachable", "inconclusive"]
    """It `failed` with garbage, and was `wrong` with a fluent answer or none."""
    detail: str = ""
    turn: int = 1
    """In which it failed."""
    status: int = 200
    is_flood: bool = False
    """The garbage was one character over and over, as NaN gives."""
    at: float = field(default_factory=time.time)


@dataclass(slots=True)
class Health:
    model: str
    """As a request would name it."""
    out_since: float | None = None
    """The time of day at which it left the rotation."""
    remedy: Repair | None = None
    """What every request needs, for the answer to be good."""
    load_options: Json = field(default_factory=dict)
    """Those of the request that was cut. A check with any others could make the runtime reload."""
    last_check: Check | None = None
    check_at: float | None = None
    is_being_checked: bool = False
    has_answered_rightly: bool = False
    """In a check."""
    drift: Drift = field(default_factory=Drift)
    _has_been_cut: bool = False
    _unchecked_cuts: int = 0
    _rests_until: float = 0
    _repairs_rest_until: float = 0
    _back_off: float = FIRST_BACK_OFF

    @property
    def out(self) -> bool:
        return self.out_since is not None

    @property
    def is_condemned(self) -> bool:
        return self.out and self.last_check is not None and self.condemns(self.last_check)

    def is_due(self) -> bool:
        return self.check_at is not None and self.check_at <= time.monotonic() and not self.is_being_checked

    def condemns(self, check: Check) -> bool:
        """A classifier or an OCR model has never known a capital."""
        return check.verdict == "failed" or (check.verdict == "wrong" and self.has_answered_rightly)

    def may_be_repaired(self) -> bool:
        """A model that has neither worked nor let a client down is left as its owner loaded it."""
        return (self.has_answered_rightly or self._has_been_cut) and self._repairs_rest_until <= time.monotonic()

    def note_answer(self) -> None:
        self._unchecked_cuts = 0

    def note_sound(self) -> None:
        """It knew an answer in the conversation that was cut, so the cut says nothing against it."""
        self._unchecked_cuts = 0
        if not (self.out or self.remedy):
            self.check_at = None

    def note_cut(self, load_options: Json) -> None:
        self.load_options, self._has_been_cut, self.drift.is_wanted = load_options, True, True
        if self.out:
            return
        self._unchecked_cuts += 1
        check_at = max(time.monotonic() + CHECK_DELAY, self._rests_until)
        self.check_at = min(self.check_at or check_at, check_at)
        if self._unchecked_cuts >= UNCHECKED_CUTS and self.last_check is None:
            self.out_since = time.time()
            self.check_now()

    def note_check(self, check: Check) -> None:
        self.last_check = check
        self.has_answered_rightly |= check.verdict == "passed"
        if self._has_been_cut and not self.condemns(check):
            self._rests_until = time.monotonic() + REST_AFTER_ACQUITTAL

    def note_failed_repairs(self) -> None:
        self._repairs_rest_until = time.monotonic() + REST_AFTER_REPAIRS

    def note_new_run(self, model: str) -> None:
        """The runtime has loaded it anew. One that answers to any name may now hold another model."""
        if model != self.model:
            self.model, self.has_answered_rightly = model, False
        self._rests_until = 0
        if self.out:
            self.check_now()

    def check_now(self) -> None:
        self.check_at = time.monotonic()

    def check_later(self) -> None:
        self.check_at = time.monotonic() + CHECK_DELAY

    def take_out(self) -> None:
        self.out_since, self.check_at = self.out_since or time.time(), time.monotonic() + self._back_off
        self._back_off = min(2 * self._back_off, LONGEST_BACK_OFF)

    def leave_undecided(self) -> None:
        """A check could not be made, so the model stays where it is."""
        if self.out:
            self.take_out()
        else:
            self.put_back(self.remedy)

    def put_back(self, remedy: Repair | None = None) -> None:
        self.out_since, self.remedy, self._unchecked_cuts, self._back_off = None, remedy, 0, FIRST_BACK_OFF
        self.check_at = time.monotonic() + LONGEST_BACK_OFF if remedy else None  # to see if it is still needed
