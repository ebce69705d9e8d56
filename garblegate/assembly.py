"""From settings to the parts that serve requests."""

from dataclasses import dataclass

from aiohttp import encode_basic_auth
from yarl import URL

from garblegate.adapters.recognition import RUNTIMES
from garblegate.adapters.runtime import InProcess
from garblegate.config import BackendSettings, DetectorSettings, Settings, suggest
from garblegate.detectors.api import Context
from garblegate.detectors.hooks import Panel, load_panel, plugins
from garblegate.errors import SetupError
from garblegate.guard.backend import Backend
from garblegate.guard.policy import Policy
from garblegate.guard.watch import Watch
from garblegate.reference import Impatient, Reference, shared_reference


@dataclass(frozen=True, slots=True)
class Assembly:
    settings: Settings
    policy: Policy
    reference: Reference | None

    @property
    def patient_panel(self) -> Panel:
        """It waits for the reference model to load, where the policy's own goes on without."""
        return panel_of(self.settings.detectors, self.reference)


def assemble(settings: Settings, previous: Assembly | None = None) -> Assembly:
    """What the `previous` one has learned of a back end is kept, if that back end's settings are the same."""
    backends = [_backend(one) for one in settings.backends]
    for number, backend in enumerate(backends):
        if any(backend.name == earlier.name for earlier in backends[:number]):
            backend.name += f"#{number + 1}"  # one runtime can be its own fallback, with another model
    if previous:
        known = {
            backend.name: (backend, one)
            for backend, one in zip(previous.policy.backends, previous.settings.backends, strict=True)
        }
        for number, backend in enumerate(backends):
            earlier, described = known.get(backend.name, (backend, None))
            if described == settings.backends[number]:
                backends[number] = earlier
    reference = reference_of(settings.detectors)
    panel = panel_of(settings.detectors, reference and Impatient(reference))
    Watch(Context(), panel)  # detectors load their data now, and not in the first request
    policy = Policy(backends, panel, allowed_origins=settings.server.allowed_origins, **dict(settings.policy))
    return Assembly(settings, policy, reference)


def reference_of(settings: DetectorSettings) -> Reference | None:
    return shared_reference(settings.reference_model, settings.engine) if settings.reference else None


def panel_of(settings: DetectorSettings, reference: Reference | None) -> Panel:
    installed = list(plugins()[1])
    for name in (*settings.disable, *settings.options):
        if name not in installed:
            raise SetupError(f"The settings name a plugin {name!r} that is not installed. {suggest(name, installed)}")
    return load_panel(reference, settings.sensitivity, settings.options, settings.disable)


def parse_root(url: str) -> URL:
    """A runtime's root. A trailing `/` or `/v1` means the same."""
    try:
        root = URL(url.strip())
        valid = root.scheme in ("http", "https") and bool(root.host and root.port) and " " not in root.authority
    except ValueError:
        valid = False
    if not valid or root.query_string or root.fragment:
        shown = url.rpartition("@")[2].partition("?")[0]  # the rest may be a secret
        raise SetupError(f"{shown!r} is not a runtime's URL. It should look like http://127.0.0.1:8080.")
    return root.with_path(root.raw_path.rstrip("/").removesuffix("/v1").removesuffix("/v3"), encoded=True)


def _backend(settings: BackendSettings) -> Backend:
    if settings.url is None:
        return Backend(settings.name or settings.model or "", runtime=InProcess(), in_process=True)
    root = parse_root(settings.url)
    credentials = ""
    if settings.api_key:
        credentials = f"Bearer {settings.api_key.get_secret_value().strip()}"
    elif root.user or root.password:
        credentials = encode_basic_auth(root.user or "", root.password or "")
    if not credentials.isprintable():
        raise SetupError("An api_key has a line break or another control character in it.")
    name = settings.name or f"{root.host_port_subcomponent}{root.raw_path.rstrip('/')}"
    runtime = None if settings.runtime == "auto" else RUNTIMES[settings.runtime]()
    return Backend(name, settings.models, credentials, runtime, False, settings.context_window, settings.trained_window)
