"""Tool arguments are JSON text. Detectors should read the line breaks and letters in it, not their escapes."""

import json
import re

ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]|((?:u[0-9a-fA-F]{0,3})?\Z))')


class Unescaper:
    def __init__(self) -> None:
        self._unfinished = ""

    def feed(self, piece: str) -> str:
        piece, self._unfinished = self._unfinished + piece, ""
        return ESCAPE.sub(self._replace, piece)

    def _replace(self, escape: re.Match[str]) -> str:
        if escape[1] is None:
            return str(json.loads(f'"{escape[0]}"'))
        self._unfinished = escape[0]
        return ""
