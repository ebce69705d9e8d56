"""Loads a model into this process, guarded."""

from typing import Any, Literal

from garblegate.models.store import as_gguf, locate
from garblegate.sdk.fleet import Options

GUARD_OPTIONS = {*Options.__annotations__, "window"}


def load(
    model: str,
    engine: Literal["openvino", "llama-cpp"] = "openvino",
    *,
    device: str = "CPU",
    fall_back: bool = True,
    check: bool = True,
    **options: Any,
) -> Any:
    """A guarded `LLMPipeline` or `Llama`. Options that are not garblegate's go to the engine."""
    ours = {key: options.pop(key) for key in GUARD_OPTIONS & options.keys()}
    if engine == "llama-cpp":
        from garblegate.inprocess.llama_cpp import GuardedLlama
        from garblegate.inprocess.llama_model import load_llama

        llama = load_llama(str(as_gguf(locate(str(model)))), device, fall_back, check, **options)
        return GuardedLlama(llama, check=False, **ours)
    if engine != "openvino":
        raise ValueError(f"The engine must be 'openvino' or 'llama-cpp', not {engine!r}")
    from garblegate.inprocess.openvino import GuardedPipeline, load_pipeline
    from garblegate.models.openvino import openvino_folder

    folder = openvino_folder(str(model))
    return GuardedPipeline(
        load_pipeline(folder, device, fall_back, check, **options), model=folder, check=False, **ours
    )
