"""One reading of the settings, at work. A request keeps the one that it began with, whatever is reloaded."""

from collections.abc import Sequence

from garblegate.exchange.router import Router
from garblegate.settings.assembly import Assembly, assemble
from garblegate.settings.schema import Settings
from garblegate.settings.upstreams import open_upstream
from garblegate.transports.upstream import Upstream


class Deployment:
    def __init__(self, assembly: Assembly, upstreams: Sequence[Upstream]) -> None:
        """`upstreams` are the assembly's back ends, in the same order."""
        self.assembly = assembly
        has_own_keys = bool(assembly.settings.server.client_keys)
        self.router = Router(assembly.backends, assembly.policy, guards_fallbacks=not has_own_keys, is_proxy=True)
        self.server = assembly.settings.server
        self.upstreams = {backend.name: one for backend, one in zip(assembly.backends, upstreams, strict=True)}
        self.running = 0

    def reloaded(self, settings: Settings) -> "Deployment":
        """A back end whose settings are the same keeps its health, its connections and its loaded model."""
        assembly = assemble(settings, self.assembly)
        for backend in assembly.backends:
            for health in backend.health.values():
                health.drift.forget()  # this is how an operator says that a change was meant
        upstreams = [
            self.upstreams[backend.name] if backend in self.assembly.backends else open_upstream(described)
            for backend, described in zip(assembly.backends, settings.backends, strict=True)
        ]
        return Deployment(assembly, upstreams)
