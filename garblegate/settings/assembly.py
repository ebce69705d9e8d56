"""The back ends and the policy that the settings describe."""

from dataclasses import dataclass

from garblegate.adapters import RUNTIMES
from garblegate.adapters.in_process import EmbeddedModel
from garblegate.backends.backend import Backend
from garblegate.backends.catalogue import plain_name
from garblegate.detectors.api import Context
from garblegate.engines.reference import BackgroundReference, Reference
from garblegate.errors import SetupError
from garblegate.exchange.policy import ModelRules, Policy
from garblegate.judge.text import TextJudge
from garblegate.settings.detectors import plugins_of, reference_of
from garblegate.settings.schema import BackendSettings, ModelSettings, Settings, SharedPolicy
from garblegate.transports.urls import is_on_this_network, parse_root


@dataclass(frozen=True, slots=True)
class Assembly:
    settings: Settings
    backends: list[Backend]
    """One for each in the settings, in the same order."""
    policy: Policy
    """Its detectors go on without the reference model while that is downloaded."""
    reference: Reference | None


def assemble(settings: Settings, previous: Assembly | None = None) -> Assembly:
    """What the `previous` one has learned of a back end is kept, if that back end's settings are the same."""
    known = list(zip(previous.backends, previous.settings.backends, strict=True)) if previous else []
    backends: list[Backend] = []
    for number, described in enumerate(settings.backends, 1):
        new = backend_of(described)
        if any(new.name == earlier.name for earlier in backends):
            new.name += f"#{number}"  # one runtime can be its own fallback, with another model
        backends.append(next((old for old, was in known if (old.name, was) == (new.name, described)), new))
    reference = reference_of(settings.detectors)
    plugins = plugins_of(settings.detectors, reference and BackgroundReference(reference))
    TextJudge(Context(), plugins)  # detectors load their data now, and not in the first request
    policy = Policy(
        plugins,
        allowed_origins=settings.server.allowed_origins,
        checks_window="window" not in settings.detectors.disable,
        models={plain_name(name): _rules(one) for name, one in settings.models.items()},
        **dict(settings.policy),
    )
    return Assembly(settings, backends, policy, reference)


def _rules(settings: ModelSettings) -> ModelRules:
    policy = settings.model_dump(include=set(SharedPolicy.model_fields), exclude_unset=True)
    return ModelRules(settings.context_window, settings.trained_window, settings.sensitivity, policy)


def backend_of(settings: BackendSettings) -> Backend:
    if settings.url is None:
        return Backend(settings.name or settings.model or "", runtime=EmbeddedModel(), in_process=True)
    root = parse_root(settings.url)
    credentials = ""
    if settings.api_key:
        credentials = f"Bearer {settings.api_key.get_secret_value().strip()}"
    elif root.user or root.password:
        from aiohttp import encode_basic_auth  # an SDK has no other use for aiohttp, which is slow to import

        credentials = encode_basic_auth(root.user or "", root.password or "")
    if not credentials.isprintable():
        raise SetupError("An api_key has a line break or another control character in it.")
    return Backend(
        name=settings.name or f"{root.host_port_subcomponent}{root.raw_path.rstrip('/')}",
        models=settings.models,
        credentials=credentials,
        is_local=is_on_this_network(root.host or ""),
        runtime=None if settings.runtime == "auto" else RUNTIMES[settings.runtime](),
        context_window=settings.context_window,
        trained_window=settings.trained_window,
    )
