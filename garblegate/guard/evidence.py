"""What a cut was based on, for an operator to look at."""

from dataclasses import dataclass

Scores = tuple[int, dict[str, float]]
"""The end of a block, and each detector's strength there."""


@dataclass(slots=True)
class Evidence:
    prompt: str
    """Its end."""
    text: str
    """Its end too, from the character `start` on."""
    start: int
    released: int
    finish: str | None
    scores: list[Scores]
    threshold: float
