"""The small reference model that scores text, loaded when it is first needed.

`scorer.py` does the scoring, on the engine that `opening.py` chooses. In a forked child, where no engine can be
trusted, `worker.py` runs it in a process of its own.
"""

import atexit
import ctypes
import logging
import sys
import threading
import time
from functools import cache
from typing import TYPE_CHECKING, Literal

from garblegate.engines.memory import give_back_memory
from garblegate.engines.reference.worker import Worker, WorkerLost
from garblegate.errors import SetupError
from garblegate.forks import renew_after_fork

if TYPE_CHECKING:
    from garblegate.detectors.learned import Floats
    from garblegate.engines.reference.scorer import Scorer

log = logging.getLogger(__name__)

DEFAULT_REFERENCE = "HuggingFaceTB/SmolLM2-135M@93efa2f097d58c2a74874c7e644dbc9b0cee75a2"
DOWNLOAD_WAIT, SETUP_WAIT = 5, 60  # seconds. Setting up takes a few, and many more on a busy machine
LONGEST_LOAD = 30  # seconds. After so many it is downloading, and no text waits for it any longer
EngineName = Literal["auto", "openvino", "llama-cpp"]


class _Engines:
    """Where this process can run an engine. Engines keep threads and locks for the whole process, so a child that
    was forked after one was imported can trust none of it, not even to load a model anew."""

    def __init__(self) -> None:
        self.inherited = False
        self.has_begun_setting_up = False
        renew_after_fork(self)

    def after_fork(self) -> None:
        self.inherited |= "openvino" in sys.modules or "llama_cpp" in sys.modules

    def open(self, model: str, engine: EngineName) -> "Scorer | Worker":
        if self.inherited:
            return Worker(model, engine)
        from garblegate.engines.models.store import locate
        from garblegate.engines.reference.opening import open_scorer

        locate(model)  # this may be a long download
        self.has_begun_setting_up = True
        return open_scorer(model, engine)


_engines = _Engines()


def _wait_at_exit(loading: threading.Thread) -> None:
    """Python aborts if it exits while an engine is being set up. A download can be left."""
    loading.join(DOWNLOAD_WAIT)
    if _engines.has_begun_setting_up:
        loading.join(SETUP_WAIT)


class Reference:
    """Any thread may call it. When the model cannot be had, it says so once and scores nothing."""

    def __init__(self, model: str = DEFAULT_REFERENCE, engine: EngineName = "auto") -> None:
        self.model = model
        self.state: Literal["idle", "loading", "ready", "failed"] = "idle"
        self._engine = engine
        self._scorer: Scorer | Worker | None = None
        self._lock = threading.Lock()
        self._waited_for_until = 0.0
        renew_after_fork(self)

    def load(self) -> bool:
        with self._lock:
            if self.state in ("idle", "loading"):
                self.state = "loading"
                try:
                    self._scorer, self.state = _engines.open(self.model, self._engine), "ready"
                    give_back_memory()
                    log.info("The reference model is ready")
                except Exception as error:
                    self._give_up(error)
        return self.state == "ready"

    def load_in_background(self) -> None:
        if self.state == "idle":
            self.state, self._waited_for_until = "loading", time.monotonic() + LONGEST_LOAD
            log.info("Loading the reference model %s. Suspicious text waits for it", self.model)
            loading = threading.Thread(target=self.load, name="garblegate-reference", daemon=True)
            loading.start()
            atexit.register(_wait_at_exit, loading)

    def wait_while_loading(self) -> None:
        while self.state == "loading" and time.monotonic() < self._waited_for_until:
            if not threading.main_thread().is_alive():
                return  # the program is ending, and waits for this thread
            time.sleep(0.02)

    def score(self, passage: str, whole: bool) -> "Floats | None":
        """A row for each token but the first. See `Scorer.score`."""
        self.load()
        with self._lock:
            try:
                return self._scorer.score(passage, whole) if self._scorer else None
            except WorkerLost as error:
                self._give_up(error)
                return None

    def after_fork(self) -> None:
        """The child loads a model of its own when it first needs one."""
        _engines.inherited |= self.state == "loading"  # the loading thread may hold the lock of any import
        if isinstance(self._scorer, Worker):
            self._scorer.close()
        elif self._scorer:
            # Freeing an engine waits for its threads, which are gone, so it is kept even through the exit.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._scorer))
        self._scorer, self.state, self._lock = None, "idle", threading.Lock()

    def _give_up(self, error: Exception) -> None:
        self._scorer, self.state = None, "failed"
        reason = f"The reference model is not available, so the fast detectors decide alone. {error}"
        log.warning("%s", reason, exc_info=not isinstance(error, SetupError))


class BackgroundReference(Reference):
    """A view of a reference model that loads it in the background. It waits for a load, and not for a download."""

    def __init__(self, reference: Reference) -> None:
        super().__init__(reference.model)
        self._reference = reference

    def score(self, passage: str, whole: bool) -> "Floats | None":
        self._reference.load_in_background()
        self._reference.wait_while_loading()
        return self._reference.score(passage, whole) if self._reference.state == "ready" else None


shared_reference = cache(Reference)


def choose_reference(choice: bool | str | Reference) -> Reference | None:
    """None, the default model, or a named one. Each model is loaded once in a process."""
    if isinstance(choice, Reference):
        return choice
    return shared_reference(DEFAULT_REFERENCE if choice is True else choice, "auto") if choice else None
