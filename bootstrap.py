"""Set up ./.venv with nothing but Python, then run a command in it.

python3 bootstrap.py demo    any garblegate command, with its options
python3 bootstrap.py test    the tests, with pytest's options
python3 bootstrap.py lint    ruff, mypy and the direction of imports
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run(*arguments: str, cwd: "Path | None" = ROOT) -> None:
    if status := subprocess.call([PYTHON, "-m", *arguments], cwd=cwd):
        sys.exit(status)


def install() -> None:
    pins = (ROOT / "pyproject.toml").read_bytes() + (ROOT / "constraints.txt").read_bytes()
    stamp = VENV / f"installed-{hashlib.sha256(pins).hexdigest()[:12]}"
    if not stamp.exists():
        print(f"Installing into {VENV} ...", flush=True)
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        run("pip", "install", "--quiet", "--constraint", "constraints.txt", "--editable", ".[test,lint]")
        stamp.touch()


def main(command: str = "--help", *options: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036  (this script runs before pip can check)
        sys.exit("garblegate needs Python 3.11 or later.")
    install()
    if command == "test":
        run("pytest", *options)
    elif command == "lint":
        run("ruff", "check")
        run("ruff", "format", "--check")
        run("mypy")
        sys.exit(subprocess.call([PYTHON.with_name("lint-imports")], cwd=ROOT))
    else:
        run("garblegate", command, *options, cwd=None)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
