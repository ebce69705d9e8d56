"""The rules by which a request is guarded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from garblegate.adapters.runtime import Repair
from garblegate.backends.catalogue import plain_name
from garblegate.backends.repair import HealthChecks
from garblegate.detectors.hooks import Plugins

Mode = Literal["guard", "observe", "off"]
MODES: tuple[Mode, ...] = get_args(Mode)


@dataclass(frozen=True, slots=True)
class ModelRules:
    """What the settings say of one model. None leaves the general setting as it is."""

    context_window: int | None = None
    trained_window: int | None = None
    sensitivity: float | None = None
    policy: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `Policy`."""


NO_RULES = ModelRules()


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
    models: Mapping[str, ModelRules] = field(default_factory=dict)
    """By plain name."""

    def rules_for(self, model: str) -> ModelRules:
        return self.models.get(plain_name(model), NO_RULES) if self.models else NO_RULES

    def for_model(self, model: str) -> "Policy":
        if (rules := self.rules_for(model)) is NO_RULES:
            return self
        plugins = replace(self.plugins, sensitivity=rules.sensitivity or self.plugins.sensitivity)
        return replace(self, plugins=plugins, **rules.policy)

    def checks_for(self, model: str) -> HealthChecks | None:
        policy = self.for_model(model)
        return HealthChecks(policy.plugins, policy.repairs) if policy.health_checks and policy.mode == "guard" else None
