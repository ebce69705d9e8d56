"""garblegate's own routes, under `/garblegate/`."""

import asyncio
from dataclasses import asdict
from importlib.resources import files

from aiohttp import web

from garblegate.backends.backend import Backend
from garblegate.detectors.hooks import plugin_name
from garblegate.errors import InvalidRequest
from garblegate.exchange.headers import is_same_origin
from garblegate.proxy.access import has_secret, is_local
from garblegate.proxy.history import History
from garblegate.proxy.metrics import Metrics
from garblegate.settings.assembly import Assembly
from garblegate.wire.documents import JSON_TYPE, Json, dump

ASSETS = {"": ("index.html", "text/html"), "style.css": ("style.css", "text/css")}
ASSETS |= {name: (name, "text/javascript") for name in ("app.js", "dom.js", "overview.js", "incident.js")}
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
        backends = self.assembly.backends
        document = (
            self._state() if route == "state" else self._history.incident(route.removeprefix("incidents/"), backends)
        )
        if document is None:
            raise InvalidRequest("not_found", "There is no such page, or the incident is no longer kept.", 404)
        return web.Response(body=dump(document), content_type=JSON_TYPE, headers=PRIVATE)

    def _authorise(self, request: web.BaseRequest) -> None:
        headers, server = request.headers, self.assembly.settings.server
        if "Origin" in headers and not is_same_origin(list(headers.items())):
            raise InvalidRequest("origin_not_allowed", "Other pages cannot read garblegate's own routes.", 403)
        if server.token is None and not is_local(request, server):
            raise InvalidRequest("token_required", "Off loopback, these routes need a token. Set one in [server].", 403)
        if server.token is not None and not has_secret(request, [server.token]):
            raise InvalidRequest("token_required", "Give the token as a bearer token, or as the password.", 401)

    def _state(self) -> Json:
        policy, reference = self.assembly.policy, self.assembly.reference
        return {
            "mode": policy.mode,
            "tasks": len(asyncio.all_tasks()),
            "detectors": [plugin_name(factory) for factory in policy.plugins.detectors],
            "reference": reference.state if reference else "off",
            "backends": [_describe(backend) for backend in self.assembly.backends],
            "totals": self._history.totals,
            "timeline": self._history.timeline(),
            "incidents": self._history.incidents(),
        }


def _describe(backend: Backend) -> Json:
    models = []
    for key in dict.fromkeys([*backend.health, *backend.windows]):
        health, (_, window) = backend.health.get(key), backend.windows.get(key, (0, None))
        sizes = (window.loaded, backend.trained_window or window.trained) if window else ()
        models.append(
            {
                "model": health.model if health else key,
                "window": min(filter(None, (*sizes, backend.context_window)), default=None),
                "out": bool(health and health.out),
                "remedy": health and health.remedy,
                "check": health and health.last_check and asdict(health.last_check),
            }
        )
    runtime = backend.runtime and backend.runtime.name
    return {
        "name": backend.name,
        "runtime": runtime,
        "reachable": backend.reachable,
        "streams": backend.streams,
        "models": models,
    }
