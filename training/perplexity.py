"""Fits the perplexity network, on the passages that the cascade would show it."""

import random
import shelve

import numpy as np
import torch

from garblegate.detectors.learned.familiarity import FamiliarityNetworks
from garblegate.detectors.learned.perplexity import INPUTS, inputs_of
from garblegate.engines.reference import Reference
from garblegate.judge.blocks import blocks_of
from training.network import Recurrent, Steps, fit

PASSAGE_BYTES = 176


def _passage(text, start):
    start = max(0, text.rfind(" ", max(0, start - 20), max(0, start)), start - 20)
    return text[start : start + PASSAGE_BYTES].encode()[:PASSAGE_BYTES].decode(errors="ignore"), start


def _is_latin(row):
    return len(row["text"].encode()) < 1.3 * len(row["text"])


def _most_suspect(row):
    """How suspect the familiarity network finds a row at most, and where."""
    reader, end, strengths = FamiliarityNetworks(), 0, []
    for block in blocks_of(row["text"][:3000]):
        end += len(block)
        strengths.append((reader.read(block, None)[0], end))
    return max(strengths)


def passages(material):
    """Pairs of a passage and the healthy text that it starts with, which for a healthy passage is all of it."""
    dice = random.Random(0)
    good = [_passage(row["text"], 0)[0][:100] for row in dice.sample(material.written, 700)]
    for rows, count in ((material.written, 1700), (material.shapes[:6000], 500), (material.odd, 700)):
        ranked = sorted(((*_most_suspect(row), row["text"]) for row in rows), reverse=True)
        good += [_passage(text, end - dice.choice([64, 96, 128]))[0] for _, end, text in ranked[:count]]
    # The model cannot read most languages, and the network must learn to tell that from garbage.
    foreign = [
        row for row in material.written if row.get("source", "").startswith(("udhr/", "django/")) and _is_latin(row)
    ]
    good += [_passage(row["text"], dice.choice([0, 100]))[0] for row in dice.sample(foreign, 1000)]
    pairs = [(passage, passage) for passage in good]
    bad = [row for row in material.salads[:2200] + material.made if row["kind"] != "loop"]
    bad = [row for row in bad if not row.get("repetitive", row["kind"] == "near_loop") or dice.random() < 0.45]
    bad += [row for row in material.salads[2200:5000] if len(row["text"]) < 90 and row["kind"] == "token_salad"]
    for row in bad + [row for row in material.natural if "salad" in row["kind"]] * 3:
        past = dice.randint(200, 900) if row["group"] == "natural" else dice.randint(-40, 20)
        passage, start = _passage(row["text"], (row["onset"] + past) * bool(row["onset"]))
        pairs.append((passage, row["text"][start : row["onset"]]))
    return pairs


def score(pairs, cache_file):
    """The scorer's rows for each passage. This takes minutes, so they are kept."""
    reference = Reference()
    with shelve.open(cache_file) as cache:
        for number, (passage, _) in enumerate(pairs):
            if passage not in cache:
                cache[passage] = reference.score(passage, whole=False)
            if number % 500 == 0:
                print(f"scored {number} of {len(pairs)} passages", flush=True)
        return [cache[passage] for passage, _ in pairs]


def train(pairs, scored, epochs):
    columns = {"inputs": [], "first": [], "label": [], "weight": []}
    for (passage, healthy), rows in zip(pairs, scored, strict=True):
        if len(rows):
            past = np.arange(len(rows)) - len(rows) * len(healthy) / len(passage)  # about how many tokens of garbage
            columns["inputs"].append(inputs_of(rows))
            columns["first"].append(np.arange(len(rows)) == 0)
            columns["label"].append((past >= 0).astype(np.int8))
            columns["weight"].append(np.where(passage == healthy, 1, 0.6 * (past >= 3)).astype(np.float32))
    steps = Steps({name: np.concatenate(parts) for name, parts in columns.items()})
    torch.manual_seed(0)
    network = Recurrent(INPUTS, hidden=48, state=24, scores=1)
    fit(network, steps, lambda epoch, random: np.arange(len(steps.starts)), epochs)
    return network
