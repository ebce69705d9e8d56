"""The back ends, and the rules for trying them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from garblegate.detectors.hooks import Panel
from garblegate.guard.backend import Backend
from garblegate.guard.health import Repair

Mode = Literal["guard", "observe", "off"]
MODES = get_args(Mode)


@dataclass(frozen=True)
class Policy:
    backends: Sequence[Backend]
    """In the order in which they are tried. Only the first sees the client's credentials."""
    panel: Panel
    mode: Mode = "guard"
    allowed_origins: Sequence[str] = ()
    """Web pages that are trusted like a program on this machine."""
    health_checks: bool = True
    repairs: Sequence[Repair] = ("cache", "reload", "cpu")
    """In the order in which they are tried."""
    continuation: bool = True
    cut_withheld: bool = True
    fail_when_degraded: bool = False
    patience: float = 900
    """Seconds of silence allowed before the first token, and wherever a whole tool call may be on its way."""
    stall: float = 120
    """Seconds of silence allowed between tokens."""
    keep_alive: float = 20
    """Seconds after which a waiting stream is started anyway, and then kept alive."""
