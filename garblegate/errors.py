"""Every error that garblegate raises or sends."""

from typing import Any


class GarblegateError(Exception):
    """The root of the tree. `type`, `code` and `message` are what a client reads."""

    type = "garblegate_error"
    status = 500

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.details: dict[str, Any] = {}

    def __str__(self) -> str:
        return self.message

    def as_json(self) -> dict[str, Any]:
        return {"type": self.type, "code": self.code, "message": self.message, **self.details}


class GarbledOutput(GarblegateError):
    """The model's text is garbage from character `onset` on, according to `detector`."""

    type = "garbled_output"
    status = 502

    def __init__(self, code: str, message: str, detector: str, onset: int) -> None:
        super().__init__(code, message)
        self.args = (code, message, detector, onset)
        self.detector = detector
        self.onset = onset
        self.details = {"detector": detector, "onset": onset}


class UpstreamUnavailable(GarblegateError):
    """A back end gave no whole answer, though what it gave was not garbage."""

    type = "upstream_error"
    status = 502

    def __init__(self, message: str) -> None:
        super().__init__("upstream_unavailable", message)
        self.args = (message,)


class InvalidRequest(GarblegateError):
    """The client's request cannot be served as it stands."""

    type = "invalid_request_error"

    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(code, message)
        self.status = status


class SetupError(GarblegateError):
    """An option, a file or a model keeps garblegate from starting."""

    def __init__(self, message: str) -> None:
        super().__init__("setup_failed", message)
        self.args = (message,)


class Unfaithful(GarblegateError):
    """A back end would drop or misread a part of the request, so it is not sent there."""

    def __init__(self, message: str) -> None:
        super().__init__("unfaithful", message)
        self.args = (message,)
