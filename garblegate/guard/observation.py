"""A request that is only watched: every byte goes straight on, and the verdict goes in the record."""

from garblegate.detectors.hooks import Panel
from garblegate.errors import GarbledOutput, UpstreamUnavailable
from garblegate.guard.dispatch import Dispatch
from garblegate.guard.gate import Gate
from garblegate.guard.messages import Do, Head, Steps, at_once
from garblegate.guard.outcome import Outcome
from garblegate.guard.outlet import Outlet
from garblegate.guard.receiving import receive_bytes, receive_head
from garblegate.wire.documents import JSON_TYPE
from garblegate.wire.framing import WHOLE, Splitter


class Observation:
    def __init__(self, dispatch: Dispatch, panel: Panel | None, outlet: Outlet, outcome: Outcome) -> None:
        self._dispatch = dispatch
        self._outlet = outlet
        self._outcome = outcome
        self._gate = Gate(dispatch.format, dispatch.context, dispatch.request, panel) if panel else None

    def run(self) -> Steps[None]:
        record = self._outcome.attempts[-1]
        self._outcome.model = self._dispatch.model
        yield from self._dispatch.send()
        try:
            head = yield from receive_head(_wait)
            yield from self._pass(head)
        except UpstreamUnavailable as failure:
            self._outcome.result, record.outcome, record.reason = "failed", "failed", failure.message
            if self._outlet.started:
                yield Do.BREAK
            else:
                yield from self._outlet.fail(UpstreamUnavailable(f"The back end {record.backend} {failure}."))
        finally:
            if self._gate:
                self._gate.report_to(self._outcome)
        yield Do.ABORT

    def _pass(self, head: Head) -> Steps[None]:
        wire, record = self._dispatch.format, self._outcome.attempts[-1]
        whole = head.get("content-type").startswith(JSON_TYPE)
        splitter = Splitter(WHOLE if whole else wire.framing)
        succeeded = head.status < 300
        self._outcome.result = record.outcome = "served" if succeeded else "refused" if head.status < 500 else "failed"
        gate = self._gate if succeeded else None
        yield self._outlet.open_untouched(head)
        while True:
            if data := (yield from receive_bytes(_wait)):
                yield data
            try:
                for raw in splitter.feed(data) if gate else ():
                    if gate and gate.admit(wire.decode(raw, whole)):
                        yield from gate.judge()
                        gate.take()
            except GarbledOutput as verdict:
                self._outcome.verdict = record.verdict = verdict.with_traceback(None)
                gate = None
            except UpstreamUnavailable as failure:
                self._outcome.result, record.outcome, record.reason, gate = "failed", "failed", failure.message, None
            if not data:
                return


def _wait(now: float) -> Steps[None]:
    return at_once(None)
