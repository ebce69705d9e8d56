"""Asks a back end for its next-token probabilities after a text, with no chat template."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from garblegate.backends.fingerprint import TOP, Reading, reading_of
from garblegate.backends.probe import Probe
from garblegate.errors import UpstreamUnavailable
from garblegate.steps import Steps
from garblegate.wire.base import MALFORMED, WRONG_FORMAT
from garblegate.wire.documents import Json

UNKNOWN_FIELD = (400, 422, 501)

Continuation = list[tuple[str, Reading]]
"""Each token that was generated, and the reading that it was chosen from."""


@dataclass
class Reader:
    probe: Probe
    fields: Json = field(default_factory=dict)
    """For each request."""
    asks_for_probabilities: bool = True

    def readings(self, prompts: Sequence[str]) -> Steps[list[Reading]]:
        readings = []
        for prompt in prompts:
            readings.append((yield from self.reading(prompt)))
        return readings

    def reading(self, prompt: str) -> Steps[Reading]:
        continuation = yield from self.continuation(prompt, 1)
        return continuation[0][1] if continuation else {}

    def continuation(self, prompt: str, tokens: int) -> Steps[Continuation]:
        """Raises `UpstreamUnavailable` if the back end does not continue texts."""
        probe, runtime = self.probe, self.probe.runtime
        wire, request = runtime.raw_request(probe.model, prompt, probe.load_options)
        request = probe.fitted(wire, request | self.fields, tokens, runtime.greedy(wire))
        asking = request | wire.asking_for_logprobs(TOP) if self.asks_for_probabilities else request
        reply = yield from probe.client.post(runtime.path_of(wire), asking, probe.timeout)
        if reply.head.status in UNKNOWN_FIELD and self.asks_for_probabilities:
            self.asks_for_probabilities = False
            return (yield from self.continuation(prompt, tokens))
        if reply.head.status != 200:
            raise UpstreamUnavailable(f"answered a text completion with HTTP {reply.head.status}")
        try:
            continuation = [(token, reading_of(top)) for token, top in wire.logprobs_in(reply.json)]
        except MALFORMED:
            raise UpstreamUnavailable(WRONG_FORMAT) from None
        text = wire.decode(reply.body, whole=True).text()
        return continuation or ([(text, reading_of([(text, 0)]))] if text else [])
