"""The options of `protect`, `Transport` and `load`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from garblegate.backends.backend import Backend
from garblegate.errors import SetupError
from garblegate.exchange.outcome import Outcome
from garblegate.exchange.router import Router
from garblegate.settings.assembly import assemble
from garblegate.settings.detectors import plugins_of
from garblegate.settings.file import load_settings
from garblegate.settings.schema import Settings
from garblegate.transports.urls import parse_root


class Options(TypedDict, total=False):
    fallbacks: Sequence[str | Mapping[str, Any]]
    """Each a URL, or the settings of a back end."""
    on_outcome: Callable[[Outcome], object]
    reference: bool | str
    sensitivity: float
    config: str | Path
    """A settings file. Its back ends are the fallbacks, unless those are given."""


class Fallbacks:
    """The settings that a protected client or model was given, and so the back ends that stand in for it."""

    def __init__(self, options: Options) -> None:
        self._assembly = assemble(settings := _settings_of(options))
        self.on_outcome = options.get("on_outcome")
        self.roots = {
            backend.name: str(parse_root(described.url or "").with_user(None)).rstrip("/")
            for backend, described in zip(self._assembly.backends, settings.backends, strict=True)
        }

    def router_for(self, home: Backend, waits_for_model: bool) -> Router:
        assembly = self._assembly
        while home.name in self.roots:
            home.name += "#1"
        backends = [home, *assembly.backends]
        for backend in backends:
            backend.find_loaded_at = math.inf  # a script should not set off checks until something has gone wrong
        policy = replace(assembly.policy, keep_alive=math.inf)
        if waits_for_model:
            policy = replace(policy, plugins=plugins_of(assembly.settings.detectors, assembly.reference))
        return Router(backends, policy)


def _settings_of(options: Options) -> Settings:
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
    return settings
