"""Evidence that adds up over time."""

from garblegate.detectors.api import Finding, Text


class RunningSum:
    """A running sum that never falls below zero (a CUSUM), so a long healthy past cannot hide a bad present."""

    def __init__(self, code: str, reason: str) -> None:
        self._code = code
        self._reason = reason
        self.strength = 0.0
        self.onset = 0

    def add(self, evidence: float, text: Text) -> Finding | None:
        """Count one block: positive evidence speaks for garbage, negative for health."""
        if not self.strength:
            self.onset = text.start
        self.strength = max(0.0, self.strength + evidence)
        return Finding(self._code, self._reason, self.onset, self.strength) if self.strength else None
