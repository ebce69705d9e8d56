"""A publisher's safetensors weights as a Q8_0 GGUF, which llama.cpp, Ollama and openvino-genai all load."""

import json
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from safetensors.numpy import load_file

from garblegate.engines.models.faults import Fault, Tensors
from garblegate.errors import SetupError

Config = dict[str, Any]


def check_convertible(folder: Path, name: str) -> Config:
    """Only families whose tokenizer and layout were checked: a near miss would load, and answer slightly wrong."""
    config: Config = json.loads((folder / "config.json").read_bytes())
    smollm = config.get("model_type") == "llama" and config.get("vocab_size") == 49152
    dense_granite = config.get("model_type") == "granitemoehybrid" and "mamba" not in config["layer_types"]
    if not (smollm or dense_granite) or config.get("rope_scaling") or config.get("num_local_experts"):
        raise SetupError(
            f"garblegate converts SmolLM2 and dense Granite 4.0, and {name} is neither. "
            "Give it a GGUF file or an OpenVINO export of the model instead."
        )
    return config


def write_gguf(folder: Path, target: Path, fault: Fault | None = None, window: int | None = None) -> None:
    config = check_convertible(folder, str(folder))
    tensors = _load_tensors(folder, config)
    if fault:
        fault(tensors)
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(target.stem)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(window or config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    _add_tokenizer(writer, folder, config)
    q8 = gguf.GGMLQuantizationType.Q8_0
    for name, tensor in tensors.items():
        if tensor.ndim == 2:
            with np.errstate(invalid="ignore"):  # a fault may be a NaN
                writer.add_tensor(name, gguf.quantize(tensor, q8), raw_dtype=q8)
        else:
            writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _load_tensors(folder: Path, config: Config) -> Tensors:
    """Float32 tensors under their GGUF names."""
    source = {
        key: tensor.astype(np.float32)
        for file in sorted(folder.glob("model*.safetensors"))
        for key, tensor in load_file(file).items()
    }
    if config["model_type"] != "llama":
        _granite_as_llama(source, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    tensors = {}
    for key, tensor in source.items():
        name = names.get_name(key, try_suffixes=(".weight",))
        if heads := rotary_heads.get(name.split(".")[-2]):  # GGUF interleaves the halves of each rotary head
            tensor = tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        tensors[name] = tensor
    return tensors


def _granite_as_llama(source: Tensors, config: Config) -> None:
    """Granite is Llama with four constant factors. Folded into the weights, it runs wherever Llama does."""
    head_size = config["hidden_size"] // config["num_attention_heads"]
    embedding = source["model.embed_tokens.weight"]
    source["lm_head.weight"] = source.get("lm_head.weight", embedding) / config["logits_scaling"]
    embedding *= config["embedding_multiplier"]
    for index in range(config["num_hidden_layers"]):
        layer = f"model.layers.{index}."
        gate, up = np.split(source.pop(layer + "shared_mlp.input_linear.weight"), 2)
        down = source.pop(layer + "shared_mlp.output_linear.weight") * config["residual_multiplier"]
        source |= {f"{layer}mlp.{part}_proj.weight": w for part, w in (("gate", gate), ("up", up), ("down", down))}
        source[layer + "self_attn.o_proj.weight"] *= config["residual_multiplier"]
        source[layer + "self_attn.q_proj.weight"] *= config["attention_multiplier"] * head_size**0.5


def _add_tokenizer(writer: Any, folder: Path, config: Config) -> None:
    spec = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = {number: token for token, number in spec["model"]["vocab"].items()}
    tokens |= {added["id"]: added["content"] for added in spec["added_tokens"]}
    kinds = gguf.TokenType
    added_kinds = {
        added["id"]: kinds.CONTROL if added["special"] else kinds.USER_DEFINED for added in spec["added_tokens"]
    }
    numbers = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if config["model_type"] == "llama" else "dbrx")
    writer.add_token_list([tokens[number] for number in numbers])
    writer.add_token_types([added_kinds.get(number, kinds.NORMAL) for number in numbers])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)
