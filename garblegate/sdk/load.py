"""Loads a model into this process, guarded."""

from typing import Any, Literal

from garblegate.engines.models.store import as_gguf, locate
from garblegate.sdk.options import Options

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
        from garblegate.engines.llama_cpp import load_llama
        from garblegate.sdk.llama_cpp import GuardedLlama

        llama = load_llama(str(as_gguf(locate(str(model)))), device, fall_back, check, **options)
        return GuardedLlama(llama, check=False, **ours)
    if engine != "openvino":
        raise ValueError(f"The engine must be 'openvino' or 'llama-cpp', not {engine!r}")
    from garblegate.engines.models.openvino import openvino_folder
    from garblegate.engines.openvino import load_pipeline
    from garblegate.sdk.openvino import GuardedPipeline

    folder = openvino_folder(str(model))
    return GuardedPipeline(
        load_pipeline(folder, device, fall_back, check, **options), model=folder, check=False, **ours
    )
