import json
import os
import subprocess
import sys

import openai
import pytest

from garblegate.engines.models.store import DEFAULT_MODEL
from tests.live.test_rescue import ask
from tests.support.cli import garblegate
from tests.support.runtimes import garblegate_serve


@pytest.fixture(scope="module")
def url():
    with garblegate_serve("--model", DEFAULT_MODEL) as url:
        yield url


@pytest.mark.parametrize("stream", [True, False])
def test_the_embedded_model_answers(url, stream):
    assert "Paris" in ask(url, stream)


def test_it_follows_a_schema(url):
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris"]}}, "required": ["city"]}
    wanted = {"type": "json_schema", "json_schema": {"name": "capital", "schema": schema}}
    assert json.loads(ask(url, False, response_format=wanted, max_tokens=40)) == {"city": "Paris"}


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"messages": "hello"}, "invalid_request"),
        ({"n": 2}, "invalid_request"),
        ({"messages": [{"role": "user", "content": "one two three " * 4000}]}, "context_length_exceeded"),
    ],
)
def test_a_bad_request_fails_alone(url, fields, code):
    with pytest.raises(openai.BadRequestError) as raised:
        ask(url, False, **fields)
    assert raised.value.code == code
    assert "Paris" in ask(url, False)


def test_the_demo_shows_a_rescue_and_a_healing():
    result = garblegate("demo", env=os.environ | {"COLUMNS": "160"})
    assert "corrupt model: cut" in result.stdout and "healthy model: served" in result.stdout
    rescue, healing = result.stdout.split("2. A healthy model")
    garbage = "".join(line.split("│")[1] for line in rescue.splitlines() if line.startswith("│"))
    assert len(garbage.split()) >= 20 and "healed" in healing


def test_openvinos_telemetry_is_never_loaded():
    program = (
        "import sys; from garblegate.engines.models.openvino import import_genai; import_genai(); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=120)
    assert "openvino_genai" in modules and "openvino_telemetry" not in modules
