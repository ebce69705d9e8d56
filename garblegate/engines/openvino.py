"""Loading an `LLMPipeline`, checking it, and keeping it within its window."""

from pathlib import Path
from typing import Any

from garblegate.engines.loading import check_known_answers, on_first_sound_device
from garblegate.engines.models.openvino import import_genai
from garblegate.errors import ContextLengthExceeded, SetupError
from garblegate.wire.documents import Json


def check_pipeline(pipeline: Any) -> None:
    genai = import_genai()

    def answer(request: Json) -> Json:
        chat = "messages" in request
        inputs = genai.ChatHistory(request["messages"]) if chat else [request["prompt"]]
        config = pipeline.get_generation_config()
        config.max_new_tokens, config.do_sample, config.apply_chat_template = request["max_tokens"], False, chat
        result = pipeline.generate(inputs, config)
        text, finish = result.texts[0], finish_of(result)
        return {"choices": [{"message": {"content": text}, "text": text, "finish_reason": finish}]}

    check_known_answers(answer)


def finish_of(result: Any, index: int = 0) -> str:
    return "length" if result.finish_reasons[index].name == "LENGTH" else "stop"


def load_pipeline(
    folder: Path, device: str = "CPU", fall_back: bool = True, check: bool = True, **properties: Any
) -> Any:
    genai, wanted = import_genai(), device

    def load(device: str) -> Any:
        try:
            # Properties such as MAX_PROMPT_LEN belong to one device, and another would refuse them.
            pipeline = genai.LLMPipeline(str(folder), device, **(properties if device == wanted else {}))
        except RuntimeError as error:
            raise SetupError(
                f"OpenVINO cannot load the model on the {device}: {' '.join(str(error).split())}"
            ) from error
        if check:
            check_pipeline(pipeline)
        return pipeline

    return on_first_sound_device(load, device, fall_back)


def count_within(window: int, tokenizer: Any, prompt: str) -> int:
    """The tokenizer silently stops at the window, so a count that reaches it may stand for any larger one."""
    count: int = tokenizer.encode(prompt, add_special_tokens=False).input_ids.shape[1]
    if count >= window:
        raise ContextLengthExceeded(count if count > window else None, window)
    return count


def copy_config(config: Any) -> Any:
    """The library has no way to copy one, and the caller's own must not change."""
    copy = import_genai().GenerationConfig()
    for name, member in vars(type(config)).items():
        if isinstance(member, property) and member.fset:
            setattr(copy, name, getattr(config, name))
    return copy
