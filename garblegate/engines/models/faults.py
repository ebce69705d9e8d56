"""Damage to a model's weights. The result loads without complaint and streams garbage, as a broken back end does."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[np.float32]]
Fault = Callable[[Tensors], None]


def count_layers(tensors: Tensors) -> int:
    return sum(name.endswith("attn_norm.weight") for name in tensors)


def nan(tensors: Tensors) -> None:
    """one NaN in a middle layer, as after an fp16 overflow"""
    tensors[f"blk.{count_layers(tensors) // 2}.ffn_down.weight"][0, 0] = np.nan


def dead_device(tensors: Tensors) -> None:
    """the middle third of the layers contributes nothing"""
    layers = count_layers(tensors)
    for layer in range(layers // 3, 2 * layers // 3):
        tensors[f"blk.{layer}.ffn_down.weight"] *= 0
        tensors[f"blk.{layer}.attn_output.weight"] *= 0


def row_split(tensors: Tensors) -> None:
    """the halves of every fourth feed-forward matrix are swapped"""
    for layer in range(3, count_layers(tensors), 4):
        name = f"blk.{layer}.ffn_down.weight"
        tensors[name] = np.roll(tensors[name], len(tensors[name]) // 2, axis=0)


def bad_quant(tensors: Tensors) -> None:
    """heavy noise on every matrix"""
    random = np.random.default_rng(0)
    for name, matrix in tensors.items():
        if name.startswith("blk.") and matrix.ndim == 2:
            matrix += random.standard_normal(matrix.shape, dtype=np.float32) * matrix.std() * 0.6


def no_attention(tensors: Tensors) -> None:
    """attention reads nothing from the KV cache after the first layers"""
    for layer in range(2, count_layers(tensors)):
        tensors[f"blk.{layer}.attn_v.weight"] *= 0


def vocab_shift(tensors: Tensors) -> None:
    """the output head is off by one token"""
    tensors["output.weight"] = np.roll(tensors.get("output.weight", tensors["token_embd.weight"]), 1, axis=0)


def rope_layout(tensors: Tensors) -> None:
    """query and key heads are stored in the wrong rotary layout"""
    for name, matrix in tensors.items():
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            matrix[:] = matrix.reshape(-1, 32, 2, matrix.shape[1]).swapaxes(1, 2).reshape(matrix.shape)  # heads of 64


def flat_logits(tensors: Tensors) -> None:
    """the final norm is scaled down, and sampling is close to random"""
    tensors["output_norm.weight"] *= 0.1


FAULTS: dict[str, Fault] = {
    fault.__name__: fault
    for fault in (nan, dead_device, row_split, bad_quant, no_attention, vocab_shift, rope_layout, flat_logits)
}
