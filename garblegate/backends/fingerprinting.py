"""Takes a model's fingerprint in the background, when that loads no model and costs no client its prompt cache."""

import logging

from garblegate.backends.backend import Backend
from garblegate.backends.fingerprint import PROMPTS
from garblegate.backends.health import Health
from garblegate.backends.probe import Probe
from garblegate.backends.reader import Reader
from garblegate.backends.repair import QUESTION_SECONDS
from garblegate.detectors.hooks import Plugins
from garblegate.errors import Postponed, UpstreamUnavailable
from garblegate.steps import Steps
from garblegate.wire.base import MALFORMED

log = logging.getLogger(__name__)


def is_fingerprint_due(backend: Backend, health: Health) -> bool:
    is_at_rest = not (health.out or health.is_being_checked or backend.streams)
    return backend.is_local and health.drift.is_due() and is_at_rest and backend.is_running(health.model)


def take_fingerprint(backend: Backend, health: Health, plugins: Plugins) -> Steps[None]:
    """It gives way as soon as a client's request comes."""
    runtime, requests = backend.runtime, backend.requests
    client = backend.client(must_give_way=lambda: backend.requests != requests)
    health.drift.postpone()
    if runtime is None:
        return
    try:
        load_options = backend.load_options_of(health.model, (yield from runtime.loaded_models(client)) or {})
        if load_options is None:
            return
        room = yield from runtime.spare_room(client, health.model)
        if room is None and backend.has_cache_to_lose():
            return
        probe = Probe(client, runtime, plugins, health.model, load_options, health.remedy, QUESTION_SECONDS)
        readings = yield from Reader(probe, room or {}).readings(PROMPTS)
    except Postponed:
        return
    except (UpstreamUnavailable, *MALFORMED):
        health.drift.is_wanted = False  # as with a model that only makes embeddings
        return
    if health.drift.note_fingerprint(readings):
        backend.drifts += 1
        message = "%s has drifted: the probabilities of %s lie %.2f from what they were. Run `garblegate doctor` on it"
        log.warning(message, backend.name, ascii(health.model), health.drift.distance)
