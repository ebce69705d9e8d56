"""The plugin hooks, and the loading of plugins from the `garblegate` entry-point group."""

import logging
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import pluggy

from garblegate.detectors.api import Context, Detector, Scorer
from garblegate.detectors.preflight import Preflight
from garblegate.errors import SetupError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

log = logging.getLogger(__name__)
hookspec = pluggy.HookspecMarker("garblegate")
hookimpl = pluggy.HookimplMarker("garblegate")

DetectorFactory = Callable[[Context], Detector]
PreflightCheck = Callable[[Preflight], Generator[Any, Any, None] | None]
Options = Mapping[str, Any]


class Hooks:
    """An implementation takes only the arguments that it needs. `options` is its own table in the settings."""

    @hookspec
    def garblegate_detector(self, options: Options, reference: Scorer | None) -> DetectorFactory | None:
        """Return what makes a detector, usually its class. That is called once for each text that is watched."""

    @hookspec
    def garblegate_preflight(self, options: Options) -> PreflightCheck | None:
        """Return a check, which is called before each attempt with the request as that back end will get it.

        It may change the request, raise `InvalidRequest` to refuse it, or raise `Unfaithful` to skip the back end.
        """


@dataclass(frozen=True, slots=True)
class Plugins:
    """What the plugins give: the detectors that judge every text, and the checks that come before a request."""

    detectors: Sequence[DetectorFactory]
    sensitivity: float = 1.0
    preflights: Sequence[PreflightCheck] = ()
    incomplete: bool = False
    """A plugin failed to load."""


@dataclass(slots=True)
class Installed:
    entry: "EntryPoint"
    error: str = ""


@cache
def installed_plugins() -> tuple[pluggy.PluginManager, dict[str, Installed]]:
    from importlib.metadata import entry_points

    manager = pluggy.PluginManager("garblegate")
    manager.add_hookspecs(Hooks)
    installed = {entry.name: Installed(entry) for entry in entry_points(group="garblegate")}
    # pluggy calls the last registered first. Sorting makes the order the same on every machine.
    for name, plugin in sorted(installed.items(), reverse=True):
        try:
            manager.register(plugin.entry.load(), name)
            manager.check_pending()
        except (Exception, SystemExit) as error:
            if manager.has_plugin(name):
                manager.unregister(name=name)
            plugin.error = f"{type(error).__name__}: {error}"
            log.error("The plugin %s failed to load and is left out. %s", name, plugin.error)
    return manager, dict(sorted(installed.items()))


def load_plugins(
    reference: Scorer | None = None,
    sensitivity: float = 1.0,
    options: Mapping[str, Options] | None = None,
    disable: Collection[str] = (),
) -> Plugins:
    if not 0 < sensitivity <= 10:
        raise SetupError(f"The sensitivity must be above 0 and at most 10, not {sensitivity}.")
    manager, installed = installed_plugins()
    failed = [name for name, plugin in installed.items() if plugin.error and name not in disable]

    def collect(hook: pluggy.HookCaller) -> list[Any]:
        """One plugin at a time, so that each gets its own options and fails alone."""
        results = []
        for plugin in reversed(hook.get_hookimpls()):
            given = {"options": (options or {}).get(plugin.plugin_name, {}), "reference": reference}
            try:
                if plugin.plugin_name not in disable:
                    results.append(plugin.function(*(given[name] for name in plugin.argnames)))
            except SetupError:
                raise
            except Exception:
                failed.append(plugin.plugin_name)
                log.exception("The plugin %s failed to start and is left out", plugin.plugin_name)
        return [result for result in results if result is not None]

    detectors, preflights = collect(manager.hook.garblegate_detector), collect(manager.hook.garblegate_preflight)
    return Plugins(detectors, sensitivity, preflights, incomplete=bool(failed))


def plugin_name(part: object) -> str:
    """What to call a plugin's detector, factory or check in a log."""
    part = getattr(part, "func", part)  # through a partial
    return str(getattr(part, "name", None) or f"{part.__module__}.{getattr(part, '__qualname__', '?')}")
