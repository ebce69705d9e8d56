"""Decay near the end of the context window. The check that a prompt fits is in `exchange/window.py`."""

import math

from garblegate.detectors import Context, Finding, Text, hookimpl

EDGE = 0.1  # of the window, in which models are seen to decay
CHARACTERS_A_TOKEN = 3.5  # on the low side, so that the edge is found early
ADDED_WEIGHT = 0.5  # of the others' suspicion, which brings a cut about a tenth sooner


class NearWindow:
    """It finds nothing alone. Near the window's end, it takes what others find more seriously, and names the cause."""

    name = "window"

    def __init__(self, context: Context) -> None:
        self._window = context.window
        self._edge = (context.room - EDGE * context.window) * CHARACTERS_A_TOKEN if context.window else math.inf

    def read(self, text: Text) -> Finding | None:
        if text.end < self._edge or not text.suspicion:
            return None
        cause = f"The model is near the end of its window of {self._window} tokens. Shorten the prompt."
        return Finding(
            "near_window", "decays near the end of the window", text.start, ADDED_WEIGHT * text.suspicion, cause=cause
        )


@hookimpl
def garblegate_detector() -> type[NearWindow]:
    return NearWindow
