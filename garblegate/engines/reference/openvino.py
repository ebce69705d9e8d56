"""The reference model on OpenVINO."""

import mmap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from garblegate.detectors.learned import Floats
from garblegate.engines.models.openvino import import_genai, openvino_folder
from garblegate.engines.models.store import cached

ONE_THREAD = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}  # the runtime under guard needs the others
COMPILED = "model.blob"
# Tokens are padded to a multiple of this. OpenVINO keeps kernels for each size, and for a smaller one a second copy of
# the weights.
SIZE_STEP = 8


class OpenVinoEngine:
    def __init__(self, model: str) -> None:
        folder, genai = openvino_folder(model), import_genai()
        import openvino

        self._tokenizer = genai.Tokenizer(str(folder), **ONE_THREAD)
        self._mapped: mmap.mmap | None = None
        core, graph = openvino.Core(), folder / "openvino_model.xml"
        try:
            self._model = self._open_compiled(core, graph)
        except OSError:  # the cache is read-only
            self._model = core.compile_model(graph, "CPU", ONE_THREAD)

    def _open_compiled(self, core: Any, graph: Path) -> Any:
        """A model that was compiled earlier opens ten times as fast, and leaves none of the compiler's memory."""
        import openvino

        def compile_into(folder: Path) -> None:
            (folder / COMPILED).write_bytes(core.compile_model(graph, "CPU", ONE_THREAD).export_model().getbuffer())

        processor = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        folder = cached(graph.parent, f"compiled by {openvino.__version__} for {processor}", compile_into)
        with (folder / COMPILED).open("rb") as file:
            self._mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        as_tensor = openvino.Tensor(np.frombuffer(self._mapped, np.uint8), shared_memory=True)
        return core.import_model(as_tensor, "CPU", ONE_THREAD)

    def tokenize(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).input_ids.data[0].tolist()) if text else []

    def open(self) -> "OpenVinoSession":
        return OpenVinoSession(self._model.create_infer_request(), self._mapped)


class OpenVinoSession:
    def __init__(self, request: Any, mapped: mmap.mmap | None = None) -> None:
        self._mapped = mapped
        self._request = request
        self._mask: list[int] = []
        """For each place in the cache, 1 if it holds a token and 0 if it holds padding."""

    def extend(self, tokens: Sequence[int], held: int) -> Floats:
        if not held:
            self._request.reset_state()
            self._mask = []
        padding = [0] * (-len(tokens) % SIZE_STEP)
        self._mask += [1] * len(tokens) + padding
        inputs = {
            "input_ids": np.array([[*tokens, *padding]], np.int64),
            "attention_mask": np.array([self._mask], np.int64),
            "position_ids": np.arange(held, held + len(tokens) + len(padding), dtype=np.int64)[None],
            "beam_idx": np.zeros(1, np.int32),
        }
        self._request.start_async(inputs)  # `infer` would leave 40 MB of kernels on each thread that calls it
        self._request.wait()
        if self._mapped and hasattr(mmap, "MADV_DONTNEED"):
            # It has its own copy of the weights and reads only scraps of the file, but the kernel maps all around them.
            self._mapped.madvise(mmap.MADV_DONTNEED)
        return np.asarray(self._request.get_tensor("logits").data[0, : len(tokens)], np.float32)
