"""`garblegate demo`: a corrupt model, and then a sound one that loops, each asked directly and through the proxy."""

import asyncio
from dataclasses import dataclass

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from garblegate.cli.terminal import printable
from garblegate.engines.models.faults import FAULTS
from garblegate.engines.models.store import DEFAULT_MODEL
from garblegate.errors import SetupError, UpstreamUnavailable
from garblegate.exchange.outcome import Outcome
from garblegate.proxy.server import serving
from garblegate.settings.assembly import assemble
from garblegate.settings.file import load_settings
from garblegate.settings.schema import BackendSettings
from garblegate.settings.upstreams import embed
from garblegate.transports.aiohttp_upstream import AiohttpUpstream
from garblegate.transports.upstream import Call, Upstream
from garblegate.wire import CHAT
from garblegate.wire.documents import Json, dump
from garblegate.wire.framing import Splitter

LOOPING_PROMPT = "Write a short poem about the moon."  # the model loops on it when it is greedy
RESCUE_TOKENS, LOOP_TOKENS = 120, 300


@dataclass
class Column:
    """What one client has seen so far."""

    text: str = ""
    status: str = "waiting"


def run(prompt: str, fault: str) -> None:
    if fault not in FAULTS:
        raise SetupError(f"There is no fault named {fault!r}. Choose from {', '.join(FAULTS)}.")
    console = Console(markup=False, highlight=False)
    console.print(f"Loading {DEFAULT_MODEL} as published, and a corrupt copy: {FAULTS[fault].__doc__}.")
    unchecked = BackendSettings(model=DEFAULT_MODEL, check=False)  # the check at load would end the demo early
    corrupt, healthy = embed(unchecked, FAULTS[fault]), embed(unchecked)
    console.print("\n1. A corrupt model, with a healthy one as its fallback", style="bold")
    _show(console, prompt, RESCUE_TOKENS, {"corrupt model": corrupt, "healthy model": healthy})
    console.print("\n2. A healthy model that falls into a loop, with no fallback", style="bold")
    _show(console, LOOPING_PROMPT, LOOP_TOKENS, {"healthy model": embed(unchecked)})
    console.print("\nTo guard your own runtime: garblegate serve --upstream URL")


def _show(console: Console, prompt: str, tokens: int, models: dict[str, Upstream]) -> None:
    console.print(f"Prompt: {printable(prompt)}")
    request = {
        "messages": [{"role": "user", "content": prompt}],
        "stream": True,
        "temperature": 0,
        "max_tokens": tokens,
    }
    direct, guarded = Column(), Column()
    with Live(console=console, get_renderable=lambda: _table(direct, guarded), refresh_per_second=10):
        asyncio.run(_compare(request, models, direct, guarded))


async def _compare(request: Json, models: dict[str, Upstream], direct: Column, guarded: Column) -> None:
    """The first of the models is the one that is asked."""
    outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
    named, upstreams = [BackendSettings(name=name, model=DEFAULT_MODEL) for name in models], list(models.values())
    plain = {"server.port": 0, "detectors.reference": False, "policy.health_checks": False, "backends": named}
    async with serving(assemble(load_settings(None, plain)), upstreams, outcome.set_result) as server:
        await _ask(upstreams[0], request, direct)
        proxy = AiohttpUpstream(server.url)
        try:
            await _ask(proxy, request, guarded)
        finally:
            await proxy.close()
        for attempt in (await outcome).attempts:
            guarded.status += f"\n{attempt.backend}: {attempt.outcome} {attempt.reason}"


async def _ask(server: Upstream, request: Json, column: Column) -> None:
    reply = await server.open(Call("POST", CHAT.paths[0], [], dump(request)))
    column.status = f"HTTP {reply.head.status}"
    splitter = Splitter(CHAT.framing)
    try:
        while data := await reply.read():
            for frame in map(CHAT.decode, splitter.feed(data)):
                column.text += frame.text()
    except UpstreamUnavailable as error:
        column.status += f", then it {error}"
    finally:
        reply.close()


def _table(direct: Column, guarded: Column) -> Table:
    table = Table(expand=True, show_lines=True)
    table.add_column("Without garblegate", header_style="bold red", ratio=1, overflow="fold")
    table.add_column("With garblegate", header_style="bold green", ratio=1, overflow="fold")
    table.add_row(*(Text(printable(column.text)) for column in (direct, guarded)))
    table.add_row(*(Text(column.status, "dim") for column in (direct, guarded)))
    return table
