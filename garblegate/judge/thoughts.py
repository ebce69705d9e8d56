"""Reasoning that a runtime leaves in the content, between tags."""

THOUGHT_START, THOUGHT_END = "<think>", "</think>"
THOUGHT_CLOSING = f"\n{THOUGHT_END}\n\n"


def opens_a_thought(text: str) -> bool:
    return text.lstrip().startswith(THOUGHT_START)


def is_unfinished_thought(text: str) -> bool:
    return opens_a_thought(text) and THOUGHT_END not in text


def answer_in(text: str) -> str:
    return text.partition(THOUGHT_END)[2] if opens_a_thought(text) else text
