"""The command line, as a user runs it."""

import subprocess
import sys


def garblegate(*arguments, **options):
    command = [sys.executable, "-m", "garblegate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, **options)
