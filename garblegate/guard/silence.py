"""What it means when a stream says nothing: a wait, a stall, or text that the runtime cannot send."""

from garblegate.errors import UpstreamUnavailable
from garblegate.guard.dispatch import Dispatch
from garblegate.guard.gate import Gate
from garblegate.guard.messages import Aside, Steps
from garblegate.guard.policy import Policy

ASK_EVERY = 2  # seconds of silence
# Half a character or the start of a stop sequence is withheld for a few tokens, and a poor network for a few seconds.
WITHHELD_TOKENS, WITHHELD_SECONDS = 64, 4
WITHHELD = (
    "The model wrote {} tokens that the runtime did not send, probably because they are not valid UTF-8, so garblegate"
    " cut it. If other prompts fail too, run `garblegate doctor` on the back end."
)


class Silence:
    def __init__(self, dispatch: Dispatch, gate: Gate, policy: Policy) -> None:
        self._dispatch = dispatch
        self._gate = gate
        self._policy = policy
        self._pieces = -1
        self._heard_at = 0.0
        self._ask_at: float | None = None
        self._first_look: tuple[float, dict[int, int]] | None = None

    def note_bytes(self) -> None:
        self._ask_at = self._first_look = None

    def tick(self, now: float) -> Steps[None]:
        """Only text is a sign of life: a stuck runtime can still send comments and empty frames."""
        if self._pieces != self._gate.pieces:
            self._pieces, self._heard_at = self._gate.pieces, now
        expected = not self._pieces or self._dispatch.offers_tools
        limit = self._policy.patience if expected else self._policy.stall
        if self._dispatch.streamed and now - self._heard_at > limit:  # a whole reply takes as long as it takes
            raise UpstreamUnavailable(f"stalled for {limit:g} seconds")
        if expected or self._dispatch.context.structured:
            return
        if self._ask_at is None:
            self._ask_at = now + ASK_EVERY
        elif now >= self._ask_at:
            self._ask_at = now + ASK_EVERY
            yield from self._look_for_withheld_text(now)

    def _look_for_withheld_text(self, now: float) -> Steps[None]:
        """The runtime does not say which generation is ours, so all that have run throughout must have moved on."""
        if not (counts := (yield Aside(self._dispatch.ask_for_progress()))):
            return
        since, earlier = self._first_look = self._first_look or (now, counts)
        tokens = min((counts[task] - earlier[task] for task in counts.keys() & earlier.keys()), default=0)
        if tokens >= WITHHELD_TOKENS and now - since >= WITHHELD_SECONDS:
            yield from self._gate.judge_broken()
            raise self._gate.cut("withheld_output", WITHHELD.format(tokens), "silence")
