"""What the SDK and in-process guards share: the settings, the fallbacks, and their upkeep."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from garblegate.assembly import assemble, parse_root
from garblegate.config import load_settings
from garblegate.drivers.blocking import complete
from garblegate.drivers.upstream import BlockingUpstream
from garblegate.errors import SetupError
from garblegate.guard.backend import Backend
from garblegate.guard.outcome import Outcome
from garblegate.guard.policy import Policy
from garblegate.guard.upkeep import needs_tending, tend
from garblegate.reference.forks import renew_after_fork
from garblegate.sdk.iterators import report


class Options(TypedDict, total=False):
    fallbacks: Sequence[str | Mapping[str, Any]]
    """Each a URL, or the settings of a back end."""
    on_outcome: Callable[[Outcome], object]
    reference: bool | str
    sensitivity: float
    config: str | Path
    """A settings file. Its back ends are the fallbacks, unless those are given."""


class Fleet:
    def __init__(self, options: Options) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"garblegate takes {', '.join(Options.__annotations__)}, and not {min(unknown)}")
        fallbacks, reference = options.get("fallbacks"), options.get("reference")
        listed = [fallbacks] if isinstance(fallbacks, str) else fallbacks
        overrides = {
            "backends": listed and [{"url": one} if isinstance(one, str) else dict(one) for one in listed],
            "detectors.reference": None if reference is None else bool(reference),
            "detectors.reference_model": reference if isinstance(reference, str) else None,
            "detectors.sensitivity": options.get("sensitivity"),
        }
        settings = load_settings(Path(options["config"]) if "config" in options else None, overrides)
        if any(one.url is None for one in settings.backends):
            raise SetupError("Outside the proxy, each fallback needs a url.")
        self._assembly = assemble(settings)
        self._on_outcome = options.get("on_outcome")
        self._tending = threading.Lock()
        self._backends = list(self._assembly.policy.backends)
        self.roots = {
            backend.name: str(parse_root(one.url or "").with_user(None)).rstrip("/")
            for backend, one in zip(self._assembly.policy.backends, settings.backends, strict=True)
        }
        renew_after_fork(self)

    def after_fork(self) -> None:
        """A check that was under way will never end here, and requests may wait for it."""
        self._tending = threading.Lock()
        for backend in self._backends:
            for health in backend.health.values():
                health.examining = False

    def policy(self, primary: Backend, waits_for_model: bool) -> Policy:
        policy = self._assembly.policy
        while primary.name in self.roots:
            primary.name += "#1"
        self._backends.append(primary)
        backends = [primary, *policy.backends]
        for backend in backends:
            backend.survey_at = math.inf  # a script should not set off checks until something has gone wrong
        panel = self._assembly.patient_panel if waits_for_model else policy.panel
        return replace(policy, backends=backends, panel=panel, keep_alive=math.inf)

    def report(self, outcome: Outcome) -> None:
        report(outcome, self._on_outcome)

    def tend_in_background(self, policy: Policy, upstreams: Mapping[str, BlockingUpstream]) -> None:
        """There is no server to do this at leisure, so each request sets off whatever is due."""

        def tend_all() -> None:
            try:
                for backend in due:
                    complete(tend(backend, policy), upstreams)
            finally:
                self._tending.release()

        due = [backend for backend in policy.backends if not backend.in_process and needs_tending(backend, policy)]
        if due and self._tending.acquire(blocking=False):
            threading.Thread(target=tend_all, name="garblegate-checks", daemon=True).start()
