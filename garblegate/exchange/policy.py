"""The rules by which a request is guarded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from garblegate.adapters.runtime import Repair
from garblegate.backends.repair import HealthChecks
from garblegate.detectors.hooks import Plugins

Mode = Literal["guard", "observe", "off"]
MODES: tuple[Mode, ...] = get_args(Mode)


@dataclass(frozen=True)
class Policy:
    plugins: Plugins
    mode: Mode = "guard"
    allowed_origins: Sequence[str] = ()
    """Web pages that are trusted like a program on this machine."""
    checks_window: bool = True
    health_checks: bool = True
    repairs: Sequence[Repair] = ("cache", "reload", "cpu")
    """In the order in which they are tried."""
    healing: bool = True
    continuation: bool = True
    cut_withheld: bool = True
    fail_when_degraded: bool = False
    patience: float = 900
    """Seconds of silence allowed before the first token, and wherever a whole tool call may be on its way."""
    stall: float = 120
    """Seconds of silence allowed between tokens."""
    keep_alive: float = 20
    """Seconds after which a waiting stream is started anyway, and then kept alive."""

    @property
    def checks(self) -> HealthChecks | None:
        return HealthChecks(self.plugins, self.repairs) if self.health_checks else None
