"""One reading of the settings, at work. A request keeps the one that it began with, whatever is reloaded."""

from collections.abc import Sequence

from garblegate.adapters.hosting import open_upstream
from garblegate.assembly import Assembly, assemble
from garblegate.config import Settings
from garblegate.drivers.upstream import Upstream


class Deployment:
    def __init__(self, assembly: Assembly, upstreams: Sequence[Upstream]) -> None:
        """`upstreams` are the policy's back ends, in the same order."""
        self.assembly = assembly
        self.policy = assembly.policy
        self.server = assembly.settings.server
        self.upstreams = {backend.name: one for backend, one in zip(self.policy.backends, upstreams, strict=True)}
        self.running = 0

    def reloaded(self, settings: Settings) -> "Deployment":
        """A back end whose settings are the same keeps its health, its connections and its loaded model."""
        assembly = assemble(settings, self.assembly)
        upstreams = [
            self.upstreams[backend.name] if backend in self.policy.backends else open_upstream(described)
            for backend, described in zip(assembly.policy.backends, settings.backends, strict=True)
        ]
        return Deployment(assembly, upstreams)
