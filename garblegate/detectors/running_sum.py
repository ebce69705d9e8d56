"""Evidence that adds up over time."""

from garblegate.detectors.api import Finding, Oddity


class RunningSum:
    """A sum that never falls below zero (a CUSUM), so a long healthy past cannot hide a bad present."""

    def __init__(self, code: str, reason: str, oddity: Oddity) -> None:
        self._code = code
        self._reason = reason
        self._oddity = oddity
        self.strength = 0.0
        self.onset = 0

    def add(self, evidence: float, start: int) -> Finding | None:
        """Counts the stretch from `start` on: positive evidence speaks for garbage, and negative for health."""
        if not self.strength:
            self.onset = start
        self.strength = max(0.0, self.strength + evidence)
        if not self.strength:
            return None
        return Finding(self._code, self._reason, self.onset, self.strength, oddity=self._oddity)
