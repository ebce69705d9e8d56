"""Routes each request: guarded if it generates text, passed through if not."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from aiohttp import web

from garblegate.errors import GarblegateError, InvalidRequest
from garblegate.exchange.headers import KEY_HEADERS, end_to_end, is_foreign_page, with_credentials
from garblegate.exchange.outcome import Outcome
from garblegate.exchange.planner import Planner
from garblegate.exchange.route import Caller
from garblegate.exchange.router import model_in
from garblegate.proxy.access import check_target, identify
from garblegate.proxy.body import Bodies
from garblegate.proxy.deployment import Deployment
from garblegate.proxy.history import History
from garblegate.proxy.metrics import Metrics
from garblegate.proxy.models import ABOUT_A_MODEL, LISTINGS, Models
from garblegate.proxy.own_routes import OwnRoutes
from garblegate.proxy.relay import pass_through, pass_to_model, respond
from garblegate.proxy.repeats import Repeats
from garblegate.steps import Headers
from garblegate.transports.asynchronous import AsyncDriver
from garblegate.transports.background import UpkeepTasks
from garblegate.transports.jobs import JobPool
from garblegate.transports.upstream import Call
from garblegate.wire import format_of
from garblegate.wire.base import Format
from garblegate.wire.documents import JSON_TYPE, dump
from garblegate.wire.request import read_request
from garblegate.wire.spans import PIECE

log = logging.getLogger(__name__)

UPKEEP_SECONDS = 0.25  # between looks at what is due, which cost no I/O


class Proxy:
    def __init__(self, deployment: Deployment, report: Callable[[Outcome], None]) -> None:
        self.deployment = deployment
        self._jobs = JobPool()
        self._bodies = Bodies()
        self._repeats = Repeats()
        history, self._metrics = (
            History(lambda: self.deployment.assembly.backends),
            Metrics(deployment.assembly.backends, self._jobs),
        )
        self.own_routes = OwnRoutes(deployment.assembly, history, self._metrics)
        self.listeners: list[Callable[[Outcome], None]] = [history.record, self._metrics.record, report]
        self.running = 0
        self.most_running = 0

    def switch_to(self, deployment: Deployment) -> None:
        self.deployment, self.own_routes.assembly = deployment, deployment.assembly
        self._metrics.follow(deployment.assembly.backends)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        deployment = self.deployment
        runtime = deployment.router.default.runtime
        may_be_llama_server = not runtime or runtime.name == "llama-server"
        wire = format_of(request.path, may_be_llama_server) if request.method == "POST" else None
        self.running += 1
        deployment.running += 1
        self.most_running = max(self.most_running, self.running)
        try:
            return await self._serve(request, wire, deployment)
        except GarblegateError as error:
            return self._refuse(error, wire)
        finally:
            self.running -= 1
            deployment.running -= 1

    async def keep_up_backends(self) -> None:
        deployment, tasks = self.deployment, UpkeepTasks(self._jobs)
        try:
            while True:
                tasks.start(deployment.router.due_upkeep(), deployment.upstreams)
                await asyncio.sleep(UPKEEP_SECONDS)
        finally:
            tasks.cancel()

    async def _serve(self, request: web.BaseRequest, wire: Format | None, deployment: Deployment) -> web.StreamResponse:
        if request.path in ("/garblegate/live", "/garblegate/ready"):  # a balancer may call these by any name
            return self.own_routes.handle(request)
        check_target(request, deployment.server.allowed_hosts)
        if not wire and request.path.split("/")[1] == "garblegate":
            return self.own_routes.handle(request)
        router, headers = deployment.router, list(request.headers.items())
        caller = identify(request, deployment.server, router.default)
        if deployment.server.client_keys:  # the key is ours, and no back end's
            headers = end_to_end(headers, KEY_HEADERS)
        is_foreign = is_foreign_page(headers, router.policy.allowed_origins)
        if router.default.in_process and is_foreign:
            raise InvalidRequest("origin_not_allowed", "To call from this page, add it to allowed_origins.", 403)
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        if wire:
            return await self._guard(request, headers, wire, caller, deployment)
        models = Models(deployment, self._jobs, headers, caller)
        if router.by_model and request.method == "GET" and request.path in LISTINGS:
            head, body = await models.listing(request.path)
            return web.Response(status=head.status, headers=head.headers, body=body)
        if router.by_model and request.method == "POST" and request.path in ABOUT_A_MODEL:
            async with self._bodies.read(request) as body_read:
                return await respond(request, pass_to_model(request, body_read, models, deployment.upstreams))
        if caller is not Caller.REMOTE:
            headers = with_credentials(headers, router.default, is_foreign)
        content = request.content.iter_any() if request.body_exists else None
        call = Call(request.method, request.rel_url.raw_path_qs, end_to_end(headers), content, decompress=False)
        return await respond(request, pass_through(call, router.default.name, deployment.upstreams))

    def _report(self, outcome: Outcome) -> None:
        for listener in self.listeners:
            try:
                listener(outcome)
            except Exception:
                log.exception("The outcome of the request %s could not be recorded", outcome.id)

    def _refuse(self, error: GarblegateError, wire: Format | None) -> web.Response:
        headers = {}
        if error.code == "token_required" and error.status == 401:
            headers["WWW-Authenticate"] = 'Basic realm="garblegate"'
        elif error.status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        elif error.status == 503:
            headers["Retry-After"] = "1"
        if wire:
            self._report(outcome := Outcome(result="refused", format=wire.name))
            headers["x-garblegate-request-id"] = outcome.id
        document = wire.error_body(error) if wire else {"error": error.as_json()}
        return web.Response(status=error.status, body=dump(document), content_type=JSON_TYPE, headers=headers)

    async def _guard(
        self, request: web.BaseRequest, headers: Headers, wire: Format, caller: Caller, deployment: Deployment
    ) -> web.StreamResponse:
        async with self._bodies.read(request) as body:
            read = partial(read_request, wire, request.rel_url.raw_path_qs, headers, body)
            asked = await asyncio.to_thread(read) if len(body) > PIECE else read()
            as_sent = list(request.headers.items()) if deployment.server.client_keys else headers
            is_repeat = self._repeats.check(asked, as_sent)
            if deployment.router.by_model:
                await Models(deployment, self._jobs, headers, caller).look_for(model_in(asked.document))
            planner = Planner(asked, deployment.router.route(asked, caller), is_repeat)
            try:
                return await respond(request, AsyncDriver(planner.run(), deployment.upstreams, self._jobs).run())
            finally:
                self._repeats.note_error(asked, as_sent, planner.error, planner.has_failed_in_stream)
                self._report(planner.outcome())
