"""Whether the answer is copying from the prompt, or citing something. Neither depends on any wording."""

import zlib
from functools import lru_cache

from garblegate.detectors.api import Text

SHORTEST_QUOTE = 24  # characters. Salad does not match the prompt for so long by chance
QUOTE_SLACK = 16  # a quote may have ended so many characters ago
MONOTONOUS = 0.05  # of its size, when compressed. Logs and tables stay above this


def is_quoted(passage: str, prompt: str) -> bool:
    return passage in prompt and not _is_one_long_loop(prompt)


def ends_in_a_quote(text: Text, prompt: str) -> bool:
    if text.end < SHORTEST_QUOTE:
        return False
    just_before = text.recent[-SHORTEST_QUOTE - QUOTE_SLACK :][:SHORTEST_QUOTE]
    return is_quoted(text.recent[-SHORTEST_QUOTE:], prompt) or is_quoted(just_before, prompt)


def is_cited(before: str) -> bool:
    """Whether what follows this text is in code or between quotation marks."""
    line = before.rpartition("\n")[2]
    is_in_code = before.count("```") % 2 == 1 or line.count("`") % 2 == 1
    return is_in_code or line.count('"') % 2 == 1 or line.endswith("'")


@lru_cache(8)
def _is_one_long_loop(prompt: str) -> bool:
    """Such a prompt drives models into loops, so copying it excuses nothing."""
    encoded = prompt.encode(errors="replace")
    return len(zlib.compress(encoded, 1)) < MONOTONOUS * len(encoded)
