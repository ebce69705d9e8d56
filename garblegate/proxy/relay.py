"""Writes a reply to the client, and passes on the requests that generate no text."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress

from aiohttp import web

from garblegate.errors import UpstreamUnavailable
from garblegate.exchange.headers import end_to_end
from garblegate.exchange.router import model_in
from garblegate.proxy.models import Models
from garblegate.steps import Body, Buffer, Do, Head
from garblegate.transports.upstream import Call, Upstream
from garblegate.wire.documents import Json, as_body, load_request

Parts = AsyncGenerator[Head | bytes | Do]


async def respond(request: web.BaseRequest, parts: Parts) -> web.StreamResponse:
    response = web.StreamResponse()
    async with aclosing(parts):
        with suppress(ConnectionError):  # the client has left
            async for part in parts:
                if isinstance(part, bytes):
                    await response.write(part)
                elif isinstance(part, Head):
                    response.set_status(part.status)
                    response.headers.extend(part.headers)
                    await response.prepare(request)
                elif request.transport:
                    request.transport.close()
            await response.write_eof()  # so that the client does not wait for our bookkeeping
    return response


async def pass_through(call: Call, backend: str, upstreams: Mapping[str, Upstream]) -> Parts:
    upstream = upstreams[backend]
    try:
        reply = await upstream.open(call)
    except Exception as error:
        if reason := upstream.explain(error):
            raise UpstreamUnavailable(f"The back end {backend} {reason}.") from None
        raise
    try:
        yield Head(reply.head.status, end_to_end(reply.head.headers))
        while data := await reply.read():
            yield data
    except Exception:
        yield Do.BREAK
    finally:
        reply.close()


async def pass_to_model(
    request: web.BaseRequest, body: Buffer, models: Models, upstreams: Mapping[str, Upstream]
) -> Parts:
    """No other model stands in here: its embeddings or its token counts would be wrong without a sign."""
    document = await asyncio.to_thread(_document_in, body)
    model, path = model_in(document) or str(document.get("name") or ""), request.rel_url.raw_path_qs
    target = await models.target_for(model, path)
    sent: Body = body if isinstance(body, bytes) else [body]
    if own_name := target.backend.named_for(model):
        sent = await asyncio.to_thread(as_body, {**document, "model": own_name})
    call = Call("POST", path if target.is_first else request.path, target.headers, sent, decompress=False)
    async with aclosing(pass_through(call, target.backend.name, upstreams)) as parts:
        async for part in parts:
            yield part


def _document_in(body: Buffer) -> Json:
    try:
        return load_request(body)
    except (ValueError, RecursionError):
        return {}  # the runtime will say what is wrong with it
