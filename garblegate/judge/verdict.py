"""From what the detectors found to the error that names it."""

from garblegate.detectors.api import HOLD, SUSPICIOUS, Finding
from garblegate.errors import GarbledOutput
from garblegate.judge.blocks import BLOCK

Findings = list[tuple[Finding, str]]
"""Each with the name of its detector."""

LEAD_IN = 2 * BLOCK  # junk often leads up to a loop. If there is this much of it, the garbage began there
ADVICE = "If other prompts fail too, run `garblegate doctor` on the back end."


def weighty(findings: Findings) -> Findings:
    return [(finding, detector) for finding, detector in findings if finding.strength >= SUSPICIOUS] or findings


def _names_the_place(finding: Finding) -> bool:
    """Such a finding says more than a stronger one that only finds the text strange."""
    return (finding.exact or bool(finding.unit)) and finding.strength > HOLD


def verdict_of(findings: Findings, channel: str, offset: int) -> GarbledOutput:
    """`offset` is where the detectors' text starts in the one that the client sees."""
    finding, detector = max(weighty(findings), key=lambda pair: (_names_the_place(pair[0]), pair[0].strength))
    earliest = min(other.onset for other, _ in weighty(findings))
    onset = offset + (earliest if earliest < finding.onset - LEAD_IN else finding.onset)
    where = f", from character {onset}" if onset else ""
    cause = next((other.cause for other, _ in findings if other.cause), "")
    message = f"The model's output {finding.reason}{where}, so garblegate cut it. {cause or ADVICE}"
    return GarbledOutput(finding.code, message, detector, onset, channel, cause)
