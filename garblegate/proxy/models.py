"""The models of several back ends, as those of one: where each is, and the list of them all."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

from garblegate.adapters.ollama import Ollama
from garblegate.backends.backend import Backend
from garblegate.backends.catalogue import plain_name
from garblegate.backends.keys import REFUSALS
from garblegate.backends.listing import learn_models
from garblegate.errors import InvalidRequest, Unfaithful, UpstreamUnavailable
from garblegate.exchange.access import admit_to_fallback, check_key
from garblegate.exchange.headers import for_client
from garblegate.exchange.route import Caller, Route, Target
from garblegate.proxy.deployment import Deployment
from garblegate.steps import Head, Headers, Steps
from garblegate.transports.asynchronous import AsyncDriver
from garblegate.transports.jobs import JobPool
from garblegate.wire.documents import JSON_TYPE, Json, dump, objects_in
from garblegate.wire.openai_choices import openai_paths
from garblegate.wire.receiving import WholeReply

T = TypeVar("T")

OLLAMA_LISTING = "/api/tags"
LISTINGS = ("/v1/models", OLLAMA_LISTING)
# These generate no text, and name a model in their body.
ABOUT_A_MODEL = {"/api/show", "/api/embed", "/api/embeddings", "/embedding", "/tokenize", "/detokenize"}
ABOUT_A_MODEL |= {"/apply-template", "/v1/messages/count_tokens", "/v1/responses/input_tokens"}
ABOUT_A_MODEL |= {path for route in ("embeddings", "rerank", "reranking") for path in openai_paths(route)}
NO_DATE = "1970-01-01T00:00:00Z"


class Models:
    """For one request."""

    def __init__(self, deployment: Deployment, jobs: JobPool, headers: Headers, caller: Caller) -> None:
        self._router = deployment.router
        self._upstreams = deployment.upstreams
        self._jobs = jobs
        self._headers = headers
        self._caller = caller

    async def look_for(self, model: str) -> None:
        """Asks the back ends for their lists, where those that are known do not settle who has it."""
        if backends := self._router.worth_asking_about(model):
            targets = [target for target in self._route_for(model).targets if target.backend in backends]
            await asyncio.gather(*(self._run(_learn(target)) for target in targets))

    async def target_for(self, model: str, path: str) -> Target:
        await self.look_for(model)
        route = self._route_for(model)
        if not await self._may_reach(route, route.home, path):
            raise InvalidRequest("model_not_allowed", "This client may not use the back end that has this model.", 403)
        return route.home

    async def listing(self, path: str) -> tuple[Head, bytes]:
        """A back end that is down is listed as it last was."""
        route = self._route_for("")
        targets = [target for target in route.targets if await self._may_reach(route, target, path)]
        ask = _ollama_models if path == OLLAMA_LISTING else _openai_models
        answers = await asyncio.gather(*(self._run(ask(target)) for target in targets))
        first, _ = answers[0]
        if not (first and ("data" in first.json or first.head.status in REFUSALS)):
            first = await self._refusal_of_key(route, path) or first  # its list is from memory, and may need a key
        if first and first.head.status in REFUSALS:
            return Head(first.head.status, for_client(first.head.headers)), first.body
        key, name = ("models", "name") if path == OLLAMA_LISTING else ("data", "id")
        models = _each_once((model for _, listed in answers for model in listed), name)
        if not (models or any(reply for reply, _ in answers)):
            raise UpstreamUnavailable("No back end could list its models.")
        envelope = {} if path == OLLAMA_LISTING else {"object": "list"}
        kept = [pair for pair in first.head.headers if pair[0].lower().startswith("access-control-")] if first else []
        return Head(200, [*kept, ("Content-Type", JSON_TYPE)]), dump({**envelope, key: models})

    def _route_for(self, model: str) -> Route:
        return self._router.route_for(model, self._headers, self._caller)

    async def _refusal_of_key(self, route: Route, path: str) -> WholeReply | None:
        try:
            return await self._run(check_key(route, path, may_serve_unknown=True))
        except Unfaithful:
            raise UpstreamUnavailable("The first back end cannot be asked whether it takes this key.") from None

    async def _may_reach(self, route: Route, target: Target, path: str) -> bool:
        with suppress(Unfaithful):
            return target.is_first or await self._run(admit_to_fallback(route, target, path)) is None
        return False

    async def _run(self, steps: Steps[T]) -> T:
        result: T = await AsyncDriver(steps, self._upstreams, self._jobs).complete()
        return result


def _learn(target: Target) -> Steps[WholeReply | None]:
    return learn_models(target.backend, target.backend.client(target.headers), is_poll=False)


def _openai_models(target: Target) -> Steps[tuple[WholeReply | None, Sequence[Json]]]:
    reply = yield from _learn(target)
    named = [{"id": name, "object": "model", "created": 0, "owned_by": "garblegate"} for name in _named(target.backend)]
    return reply, [*target.backend.catalogue.models, *named]


def _ollama_models(target: Target) -> Steps[tuple[WholeReply | None, Sequence[Json]]]:
    """Ollama's own entries have sizes and families, which the others' lack."""
    reply, listed = yield from _openai_models(target)
    own: list[Json] = []
    if reply and isinstance(target.backend.runtime, Ollama):
        with suppress(UpstreamUnavailable):
            own += objects_in((yield from target.backend.client(target.headers).get(OLLAMA_LISTING)).get("models"))
    unknown = {"modified_at": NO_DATE, "size": 0, "digest": "", "details": {}}
    return reply, [*own, *({"name": model["id"], "model": model["id"], **unknown} for model in listed)]


def _named(backend: Backend) -> list[str]:
    return [name for name in backend.models if name != "*"]


def _each_once(models: Iterable[Json], name: str) -> list[Json]:
    by_name: dict[str, Json] = {}
    for model in models:
        by_name.setdefault(plain_name(str(model.get(name))), model)
    return list(by_name.values())
