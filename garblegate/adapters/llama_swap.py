"""llama-swap, which starts a server for whichever model is asked for. That is nearly always llama-server."""

from urllib.parse import quote

from garblegate.adapters.client import BackendClient
from garblegate.adapters.llama_server import LlamaServer
from garblegate.adapters.runtime import Repair, is_owned_by
from garblegate.steps import Steps
from garblegate.wire.deltas import Frame
from garblegate.wire.documents import Json, items_in, object_in, objects_in


class LlamaSwap(LlamaServer):
    """Behind any other server, llama-server's own routes are not found, so nothing is counted or prefilled."""

    name = "llama-swap"
    repairs: tuple[Repair, ...] = ("cache",)
    streams_like_whole = False
    _is_router = True

    def is_behind(self, client: BackendClient, listing: Json) -> Steps[bool]:
        self.note_listing(listing)
        if listing.get("data"):
            return is_owned_by(listing, "llama-swap")
        return "build_date" in (yield from client.get("/api/version"))  # its models may all be unlisted

    def is_notice(self, frame: Frame) -> bool:
        """While it loads a model it streams a banner as reasoning, in documents that have nothing but choices."""
        return frame.data is not None and frame.data.keys() == {"choices"} and not frame.text()

    def note_listing(self, listing: Json) -> None:
        super().note_listing(listing)
        self._is_router = True  # older releases list no status

    def loaded_models(self, client: BackendClient) -> Steps[dict[str, Json] | None]:
        running = objects_in((yield from client.get("/running")).get("running"))
        return {one["model"]: {} for one in running if one.get("state") == "ready"}

    def aliases_of(self, listed: Json) -> list[str]:
        about = object_in(object_in(listed.get("meta")).get("llamaswap"))
        return [str(alias) for alias in items_in(about.get("aliases"))]

    def _own_route(self, model: object, route: str) -> str:
        return f"/upstream/{quote(str(model), safe='')}{route}"
