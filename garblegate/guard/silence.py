"""What it means when a stream says nothing: a wait, a stall, or text that the runtime cannot send."""

from garblegate.errors import UpstreamUnavailable
from garblegate.guard.dispatch import Dispatch
from garblegate.guard.gate import Gate
from garblegate.guard.messages import Aside, Steps
from garblegate.guard.policy import Policy

SILENCE = "silence"  # the detector that its cuts name
ASK_EVERY = 2  # seconds of silence
# Half a character or the start of a stop sequence is withheld for a few tokens, and a poor network for a few seconds.
WITHHELD_TOKENS, WITHHELD_SECONDS = 64, 4
SLOWING = 3  # times. A model loses pace as its context grows, and as other work comes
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
        self._withheld = 0

    def note_bytes(self) -> None:
        self._ask_at, self._first_look, self._withheld = None, None, 0

    def tick(self, now: float) -> Steps[None]:
        """Only text is a sign of life: a stuck runtime can still send comments and empty frames."""
        if self._pieces != self._gate.pieces:
            self._pieces, self._heard_at = self._gate.pieces, now
        expected = not self._pieces or self._dispatch.offers_tools
        limit = self._policy.patience if expected else self._policy.stall
        if self._dispatch.streamed and now - self._heard_at > limit:  # a whole reply takes as long as it takes
            raise UpstreamUnavailable(f"stalled for {limit:g} seconds")
        if self._withheld:  # a tick after it was found, since the text may have come while we asked
            yield from self._gate.judge_broken()
            raise self._gate.cut("withheld_output", WITHHELD.format(self._withheld), SILENCE)
        if self._ask_at is None:
            self._ask_at = now + ASK_EVERY
        elif now >= self._ask_at and not expected and self._may_be_withheld():
            self._ask_at = now + ASK_EVERY
            if counts := (yield Aside(self._dispatch.ask_for_progress())):
                self._withheld = self._count_withheld(now, counts)

    def _may_be_withheld(self) -> bool:
        """Only a chat's text is parsed on its way out. Choices may take turns, and JSON may be sent whole."""
        request = self._dispatch
        plain = request.choices == 1 and not request.context.structured
        return self._policy.cut_withheld and plain and request.format.is_chat

    def _count_withheld(self, now: float, counts: dict[int, int]) -> int:
        """The runtime does not say which generation is ours, and behind a balancer none need be.

        So all that have run throughout must have moved on, and one must have stood at our count when we last heard.
        """
        since, earlier = self._first_look = self._first_look or (now, counts)
        gains = {task: counts[task] - earlier[task] for task in counts.keys() & earlier.keys()}
        if now - since < WITHHELD_SECONDS or min(gains.values(), default=0) < WITHHELD_TOKENS:
            return 0
        unseen = (since - self._heard_at + ASK_EVERY) / (now - since)  # the silence before, as a share of that since
        ours = (gain for task, gain in gains.items() if 0 <= earlier[task] - self._pieces <= gain * unseen * SLOWING)
        return min(ours, default=0)
