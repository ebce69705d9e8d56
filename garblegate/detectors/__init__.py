"""What a detector plugin imports. The built-in detectors plug in the same way."""

from garblegate.detectors.api import Context, Detector, Finding, Job, Text
from garblegate.detectors.hooks import DetectorFactory, Options, PreflightCheck, hookimpl

__all__ = ["Context", "Detector", "DetectorFactory", "Finding", "Job", "Options", "PreflightCheck", "Text", "hookimpl"]
