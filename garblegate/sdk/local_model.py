"""A model in the caller's process as a back end, for the guards of a `Llama` and of an `LLMPipeline`."""

from collections.abc import Generator, Iterator
from contextlib import closing

import httpx2

from garblegate.adapters.in_process import CallersModel
from garblegate.backends.backend import Backend
from garblegate.exchange.planner import Planner
from garblegate.sdk.iterators import report
from garblegate.sdk.options import Fallbacks, Options
from garblegate.steps import Do, Head, Send
from garblegate.transports.background import start_on_threads
from garblegate.transports.blocking import drive
from garblegate.transports.httpx_upstream import HttpxUpstream
from garblegate.transports.upstream import BlockingUpstream
from garblegate.wire.base import Format
from garblegate.wire.documents import JSON_TYPE, Json, dump, load_reply
from garblegate.wire.framing import Splitter
from garblegate.wire.openai_choices import DONE
from garblegate.wire.request import read_request


class LocalModel:
    def __init__(self, options: Options) -> None:
        self._fallbacks = fallbacks = Fallbacks(options)
        home = Backend("local", runtime=CallersModel(), in_process=True)
        self.router = fallbacks.router_for(home, waits_for_model=True)
        transport = httpx2.HTTPTransport() if fallbacks.roots else None
        self._upstreams: dict[str, BlockingUpstream] = {
            name: HttpxUpstream(httpx2, transport, root, patience=self.router.policy.patience).stream
            for name, root in fallbacks.roots.items()
        }

    def documents(self, wire: Format, document: Json, model: BlockingUpstream, is_portable: bool) -> Generator[Json]:
        """What a client would be sent for this request. Only one that `is_portable` may go to a fallback."""
        request = read_request(wire, wire.paths[0], [], dump(document))
        planner = Planner(request, self.router.route(request))
        upstreams = {name: upstream if is_portable else _cannot_serve for name, upstream in self._upstreams.items()}
        upstreams[self.router.default.name] = model
        try:
            with closing(drive(planner.run(), upstreams)) as parts:
                yield from _documents_in(parts, wire, planner)
        except Exception as error:
            if error is not planner.error:
                planner.note_refusal(error)
            raise
        finally:
            report(planner.outcome(), self._fallbacks.on_outcome)
            start_on_threads([due for due in self.router.due_upkeep() if not due.backend.in_process], self._upstreams)


def as_reply(documents: Generator[Json], wire: Format, streams: bool) -> Generator[Head | bytes]:
    with closing(documents):
        yield Head(200, [("Content-Type", wire.framing.content_type if streams else JSON_TYPE)])
        yield from map(wire.encode if streams else dump, documents)
    if streams:
        yield DONE


def _documents_in(parts: Iterator[Head | bytes | Do], wire: Format, planner: Planner) -> Iterator[Json]:
    splitter, streams = Splitter(wire.framing), False
    for part in parts:
        if planner.error:
            raise planner.error
        if isinstance(part, Head):
            streams = not part.get("content-type").startswith(JSON_TYPE)
        elif isinstance(part, bytes) and streams:
            yield from (frame.data for frame in map(wire.decode, splitter.feed(part)) if frame.data)
        elif isinstance(part, bytes):
            yield load_reply(part)


def _cannot_serve(send: Send) -> Generator[Head]:
    yield Head(501, [])
