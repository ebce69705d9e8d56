"""What it means when a stream says nothing: a wait, a stall, or text that the runtime cannot send."""

from garblegate.errors import UpstreamUnavailable
from garblegate.exchange.policy import Policy
from garblegate.exchange.upstream_request import UpstreamRequest
from garblegate.judge.reply import ReplyJudge
from garblegate.steps import RunAside, Steps
from garblegate.wire.base import MALFORMED
from garblegate.wire.request import Request

SILENCE = "silence"  # the detector that its cuts name
ASK_EVERY = 2  # seconds of silence
# Half a character or the start of a stop sequence is withheld for a few tokens, and a poor network for a few seconds.
WITHHELD_TOKENS, WITHHELD_SECONDS = 64, 4
MOST_SLOWING = 3  # times. A model loses pace as its context grows, and as other work comes
WITHHELD = (
    "The model wrote {} tokens that the runtime did not send, probably because they are not valid UTF-8, so garblegate"
    " cut it. If other prompts fail too, run `garblegate doctor` on the back end."
)

Progress = dict[int, int]
"""The tokens so far of each generation that the runtime has under way."""


class SilenceWatch:
    def __init__(self, request: Request, sending: UpstreamRequest, judge: ReplyJudge, policy: Policy) -> None:
        self._request = request
        self._sending = sending
        self._judge = judge
        self._policy = policy
        self._pieces = -1
        self._heard_at = 0.0
        self._ask_at: float | None = None
        self._first_look: tuple[float, Progress] | None = None
        self._withheld = 0

    def note_bytes(self) -> None:
        self._ask_at, self._first_look, self._withheld = None, None, 0

    def tick(self, now: float) -> Steps[None]:
        """Only text is a sign of life: a stuck runtime can still send comments and empty frames."""
        if self._pieces != self._judge.pieces:
            self._pieces, self._heard_at = self._judge.pieces, now
        is_expected = not self._pieces or self._request.context.offers_tools
        limit = self._policy.patience if is_expected else self._policy.stall
        if self._sending.streams and now - self._heard_at > limit:  # a whole reply takes as long as it takes
            raise UpstreamUnavailable(f"stalled for {limit:g} seconds")
        if self._withheld:  # a tick after it was found, since the text may have come while we asked
            yield from self._judge.read_break()
            raise self._judge.verdict_here("withheld_output", WITHHELD.format(self._withheld), SILENCE)
        if self._ask_at is None:
            self._ask_at = now + ASK_EVERY
        elif now >= self._ask_at and not is_expected and self._may_be_withheld():
            self._ask_at = now + ASK_EVERY
            if progress := (yield RunAside(self._ask_for_progress())):
                self._withheld = self._count_withheld(now, progress)

    def _may_be_withheld(self) -> bool:
        """Only a chat's text is parsed on its way out. Choices may take turns, and JSON may be sent whole."""
        is_plain = self._request.choices == 1 and not self._sending.context.structured
        return self._policy.cut_withheld and is_plain and self._sending.format.is_chat

    def _ask_for_progress(self) -> Steps[Progress]:
        target = self._sending.target
        client = target.backend.client(target.headers)  # one that writes no keep-alive, since it runs aside
        try:
            return (yield from self._sending.runtime.progress(client, target.model))
        except (UpstreamUnavailable, *MALFORMED):
            return {}

    def _count_withheld(self, now: float, progress: Progress) -> int:
        """The runtime does not say which generation is ours, and behind a balancer none need be.

        So all that have run throughout must have moved on, and one must have stood at our count when we last heard.
        """
        self._first_look = self._first_look or (now, progress)
        first_look_at, at_first_look = self._first_look
        seconds_watched = now - first_look_at
        gains = {task: progress[task] - at_first_look[task] for task in progress.keys() & at_first_look.keys()}
        if seconds_watched < WITHHELD_SECONDS or min(gains.values(), default=0) < WITHHELD_TOKENS:
            return 0
        seconds_unwatched = first_look_at - self._heard_at + ASK_EVERY
        gains_that_may_be_ours = []
        for task, gain in gains.items():
            most_gained_unwatched = MOST_SLOWING * gain * seconds_unwatched / seconds_watched
            if self._pieces <= at_first_look[task] <= self._pieces + most_gained_unwatched:
                gains_that_may_be_ours.append(gain)
        return min(gains_that_may_be_ours, default=0)
