"""The plugin API, and the built-in detectors, which plug in the same way. No I/O.

A plugin imports from here alone. `api.py` has what a detector is given and gives back, `preflight.py` the same for a
check before a request, and `hooks.py` loads both. Each other file is one detector or a helper of several, and
`learned/` has the trained networks.
"""

from garblegate.detectors.api import Context, Detector, Finding, Job, Oddity, Text, Weight
from garblegate.detectors.hooks import DetectorFactory, Options, PreflightCheck, hookimpl
from garblegate.detectors.preflight import Preflight

__all__ = [
    "Context",
    "Detector",
    "DetectorFactory",
    "Finding",
    "Job",
    "Oddity",
    "Options",
    "Preflight",
    "PreflightCheck",
    "Text",
    "Weight",
    "hookimpl",
]
