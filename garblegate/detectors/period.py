"""Follows how a growing text repeats itself at its end."""

from bisect import bisect_left

ANCHORS = (32, 10)  # the long one finds the true period of a paragraph; the short one sees a flood begin


class Period:
    def __init__(self) -> None:
        self.length = 0
        self.repeated = 0
        """Characters since the second copy began."""

    def follow(self, recent: str, block: str) -> None:
        """`recent` ends with the new `block`."""
        if self.length and recent.endswith(block, 0, -self.length):
            self.repeated += len(block)
            return
        for size in ANCHORS:
            if len(recent) > size and (earlier := recent.rfind(recent[-size:], 0, -1)) >= 0:
                self.length = period = len(recent) - size - earlier
                sizes = range(1, len(recent) - period + 1)
                self.repeated = bisect_left(sizes, True, key=lambda n: not recent.endswith(recent[-n:], 0, -period))
                return
        self.length = self.repeated = 0
