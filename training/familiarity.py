"""Fits the familiarity network."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import dropout, embedding

from garblegate.detectors.learned.familiarity import CIRCUMSTANCES, MEMBERS, circumstances
from garblegate.detectors.learned.ngrams import CLASSES, FEATURES, LONGEST_BLOCK, Ngrams
from garblegate.judge.blocks import blocks_of
from training.network import Recurrent, Steps, fit, peaks

SIGNS = 48
REPETITIVE = {"loop", "near_loop", "flood", "whitespace"}


class Familiarity(Recurrent):
    def __init__(self):
        super().__init__(SIGNS + CIRCUMSTANCES, hidden=96, state=40, scores=2)
        self.characters = nn.Parameter(torch.randn(FEATURES, SIGNS) * 0.5)
        self.pairs = nn.Parameter(torch.zeros(CLASSES**2, SIGNS))
        self.classes = nn.Parameter(torch.randn(2, CLASSES, SIGNS) * 0.3)  # what rare pairs fall back on

    def all_pairs(self):
        return dropout(0.15 * self.pairs, 0.4, self.training) + (
            self.classes[0, :, None] + self.classes[1, None]
        ).flatten(0, 1)

    def embed(self, batch):
        signs = batch["features"].float() @ self.characters + embedding(batch["pairs"].int(), self.all_pairs())
        present = torch.arange(LONGEST_BLOCK) < batch["circumstances"][..., :1] * LONGEST_BLOCK
        pooled = (present[..., None, :] / LONGEST_BLOCK) @ signs.relu()
        return torch.cat((dropout(pooled[..., 0, :], 0.04, self.training), batch["circumstances"]), -1)

    def arrays(self):
        arrays = super().arrays() | {"pairs": self.all_pairs().detach().numpy()}
        del arrays["classes"]
        return arrays


def label_at(row, end, finished):
    """The label and weight of a step that has read `end` characters."""
    if "onset" not in row:
        return 0, row.get("weight", 1) * (3 if finished and end < 128 else 1)
    past, slack = end - row["onset"], 0 if row.get("onset_exact", True) else 300
    if past <= -slack:
        return 0, 0 if row["group"] == "natural" else 0.5
    # Garbage cannot be told at its first characters, nor a long loop in its second copy.
    patience = 12 if row["group"] != "natural" else 48 + slack
    weight = 0 if past < patience else 0.5 if past < patience + 256 else 0.2
    return 1 + row.get("repetitive", row["kind"] in REPETITIVE), weight * row.get("weight", 1) * (
        1 + finished + 2 * (finished and end < 128)
    )


def steps_of(rows, lexicons):
    """Each row is read with a lexicon that has never seen its source, as a user's text will be."""
    split = [list(blocks_of(row["text"])) for row in rows]
    count = sum(map(len, split))
    columns = {
        "features": np.zeros((count, LONGEST_BLOCK, FEATURES), np.float16),
        "pairs": np.zeros((count, LONGEST_BLOCK), np.int16),
        "circumstances": np.zeros((count, CIRCUMSTANCES), np.float32),
        "first": np.zeros(count, bool),
        "label": np.zeros(count, np.int8),
        "weight": np.zeros(count, np.float32),
    }
    step = 0
    for row, blocks in zip(rows, split, strict=True):
        ngrams, end = Ngrams(lexicons[row["fold"]]), 0
        columns["first"][step] = True
        for number, block in enumerate(blocks):
            size, last = len(block), number == len(blocks) - 1
            end += size
            columns["features"][step, :size], columns["pairs"][step, :size] = ngrams.read(block)
            columns["circumstances"][step] = circumstances(size, not number, last and row["finish"] == "stop", last)
            columns["label"][step], columns["weight"][step] = label_at(row, end, last)
            step += 1
    return Steps(columns)


def train(material, lexicons, epochs):
    """Returns the committee, and the highest score that its members give each healthy row, on average."""
    groups = [material.healthy, material.shapes, material.odd, material.salads, material.made, material.natural]
    steps = steps_of([row for group in groups for row in group], lexicons)
    bounds = np.cumsum([len(group) for group in groups])
    groups = np.split(np.arange(bounds[-1]), bounds[:-1])
    committee = [_train_member(steps, groups, epochs, seed) for seed in range(MEMBERS)]
    return committee, np.mean([peaks(member, steps, groups[0]) for member in committee], axis=0)


def _train_member(steps, groups, epochs, seed):
    healthy, shapes, odd, salads, made, natural = groups
    good = np.concatenate([healthy, shapes, odd])
    torch.manual_seed(seed)
    network, hard = Familiarity(), good[:0]

    def texts_of_epoch(epoch, random):
        nonlocal hard
        if epoch % 4 == 2:  # most healthy text is easy, so the rest is shown more often
            hard = good[np.argsort(peaks(network, steps, good))[-1500:]]
        some = [random.choice(group, len(group) // 2, replace=False) for group in (healthy, shapes, salads)]
        return np.concatenate([*some, hard, *[odd] * 3, *[made] * 3, natural])

    fit(network, steps, texts_of_epoch, epochs, seed)
    return network
