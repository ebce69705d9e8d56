"""Real runtimes, as processes on loopback."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager

import ollama
import pytest

from garblegate.engines.models.faults import FAULTS
from garblegate.engines.models.store import DEFAULT_MODEL, as_gguf, locate
from tests.support.processes import stop
from tests.support.servers import free_port

GRANITE = "ibm-granite/granite-4.0-350m"
# Ollama finds no template of its own for this model's.
GRANITE_TEMPLATE = (
    "{{ range .Messages }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}<|end_of_text|>\n{{ end }}"
    "<|start_of_role|>assistant<|end_of_role|>"
)
THINKING_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}"
    "{{ message.content }}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n<think>{% endif %}"
)
FULL_STOP = 30  # its token in SmolLM2
# SmolLM2 has no tokens for infill, so its line break stands in for them.
INFILL_TOKENS = ",".join(f"tokenizer.ggml.fim_{part}_token_id=int:198" for part in ("pre", "suf", "mid"))


def nan_after_a_full_stop(tensors):
    """The model writes one good sentence, and then its state is lost."""
    tensors["output.weight"] = tensors["token_embd.weight"].copy()
    tensors["token_embd.weight"][FULL_STOP] = float("nan")


def model_file(fault=None, model=DEFAULT_MODEL):
    return as_gguf(locate(model), FAULTS.get(fault, fault))


class Served(str):
    """A URL, with the `process` behind it and the file that is its `log`."""


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


@contextmanager
def running(command, port, ready_path, **environment):
    url = Served(f"http://127.0.0.1:{port}")
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=os.environ | environment)
        try:
            deadline = time.monotonic() + 300
            while not _answers(url + ready_path):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    pytest.fail(f"{command[0]} did not start:\n{log.read().decode(errors='replace')[-2000:]}")
                time.sleep(0.1)
            url.process, url.log = process, log
            yield url
        finally:
            stop(process)


def _answers(url):
    try:
        urllib.request.urlopen(url, timeout=5).close()
    except OSError:
        return False
    return True


def llama_server(fault=None, *options, model=DEFAULT_MODEL, port=None):
    port = port or free_port()
    command = [program("llama-server"), "-m", model_file(fault, model), "--port", port, "-t", 1, "-c", 4096, *options]
    command += ["--override-kv", INFILL_TOKENS] if model == DEFAULT_MODEL else []
    return running(command, port, "/health")


def llama_router(folder, presets):
    (folder / "presets.ini").write_text(presets)
    port = free_port()
    command = [program("llama-server"), "--models-preset", folder / "presets.ini", "--port", port, "-t", 1, "-c", 2048]
    return running(command, port, "/health", LLAMA_CACHE=str(folder))


def transformers_server():
    port = free_port()
    command = [os.environ["TRANSFORMERS_PROGRAM"], "serve", DEFAULT_MODEL, "--host", "127.0.0.1", "--port", port]
    return running([*command, "--dtype", "float32"], port, "/health", OMP_NUM_THREADS="1", HF_HUB_DISABLE_TELEMETRY="1")


def llama_cpp_python_server(fault=None):
    pytest.importorskip("llama_cpp.server.app")
    port, threads = free_port(), ["--n_threads", 1, "--n_threads_batch", 1]
    command = [sys.executable, "-m", "llama_cpp.server", "--model", model_file(fault), "--host", "127.0.0.1"]
    return running([*command, "--port", port, *threads], port, "/v1/models")


@contextmanager
def ollama_server(settings=None, **faults):
    """Ollama, with a model under each name."""
    port = free_port()
    with tempfile.TemporaryDirectory() as home:
        environment = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_MODELS": home, "HOME": home, "OLLAMA_NO_CLOUD": "1"}
        with running([program("ollama"), "serve"], port, "/api/version", **environment, **(settings or {})) as url:
            for name, fault in faults.items():
                create_ollama_model(url, name, model_file(fault))
            yield url


def create_ollama_model(url, name, file, template=None, **parameters):
    client = ollama.Client(url)
    client.create(
        name,
        files={"model.gguf": client.create_blob(file)},
        template=template,
        parameters={"num_thread": 1, **parameters},
    )


def garblegate_serve(*options):
    port = free_port()
    return running([sys.executable, "-m", "garblegate", "serve", "--port", port, *options], port, "/garblegate/live")
