"""The scorer in a process of its own, for a forked child, in which the parent's engine cannot run."""

import os
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import TYPE_CHECKING, Any

from garblegate.errors import SetupError

if TYPE_CHECKING:
    from garblegate.detectors.learned import Floats

LONGEST_LOAD = 900  # seconds; the first load includes a download and a conversion
LONGEST_SCORE = 60  # seconds; a passage takes less than one on an idle core
PROGRAM = "import sys; from garblegate.engines.reference.worker import serve; serve(int(sys.argv[1]), *sys.argv[2:])"


class WorkerLost(SetupError):
    pass


class Worker:
    """Scores as a `Scorer` does. Its process ends when the connection closes, and so with the process that owns it."""

    def __init__(self, model: str, engine: str) -> None:
        self._connection, far_end = Pipe()
        with far_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", PROGRAM, str(far_end.fileno()), model, engine],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[far_end.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # Ctrl-C is for the owner to handle
            )
        self._unanswered = 0
        self._ask(None, LONGEST_LOAD)

    def score(self, passage: str, whole: bool) -> "Floats":
        rows: Floats = self._ask((passage, whole), LONGEST_SCORE)
        return rows

    def close(self) -> None:
        self._connection.close()

    def _ask(self, question: tuple[str, bool] | None, patience: float) -> Any:
        """None asks only whether the model has loaded."""
        try:
            self._connection.send(question)
            self._unanswered += 1
            while self._unanswered:  # a call that was interrupted has left its answer behind
                if not self._connection.poll(patience):
                    raise TimeoutError
                answer = self._connection.recv()
                self._unanswered -= 1
        except (OSError, EOFError) as error:
            self.close()
            self._process.kill()
            raise WorkerLost("Its worker process has ended, or does not answer.") from error
        if isinstance(answer, str):
            raise SetupError(answer)
        return answer


def serve(descriptor: int, model: str, engine: str) -> None:
    """Answers each question with rows, or with the text of an error."""
    from garblegate.engines.reference.opening import open_scorer

    scorer = None
    with Connection(descriptor) as connection, suppress(EOFError, ConnectionError):
        while True:
            question = connection.recv()
            answer: Floats | str | None
            try:
                scorer = scorer or open_scorer(model, engine)
                answer = scorer.score(*question) if question else None
            except Exception as error:
                answer = str(error)
            connection.send(answer)
