import re
from dataclasses import fields
from pathlib import Path

import pytest

import garblegate
from garblegate import detectors
from garblegate.backends.backend import Backend
from garblegate.cli import app
from garblegate.detectors.hooks import Hooks, installed_plugins
from garblegate.proxy.metrics import Metrics
from garblegate.settings import schema
from garblegate.transports.jobs import JobPool

ROOT = Path(__file__).parent.parent
SOURCE = "\n".join(file.read_text("utf-8") for file in (ROOT / "garblegate").rglob("*.py"))
PAGES = {file.name: file.read_text("utf-8") for file in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}

NAMES = {
    "configuration.md": [
        name
        for section in vars(schema).values()
        if isinstance(section, type) and issubclass(section, schema.Section)
        for name in section.model_fields
    ],
    "plugins.md": [
        *(name for name in vars(Hooks) if name.startswith("garblegate_")),
        *(
            field.name
            for kind in (detectors.Context, detectors.Text, detectors.Finding, detectors.Job, detectors.Preflight)
            for field in fields(kind)
        ),
    ],
    "operations.md": re.findall(r"# TYPE (\w+?)(?<!_created) ", Metrics([Backend("b")], JobPool()).render().decode()),
    "errors.md": re.findall(r'(?:Finding|RunningSum|InvalidRequest|__init__)\(\s*"(\w+)",', SOURCE),
    "recovery.md": [field.name for field in fields(garblegate.Outcome)],
    "python.md": garblegate.__all__,
    "detectors.md": list(installed_plugins()[1]),
    "README.md": [command.name or command.callback.__name__ for command in app.registered_commands],
}


@pytest.mark.parametrize("page", NAMES)
def test_every_name_is_documented(page):
    in_code_type = set(re.findall(r"\w+", " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", PAGES[page]))))
    assert len(NAMES[page]) >= 5 and not set(NAMES[page]) - in_code_type


def test_the_tutorial_builds_the_example_plugin():
    lines = [line.strip() for line in (ROOT / "examples/shouting/garblegate_shouting.py").read_text().splitlines()]
    assert len(lines) < 40 and all(line in PAGES["plugins.md"] for line in lines)


def test_links_lead_somewhere():
    for name, page in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page):
            file = (ROOT if name == "README.md" else ROOT / "docs") / (target or name)
            assert file.exists(), (name, target)
            assert not anchor or re.search(rf"(?im)^#+ {anchor.replace('-', '[ -]')}$", file.read_text("utf-8")), (
                name,
                anchor,
            )
