"""OpenVINO's libraries, and models in its own format."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Any

import gguf

from garblegate.errors import SetupError
from garblegate.models.faults import Fault
from garblegate.models.store import as_gguf, cached, locate


def import_genai() -> Any:
    """Importing `openvino` sends a usage event unless its telemetry package is missing, so it is made to be."""
    hide = "openvino_telemetry" not in sys.modules
    if hide:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        import openvino_genai
    except ImportError as error:
        raise SetupError(f"This needs openvino-genai, which cannot be imported here: {error}") from error
    finally:
        if hide:
            del sys.modules["openvino_telemetry"]
    return openvino_genai


def openvino_folder(name: str, fault: Fault | None = None) -> Path:
    """The model as an OpenVINO export, which loads several times faster than a GGUF."""
    source = locate(name)
    if (source / "openvino_model.xml").exists():
        return source
    file = as_gguf(source, fault)
    return cached(file, f"openvino {import_genai().__version__}", partial(_export, file))


def trained_window(folder: Path) -> int:
    try:
        return int(json.loads((folder / "config.json").read_bytes())["max_position_embeddings"])
    except (OSError, ValueError, KeyError) as error:
        raise SetupError(f"{folder} needs a config.json that gives max_position_embeddings.") from error


def _export(file: Path, folder: Path) -> None:
    copy = folder / "model.gguf"  # the export is written beside the file that is loaded
    try:
        fields = gguf.GGUFReader(file).fields
        window = fields[f"{fields['general.architecture'].contents()}.context_length"].contents()
        shutil.copyfile(file, copy)
        import_genai().LLMPipeline(str(copy), "CPU", enable_save_ov_model=True)
    except (ValueError, LookupError, RuntimeError) as error:
        reason = str(error).strip().splitlines()[-1]
        raise SetupError(f"OpenVINO cannot load {file}, which must be a Llama or Qwen GGUF: {reason}") from error
    finally:
        copy.unlink(missing_ok=True)
    (folder / "config.json").write_text(json.dumps({"max_position_embeddings": window}))
