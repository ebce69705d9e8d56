"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from garblegate.errors import GarblegateError
from garblegate.reference import DEFAULT_REFERENCE

app = typer.Typer(
    help="A good answer from your local LLM runtime, or an error that names the cause.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ReferenceModel = Annotated[
    str,
    typer.Option(
        "--reference", metavar="FILE|FOLDER|HUB_NAME", help="The model that scores text.", show_default="SmolLM2-135M"
    ),
]
NoReference = Annotated[bool, typer.Option("--no-reference", help="Use the fast detectors alone.")]
Sensitivity = Annotated[float, typer.Option(help="Above 1 cuts sooner and more often; below 1, later and less.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
def serve(
    upstream: Annotated[str | None, typer.Option(metavar="URL", help="The runtime to guard.")] = None,
    fallback: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="A runtime to try next. Repeat it for more.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="FILE|FOLDER|HUB_NAME", help="Run this model here, in place of --upstream.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8484,
    reference: ReferenceModel = DEFAULT_REFERENCE,
    no_reference: NoReference = False,
    sensitivity: Sensitivity = 1.0,
) -> None:
    """Run the proxy."""
    from garblegate.cli.serve import run

    run(upstream, fallback or [], model, host, port, None if no_reference else reference, sensitivity)


@app.command()
def demo(
    prompt: Annotated[str, typer.Option(help="What to ask.")] = "Why is the sky blue?",
    fault: Annotated[str, typer.Option(help="How to corrupt the weights.")] = "row_split",
) -> None:
    """Corrupt a real model, and see what a client gets without garblegate and with it."""
    from garblegate.cli.demo import run

    run(prompt, fault)


@app.command()
def scan(
    file: Annotated[str, typer.Argument(metavar="FILE|-", help="A model's answer, as UTF-8 text.")],
    prompt: Annotated[str, typer.Option(help="What the model was asked.")] = "",
    finish: Annotated[str, typer.Option(metavar="stop|length", help="Why the answer ended.")] = "stop",
    reference: ReferenceModel = DEFAULT_REFERENCE,
    no_reference: NoReference = False,
    sensitivity: Sensitivity = 1.0,
    as_json: AsJson = False,
) -> None:
    """Show where a text goes bad, and why. Exits with 1 if it does."""
    from garblegate.cli.scan import run

    if not run(file, prompt, finish, None if no_reference else reference, sensitivity, as_json):
        raise typer.Exit(1)


@app.command("eval")
def evaluate(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Labelled streams, in JSON Lines.")],
    reference: ReferenceModel = DEFAULT_REFERENCE,
    no_reference: NoReference = False,
    sensitivity: Sensitivity = 1.0,
    jobs: Annotated[int, typer.Option(min=1, max=64, help="How many processes to use.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Measure the installed detectors on labelled streams."""
    from garblegate.cli.eval import run

    run(files, None if no_reference else reference, sensitivity, jobs, as_json)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("garblegate").setLevel(logging.INFO)
    try:
        app(prog_name="garblegate")
    except (GarblegateError, OSError) as error:
        print(f"garblegate: {error}", file=sys.stderr)
        sys.exit(2)
