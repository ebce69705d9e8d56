"""The models that a back end lists. They are remembered while it is down."""

import time
from collections.abc import Callable, Iterable

from garblegate.adapters.ollama import Ollama
from garblegate.adapters.runtime import Runtime
from garblegate.wire.documents import Json, objects_in
from garblegate.wire.receiving import WholeReply

# A request for a model that nobody lists has the back ends asked again, since it may just have been pulled.
SHORTEST_REST = 1  # second
REST_FOR_EACH_SECOND = (
    100  # that the listing took, so that a slow back end costs such requests a hundredth of their time
)


def plain_name(model: str) -> str:
    """Ollama takes a name in any case, and with or without this tag."""
    return model.lower().removesuffix(":latest")


class Catalogue:
    def __init__(self) -> None:
        self.listing: Json | None = None
        """Its latest reply to `/v1/models`. None until it has given one."""
        self._names: set[str] = set()
        self._may_ask_at = 0.0
        self._spelling: Callable[[str], str] = str

    @property
    def models(self) -> Iterable[Json]:
        return (model for model in objects_in((self.listing or {}).get("data")) if isinstance(model.get("id"), str))

    def has(self, model: str) -> bool:
        return self._spelling(model) in self._names

    def lacks(self, model: str) -> bool:
        return self.listing is not None and not self.has(model)

    def may_be_asked(self) -> bool:
        return self._may_ask_at <= time.monotonic()

    def note_reply(self, reply: WholeReply, runtime: Runtime) -> None:
        if reply.head.status != 200 or "data" not in reply.json:
            return
        self.listing = reply.json
        runtime.note_listing(reply.json)
        self._spelling = plain_name if isinstance(runtime, Ollama) else str
        self._names = {
            self._spelling(name) for model in self.models for name in (model["id"], *runtime.aliases_of(model))
        }

    def note_asked(self, seconds: float) -> None:
        self._may_ask_at = time.monotonic() + max(SHORTEST_REST, REST_FOR_EACH_SECOND * seconds)
