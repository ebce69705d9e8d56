"""`garblegate demo`: one corrupt model, asked directly and through the proxy."""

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
from garblegate.wire.documents import dump
from garblegate.wire.framing import Splitter


@dataclass
class Column:
    """What one client has seen so far."""

    text: str = ""
    status: str = "waiting"


def run(prompt: str, fault: str) -> None:
    if fault not in FAULTS:
        raise SetupError(f"There is no fault named {fault!r}. Choose from {', '.join(FAULTS)}.")
    console = Console(markup=False, highlight=False)
    console.print(f"Loading {DEFAULT_MODEL} twice: once as published, and once so that {FAULTS[fault].__doc__}.")
    unchecked = BackendSettings(model=DEFAULT_MODEL, check=False)  # the check at load would end the demo early
    corrupt, healthy = embed(unchecked, FAULTS[fault]), embed(unchecked)
    console.print(f"\nPrompt: {printable(prompt)}", style="bold")
    direct, guarded = Column(), Column()
    with Live(console=console, get_renderable=lambda: _table(direct, guarded), refresh_per_second=10):
        asyncio.run(_compare(prompt, corrupt, healthy, direct, guarded))
    console.print("\nTo guard your own runtime: garblegate serve --upstream URL --fallback URL")


async def _compare(prompt: str, corrupt: Upstream, healthy: Upstream, direct: Column, guarded: Column) -> None:
    outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
    named = [BackendSettings(name=f"{state} model", model=DEFAULT_MODEL) for state in ("corrupt", "healthy")]
    plain = {"server.port": 0, "detectors.reference": False, "policy.health_checks": False, "backends": named}
    async with serving(assemble(load_settings(None, plain)), [corrupt, healthy], outcome.set_result) as server:
        await _ask(corrupt, prompt, direct)
        proxy = AiohttpUpstream(server.url)
        try:
            await _ask(proxy, prompt, guarded)
        finally:
            await proxy.close()
        for attempt in (await outcome).attempts:
            guarded.status += f"\n{attempt.backend}: {attempt.outcome} {attempt.reason}"


async def _ask(server: Upstream, prompt: str, column: Column) -> None:
    request = {"messages": [{"role": "user", "content": prompt}], "stream": True, "temperature": 0, "max_tokens": 120}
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
