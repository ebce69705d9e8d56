"""The plugin hooks, and the loading of plugins from the `garblegate` entry-point group."""

import logging
from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points

import pluggy

from garblegate.detectors.api import Context, Detector

log = logging.getLogger(__name__)
hookspec = pluggy.HookspecMarker("garblegate")
hookimpl = pluggy.HookimplMarker("garblegate")

DetectorFactory = Callable[[Context], Detector]


class Hooks:
    @hookspec
    def garblegate_detector(self) -> DetectorFactory | None:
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


def load_detectors() -> list[DetectorFactory]:
    return list(plugins().hook.garblegate_detector())
