"""Two replicas behind nginx, sharing health through Valkey, as `examples/deploy` sets them up."""

import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx

from tests.support import chat
from tests.support.runtimes import garblegate_serve, program, running
from tests.support.servers import free_port

DEPLOY = Path(__file__).parents[2] / "examples/deploy"
TOKEN = "a long token"


def ask(url, prompt="What is the capital of France?"):
    response = httpx.post(
        url + "/v1/chat/completions", json=chat.request(prompt, temperature=0, max_tokens=8, stream=True), timeout=120
    )
    assert (
        response.status_code == 200
        and response.content.endswith(chat.DONE)
        and "..." not in chat.shown(response.content)
    )
    return response.headers["x-garblegate-attempts"]


def is_out(url):
    state = httpx.get(url + "/garblegate/state", headers={"Authorization": f"Bearer {TOKEN}"}).json()
    return any(model["out"] for model in state["backends"][0]["models"])


def nginx(folder, replicas):
    port, site = free_port(), (DEPLOY / "nginx.conf").read_text()
    for example, real in zip(
        (":8480", ":8484", ":8485"), (port, *(httpx.URL(url).port for url in replicas)), strict=True
    ):
        site = site.replace(f"127.0.0.1{example};", f"127.0.0.1:{real};")
    user = "user root root;" if os.geteuid() == 0 else ""  # the default group may not exist
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"{user} daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {temporary}\n{site} }}"
    )
    return running([program("nginx"), "-c", folder / "nginx.conf", "-e", "stderr"], port, "/garblegate/ready")


def test_replicas_share_health_and_outlive_valkey_and_each_other(nan_llama, healthy_llama, tmp_path, monkeypatch):
    port = free_port()
    settings = {"TOKEN": TOKEN, "VALKEY": f"redis://127.0.0.1:{port}", "UPSTREAM": nan_llama, "FALLBACK": healthy_llama}
    for name, value in settings.items():
        monkeypatch.setenv(f"GARBLEGATE_{name}", str(value))
    # The second replica makes no checks, so it can learn of the fault only from the first.
    (blind := tmp_path / "blind.toml").write_text(
        (DEPLOY / "garblegate.toml")
        .read_text()
        .replace("[[backends]]", "[policy]\nhealth_checks = false\n[[backends]]", 1)
    )
    with ExitStack() as stack:
        valkey = subprocess.Popen(
            [program("valkey-server"), "--port", str(port), "--bind", "127.0.0.1", "--save", ""],
            stdout=subprocess.DEVNULL,
        )
        stack.callback(valkey.kill)
        second = stack.enter_context(garblegate_serve("--config", blind, "--no-reference"))
        assert ask(second) == "2" and not is_out(second)
        first = stack.enter_context(garblegate_serve("--config", DEPLOY / "garblegate.toml", "--no-reference"))
        balancer = stack.enter_context(nginx(tmp_path, [first, second]))

        deadline = time.monotonic() + 120
        while not is_out(first):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        time.sleep(1)
        assert ask(second) == "1"

        done = threading.Event()

        def keep_asking():
            return sum(1 for _ in iter(done.is_set, True) if ask(balancer))

        with ThreadPoolExecutor(3) as threads:
            askers = [threads.submit(keep_asking) for _ in range(3)]
            for process in (valkey, first.process):
                time.sleep(2)
                process.terminate()
                process.wait(60)
            time.sleep(2)
            done.set()
        assert all(asker.result() > 1 for asker in askers)
