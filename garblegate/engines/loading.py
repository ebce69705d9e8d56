"""Loads a model on the first device that runs it correctly."""

import logging
import math
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

from garblegate.adapters.runtime import Runtime
from garblegate.backends.backend import Backend
from garblegate.backends.probe import Probe
from garblegate.detectors.hooks import load_plugins
from garblegate.errors import SetupError
from garblegate.steps import Head, Send
from garblegate.transports.blocking import complete
from garblegate.wire.documents import Json, as_bytes, dump, load_request

log = logging.getLogger(__name__)

DEVICES = ("NPU", "GPU", "CPU")
Model = TypeVar("Model")


def check_known_answers(answer: Callable[[Json], Json]) -> None:
    """`answer` gives the whole reply to an OpenAI chat or completion request."""

    def upstream(send: Send) -> Generator[Head | bytes, None, None]:
        try:
            status, reply = 200, answer(load_request(as_bytes(send.body)))
        except Exception as error:
            status, reply = 400, {"error": str(error)}
        yield Head(status, [])
        yield dump(reply)

    probe = Probe(Backend("model").client(), Runtime(), load_plugins(), "", {})
    check = complete(probe.check(), {"model": upstream})
    if check.verdict == "failed":
        raise SetupError(f"The model failed its known-answer check, with {check.detail}.")


def on_first_sound_device(load: Callable[[str], Model], device: str, fall_back: bool) -> Model:
    """`load` raises `SetupError` if the model does not load there, or fails its check."""
    kind = device.upper().partition(".")[0]
    later = DEVICES[DEVICES.index(kind) + 1 :] if kind in DEVICES else DEVICES[-1:]
    for candidate in later if fall_back else ():
        try:
            return load(device)
        except SetupError as error:
            log.warning("Falling back from the %s to the %s. %s", device, candidate, error)
            device = candidate
    return load(device)


def check_split(weights: Sequence[float] | str | None) -> list[float] | None:
    """The shares of a model for each GPU, or None for the runtime's own choice."""
    try:
        parts = weights.replace("/", ",").split(",") if isinstance(weights, str) else [] if weights is None else weights
        shares = [float(part) for part in parts]
    except (TypeError, ValueError):
        raise SetupError(f"tensor_split must be numbers, such as 3,1, and not {weights!r}.") from None
    for place, share in enumerate(shares, 1):
        if not math.isfinite(share):
            raise SetupError(f"Weight {place} of tensor_split is {share}, which is not finite.")
        if share < 0:
            cancels = ", and the weights cancel to zero" if not sum(shares) else ""
            raise SetupError(f"Weight {place} of tensor_split is negative ({share:g}){cancels}.")
    total = sum(shares)
    return [share / total for share in shares] if total else None  # as shares, they also fit the runtime's floats


def explain_load_failure(error: Exception, runtime_log: str) -> SetupError:
    lines = runtime_log.strip().splitlines()[-12:]
    told = "\n".join([str(error), *lines]).lower()
    if "error loading model: vector" in told or "_m_range_check" in told or "invalid vector subscript" in told:
        cause = "The split weights probably sum to zero: a GPU has no free memory, or tensor_split leaves it none."
    elif any(sign in told for sign in ("out of memory", "failed to allocate", "unable to allocate")):
        cause = "There is probably too little memory. Offload fewer layers, or load a smaller window."
    elif "unknown model architecture" in told:
        cause = "The runtime is probably older than this model."
    else:
        cause = "The file is probably damaged or incomplete."
    return SetupError("\n".join([f"{error}. {cause} The runtime's log ends:", *lines]))
