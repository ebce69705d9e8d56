"""OpenVINO's libraries, and models in its own format."""

import json
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Any

from garblegate.engines.models.faults import Fault
from garblegate.engines.models.store import as_gguf, cached, locate
from garblegate.errors import SetupError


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


def trained_window(model: Path) -> int:
    """From a GGUF file, or from a folder's `config.json`. Rope scaling that the publisher set counts."""
    try:
        if model.is_file():
            import gguf

            fields = gguf.GGUFReader(model).fields
            return int(fields[f"{fields['general.architecture'].contents()}.context_length"].contents())
        config = json.loads((model / "config.json").read_bytes())
        scaling = config.get("rope_scaling") or {}
        scaled = scaling.get("original_max_position_embeddings", 0) * scaling.get("factor", 1)
        return int(max(config["max_position_embeddings"], scaled if "yarn" in scaling.values() else 0))
    except (OSError, ValueError, LookupError) as error:
        raise SetupError(f"garblegate cannot load {model}: it is no GGUF, nor a folder with a config.json.") from error


def _export(file: Path, folder: Path) -> None:
    window = trained_window(file)
    copy = folder / "model.gguf"  # the export is written beside the file that is loaded
    try:
        shutil.copyfile(file, copy)
        import_genai().LLMPipeline(str(copy), "CPU", enable_save_ov_model=True)
    except (ValueError, LookupError, RuntimeError) as error:
        reason = str(error).strip().splitlines()[-1]
        raise SetupError(f"OpenVINO cannot load {file}, which must be a Llama or Qwen GGUF: {reason}") from error
    finally:
        copy.unlink(missing_ok=True)
    (folder / "config.json").write_text(json.dumps({"max_position_embeddings": window}))
