"""Counts the n-grams of healthy text into the table that the familiarity detector reads."""

import numpy as np
import regex
from numpy.lib.stride_tricks import sliding_window_view

from garblegate.detectors.learned.ngrams import (
    HISTORY,
    LEVELS,
    MULTIPLIERS,
    TABLE_BITS,
    Lexicon,
    code_points,
    slots_and_masks,
)

CODE_POINTS = 0x20001  # all later ones are read as the last, a rare Chinese character
# A character's class is the first of these that matches. They are coarse, so that no language stands out by its script.
CLASS_PATTERNS = [
    *("[a-z]", "[A-Z]", r"\p{Latin}", r"[\p{Cyrillic}&&\p{Lu}]", r"\p{Cyrillic}", r"\p{Greek}", r"\p{Han}"),
    *(r"[\p{Hiragana}\p{Katakana}ー]", r"\p{Hangul}", r"[[\p{Arabic}\p{Hebrew}]&&\p{L}]", r"[\p{M}\u200c\u200d]"),
    *(r"\p{L}", r"\p{N}", " ", r"[\n\r]", r"[\t\p{Z}]", r"[.。।]", r"[,，、،]", r"[!?！？؟]", r"[:;：；]", r"\p{Ps}"),
    *(r"\p{Pe}", r"""["'`\p{Pi}\p{Pf}]""", r"\p{Pd}", "_", r"[*#=|]", r"[/\\]", r"[\x21-\x7e]"),
    *(r"\p{Extended_Pictographic}", r"[\ufffd\p{Cc}]", r"[\p{S}\p{P}]", r"(?s:.)"),
]


def alphabet():
    characters = [chr(point) for point in range(CODE_POINTS)]
    pattern = regex.compile("|".join(f"({pattern})" for pattern in CLASS_PATTERNS), regex.V1)
    classes = np.array([pattern.match(character).lastindex - 1 for character in characters])
    return np.array([ord(character.lower()[0]) for character in characters]), classes


def hashes_of(text, lowercase):
    """Each n-gram once, so that a level counts texts, and one repetitive text cannot raise it."""
    letters = lowercase.take(code_points("\n" * HISTORY + text), mode="clip")
    ordered = np.sort(sliding_window_view(letters, HISTORY + 1) @ MULTIPLIERS, axis=None)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]


def build_lexicons(rows, folds):
    """One lexicon for each fold, made without that fold's rows, and last the lexicon of all rows."""
    lowercase, classes = alphabet()
    by_fold = [
        np.concatenate([hashes_of(row["text"], lowercase) for row in rows if row["fold"] == fold and row["text"]])
        for fold in range(folds)
    ]
    return [
        Lexicon(lowercase, classes, _table(np.concatenate(by_fold[:left_out] + by_fold[left_out + 1 :])))
        for left_out in range(folds + 1)
    ]


def _table(hashes):
    hashes, counts = np.unique(hashes, return_counts=True)
    hashes, counts = hashes[counts >= 3], counts[counts >= 3]
    order = np.argsort(counts, kind="stable")  # where two share a slot, the commoner is written last
    slots, masks = slots_and_masks(hashes[order])
    table = np.zeros(1 << TABLE_BITS, np.uint16)
    table[slots] = masks ^ np.minimum(1.3 * np.log2(counts[order] / 3), LEVELS - 1).astype(np.uint16)
    return table
