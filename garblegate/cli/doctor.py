"""`garblegate doctor`."""

import asyncio
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rich.console import Console

from garblegate.adapters.runtime import Window
from garblegate.backends.fingerprint import DAMAGE, HARMLESS, PROMPTS, Reading, compare
from garblegate.backends.probe import Probe
from garblegate.cli.plots import plot_distances, plot_recall
from garblegate.cli.terminal import printable
from garblegate.doctor import causes, fingerprint_file
from garblegate.doctor.consistency import Consistency
from garblegate.doctor.examination import Examination
from garblegate.doctor.patient import Patient, readings_of_file
from garblegate.doctor.recall import Recall, search
from garblegate.doctor.result import Result, compared
from garblegate.errors import SetupError, UpstreamUnavailable
from garblegate.settings.assembly import assemble, backend_of
from garblegate.settings.schema import BackendSettings, Settings
from garblegate.settings.upstreams import open_upstream

LONGEST_UNKNOWN_WINDOW = 32768
BEYOND_WINDOW = 1.25  # to see what the runtime does with a prompt that is too long
MARKS = {"passed": "green", "warning": "yellow", "failed": "red", "skipped": "dim"}


@dataclass(frozen=True)
class Wanted:
    model: str | None
    context: bool
    against: BackendSettings | None
    """Its `model` may also be a saved fingerprint."""
    against_model: str | None
    save: Path | None


@dataclass
class Report:
    runtime: str = ""
    model: str = ""
    window: dict[str, int | None] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    comparison: dict[str, str | float] | None = None
    recall: list[Recall] = field(default_factory=list)
    context_window: int | None = None

    @property
    def is_healthy(self) -> bool:
        return all(result.verdict != "failed" for result in self.results)


def run(settings: Settings, wanted: Wanted, as_json: bool) -> bool:
    """Examines the one back end in `settings`. Returns whether it is healthy."""
    console = Console(stderr=as_json, markup=False, highlight=False)
    if wanted.save:
        fingerprint_file.check_writable(wanted.save)
    report = asyncio.run(_Doctor(settings, wanted, console).examine())
    for cause in dict.fromkeys(result.cause for result in report.results if result.cause):
        console.print(f"\n{cause}")
    if report.context_window:
        console.print(f"\nUnder this back end's [[backends]], set context_window = {report.context_window}")
    if wanted.save:
        console.print(f"\nThe fingerprint is in {wanted.save}." if report.is_healthy else "\nNo fingerprint was saved.")
    console.print("\nHealthy." if report.is_healthy else "\nNot healthy.", style="bold")
    if as_json:
        print(json.dumps({"healthy": report.is_healthy, **asdict(report)}, indent=2))
    return report.is_healthy


class _Doctor:
    def __init__(self, settings: Settings, wanted: Wanted, console: Console) -> None:
        path = Path(wanted.against.model).expanduser() if wanted.against and wanted.against.model else None
        self._saved = fingerprint_file.read(path) if path and fingerprint_file.is_meant_as_a_fingerprint(path) else None
        self._assembly = assemble(settings)
        (backend,), (described,) = self._assembly.backends, settings.backends
        self._patient = Patient(backend, open_upstream(described), described.model)
        self._wanted = wanted
        self._console = console
        self._report = Report()

    async def examine(self) -> Report:
        try:
            with self._console.status("Examining"):
                await self._examine(*await self._introduce())
        except UpstreamUnavailable as failure:
            detail = f"{self._patient.backend.name} {failure}"
            self._record(Result("Connection", "failed", detail, causes.of_status(0, failure.message)))
        finally:
            await self._patient.close()
        return self._report

    async def _introduce(self) -> tuple[Probe, Window]:
        probe = await self._patient.probe(self._wanted.model, self._assembly.policy.plugins)
        window, report = await self._patient.window(probe), self._report
        report.runtime, report.model = probe.runtime.name, probe.model
        report.window = {"loaded": window.loaded, "trained": window.trained}
        sizes = "".join(f", {size:,} tokens {kind}" for kind, size in report.window.items() if size)
        heading = f"{self._patient.backend.name}: {report.runtime}, {report.model}{sizes}\n"
        self._console.print(printable(heading), style="bold")
        if self._assembly.reference:
            self._assembly.reference.load()
        return probe, window

    async def _examine(self, probe: Probe, window: Window) -> None:
        """Each stage runs only after those before have passed, since its causes fit only then."""
        wanted, readings = self._wanted, None
        async for result in Examination(probe, self._patient.run).results(is_brief=wanted.against is not None):
            self._record(result)
        if not self._report.is_healthy:
            return
        if wanted.against:
            await self._compare(probe, wanted.against)
        elif not self._patient.backend.in_process:
            readings = await self._check_against_itself(probe, window)
        if wanted.context:
            await self._measure_recall(probe, window)
        if wanted.save and self._report.is_healthy:
            readings = readings or await self._fingerprint(probe, PROMPTS)
            fingerprint_file.write(wanted.save, probe.runtime.name, probe.model, readings)

    def _record(self, result: Result) -> None:
        self._report.results.append(result)
        self._console.print(f"{result.verdict:8}", style=MARKS[result.verdict], end="")
        self._console.print(printable(f"{result.test}: {result.detail}" if result.detail else result.test))

    async def _fingerprint(self, probe: Probe, prompts: list[str]) -> list[Reading]:
        try:
            return await self._patient.readings(probe, prompts)
        except UpstreamUnavailable as failure:
            raise SetupError(f"No fingerprint can be taken of {self._patient.backend.name}: it {failure}.") from None

    async def _check_against_itself(self, probe: Probe, window: Window) -> list[Reading] | None:
        try:
            readings = await self._patient.readings(probe, PROMPTS)
        except UpstreamUnavailable as failure:
            self._record(Result("Against itself", "skipped", f"it {failure}"))
            return None
        size = self._patient.backend.context_window or window.loaded or window.trained
        async for result in Consistency(probe, self._patient.run, readings, size).results():
            self._record(result)
        return readings

    async def _compare(self, probe: Probe, against: BackendSettings) -> None:
        prompts = [place.prompt for place in self._saved.places] if self._saved else PROMPTS
        comparison = compare(await self._trusted_readings(probe, against), await self._fingerprint(probe, prompts))
        self._record(compared("Against the trusted run", comparison, causes.SILENT_DAMAGE))
        scale = {"harmless": HARMLESS[comparison.method], "damage": DAMAGE[comparison.method]}
        self._report.comparison = {"method": comparison.method, "distance": comparison.distance, **scale}
        plot_distances(self._console, comparison, prompts)

    async def _trusted_readings(self, probe: Probe, against: BackendSettings) -> list[Reading]:
        if self._saved:
            return [place.logprobs for place in self._saved.places]
        if against.model:
            return await readings_of_file(against.model, PROMPTS)
        trusted = Patient(backend_of(against), open_upstream(against))
        try:
            trusted_probe = await trusted.probe(
                self._wanted.against_model, probe.plugins, "--against-name", probe.model
            )
            return await trusted.readings(trusted_probe, PROMPTS)
        except UpstreamUnavailable as failure:
            raise SetupError(f"The trusted back end {trusted.backend.name} {failure}.") from None
        finally:
            await trusted.close()

    async def _measure_recall(self, probe: Probe, window: Window) -> None:
        longest = round(BEYOND_WINDOW * (window.loaded or window.trained or LONGEST_UNKNOWN_WINDOW))
        async for recall in search(probe, self._patient.run, longest):
            self._console.print(f"        about {recall.tokens:,} tokens: {recall.outcome}", style="dim")
            self._report.recall.append(recall)
        recalls = self._report.recall = sorted(self._report.recall, key=lambda recall: recall.size)
        plot_recall(self._console, recalls)
        kept = max((recall.tokens for recall in recalls if recall.outcome == "recalled"), default=0)
        if not kept:
            self._record(Result("Recall", "warning", "it cannot repeat a fact even from a short prompt"))
        elif any(recall.outcome == "lost" for recall in recalls):
            self._report.context_window = kept
            self._record(Result("Recall", "failed", f"a fact is lost beyond {kept:,} tokens", causes.PAST_WINDOW))
        else:
            self._record(Result("Recall", "passed", f"up to {kept:,} tokens, the longest that it took"))
