"""Whether a model still gives the probabilities that it gave when the proxy first met it."""

import time
from collections.abc import Sequence

from garblegate.backends.fingerprint import Reading, compare, has_probabilities

REST_SECONDS = 60  # between two fingerprints of one run of a model, however many warnings call for one
RETRY_SECONDS = 5  # when the back end had no room for one


class Drift:
    def __init__(self) -> None:
        self.is_wanted = True
        """A fingerprint should be taken, when that costs nobody anything."""
        self.distance: float | None = None
        """Of the latest fingerprint from the first. None until there is one."""
        self.since: float | None = None
        """The time of day at which it was found to have drifted, if it has."""
        self._first: Sequence[Reading] = ()
        self._weights = ""
        self._rests_until = 0.0

    def is_due(self) -> bool:
        return self.is_wanted and self._rests_until <= time.monotonic()

    def postpone(self) -> None:
        self._rests_until = time.monotonic() + RETRY_SECONDS

    def note_new_run(self, weights: str) -> None:
        """`weights` describes the model's shape. One of another shape is another model, and not a damaged one."""
        if weights != self._weights:
            self.forget()
        self.is_wanted, self._weights, self._rests_until = True, weights, 0

    def forget(self) -> None:
        self._first, self.distance, self.since, self.is_wanted = (), None, None, True

    def note_fingerprint(self, readings: Sequence[Reading]) -> bool:
        """Returns whether the model has drifted just now."""
        self.is_wanted, self._rests_until = False, time.monotonic() + REST_SECONDS
        if not self._first and has_probabilities(readings):  # greedy tokens alone are too rough to raise alarms by
            self._first = readings
        if not self._first:
            return False
        comparison, had_drifted = compare(self._first, readings), self.since is not None
        self.distance = comparison.distance
        self.since = (self.since or time.time()) if comparison.is_damage else None
        return comparison.is_damage and not had_drifted
