"""One back end: how it is configured, and what has been learned about it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from garblegate.adapters.client import BackendClient
from garblegate.adapters.runtime import Run, Runtime, Window
from garblegate.backends.catalogue import Catalogue
from garblegate.backends.condition import Condition
from garblegate.backends.health import Health
from garblegate.backends.keys import KnownKeys
from garblegate.forks import renew_after_fork
from garblegate.steps import Headers, OnTick, ignore_ticks
from garblegate.wire.documents import JSON_TYPE, Json

T = TypeVar("T")

MOST_MODELS = 256  # clients choose the names, so what is kept by name must be bounded
BUSY_STREAMS = 2  # waking for each token costs more than judging it, and several streams can share a wake
POLL_SECONDS = 5
PROMPT_WORTH_KEEPING = 2048  # bytes of a request. A shorter prompt is read again in no time
UNRECOGNISED = Runtime()
JSON_HEADERS = [("Content-Type", JSON_TYPE), ("Accept-Encoding", "identity")]


@dataclass(eq=False)
class Backend:
    name: str
    models: Mapping[str, str] = field(default_factory=dict)
    """This back end's name for each model that clients ask for. `*` stands for any."""
    credentials: str = field(default="", repr=False)
    """The value of its `Authorization` header."""
    runtime: Runtime | None = None
    """None until it has been recognised."""
    in_process: bool = False
    is_local: bool = False
    """It is on this machine or its network, so its tokens are not paid for."""
    context_window: int | None = None
    trained_window: int | None = None
    """In place of the one that the runtime reports, for deliberate rope scaling."""

    windows: dict[str, tuple[float, Window]] = field(default_factory=dict)
    """By model, each with the time until which it holds."""
    health: dict[str, Health] = field(default_factory=dict)
    catalogue: Catalogue = field(default_factory=Catalogue)
    keys: KnownKeys = field(default_factory=KnownKeys)
    streams: int = 0
    requests: int = 0
    last_model: str = ""
    """That a client's request named."""
    runs: dict[str, Run] = field(default_factory=dict)
    """By model, at the latest poll."""
    emptied_at: float = 0
    """No prompt from before then is still in its cache."""
    drifts: int = 0
    poll_at: float = 0
    has_upkeep_running: bool = False
    find_loaded_at: float = 0
    """When to find out what it has loaded. That is done once."""
    recognise_at: float = 0
    """When to try again to recognise it, after it did not answer."""

    def __post_init__(self) -> None:
        self.condition = Condition(has_own_key=bool(self.credentials))
        self._configured_runtime = self.runtime
        self._naming = self.runtime or UNRECOGNISED
        """The runtime that it last was. Health is kept by its names for models, also while it is down."""
        self._load_options: dict[str, Json] = {}
        self._long_prompt_at = 0.0
        renew_after_fork(self)

    def after_fork(self) -> None:
        """A check that was under way will never end here, and requests may wait for it."""
        self.has_upkeep_running = False
        for health in self.health.values():
            health.is_being_checked = False

    def client(
        self,
        headers: Headers | None = None,
        on_tick: OnTick = ignore_ticks,
        must_give_way: Callable[[], bool] | None = None,
    ) -> BackendClient:
        """Without a request's `headers`, it asks with the back end's own credentials."""
        if headers is None:
            headers = [*JSON_HEADERS, ("Authorization", self.credentials)] if self.credentials else JSON_HEADERS
        return BackendClient(self.name, headers, self.note_lost, on_tick, must_give_way)

    def named_for(self, requested: str) -> str | None:
        """Its own name for a model that the settings name for it."""
        return self.models.get(requested) or self.models.get(requested.removesuffix(":latest"))

    def model_for(self, requested: str) -> str:
        return self.named_for(requested) or self.models.get("*") or requested

    def key_of(self, model: str) -> str:
        return self._naming.key_of(model)

    def known_health(self, model: str) -> Health | None:
        return self.health.get(self.key_of(model)) if self.health else None

    def health_of(self, model: str) -> Health:
        return self.known_health(model) or remember(self.health, self.key_of(model), Health(model))

    def is_busy(self) -> bool:
        return self.streams >= BUSY_STREAMS

    def may_be_disturbed(self) -> bool:
        """Whether a question of ours could end a client's stream."""
        return bool(self.streams) and not (self.runtime or UNRECOGNISED).serves_in_parallel

    def count_out(self) -> int:
        return sum(health.out for health in self.health.values())

    def count_drifted(self) -> int:
        return sum(health.drift.since is not None for health in self.health.values())

    def is_running(self, model: str) -> bool:
        return self.key_of(model) in map(self.key_of, self.runs)

    def has_cache_to_lose(self) -> bool:
        return self._long_prompt_at > self.emptied_at

    def load_options_of(self, model: str, loaded: Mapping[str, Json]) -> Json | None:
        """Those that leave it loaded as it is. None if it is not among the `loaded` models."""
        listed = next((options for name, options in loaded.items() if self.key_of(name) == self.key_of(model)), None)
        if not listed:
            return listed
        last = self._load_options.get(self.key_of(model), {})
        return last | {"options": last.get("options", {}) | listed["options"]}

    def note_request(self, model: str, load_options: Json) -> None:
        self.requests, self.last_model = self.requests + 1, model
        if load_options:
            remember(self._load_options, self.key_of(model), load_options)

    def note_cached(self, request_size: int) -> None:
        """When a request ends, since its model may have taken several polls to load."""
        if request_size > PROMPT_WORTH_KEEPING:
            self._long_prompt_at = time.monotonic()

    def note_polled(self) -> None:
        self.poll_at = time.monotonic() + POLL_SECONDS

    def note_runtime(self, runtime: Runtime) -> None:
        self.runtime = self._naming = runtime
        by_new_key = {self.key_of(health.model): health for health in self.health.values()}
        self.health.clear()
        self.health.update(by_new_key)

    def note_lost(self, reason: str) -> None:
        """It may come back as another program, or with another window."""
        self.condition.note_failure(reason, timed_out=False)
        self.runtime, self.recognise_at, self.runs = self._configured_runtime, 0, {}
        self.windows.clear()
        self.keys.note_unreachable()


def remember(by_model: dict[str, T], key: str, value: T) -> T:
    if key not in by_model and len(by_model) >= MOST_MODELS:
        del by_model[next(iter(by_model))]
    by_model[key] = value
    return value
