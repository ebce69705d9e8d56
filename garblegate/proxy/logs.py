"""The log for people or for machines, and the log of outcomes."""

import json
import logging
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from garblegate.exchange.outcome import Outcome

log = logging.getLogger("garblegate")

OUTCOME_LOG_VERSION = 1


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": _timestamp(record.created), "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line | getattr(record, "fields", {}))


class Readable(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S")

    def formatMessage(self, record: logging.LogRecord) -> str:
        """A name or an error from elsewhere must not be able to forge a line, or drive the terminal."""
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in super().formatMessage(record))


def configure_logging(as_json: bool = False) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonLines() if as_json else Readable())
    logging.basicConfig(handlers=[handler], force=True)
    log.setLevel(logging.INFO)


def log_outcome(outcome: Outcome) -> None:
    if outcome.result in ("served", "abandoned") and not (outcome.verdict or outcome.warnings or outcome.degraded):
        return
    story = "; ".join(f"{a.backend} {a.outcome}" + (f" ({a.reason})" if a.reason else "") for a in outcome.attempts)
    if outcome.verdict and outcome.mode == "observe":
        story += f"; it would have been cut ({outcome.verdict.code})"
    if outcome.degraded:
        story += "; judged without a detector that it needed"
    if outcome.warnings:
        story += f"; with warnings ({', '.join(flaw.code for flaw in outcome.warnings)})"
    log.warning(
        "Request %s %s: %s", outcome.id, outcome.result, story, extra={"fields": {"outcome": outcome.as_json()}}
    )


class OutcomeLog:
    """Opens its file for each record, and so follows a rotation. A record that cannot be written is dropped."""

    def __init__(self, path: Path) -> None:
        """Raises `OSError` for a path that is wrong from the start, while the operator is there to see it."""
        self._path = path.absolute()
        self._dropped = 0
        self._torn = False
        self._append(b"")

    def write(self, outcome: Outcome) -> None:
        record = {"version": OUTCOME_LOG_VERSION, "time": _timestamp(time.time()), **outcome.as_json()}
        try:
            self._append(json.dumps(record).encode() + b"\n")
        except OSError as error:
            if not self._dropped:
                log.error("The outcome log cannot be written, and drops its records until it can: %s", error)
            self._dropped += 1
            return
        if self._dropped:
            log.warning("The outcome log is written again. Records dropped: %d", self._dropped)
            self._dropped = 0

    def close(self) -> None:
        """Nothing is held open between records."""

    def _append(self, line: bytes) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if self._torn:
            line = b"\n" + line  # or this record would be lost with the half before it
        with self._path.open("ab", buffering=0) as file:
            written = file.write(line)
        self._torn = written < len(line)
        if self._torn:
            raise OSError(f"{self._path} took only a part of a record")


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
