"""The plugins and the reference model that the settings ask for."""

from garblegate.detectors.api import Scorer
from garblegate.detectors.hooks import Plugins, installed_plugins, load_plugins
from garblegate.engines.reference import Reference, shared_reference
from garblegate.errors import SetupError
from garblegate.settings.file import suggest
from garblegate.settings.schema import DetectorSettings


def reference_of(settings: DetectorSettings) -> Reference | None:
    return shared_reference(settings.reference_model, settings.engine) if settings.reference else None


def plugins_of(settings: DetectorSettings, reference: Scorer | None) -> Plugins:
    installed = list(installed_plugins()[1])
    for name in (*settings.disable, *settings.options):
        if name not in installed:
            raise SetupError(f"The settings name a plugin {name!r} that is not installed. {suggest(name, installed)}")
    return load_plugins(reference, settings.sensitivity, settings.options, settings.disable)
