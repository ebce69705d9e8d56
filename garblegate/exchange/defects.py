"""Whether an answer with a defect can be given up for another try. If not, it is served with a warning."""

from collections.abc import Sequence

from garblegate.errors import Flaw
from garblegate.exchange.continuation import LONGEST_PREAMBLE
from garblegate.exchange.delivery import Delivery
from garblegate.wire.deltas import CallDelta, Finish, Frame

ENDINGS = tuple(".!?:。！？：\n")  # markup in mid-sentence is being talked about, and a new start would not follow on


def frames_before(defect: Flaw, unshown: Sequence[Frame], shown_characters: int) -> list[Frame] | None:
    """The text that leads up to it, and that the client lacks. None if the client has seen where it starts."""
    is_in_content = defect.channel == "content"
    room = defect.onset - shown_characters
    if defect.channel == "reasoning" or (is_in_content and room < 0):
        return None
    frames: list[Frame] = []
    for frame in unshown:
        room -= len(frame.text())
        if (is_in_content and room < 0) or any(isinstance(delta, CallDelta | Finish) for delta in frame.deltas):
            break
        frames.append(frame)
    while frames and not frames[-1].has_output:
        frames.pop()  # it may close the text's block, which the next attempt goes on in
    return frames


def is_worth_a_retry(defect: Flaw, shown: Delivery, lead_up: list[Frame] | None, can_continue: bool) -> bool:
    """After a short preamble, any back end can start again. A longer answer is not put at risk."""
    if not shown.has_answer:
        return True
    if lead_up is None or shown.content is None or not can_continue:
        return False
    preamble = shown.content + "".join(frame.text() for frame in lead_up)
    return len(preamble) <= LONGEST_PREAMBLE and (defect.channel == "tool" or preamble.rstrip(" ").endswith(ENDINGS))
