"""Makes each request's route. A request goes first to the back ends that have its model, and then to the others."""

from collections.abc import Sequence

from garblegate.backends.backend import Backend
from garblegate.backends.polling import Polling
from garblegate.backends.upkeep import Upkeep
from garblegate.errors import InvalidRequest
from garblegate.exchange.headers import MODE_HEADER, for_fallback, for_first, is_foreign_page
from garblegate.exchange.policy import MODES, Mode, Policy
from garblegate.exchange.route import Caller, Route, Target
from garblegate.steps import Headers, header
from garblegate.wire.documents import Json
from garblegate.wire.request import Request


class Router:
    """The back ends and the policy of one proxy or one protected client."""

    def __init__(
        self, backends: Sequence[Backend], policy: Policy, guards_fallbacks: bool = False, is_proxy: bool = False
    ) -> None:
        """`guards_fallbacks` is for where callers are not the owner of the fallbacks.

        Only a proxy routes by model, since a protected client chose its back end itself, and only a proxy polls.
        """
        self.backends = backends
        self.policy = policy
        self.default = backends[0]
        """It gets the requests that name no model that another has."""
        self.by_model = is_proxy and len(backends) > 1
        learns_keys = guards_fallbacks and len(backends) > 1 and not self.default.in_process
        self._upkeep: list[Upkeep | Polling] = [
            Upkeep(backend, policy.checks_for, learns_keys and backend is self.default, is_proxy)
            for backend in backends
        ]
        if is_proxy:
            self._upkeep += map(Polling, backends)

    def route(self, request: Request, caller: Caller = Caller.OWNER) -> Route:
        generates = request.format.generates(request.document)
        return self.route_for(model_in(request.document), request.headers, caller, generates)

    def route_for(self, model: str, headers: Headers, caller: Caller, generates: bool = False) -> Route:
        policy = self.policy.for_model(model)
        mode, is_foreign = _mode_of(headers, policy), is_foreign_page(headers, policy.allowed_origins)
        having = self._backends_with(model)
        home = having[0] if having else self.default
        targets = []
        for backend in dict.fromkeys([*having, *self.backends]):
            is_first, is_home = backend is self.default, backend is home
            # On a later back end, `*` names the model that stands in for others, and not for its own.
            name = (backend.named_for(model) or model) if is_home and not is_first else backend.model_for(model)
            is_other = (self.by_model and backend.catalogue.lacks(name)) if name == model else not is_home
            forwarded = (for_first if is_first else for_fallback)(headers, backend, is_foreign)
            targets.append(Target(backend, name, forwarded, is_first, is_home, is_substitute=bool(model) and is_other))
        return Route(targets, model, policy, mode if generates else "off", caller, is_foreign)

    def worth_asking_about(self, model: str) -> list[Backend]:
        """The back ends whose list of models, if it were new, could change where this one goes."""
        if not (self.by_model and model):
            return []
        if having := self._backends_with(model):
            earlier = self.backends[: self.backends.index(having[0])]
            in_doubt = [backend for backend in earlier if backend.catalogue.listing is None]
        else:
            in_doubt = list(self.backends)
        return [backend for backend in in_doubt if backend.catalogue.may_be_asked()]

    def due_upkeep(self) -> list[Upkeep | Polling]:
        return [upkeep for upkeep in self._upkeep if upkeep.is_due()]

    def _backends_with(self, model: str) -> list[Backend]:
        if not self.by_model:
            return []
        return [
            backend
            for backend in self.backends
            if backend.catalogue.has(model)
            or backend.named_for(model)
            or (backend is self.default and "*" in backend.models)
        ]


def model_in(document: Json) -> str:
    model = document.get("model")
    return model if isinstance(model, str) else ""


def _mode_of(headers: Headers, policy: Policy) -> Mode:
    asked = header(headers, MODE_HEADER).strip().lower() or policy.mode
    mode = next((mode for mode in MODES if mode == asked), None)
    if mode is None:
        raise InvalidRequest("invalid_mode", f"The header {MODE_HEADER} must be guard, observe or off.")
    return mode
