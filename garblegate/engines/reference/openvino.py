"""The reference model on OpenVINO."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from garblegate.detectors.learned import Floats
from garblegate.engines.models.openvino import import_genai, openvino_folder

ONE_THREAD = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}  # the runtime under guard needs the others


class OpenVinoEngine:
    def __init__(self, model: str) -> None:
        folder, genai = openvino_folder(model), import_genai()
        import openvino

        self._tokenizer = genai.Tokenizer(str(folder), **ONE_THREAD)
        self._model = openvino.Core().compile_model(folder / "openvino_model.xml", "CPU", ONE_THREAD)

    def tokenize(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).input_ids.data[0].tolist()) if text else []

    def open(self) -> "OpenVinoSession":
        return OpenVinoSession(self._model.create_infer_request())


class OpenVinoSession:
    def __init__(self, request: Any) -> None:
        self._request = request

    def extend(self, tokens: Sequence[int], held: int) -> Floats:
        if not held:
            self._request.reset_state()
        inputs = {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones((1, held + len(tokens)), np.int64),
            "position_ids": np.arange(held, held + len(tokens), dtype=np.int64)[None],
            "beam_idx": np.zeros(1, np.int32),
        }
        self._request.start_async(inputs)  # `infer` would leave 40 MB of kernels on each thread that calls it
        self._request.wait()
        return np.asarray(self._request.get_tensor("logits").data[0], np.float32)
