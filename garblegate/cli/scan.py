"""`garblegate scan`."""

import json
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

from garblegate.cli.terminal import printable
from garblegate.errors import GarbledOutput, SetupError
from garblegate.sdk.guard import Guard
from garblegate.settings.detectors import plugins_of, reference_of
from garblegate.settings.schema import DetectorSettings

SHOWN = 240


def run(file: str, prompt: str, finish: str, settings: DetectorSettings, as_json: bool) -> bool:
    """Returns whether the text is healthy."""
    text = _read(file)
    guard = Guard(prompt, detectors=plugins_of(settings, reference_of(settings)))
    try:
        guard.feed(text)
        guard.finish(finish)
    except GarbledOutput as cut:
        if as_json:
            print(json.dumps({"healthy": False, **cut.as_json()}))
        else:
            _show(text, cut)
        return False
    if as_json:
        print(json.dumps({"healthy": True, "warnings": [flaw.as_json() for flaw in guard.warnings]}))
        return True
    print(f"Healthy: no garbage in {len(text):,} characters.")
    for flaw in guard.warnings:
        print(f"Warning at character {flaw.onset:,}: {flaw.code}. {flaw.message}")
    return True


def _read(file: str) -> str:
    data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        # A file in another encoding would otherwise be blamed on the model.
        raise SetupError(f"{file} is not in UTF-8 (at byte {error.start}). Save it again in that encoding.") from None


def _show(text: str, cut: GarbledOutput) -> None:
    before, after = text[: cut.onset], text[cut.onset :]
    line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
    console = Console(markup=False, highlight=False)
    console.print(f"Garbage from line {line}, column {column}: {cut.code}, found by {cut.detector}.", style="bold")
    console.print(f"{cut.message}\n")
    good, bad = printable(before[-SHOWN:]), printable(after[:SHOWN])
    if len(before) > SHOWN:
        good = "…" + good
    if len(after) > SHOWN:
        bad += "…"
    console.print(Text.assemble(good, ("▶", "bold red"), (bad, "red")))
