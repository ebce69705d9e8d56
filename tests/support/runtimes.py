"""Real runtimes, as processes on loopback."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager

import pytest

from garblegate.models.store import DEFAULT_MODEL, as_gguf, locate
from tests.support.servers import free_port


def model_file(fault=None):
    return as_gguf(locate(DEFAULT_MODEL), fault)


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


@contextmanager
def running(command, port, ready_path, **environment):
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=os.environ | environment)
        try:
            deadline = time.monotonic() + 300
            while not _answers(url + ready_path):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    pytest.fail(f"{command[0]} did not start:\n{log.read().decode(errors='replace')[-2000:]}")
                time.sleep(0.1)
            yield url
        finally:
            process.terminate()
            process.wait()


def _answers(url):
    try:
        urllib.request.urlopen(url, timeout=5).close()
    except OSError:
        return False
    return True


def llama_server(fault=None, *options):
    port = free_port()
    command = [program("llama-server"), "-m", model_file(fault), "--port", port, "-t", 1, "-c", 4096, *options]
    return running(command, port, "/health")


def garblegate_serve(*options):
    port = free_port()
    return running([sys.executable, "-m", "garblegate", "serve", "--port", port, *options], port, "/v1/models")
