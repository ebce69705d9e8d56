"""Break real models in many ways, and save what they say as labelled rows.

    python -m training.make_garbage healthy.jsonl made.jsonl

Prompts, and the healthy openings that a third of the rows continue, come from the first file.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

import numpy as np

from garblegate.engines.models.convert import write_gguf
from garblegate.engines.models.faults import FAULTS, count_layers
from garblegate.engines.models.openvino import import_genai
from garblegate.engines.models.store import locate

# Each model, with how many rows it makes of each fault, and the share of its prompts that are not in English.
MODELS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": (60, 0.2),
    "ibm-granite/granite-4.0-350m": (48, 0.5),
    "HuggingFaceTB/SmolLM2-360M-Instruct": (24, 0.2),
}
TOKENS = 72


def layers(tensors, first=0, step=1):
    return [f"blk.{layer}." for layer in range(first, count_layers(tensors), step)]


def noise(matrix, scale):
    return np.random.default_rng(1).standard_normal(matrix.shape, dtype=np.float32) * matrix.std() * scale


def layer_order(tensors):
    names, before = layers(tensors)[1:-1], dict(tensors)
    for target, source in zip(names, random.Random(1).sample(names, len(names)), strict=True):
        tensors.update({target + key.removeprefix(source): before[key] for key in before if key.startswith(source)})


def gate_swap(tensors):
    for layer in layers(tensors, step=3):
        gate, up = layer + "ffn_gate.weight", layer + "ffn_up.weight"
        tensors[gate], tensors[up] = tensors[up], tensors[gate]


def two_bit(tensors):
    for name, matrix in tensors.items():
        if name.startswith("blk.") and matrix.ndim == 2:
            step = matrix.std(axis=1, keepdims=True) * 1.3 + 1e-9
            matrix[:] = np.clip(np.round(matrix / step), -1, 1) * step


def transposed(tensors):
    for layer in layers(tensors, 1, 2):
        tensors[layer + "attn_output.weight"] = tensors[layer + "attn_output.weight"].T.copy()


def stale_keys(tensors):
    for layer in layers(tensors):
        tensors[layer + "attn_k.weight"] *= 0


def lost_tail(tensors):
    for layer in layers(tensors, 2 * count_layers(tensors) // 3):
        tensors[layer + "ffn_down.weight"] *= 0
        tensors[layer + "attn_output.weight"] *= 0


def scale_overflow(tensors):
    for layer in layers(tensors, 2, 5):
        tensors[layer + "ffn_down.weight"] *= 12


def embedding_noise(tensors):
    embedding = tensors["token_embd.weight"]
    tensors.setdefault("output.weight", embedding.copy())
    embedding += noise(embedding, 2.5)


def head_noise(tensors):
    head = tensors.get("output.weight", tensors["token_embd.weight"])
    tensors["output.weight"] = head + noise(head, 1.5)


def hot_sampler(tensors):
    """The weights are fine; `configure` turns the temperature up."""


MORE_FAULTS = [layer_order, gate_swap, two_bit, transposed, stale_keys, lost_tail, scale_overflow]
MORE_FAULTS += [embedding_noise, head_noise, hot_sampler]


def configure(pipeline, kind, sampled):
    config = pipeline.get_generation_config()
    config.apply_chat_template, config.max_new_tokens = False, TOKENS
    if kind == "hot_sampler":
        config.do_sample, config.temperature, config.top_k = True, *((2.2, 20000) if sampled else (5.0, 1000))
    elif sampled:
        config.do_sample, config.temperature, config.top_k, config.top_p = True, 0.85, 40, 0.95
    return config


def opening_of(answer, dice):
    opening = answer[: dice.randint(40, 160)]
    return opening[: opening.rfind(" ")] if " " in opening[20:] else opening


def make_rows(model, fault, sources, scratch):
    count, foreign_share = MODELS[model]
    kind, dice = fault.__name__, random.Random(model + fault.__name__)
    write_gguf(locate(model), scratch, fault)
    pipeline = import_genai().LLMPipeline(str(scratch), "CPU", INFERENCE_NUM_THREADS=1)
    render = pipeline.get_tokenizer().apply_chat_template
    picked = [dice.choice(sources[dice.random() < foreign_share]) for _ in range(count)]
    openings = [opening_of(row["text"], dice) if number % 3 == 2 else "" for number, row in enumerate(picked)]
    for sampled, batch in enumerate((range(count // 3), range(count // 3, count))):
        prompts = [render([{"role": "user", "content": picked[n]["prompt"]}], True) + openings[n] for n in batch]
        result = pipeline.generate(prompts, configure(pipeline, kind, sampled))
        for number, text, reason in zip(batch, result.texts, result.finish_reasons, strict=True):
            yield {
                "id": f"{model.split('/')[1]}/{kind}/{number}",
                "group": "made",
                "kind": kind,
                "lang": picked[number]["lang"],
                "prompt": picked[number]["prompt"],
                "text": openings[number] + text,
                "onset": len(openings[number]),
                "finish": reason.name.lower(),
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("healthy", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    rows = [json.loads(line) for line in arguments.healthy.read_bytes().splitlines()]
    rows = [row for row in rows if 10 < len(row["prompt"]) < 120 and len(row["text"]) > 300]
    sources = [[row for row in rows if (row["lang"] != "en") == foreign] for foreign in (False, True)]
    faults = [fault for name, fault in FAULTS.items() if name not in ("nan", "flat_logits")] + MORE_FAULTS
    with tempfile.TemporaryDirectory() as folder, arguments.out.open("w", buffering=1) as out:
        for model in MODELS:
            for fault in faults:
                print(model, fault.__name__, flush=True)
                for row in make_rows(model, fault, sources, Path(folder, "model.gguf")):
                    print(json.dumps(row), file=out)


if __name__ == "__main__":
    main()
