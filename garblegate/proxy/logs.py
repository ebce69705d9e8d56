"""The log for people or for machines, and the log of outcomes."""

import json
import logging
import sys
import time
from datetime import UTC, datetime
from logging.handlers import WatchedFileHandler
from pathlib import Path

from garblegate.guard.outcome import Outcome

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
    if outcome.result in ("served", "abandoned") and not outcome.verdict:
        return
    story = "; ".join(f"{a.backend} {a.outcome}" + (f" ({a.reason})" if a.reason else "") for a in outcome.attempts)
    if outcome.verdict and outcome.mode == "observe":
        story += f"; it would have been cut ({outcome.verdict.code})"
    log.warning(
        "Request %s %s: %s", outcome.id, outcome.result, story, extra={"fields": {"outcome": outcome.as_json()}}
    )


class OutcomeLog:
    """A logging handler does the writing, since it follows a rotated file and survives a full disk."""

    def __init__(self, path: Path) -> None:
        self._file = WatchedFileHandler(path, encoding="utf-8")

    def write(self, outcome: Outcome) -> None:
        line = {"version": OUTCOME_LOG_VERSION, "time": _timestamp(time.time()), **outcome.as_json()}
        self._file.handle(logging.makeLogRecord({"msg": json.dumps(line)}))

    def close(self) -> None:
        self._file.close()


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
