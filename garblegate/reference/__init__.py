"""The small reference model that scores text, loaded when it is first needed."""

import atexit
import logging
import threading
from functools import cache
from typing import TYPE_CHECKING, Literal

from garblegate.errors import SetupError

if TYPE_CHECKING:
    from garblegate.detectors.learned import Floats
    from garblegate.reference.scorer import Scorer

log = logging.getLogger(__name__)

DEFAULT_REFERENCE = "HuggingFaceTB/SmolLM2-135M@93efa2f097d58c2a74874c7e644dbc9b0cee75a2"
EngineName = Literal["auto", "openvino", "llama-cpp"]


class Reference:
    """Any thread may call it. When the model cannot be had, it says so once and scores nothing."""

    def __init__(self, model: str = DEFAULT_REFERENCE, engine: EngineName = "auto") -> None:
        self.model = model
        self.state: Literal["idle", "loading", "ready", "failed"] = "idle"
        self._engine = engine
        self._scorer: Scorer | None = None
        self._lock = threading.Lock()

    def load(self) -> bool:
        with self._lock:
            if self.state in ("idle", "loading"):
                self.state = "loading"
                try:
                    from garblegate.reference.scorer import open_scorer

                    self._scorer, self.state = open_scorer(self.model, self._engine), "ready"
                    log.info("The reference model is ready")
                except Exception as error:
                    self.state = "failed"
                    reason = f"The reference model is not available, so the fast detectors decide alone. {error}"
                    log.warning("%s", reason, exc_info=not isinstance(error, SetupError))
        return self.state == "ready"

    def load_in_background(self) -> None:
        if self.state == "idle":
            self.state = "loading"
            log.info("Loading the reference model %s. Until it is ready, the fast detectors decide alone", self.model)
            loading = threading.Thread(target=self.load, name="garblegate-reference", daemon=True)
            loading.start()
            atexit.register(loading.join, 5)  # Python may crash if it exits while an engine is being set up

    def score(self, passage: str, whole: bool) -> "Floats | None":
        """A row for each token but the first. See `Scorer.score`."""
        if not (self.load() and self._scorer):
            return None
        with self._lock:
            return self._scorer.score(passage, whole)


class Impatient(Reference):
    """A view of a reference model that scores nothing until the model is ready, and never waits for it."""

    def __init__(self, reference: Reference) -> None:
        super().__init__(reference.model)
        self._reference = reference

    def score(self, passage: str, whole: bool) -> "Floats | None":
        self._reference.load_in_background()
        return self._reference.score(passage, whole) if self._reference.state == "ready" else None


shared_reference = cache(Reference)


def choose_reference(choice: bool | str | Reference) -> Reference | None:
    """None, the default model, or a named one. Each model is loaded once in a process."""
    if isinstance(choice, Reference):
        return choice
    return shared_reference(DEFAULT_REFERENCE if choice is True else choice, "auto") if choice else None
