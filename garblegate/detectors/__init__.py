"""What a detector plugin imports. The built-in detectors use nothing else to plug in."""

from garblegate.detectors.api import Context, Detector, Finding, Job, Text
from garblegate.detectors.hooks import hookimpl

__all__ = ["Context", "Detector", "Finding", "Job", "Text", "hookimpl"]
