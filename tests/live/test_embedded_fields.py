"""An embedded model honours each field of a request, or refuses it by name."""

import json
from collections import Counter

import httpx
import pytest

from garblegate.engines.models.store import DEFAULT_MODEL
from tests.support import chat
from tests.support.runtimes import garblegate_serve

PARIS = "7042"  # " Paris" in SmolLM2
QUESTION = chat.request("What is the capital of France?", temperature=0, max_tokens=12)


@pytest.fixture(scope="module", params=["openvino", "llama-cpp"])
def engine(request):
    if request.param == "llama-cpp":
        pytest.importorskip("llama_cpp")
    return request.param


@pytest.fixture(scope="module")
def url(engine, tmp_path_factory):
    threads = "n_threads = 1, n_threads_batch = 1" if engine == "llama-cpp" else "INFERENCE_NUM_THREADS = 1"
    settings = tmp_path_factory.mktemp("embedded") / "garblegate.toml"
    settings.write_text(f'[[backends]]\nmodel = "{DEFAULT_MODEL}"\nengine = "{engine}"\nload_options = {{{threads}}}')
    with garblegate_serve("--config", settings, "--no-reference") as url:
        yield url


def post(url, **fields):
    return httpx.post(url + "/v1/chat/completions", json=QUESTION | fields, timeout=120)


def answer(url, **fields):
    return post(url, **fields).raise_for_status().json()["choices"][0]["message"]["content"]


def assert_refused(response, field):
    assert response.status_code == 400
    assert f"cannot take {field}" in response.json()["error"]["message"]


def test_a_grammar_is_followed(url):
    assert answer(url, grammar='root ::= "It is (" ("Lyon" | "Nice") ")."') in ("It is (Lyon).", "It is (Nice).")


def test_a_schema_is_followed_wherever_it_is_given(url):
    schema = {"type": "object", "properties": {"city": {"enum": ["Lyon"]}}, "required": ["city"]}
    for fields in (
        {"json_schema": schema},
        {"response_format": {"type": "json_object", "schema": schema}},
        {"response_format": {"type": "json_schema", "json_schema": {"name": "city", "schema": schema}}},
    ):
        assert json.loads(answer(url, max_tokens=40, **fields)) == {"city": "Lyon"}


@pytest.mark.parametrize("field", ["repeat_penalty", "repetition_penalty"])
def test_a_penalty_keeps_a_word_from_coming_again(url, field):
    asked = {"messages": [{"role": "user", "content": "How do plants grow?"}], "max_tokens": 60}
    plain, penalised = (Counter(answer(url, **asked, **{field: penalty}).split()) for penalty in (1, 3))
    assert max(plain.values()) >= 3
    assert max(penalised.values()) == 1


@pytest.mark.parametrize("bias", [-100, False])
def test_a_bias_is_applied_or_refused(url, engine, bias):
    if engine == "openvino":
        assert_refused(post(url, logit_bias={PARIS: bias}), "logit_bias")
    else:
        assert " Paris" not in answer(url, logit_bias={PARIS: bias}, max_tokens=6)
        assert " Paris" in answer(url, max_tokens=6)


def test_n_predict_is_a_limit(url):
    assert post(url, max_tokens=None, n_predict=3).json()["usage"]["completion_tokens"] == 3


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"mirostat": 2}, "mirostat"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"chat_template_kwargs": {"enable_thinking": False}}, "chat_template_kwargs"),
        ({"some_new_sampler": 0.5}, "some_new_sampler"),
        ({"logit_bias": {"99999999": 1}}, "logit_bias"),
        ({"response_format": {"type": "regex"}}, "response_format"),
        ({"json_schema": {"type": "nonsense"}}, "json_schema"),
        ({"grammar": "root ::= ("}, "grammar"),
        ({"grammar": "root ::= " + "(" * 16000 + '"a"' + ")" * 16000}, "grammar"),
        ({"grammar": 'root ::= "a"', "json_schema": {}}, "grammar with json_schema"),
        ({"messages": [{"role": "assistant", "content": "", "tool_calls": [{"id": "1"}]}]}, "messages.0.tool_calls"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(url, fields, named):
    assert_refused(post(url, **fields), named)
    assert "Paris" in answer(url)


def test_fields_that_ask_for_nothing_change_nothing(url):
    harmless = {"user": "me", "metadata": {"a": "b"}, "store": True, "cache_prompt": False, "parallel_tool_calls": True}
    neutral = {"n": 1, "logprobs": False, "tool_choice": "auto", "repeat_penalty": 1.0, "mirostat": 0, "typical_p": 1}
    empty = {"tools": [], "logit_bias": {}, "grammar": "", "stop": None, "response_format": {"type": "text"}}
    assert answer(url, max_tokens=6, **harmless, **neutral, **empty) == "The capital of France is Paris"


def test_a_request_that_allows_no_token_fails_alone(url, engine):
    response = post(url, grammar='root ::= "a"', logit_bias={"81": False})  # "a" in SmolLM2
    assert response.status_code == (400 if engine == "openvino" else 502)
    assert "Paris" in answer(url)
