"""Fits the request classifier: a softmax over hashed words, which reads the user's last turn."""

import random
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import log_softmax

from garblegate.detectors.learned.requests import BUCKETS, Asks, features_of, scale_of
from training.corpus import read_rows

CLASSES = ("nothing", *Asks._fields)
PUBLIC_PROMPTS = 3000
PUBLIC_WEIGHT = 0.5  # a few of them do ask for something odd
ORDINARY_GENRES = ("chat", "code", "maths", "math", "creative")
OPENINGS = 800  # the first words of public prompts, which stand for the short turns of a chat
REGULARISATION = 0.1
SMALLEST_WEIGHT = 0.02  # smaller ones change nothing, and zeros compress


def examples(corpus):
    """Triples of a prompt, its class and its weight. Public prompts with ordinary answers ask for nothing."""
    written = [(row["prompt"], row["asks"], 1) for row in read_rows(Path(__file__).with_name("requests.jsonl"))]
    answers = read_rows(corpus / "healthy.jsonl")
    public = sorted({row["prompt"] for row in answers if row["genre"] in ORDINARY_GENRES and not row.get("hard")})
    chosen = random.Random(0).sample(public, min(PUBLIC_PROMPTS, len(public)))
    chosen += [" ".join(prompt.split()[: 1 + number % 3])[:16] for number, prompt in enumerate(chosen[:OPENINGS])]
    return written + [(prompt, "nothing", PUBLIC_WEIGHT) for prompt in chosen]


def matrix_of(prompts):
    features = [features_of(prompt) for prompt in prompts]
    values = np.concatenate([np.full(len(row), scale_of(row)) for row in features])
    starts = np.cumsum([0, *map(len, features)])
    return csr_array((values, np.concatenate(features), starts), shape=(len(features), BUCKETS))


def train(triples):
    prompts, classes, weights = zip(*triples, strict=True)
    matrix = matrix_of(prompts)
    used = np.unique(matrix.indices)
    matrix, weights = matrix[:, used], np.array(weights)[:, None]
    wanted = np.eye(len(CLASSES))[[CLASSES.index(name) for name in classes]]

    def loss_and_gradient(flat):
        table = flat.reshape(-1, len(CLASSES))
        log_odds = log_softmax(matrix @ table[1:] + table[0], axis=1)
        errors = weights * (np.exp(log_odds) - wanted)
        loss = -(weights * wanted * log_odds).sum() + REGULARISATION * (table[1:] ** 2).sum() / 2
        return loss, np.vstack([errors.sum(axis=0), matrix.T @ errors + REGULARISATION * table[1:]]).ravel()

    start = np.zeros((len(used) + 1) * len(CLASSES))
    fitted = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 120}).x
    fitted = fitted.reshape(-1, len(CLASSES))
    table = np.zeros((BUCKETS, len(CLASSES)), np.float16)
    table[used] = np.round(fitted[1:] / SMALLEST_WEIGHT) * SMALLEST_WEIGHT
    return {"weights": table, "bias": fitted[0].astype(np.float32)}
