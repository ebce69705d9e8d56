"""`garblegate doctor`."""

import asyncio
import json
from dataclasses import asdict, dataclass, field
from typing import Any

from rich.console import Console

from garblegate.adapters.runtime import Window
from garblegate.backends.probe import Probe
from garblegate.backends.recognition import recognise
from garblegate.cli.terminal import printable
from garblegate.doctor import causes
from garblegate.doctor.examination import Examination, Result
from garblegate.doctor.recall import Recall, search
from garblegate.errors import SetupError, UpstreamUnavailable
from garblegate.settings.assembly import assemble
from garblegate.settings.schema import Settings
from garblegate.settings.upstreams import open_upstreams
from garblegate.steps import Steps
from garblegate.transports.asynchronous import AsyncDriver
from garblegate.transports.jobs import JobPool

LONGEST_UNKNOWN_WINDOW = 32768
BEYOND_WINDOW = 1.25  # to see what the runtime does with a prompt that is too long
BAR_WIDTH = 48
MARKS = {"passed": "green", "warning": "yellow", "failed": "red", "skipped": "dim"}
BARS = {"recalled": "green", "lost": "red", "refused": "dim"}


@dataclass
class Report:
    runtime: str = ""
    model: str = ""
    window: dict[str, int | None] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    recall: list[Recall] = field(default_factory=list)
    context_window: int | None = None


def run(settings: Settings, model: str | None, context: bool, as_json: bool) -> bool:
    """Examines the one back end in `settings`. Returns whether it is healthy."""
    console = Console(stderr=as_json, markup=False, highlight=False)
    report = asyncio.run(_Doctor(settings, console).examine(model, context))
    healthy = all(result.verdict != "failed" for result in report.results)
    for cause in dict.fromkeys(result.cause for result in report.results if result.cause):
        console.print(f"\n{cause}")
    if report.context_window:
        console.print(f"\nUnder this back end's [[backends]], set context_window = {report.context_window}")
    console.print("\nHealthy." if healthy else "\nNot healthy.", style="bold")
    if as_json:
        print(json.dumps({"healthy": healthy, **asdict(report)}, indent=2))
    return healthy


class _Doctor:
    def __init__(self, settings: Settings, console: Console) -> None:
        self._assembly = assemble(settings)
        (self._backend,), (self._upstream,) = self._assembly.backends, open_upstreams(settings)
        self._console = console
        self._jobs = JobPool()
        self._report = Report()

    async def examine(self, model: str | None, context: bool) -> Report:
        try:
            with self._console.status("Examining"):
                if self._assembly.reference:
                    self._assembly.reference.load()
                probe, window = await self._introduce(model)
                async for result in Examination(probe, self._run).results():
                    self._record(result)
                if context and self._report.results[0].verdict != "failed":
                    await self._measure_recall(probe, window)
        except UpstreamUnavailable as failure:
            self._record(Result("Connection", "failed", f"{self._backend.name} {failure}", causes.NO_ANSWER))
        finally:
            await self._upstream.close()
        return self._report

    async def _run(self, steps: Steps[Any]) -> Any:
        return await AsyncDriver(steps, {self._backend.name: self._upstream}, self._jobs).complete()

    async def _introduce(self, model: str | None) -> tuple[Probe, Window]:
        policy, report = self._assembly.policy, self._report
        client = self._backend.client()
        runtime = await self._run(recognise(self._backend, client))
        loaded = await self._run(runtime.loaded_models(client)) or {}
        offered = list(loaded) or [
            one.get("id") for one in (await self._run(client.get("/v1/models"))).get("data") or ()
        ]
        if model is None and len(offered) > 1:
            raise SetupError(f"Say which model to examine, with --name. There are {printable(', '.join(offered))}.")
        model = model or (offered[0] if offered else "default")
        options: dict[str, Any] = next(
            (kept for name, kept in loaded.items() if runtime.key_of(name) == runtime.key_of(model)), {}
        )
        window: Window = await self._run(runtime.window(client, model))
        report.runtime, report.model = runtime.name, model
        report.window = {"loaded": window.loaded, "trained": window.trained}
        sizes = "".join(f", {size:,} tokens {kind}" for kind, size in report.window.items() if size)
        self._console.print(printable(f"{self._backend.name}: {runtime.name}, {model}{sizes}\n"), style="bold")
        return Probe(client, runtime, policy.plugins, model, options), window

    def _record(self, result: Result) -> None:
        self._report.results.append(result)
        self._console.print(f"{result.verdict:8}", style=MARKS[result.verdict], end="")
        self._console.print(printable(f"{result.test}: {result.detail}" if result.detail else result.test))

    async def _measure_recall(self, probe: Probe, window: Window) -> None:
        longest = round(BEYOND_WINDOW * (window.loaded or window.trained or LONGEST_UNKNOWN_WINDOW))
        async for recall in search(probe, self._run, longest):
            self._console.print(f"        about {recall.tokens:,} tokens: {recall.outcome}", style="dim")
            self._report.recall.append(recall)
        recalls = self._report.recall = sorted(self._report.recall, key=lambda recall: recall.size)
        self._console.print()
        for recall in recalls:
            bar = "█" * max(1, BAR_WIDTH * recall.size // recalls[-1].size)
            self._console.print(f"{recall.tokens:>7,} {bar} {recall.outcome}", style=BARS[recall.outcome])
        self._console.print()
        kept = max((recall.tokens for recall in recalls if recall.outcome == "recalled"), default=0)
        if not kept:
            self._record(Result("Recall", "warning", "it cannot repeat a fact even from a short prompt"))
        elif any(recall.outcome == "lost" for recall in recalls):
            self._report.context_window = kept
            self._record(Result("Recall", "failed", f"a fact is lost beyond {kept:,} tokens", causes.PAST_WINDOW))
        else:
            self._record(Result("Recall", "passed", f"up to {kept:,} tokens, the longest that it took"))
