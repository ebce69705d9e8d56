"""Ends the processes that tests and benchmarks start."""

import subprocess
from contextlib import suppress

import psutil

GRACE = 30  # seconds; enough for a runtime to unload its model on a busy machine


def stop(process, grace=GRACE):
    """Asks a `subprocess.Popen` to end. If it does not, it is killed, with the children that it would have ended."""
    process.terminate()
    try:
        process.wait(grace)
    except subprocess.TimeoutExpired:
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
        process.kill()
        process.wait(GRACE)
