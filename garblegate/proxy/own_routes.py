"""garblegate's own routes, under `/garblegate/`."""

import asyncio
from collections.abc import Mapping
from importlib.resources import files

from aiohttp import web

from garblegate.detectors.hooks import plugin_name
from garblegate.errors import InvalidRequest
from garblegate.exchange.headers import is_same_origin
from garblegate.proxy.access import has_secret, is_local
from garblegate.proxy.cards import describe
from garblegate.proxy.history import History
from garblegate.proxy.metrics import Metrics
from garblegate.settings.assembly import Assembly
from garblegate.wire.documents import JSON_TYPE, Json, dump

ASSETS = {"": ("index.html", "text/html"), "style.css": ("style.css", "text/css")}
ASSETS |= {
    name: (name, "text/javascript")
    for name in ("app.js", "dom.js", "overview.js", "backends.js", "list.js", "incident.js")
}
PRIVATE = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class OwnRoutes:
    def __init__(self, assembly: Assembly, history: History, metrics: Metrics) -> None:
        self.assembly = assembly
        self._history = history
        self._metrics = metrics
        self.draining = False

    def handle(self, request: web.BaseRequest) -> web.Response:
        if request.path == "/garblegate":
            return web.Response(status=308, headers={"Location": "garblegate/"})
        route = request.path.removeprefix("/garblegate/")
        if route in ("live", "ready"):
            well = route == "live" or not self.draining
            return web.Response(status=200 if well else 503, text=route if well else "draining")
        self._authorise(request)
        if route in ASSETS:
            name, kind = ASSETS[route]
            body = (files("garblegate.proxy") / "dashboard" / name).read_bytes()
            return web.Response(body=body, content_type=kind, charset="utf-8", headers=PRIVATE)
        if route == "metrics":
            return web.Response(
                body=self._metrics.render(), headers={**PRIVATE, "Content-Type": "text/plain; version=0.0.4"}
            )
        document = self._document(route, request.query)
        if document is None:
            raise InvalidRequest("not_found", "There is no such page, or the request is no longer kept.", 404)
        return web.Response(body=dump(document), content_type=JSON_TYPE, headers=PRIVATE)

    def _authorise(self, request: web.BaseRequest) -> None:
        headers, server = request.headers, self.assembly.settings.server
        if "Origin" in headers and not is_same_origin(list(headers.items())):
            raise InvalidRequest("origin_not_allowed", "Other pages cannot read garblegate's own routes.", 403)
        if server.token is None and not is_local(request, server):
            raise InvalidRequest("token_required", "Off loopback, these routes need a token. Set one in [server].", 403)
        if server.token is not None and not has_secret(request, [server.token]):
            raise InvalidRequest("token_required", "Give the token as a bearer token, or as the password.", 401)

    def _document(self, route: str, query: Mapping[str, str]) -> Json | None:
        if route == "state":
            return self._state()
        if route == "requests":
            return self._history.search(*(query.get(name, "") for name in ("id", "backend", "model", "code")))
        return self._history.details(route.removeprefix("incidents/"))

    def _state(self) -> Json:
        policy, reference = self.assembly.policy, self.assembly.reference
        return {
            "mode": policy.mode,
            "tasks": len(asyncio.all_tasks()),
            "detectors": [plugin_name(factory) for factory in policy.plugins.detectors],
            "reference": reference.state if reference else "off",
            "backends": [describe(backend) for backend in self.assembly.backends],
            "totals": self._history.totals,
            "timeline": self._history.timeline(),
            "incidents": self._history.incidents(),
        }
