"""The proxies under test, each as a process on the last core."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from benchmarks.backend import order
from tests.support import chat
from tests.support.processes import stop
from tests.support.servers import free_port

KEY = "sk-benchmark-0123456789abcdef0123456789abcdef"
HEADERS = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
CORES = sorted(os.sched_getaffinity(0))
LONGEST_START = 300  # seconds


@dataclass
class Subject:
    url: str
    process: psutil.Process
    start_seconds: float

    def cpu_seconds(self):
        """To the nanosecond, and with threads that have ended. This is how Linux numbers a process's CPU clock."""
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def megabytes(self):
        return self.process.memory_info().rss / 1e6


def available(name):
    return name not in ("nginx", "litellm") or shutil.which(name)


def command_of(name, port, upstream, folder):
    if name == "relay":
        return [sys.executable, "-m", "benchmarks.relay", port, upstream]
    if name == "nginx":
        paths = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        relaying = f"proxy_pass {upstream}; proxy_http_version 1.1; proxy_buffering off;"
        site = f"listen 127.0.0.1:{port}; location / {{ {relaying} }}"
        user = "user root root;" * (os.geteuid() == 0)
        settings = f"{user} daemon off; master_process off; pid {folder}/pid; events {{}}"
        (folder / "nginx.conf").write_text(f"{settings} http {{ access_log off; {paths} server {{ {site} }} }}")
        return ["nginx", "-c", folder / "nginx.conf", "-e", "stderr"]
    if name == "litellm":
        model = {
            "model_name": "*",
            "litellm_params": {"model": "openai/*", "api_base": f"{upstream}/v1", "api_key": "none"},
        }
        (folder / "litellm.yaml").write_text(
            json.dumps({"model_list": [model], "general_settings": {"master_key": KEY}})
        )
        return ["litellm", "--config", folder / "litellm.yaml", "--host", "127.0.0.1", "--port", port]
    return [sys.executable, "-m", "garblegate", "serve", "--port", port, "--upstream", upstream, *name.split()[1:]]


@contextmanager
def started(name, upstream, first_request=None):
    """`name` is relay, nginx, litellm, or garblegate with its options."""
    port, request = free_port(), first_request or chat.request(model=order(0, 40), stream=True)
    environment = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}  # or it would download a price list
    with tempfile.TemporaryDirectory() as folder, httpx.Client(timeout=60) as http:
        command = ["taskset", "-c", CORES[-1], *command_of(name, port, upstream, Path(folder))]
        began, url = time.perf_counter(), f"http://127.0.0.1:{port}"
        process = subprocess.Popen(
            list(map(str, command)), env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        try:
            while process.poll() is None:
                try:
                    http.post(url + "/v1/chat/completions", json=request, headers=HEADERS).raise_for_status()
                    break
                except httpx.ConnectError:
                    if time.perf_counter() - began > LONGEST_START:
                        raise
                    time.sleep(0.01)
            yield Subject(url, psutil.Process(process.pid), time.perf_counter() - began)
        finally:
            stop(process)


def wait_for_the_reference_model(url):
    while httpx.get(url + "/garblegate/state").json()["reference"] == "loading":
        time.sleep(0.2)
