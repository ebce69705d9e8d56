"""The command line: the options are here, and each command's work is in a file of its name.

A command imports what it needs when it runs, so that `--help` is instant.
"""

import os
import re
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from garblegate.errors import GarblegateError, SetupError
from garblegate.proxy.logs import configure_logging
from garblegate.settings.file import load_settings
from garblegate.settings.schema import BackendSettings, Settings

app = typer.Typer(
    help="A good answer from your local LLM runtime, or an error that names the cause.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

DEFAULT_JOBS = 4  # each may load a reference model of its own

ReferenceModel = Annotated[
    str | None,
    typer.Option(
        "--reference", metavar="FILE|FOLDER|HUB_NAME", help="The model that scores text.", show_default="SmolLM2-135M"
    ),
]
NoReference = Annotated[bool, typer.Option("--no-reference", help="Use the fast detectors alone.")]
Sensitivity = Annotated[float | None, typer.Option(help="Above 1 cuts sooner and more often; below 1, later and less.")]
ConfigFile = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file. Options given here win.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"garblegate {version('garblegate')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def serve(
    upstream: Annotated[str | None, typer.Option(metavar="URL", help="The runtime to guard.")] = None,
    fallback: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="A runtime to try next. Repeat it for more.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="FILE|FOLDER|HUB_NAME", help="Run this model here, in place of --upstream.")
    ] = None,
    config: ConfigFile = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on.  [default: 127.0.0.1]")] = None,
    port: Annotated[int | None, typer.Option(help="The port to listen on.  [default: 8484]")] = None,
    observe: Annotated[bool, typer.Option("--observe", help="Hold and cut nothing; only record verdicts.")] = False,
    log_format: Annotated[str | None, typer.Option(metavar="text|json", help="How to write the log.")] = None,
    outcome_log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Append each request's outcome here.")
    ] = None,
    reference: ReferenceModel = None,
    no_reference: NoReference = False,
    sensitivity: Sensitivity = None,
) -> None:
    """Run the proxy."""
    from garblegate.cli.serve import run

    if upstream is not None and model is not None:
        raise SetupError("Give either --upstream URL or --model NAME, not both.")
    overrides: dict[str, Any] = {
        "server.host": host,
        "server.port": port,
        "policy.mode": "observe" if observe else None,
        "server.log_format": log_format,
        "server.outcome_log": outcome_log,
    }

    def read_settings() -> Settings:
        settings = load_settings(config, overrides | _detector_overrides(reference, no_reference, sensitivity))
        if upstream is not None or model is not None:
            settings.backends = [BackendSettings(url=upstream, model=model)]
        if not settings.backends:
            raise SetupError("Give either --upstream URL or --model NAME, or a --config file with [[backends]].")
        settings.backends += [BackendSettings(url=url) for url in fallback or ()]
        return settings

    run(read_settings)


@app.command()
def demo(
    prompt: Annotated[str, typer.Option(help="What to ask.")] = "Why is the sky blue?",
    fault: Annotated[str, typer.Option(help="How to corrupt the weights.")] = "bad_quant",
) -> None:
    """See a corrupt model rescued and a loop healed, beside what a client gets without garblegate."""
    from garblegate.cli.demo import run

    run(prompt, fault)


@app.command()
def doctor(
    target: Annotated[
        str, typer.Argument(metavar="URL|MODEL", help="A runtime, a model to run here, or a back end's name.")
    ],
    name: Annotated[str | None, typer.Option(help="Which of the runtime's models to examine.")] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="URL|MODEL|FILE", help="Compare it with a trusted run of the same weights."),
    ] = None,
    against_name: Annotated[str | None, typer.Option(help="The model's name on the trusted runtime.")] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Save its fingerprint, for --against.")] = None,
    context: Annotated[bool, typer.Option("--context", help="Also find how long a prompt it can recall.")] = False,
    config: ConfigFile = None,
    no_reference: NoReference = False,
    as_json: AsJson = False,
) -> None:
    """Examine a back end, and name what is likely wrong. Exits with 1 if it is not healthy."""
    from garblegate.cli.doctor import Wanted, run

    settings = load_settings(config, _detector_overrides(None, no_reference, None))
    wanted = Wanted(name, context, _backend_named(against, settings) if against else None, against_name, save)
    settings.backends = [_backend_named(target, settings)]
    if not run(settings, wanted, as_json):
        raise typer.Exit(1)


@app.command()
def scan(
    file: Annotated[
        str, typer.Argument(metavar="FILE|-", help="One answer as text, or rows in JSON Lines, JSON or CSV.")
    ],
    field: Annotated[str | None, typer.Option(metavar="NAME", help="Where each row has its answer.")] = None,
    prompt_field: Annotated[str | None, typer.Option(metavar="NAME", help="Where each row has its prompt.")] = None,
    keep: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the good rows here, unchanged.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, max=64, help="Processes for the rows.  [default: up to 4]")] = None,
    as_text: Annotated[bool, typer.Option("--text", help="Read the file as one answer, whatever its name.")] = False,
    prompt: Annotated[str, typer.Option(help="What the model was asked.")] = "",
    finish: Annotated[
        Literal["stop", "length"], typer.Option(case_sensitive=False, help="Why the answer ended.")
    ] = "stop",
    config: ConfigFile = None,
    reference: ReferenceModel = None,
    no_reference: NoReference = False,
    sensitivity: Sensitivity = None,
    as_json: AsJson = False,
) -> None:
    """Show where a text goes bad and why, or which rows of a data set do. Exits with 1 if any does."""
    from garblegate.cli import scan_rows
    from garblegate.cli.scan import run
    from garblegate.datasets.answers import Fields

    settings = load_settings(config, _detector_overrides(reference, no_reference, sensitivity)).detectors
    has_row_options = bool(field or prompt_field or keep)
    if has_row_options and (as_text or prompt):
        raise SetupError("--text and --prompt are for one answer, and --field, --prompt-field and --keep for rows.")
    if has_row_options or (not (as_text or prompt) and scan_rows.looks_like_rows(file)):
        jobs = jobs or min(os.cpu_count() or 1, DEFAULT_JOBS)
        is_healthy = scan_rows.run(file, Fields(field, prompt_field, finish), keep, settings, jobs, as_json)
    else:
        is_healthy = run(file, prompt, finish, settings, as_json)
    if not is_healthy:
        raise typer.Exit(1)


@app.command("eval")
def evaluate(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Labelled streams, in JSON Lines.")],
    config: ConfigFile = None,
    reference: ReferenceModel = None,
    no_reference: NoReference = False,
    sensitivity: Sensitivity = None,
    jobs: Annotated[int, typer.Option(min=1, max=64, help="How many processes to use.")] = 1,
    under: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also replay each bad row under these rows' prompts.")
    ] = None,
    appeal: Annotated[
        bool, typer.Option("--appeal", help="Let good and natural rows appeal, as through the proxy.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Measure the installed detectors on labelled streams."""
    from garblegate.cli.eval import run

    settings = load_settings(config, _detector_overrides(reference, no_reference, sensitivity))
    run(files, settings.detectors, jobs, as_json, under, appeal)


@app.command()
def plugins() -> None:
    """List the installed plugins. Exits with 1 if any fails to load."""
    from garblegate.cli.plugins import run

    if not run():
        raise typer.Exit(1)


def _backend_named(target: str, settings: Settings) -> BackendSettings:
    if configured := [one for one in settings.backends if target in (one.name, one.url)]:
        return configured[0]
    is_url = "://" in target or re.fullmatch(r"[\w.-]+:\d+", target)
    return BackendSettings(url=target) if is_url else BackendSettings(model=target, check=False)


def _detector_overrides(reference: str | None, no_reference: bool, sensitivity: float | None) -> dict[str, Any]:
    wanted = False if no_reference else True if reference else None
    return {"detectors.reference": wanted, "detectors.reference_model": reference, "detectors.sensitivity": sensitivity}


def main() -> None:
    configure_logging()
    try:
        app(prog_name="garblegate")
    except (GarblegateError, OSError) as error:
        print(f"garblegate: {error}", file=sys.stderr)
        sys.exit(2)
