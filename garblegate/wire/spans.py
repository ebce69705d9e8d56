"""JSON that is too large to turn into Python objects all at once.

Parsed JSON can take twenty times its size, and one emoji makes a string take four bytes a character. Parsing also
keeps the interpreter's lock from start to end. So a large value stays in the bytes that it came in, as a `Span`. It is
read a piece at a time when someone looks into it, and written out again without a copy.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

PIECE = 64 << 10  # bytes that are parsed in one go, which takes a few milliseconds at worst
SHORT_VALUE = 256  # bytes. Names, flags and numbers are always parsed
MOST_FIELDS = 256  # of an object that is opened. No runtime takes half as many
DEEPEST_OPENED = 8  # each level reads its bytes again, and no format keeps text deeper than this
LONGEST_ESCAPE = len(r"\ud83d\ude00")

KEY = re.compile(rb'("(?:[^"\\]|\\.){0,1024}+")\s{0,1024}+:')
QUOTE, OPENING, CLOSING, COMMA = 1, 2, 3, 4
KINDS = dict(zip(b'"[{]},', (QUOTE, OPENING, OPENING, CLOSING, CLOSING, COMMA), strict=True))
AS_KINDS = bytes(KINDS.get(byte, 0) for byte in range(256))
DEPTH_CHANGES = np.array([0, 0, 1, -1, 0])


class Span:
    """One JSON value, as the bytes that spell it. Reading one that is not valid raises `ValueError`."""

    def __init__(self, view: memoryview, level: int = 0) -> None:
        self.view = view
        self._level = level

    def __bool__(self) -> bool:
        return True


class LongString(Span):
    def text(self) -> str:
        return _parse_string(self.view[1:-1])

    def ends(self, characters: int) -> str:
        """At least so many characters from each end."""
        size, inside = characters * LONGEST_ESCAPE, self.view[1:-1]
        if len(inside) <= 2 * size:
            return self.text()
        # A cut may split an escape, so each end is tried at several lengths.
        sizes = range(size, size + LONGEST_ESCAPE)
        return _first_valid([inside[:n] for n in sizes]) + "\n" + _first_valid([inside[-n:] for n in sizes])


class LongArray(Span):
    def __iter__(self) -> Iterator[Any]:
        """Nothing that it yields is kept."""
        for run in self._runs():
            yield from self._items_in(run)

    def last_items(self) -> list[Any]:
        return self._items_in(self._runs()[-1])

    def _runs(self) -> list[memoryview]:
        """Each is a single item, or as many as fit in a piece."""
        return [self.view[start + 1 : end] for start, end in pairwise(self._run_edges)]

    @cached_property
    def _run_edges(self) -> list[int]:
        edges = [0]
        for commas in _commas_between_members(self.view):
            edges += sorted({*commas[:1].tolist(), *commas[-1:].tolist()})
        return [*edges, len(self.view) - 1]

    def _items_in(self, run: memoryview) -> list[Any]:
        if len(run) > PIECE:
            return [parse(run, self._level + 1)]
        items: list[Any] = json.loads(f"[{_decoded(run)}]")
        return items


class LongObject(Span, Mapping[str, Any]):
    def __getitem__(self, key: str) -> Any:
        return self.fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The shortest values are parsed, up to one piece in all. The others are spans."""
        views = dict(map(_key_and_value, self._members()))
        fields, allowance = dict.fromkeys(views), PIECE
        for key, view in sorted(views.items(), key=lambda field: len(field[1])):
            fields[key] = parse(view, self._level + 1, max(allowance, SHORT_VALUE))
            allowance -= len(view)
        return fields

    def _members(self) -> list[memoryview]:
        edges = [0]
        for commas in _commas_between_members(self.view):
            edges += commas.tolist()
            if len(edges) > MOST_FIELDS:
                raise ValueError(f"an object has more than {MOST_FIELDS} fields")
        members = (_stripped(self.view[start + 1 : end]) for start, end in pairwise([*edges, len(self.view) - 1]))
        return [member for member in members if member]


SPANS: dict[bytes, type[Span]] = {b'""': LongString, b"[]": LongArray, b"{}": LongObject}


def parse(view: memoryview, level: int = 0, longest: int = PIECE) -> Any:
    """The value itself if it is short, and otherwise a span."""
    view = _stripped(view)
    if len(view) <= longest:
        return json.loads(_decoded(view))
    kind = SPANS.get(bytes([view[0], view[-1]]))
    if kind is None:
        raise ValueError("a value is cut short, or is not JSON")
    return kind(view, level) if level <= DEEPEST_OPENED else Span(view)


class Marks(NamedTuple):
    """The brackets and commas in one piece, outside of strings."""

    places: NDArray[np.intp]
    kinds: NDArray[np.uint8]
    depths: NDArray[np.intp]
    """After each."""


def marks_in(view: memoryview) -> Iterator[Marks]:
    in_string, escaped, depth = False, False, 0
    for start in range(0, len(view), PIECE):
        piece = bytes(view[start : start + PIECE])
        if escaped:
            piece = b"_" + piece[1:]
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        escaped = piece.endswith(b"\\")
        if in_string and b'"' not in piece:
            continue
        kinds = np.frombuffer(piece.translate(AS_KINDS), np.uint8)
        places = np.flatnonzero(kinds != 0)
        is_quote = kinds[places] == QUOTE
        quotes_so_far = np.cumsum(is_quote) + in_string
        places = places[(quotes_so_far & 1 == 0) & ~is_quote]
        in_string ^= bool(np.count_nonzero(is_quote) % 2)
        if len(places):
            depths = depth + np.cumsum(DEPTH_CHANGES[kinds[places]])
            depth = depths[-1]
            yield Marks(places + start, kinds[places], depths)
    if in_string or depth:
        raise ValueError("a string or a bracket is left open")


def _commas_between_members(view: memoryview) -> Iterator[NDArray[np.intp]]:
    for marks in marks_in(view):
        yield marks.places[(marks.kinds == COMMA) & (marks.depths == 1)]


def _key_and_value(member: memoryview) -> tuple[str, memoryview]:
    if not (key := KEY.match(member)):
        raise ValueError("a field has no name")
    return json.loads(key[1]), member[key.end() :]


def _stripped(view: memoryview) -> memoryview:
    """A piece at a time, since white space too can be long."""
    while bytes(view[:1]).isspace():
        piece = bytes(view[:PIECE])
        view = view[len(piece) - len(piece.lstrip()) :]
    while bytes(view[-1:]).isspace():
        piece = bytes(view[-PIECE:])
        view = view[: len(view) - len(piece) + len(piece.rstrip())]
    return view


def _decoded(view: memoryview) -> str:
    """Broken runtimes send invalid UTF-8, and the detectors must get to see it."""
    return str(view, "utf-8", "replace")


def _parse_string(inside: memoryview) -> str:
    text: str = json.loads(f'"{_decoded(inside)}"')
    return text


def _first_valid(candidates: list[memoryview]) -> str:
    for inside in candidates[:-1]:
        with suppress(ValueError):
            return _parse_string(inside)
    return _parse_string(candidates[-1])
