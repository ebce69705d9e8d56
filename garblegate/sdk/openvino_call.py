"""One call of `LLMPipeline.generate` on one prompt, carried through the planner."""

import json
from collections.abc import Generator
from contextlib import closing
from typing import Any

from garblegate.engines.models.openvino import import_genai
from garblegate.engines.openvino import copy_config, finish_of
from garblegate.engines.openvino_stream import Generation
from garblegate.sdk.local_model import LocalModel, as_reply
from garblegate.steps import Head, Send
from garblegate.wire import CHAT, COMPLETIONS
from garblegate.wire.documents import Json, as_bytes
from garblegate.wire.openai_choices import usage_of
from garblegate.wire.prompts import split_prefill


class MendedResults:
    """The library's results cannot be changed, so these stand in for them where several attempts wrote the text."""

    def __init__(self, last_result: Any, text: str, tokens: list[int]) -> None:
        self._last_result = last_result
        self.texts, self.tokens = [text], [tokens]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._last_result, name)

    def __str__(self) -> str:
        return self.texts[0]


class PipelineCall:
    def __init__(self, pipeline: Any, tokenizer: Any, inputs: Any, config: Any, asked: Json, rendered: str) -> None:
        """`asked` has the prompt as `messages` or as `prompt`, and `rendered` is what the model reads of it."""
        self._pipeline, self._tokenizer, self._genai = pipeline, tokenizer, import_genai()
        self._inputs, self._config, self._rendered = inputs, config, rendered
        self._wire = CHAT if "messages" in asked else COMPLETIONS
        self._asked = asked | {"max_tokens": config.max_new_tokens, "stop": sorted(config.stop_strings)}
        self._asked["temperature"] = config.temperature if config.do_sample else 0
        if config.structured_output_config:
            self._asked["grammar"] = "the caller's own"
        self._last_result: Any = None  # there is none if only a fallback was asked

    def run(self, model: LocalModel, streamer: Any) -> Any:
        text, asked = "", self._asked | {"stream": streamer is not None}
        with closing(model.documents(self._wire, asked, self._answer, "grammar" not in asked)) as documents:
            for document in documents:
                choice = (document.get("choices") or [{}])[0]
                piece = (choice.get("delta") or choice.get("message") or {}).get("content") or choice.get("text") or ""
                text += piece
                if streamer is not None and not self._tell(streamer, piece, document):
                    break
        if isinstance(streamer, self._genai.StreamerBase):
            streamer.end()
        result = self._last_result
        if result and result.finish_reasons[0].name != "NONE" and result.texts[0] == text:
            return result
        return MendedResults(result, text, self._encode(text))

    def _tell(self, streamer: Any, piece: str, document: Json) -> bool:
        """Returns whether the streamer wants more. It answers with a status, or with True to stop."""
        status, answer = self._genai.StreamingStatus, None
        if isinstance(streamer, self._genai.StreamerBase):
            for token in document["tokens"] if "tokens" in document else self._encode(piece):
                if (answer := streamer.write(token)) not in (None, False, status.RUNNING):
                    break
        elif piece:
            answer = streamer(piece)
        return answer in (None, False, status.RUNNING)

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).input_ids.data[0].tolist()) if text else []

    def _answer(self, send: Send) -> Generator[Head | bytes]:
        if send.path != self._wire.paths[0]:  # a question that only a server could answer
            yield Head(404, [])
            return
        asked = json.loads(as_bytes(send.body))
        inputs, config = self._inputs_for(asked), self._config_for(asked)
        config.apply_chat_template &= inputs is self._inputs
        if asked["stream"]:
            generation = Generation(self._pipeline, self._tokenizer, inputs, config)
            yield from as_reply(self._chunks(generation), self._wire, streams=True)
        else:
            yield from as_reply(self._whole(inputs, config), self._wire, streams=False)

    def _inputs_for(self, asked: Json) -> Any:
        """The caller's own, unless garblegate has added a prefill or a question."""
        if self._wire is COMPLETIONS:
            return self._inputs if asked["prompt"] == self._asked["prompt"] else [asked["prompt"]]
        messages, prefill = split_prefill(asked)
        if messages != self._asked["messages"]:
            return [self._tokenizer.apply_chat_template(messages, add_generation_prompt=True) + prefill]
        return [self._rendered + prefill] if prefill else self._inputs

    def _config_for(self, asked: Json) -> Any:
        config = copy_config(self._config)
        config.max_new_tokens, config.stop_strings = asked["max_tokens"], set(asked.get("stop", ()))
        if asked["temperature"] != self._asked["temperature"]:
            config.do_sample, config.temperature = True, asked["temperature"]
        config.rng_seed = asked.get("seed", config.rng_seed)
        config.repetition_penalty = max(config.repetition_penalty, asked.get("repeat_penalty", 0))
        config.frequency_penalty = asked.get("frequency_penalty", config.frequency_penalty)
        if "grammar" not in asked:
            config.structured_output_config = None
        return config

    def _chunks(self, generation: Generation) -> Generator[Json]:
        try:
            with closing(generation.pieces()) as pieces:
                for text, tokens in pieces:
                    yield {"choices": [self._choice(text, None)], "tokens": tokens}
        finally:
            self._last_result = generation.result
        yield {"choices": [self._choice("", finish_of(generation.result))], "usage": _usage_of(generation.result)}

    def _whole(self, inputs: Any, config: Any) -> Generator[Json]:
        self._last_result = result = self._pipeline.generate(inputs, config)
        text = result.texts[0]
        choice = {"message": {"content": text}, "text": text, "finish_reason": finish_of(result)}
        yield {"choices": [choice], "usage": _usage_of(result)}

    def _choice(self, text: str, finish: str | None) -> Json:
        said = {"delta": {"content": text}} if self._wire is CHAT else {"text": text}
        return {"index": 0, **said, "finish_reason": finish}


def _usage_of(result: Any) -> Json:
    return usage_of(result.perf_metrics.get_num_input_tokens(), result.perf_metrics.get_num_generated_tokens())
