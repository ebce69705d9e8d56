import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import garblegate
from garblegate.engines.models.openvino import import_genai
from garblegate.errors import InvalidRequest
from tests.live.test_rescue import ask
from tests.support.runtimes import model_file
from tests.support.servers import proxy

FRANCE = "What is the capital of France?"
WOLF = 14600  # " wolf" in SmolLM2
TOO_HOT = {"do_sample": True, "temperature": 20.0}  # for OpenVINO, whose conversion loses the NaN


def nan_after_a_wolf(tensors):
    tensors["output.weight"] = tensors["token_embd.weight"].copy()
    tensors["token_embd.weight"][WOLF] = float("nan")


def user(content):
    return {"role": "user", "content": content}


class Engine:
    def __init__(self, name):
        self.name = name

    def load(self, fault=None, **options):
        threads = {"n_threads": 1, "n_threads_batch": 1} if self.name == "llama-cpp" else {"INFERENCE_NUM_THREADS": 1}
        return garblegate.load(model_file(fault), self.name, reference=False, **threads, **options)

    def chat(self, model, messages, tokens=40, **settings):
        if self.name == "llama-cpp":
            return model.create_chat_completion(messages, temperature=0, max_tokens=tokens)["choices"][0]["message"][
                "content"
            ]
        return model.generate(import_genai().ChatHistory(messages), max_new_tokens=tokens, **settings).texts[0]


@pytest.fixture(scope="module", params=["openvino", "llama-cpp"])
def engine(request):
    if request.param == "llama-cpp":
        pytest.importorskip("llama_cpp")
    return Engine(request.param)


@pytest.fixture(scope="module")
def model(engine):
    return engine.load(nan_after_a_wolf, **({"n_ctx": 16384} if engine.name == "llama-cpp" else {}))


@pytest.fixture(scope="module")
def pipeline():
    return Engine("openvino").load(check=False)


def test_a_corrupt_model_is_caught_at_load(engine):
    with pytest.raises(garblegate.SetupError, match="known-answer check"):
        engine.load("row_split")


def test_a_cut_in_mid_chat_leaves_the_next_turn_clean(engine, model):
    history = [user(FRANCE), {"role": "assistant", "content": engine.chat(model, [user(FRANCE)])}]
    before = engine.chat(model, [*history, user("What is the capital of Italy?")])
    with pytest.raises(garblegate.GarbledOutput):
        engine.chat(model, [*history, user("Tell me about the wolf")], tokens=300, **TOO_HOT)
    after = engine.chat(model, [*history, user("What is the capital of Italy?")])
    assert before.partition(".")[0] == after.partition(".")[0] == "The capital of Italy is Rome"


def test_a_prompt_past_the_trained_window_raises(engine, model):
    with pytest.raises(garblegate.ContextLengthExceeded, match="8192"):
        engine.chat(model, [user("one two three " * 3000)])


def test_a_bad_request_is_followed_by_a_good_one(engine, model):
    with pytest.raises((TypeError, ValueError, RuntimeError)):
        engine.chat(model, [user(FRANCE)], tokens="many")
    assert "Paris" in engine.chat(model, [user(FRANCE)])


def test_calls_from_several_threads_take_turns(engine, model):
    with ThreadPoolExecutor(3) as threads:
        assert all("Paris" in answer for answer in threads.map(lambda _: engine.chat(model, [user(FRANCE)]), range(3)))


def test_replies_and_streams_are_the_librarys_own(engine, model):
    if engine.name == "llama-cpp":
        asked = {"messages": [user("Why is the sky blue?")], "temperature": 0, "max_tokens": 30}
        replies = [one.create_chat_completion(**asked) for one in (model.llama, model.llama, model)][1:]
        assert [(reply["choices"], reply["usage"]) for reply in replies] == [
            (replies[0]["choices"], replies[0]["usage"])
        ] * 2
        assert model("The sky is", max_tokens=8, temperature=0)["usage"]["completion_tokens"] == 8
        left_unread = model.create_chat_completion(**asked, stream=True)
        next(left_unread)
        chunks = model.create_chat_completion(**asked, stream=True)
        assert (
            "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)
            == replies[0]["choices"][0]["message"]["content"]
        )
    else:
        shown = []
        assert model.generate("Why is the sky blue?", streamer=shown.append, max_new_tokens=30) == "".join(shown)
        assert "".join(shown) == model.pipeline.generate("Why is the sky blue?", max_new_tokens=30)
        model.start_chat()
        with pytest.raises(garblegate.GarbledOutput):
            model("Tell me about the wolf", max_new_tokens=300, **TOO_HOT)
        assert "Paris" in model(FRANCE, max_new_tokens=20)
        model.finish_chat()


@pytest.mark.parametrize(
    "limits",
    [
        {"max_new_tokens": 20, "max_length": 45},
        {"max_new_tokens": 3, "max_length": 45},
        {"max_length": 45},
    ],
)
def test_a_pipelines_limits_are_the_librarys_own(pipeline, limits):
    guarded, bare = (one.generate(["Why is the sky blue?"], **limits) for one in (pipeline, pipeline.pipeline))
    assert guarded.texts == bare.texts
    assert guarded.perf_metrics.get_num_generated_tokens() == bare.perf_metrics.get_num_generated_tokens()


def test_a_max_length_that_the_prompt_fills_is_refused_by_name(pipeline):
    with pytest.raises(InvalidRequest, match="max_length is 5"):
        pipeline.generate(FRANCE, max_length=5)


async def test_it_can_be_the_proxys_fallback(engine, nan_llama):
    async with proxy(nan_llama, {"model": str(model_file()), "engine": engine.name}) as url:
        assert "Paris" in await asyncio.to_thread(ask, url, True)


def test_a_damaged_file_is_reported_with_the_runtimes_log(tmp_path):
    pytest.importorskip("llama_cpp")
    (half := tmp_path / "half.gguf").write_bytes(model_file().read_bytes()[:50_000_000])
    with pytest.raises(garblegate.SetupError, match=r"(?s)damaged.*error loading model"):
        garblegate.load(half, "llama-cpp")


def test_a_pipeline_that_is_cut_at_its_end_returns_the_fallbacks_answer(healthy_llama):
    outcomes = []
    pipeline = Engine("openvino").load("row_split", check=False, fallbacks=[healthy_llama], on_outcome=outcomes.append)
    chat = import_genai().ChatHistory([user(FRANCE)])
    assert "Paris" in pipeline.generate(chat, max_new_tokens=24).texts[0]
    assert outcomes[0].result == "rescued"


def test_a_pipeline_takes_a_chat_that_ends_with_the_assistant(pipeline):
    chat = import_genai().ChatHistory([user(FRANCE), {"role": "assistant", "content": "The capital of France is"}])
    assert pipeline.generate(chat, max_new_tokens=10).texts[0].strip()
