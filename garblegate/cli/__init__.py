"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import logging
import sys
from typing import Annotated

import typer

from garblegate.errors import GarblegateError

app = typer.Typer(
    help="A good answer from your local LLM runtime, or an error that names the cause.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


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
) -> None:
    """Run the proxy."""
    from garblegate.cli.serve import run

    run(upstream, fallback or [], model, host, port)


@app.command()
def demo(
    prompt: Annotated[str, typer.Option(help="What to ask.")] = "Why is the sky blue?",
    fault: Annotated[str, typer.Option(help="How to corrupt the weights.")] = "vocab_shift",
) -> None:
    """Corrupt a real model, and see what a client gets without garblegate and with it."""
    from garblegate.cli.demo import run

    run(prompt, fault)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("garblegate").setLevel(logging.INFO)
    try:
        app(prog_name="garblegate")
    except (GarblegateError, OSError) as error:
        sys.exit(f"garblegate: {error}")
