"""Reads the TOML file that holds the settings, and names what is wrong in it."""

import os
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from garblegate.errors import SetupError
from garblegate.settings.schema import Settings

VARIABLE = re.compile(r"\$\$|\$\{(\w+)\}")


def load_settings(path: Path | None, overrides: dict[str, Any]) -> Settings:
    """`overrides` are keyed like `server.port`. Those that are not None win over the file."""
    document = _expand(_read(path), path) if path else {}
    for dotted, value in overrides.items():
        section, _, key = dotted.rpartition(".")
        table = document.setdefault(section, {}) if section else document
        if value is not None and isinstance(table, dict):
            table[key] = value
    try:
        return Settings.model_validate(document)
    except ValidationError as error:
        problems = "; ".join(_explain(dict(problem)) for problem in error.errors())
        raise SetupError(f"{path}: {problems}" if path else problems) from None


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not in UTF-8, as TOML must be. Save it again in that encoding.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SetupError(f"{path} is not valid TOML: {error}. Text needs straight quotes: 'C:\\models'.") from None


def _expand(value: Any, path: Path) -> Any:
    def replace(match: re.Match[str]) -> str:
        if match[1] and match[1] not in os.environ:
            raise SetupError(f"{path} uses ${{{match[1]}}}, which is not set in the environment.")
        return os.environ[match[1]] if match[1] else "$"

    if isinstance(value, dict):
        return {key: _expand(item, path) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, path) for item in value]
    if isinstance(value, str) and (control := re.search(r"[\x00-\x1f]", value)):
        # In double quotes, "C:\new\table.gguf" is valid TOML that holds a line break and a tab.
        raise SetupError(f"{path} has a text with {control[0]!r} in it. Put a path with backslashes in single quotes.")
    return VARIABLE.sub(replace, value) if isinstance(value, str) else value


def _explain(problem: dict[str, Any]) -> str:
    """It never repeats a value, which may be a secret."""
    *parents, key = problem["loc"]
    place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        if parents[:1] == ["models"] and isinstance(problem["input"], dict):
            return f'{place} is not a setting. A name with a dot needs quotes, as in [models."{parents[1]}.{key}"]'
        homes = {name: section for section in reversed(Settings.model_fields) for name in _keys_of([section])}
        if key in homes:
            return f"{place} belongs in [{homes[key]}]"
        return f"{place} is not a setting. {suggest(str(key), _keys_of(parents))}"
    if problem["type"] == "literal_error":
        choices = re.findall(r"'([^']+)'", problem["ctx"]["expected"])
        return f"{place} must be {problem['ctx']['expected']}. {suggest(str(problem['input']), choices)}"
    if place.startswith("models") and problem["type"] in ("dict_type", "model_type"):
        return 'each model needs a heading of its own with its name, as in [models."qwen3:8b"]'
    if place == "backends" and problem["type"] == "list_type":
        return "each back end needs a heading of its own with double brackets, [[backends]]"
    return f"{place}: {problem['msg'].removeprefix('Value error, ')}"


def suggest(typed: str, choices: list[str]) -> str:
    return f"The nearest is {get_close_matches(typed.lower(), choices, 1, 0)[0]}." if choices else ""


def _keys_of(parents: list[Any]) -> list[str]:
    if not parents:
        return list(Settings.model_fields)
    annotation = Settings.model_fields[parents[0]].annotation
    section: Any = (annotation, *get_args(annotation))[-1]  # of a list or a table of sections
    return list(section.model_fields)
