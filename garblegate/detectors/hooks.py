"""The plugin hooks, and the loading of plugins from the `garblegate` entry-point group."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points

import pluggy

from garblegate.detectors.api import Context, Detector
from garblegate.errors import SetupError
from garblegate.reference import Reference

log = logging.getLogger(__name__)
hookspec = pluggy.HookspecMarker("garblegate")
hookimpl = pluggy.HookimplMarker("garblegate")

DetectorFactory = Callable[[Context], Detector]


@dataclass(frozen=True, slots=True)
class Panel:
    """The detectors that judge every text, and how ready they are to cut."""

    factories: Sequence[DetectorFactory]
    sensitivity: float = 1.0


class Hooks:
    @hookspec
    def garblegate_detector(self, reference: Reference | None) -> DetectorFactory | None:
        """Return what makes a detector, usually its class. It is called once for each text that is watched."""


@cache
def plugins() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("garblegate")
    manager.add_hookspecs(Hooks)
    # pluggy calls the last registered first. Sorting makes the order the same on every machine.
    for entry in sorted(entry_points(group="garblegate"), key=lambda entry: entry.name, reverse=True):
        try:
            manager.register(entry.load(), entry.name)
        except Exception:
            log.exception("The plugin %s failed to load and is left out", entry.name)
    return manager


def load_panel(reference: Reference | None = None, sensitivity: float = 1.0) -> Panel:
    if not 0 < sensitivity <= 10:
        raise SetupError(f"The sensitivity must be above 0 and at most 10, not {sensitivity}.")
    return Panel(plugins().hook.garblegate_detector(reference=reference), sensitivity)
