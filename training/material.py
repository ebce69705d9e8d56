"""Gathers the rows that the networks learn from."""

import random
import zlib
from pathlib import Path

from garblegate.detectors.learned.requests import classify
from training import corpus
from training.salads import Salads
from training.shapes import Shapes

FOLDS = 4


def fold_of(row):
    source = row.get("source", row["id"]).partition(":")[0]
    return zlib.crc32(source.encode()) % FOLDS


def keep(rows):
    return [{**row, "fold": fold_of(row)} for row in rows if not corpus.is_held_out(row)]


class Material:
    def __init__(self, sources):
        dice = random.Random(0)
        answers = keep(corpus.read_rows(sources.corpus / "healthy.jsonl"))
        languages = keep(corpus.declarations(sources.udhr))
        others = keep([*corpus.django_texts(sources.django), *corpus.python_texts()])
        odd = keep(row for path in sorted(Path(__file__).parent.glob("odd/*.jsonl")) for row in corpus.read_rows(path))
        prose = [row for row in answers if row["genre"] in ("chat", "creative") and _is_prose(row["text"])]
        shapes, salads = Shapes(dice, answers, prose), Salads(dice, prose)

        self.written = answers + languages + others + odd
        """Healthy text that someone wrote, for the lexicon."""
        self.odd = [row for row in odd if classify(row["prompt"]).nonsense < 0.5]
        self.healthy = [{**row, "text": row["text"][:6000]} for row in answers] + languages + others
        self.healthy += [_excerpt(row, dice) for row in dice.choices(self.written, k=14000)]
        self.shapes = [shapes.row() for _ in range(23000)]
        self.salads = [salads.row() for _ in range(26000)]
        self.made = [{**row, "repetitive": _is_repetitive(row)} for row in keep(corpus.made_rows(sources.made))]
        natural = keep(corpus.read_rows(sources.corpus / "natural.jsonl"))
        self.natural = [{**row, "text": row["text"][: row["onset"] + 2000]} for row in natural if _is_blatant(row)]


def _is_prose(text):
    return len(text) > 250 and "```" not in text and sum(map(str.isalpha, text[:600])) > 0.6 * len(text[:600])


def _is_blatant(row):
    """Loops of whole lines look like logs and refrains for a long while, so they are left to the rules that count."""
    garbage = row["text"][row["onset"] :][:400]
    wordy = sum(map(str.isalpha, garbage)) > len(garbage) / 3
    return "salad" in row["kind"] or (row["onset_exact"] and wordy and 0 < garbage.find(garbage[:64], 1) <= 32)


def _is_repetitive(row):
    garbage = row["text"][row["onset"] :][:256].encode()
    return len(zlib.compress(garbage)) < 0.5 * len(garbage)


def _excerpt(row, dice):
    """Good answers also start in mid-sentence, and run out of tokens. The public ones never do."""
    text = row["text"]
    start = max(0, text.find(" ", dice.randrange(len(text) + 1))) if dice.random() < 0.5 else 0
    finish = "stop" if dice.random() < 0.15 else "length"
    return {
        **row,
        "text": text[start : start + dice.choice([dice.randint(1, 64), dice.randint(8, 400)])],
        "finish": finish,
    }
