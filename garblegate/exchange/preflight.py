"""Runs the plugins' preflight checks, and gives them a narrow view of the request."""

import json
import logging
from collections.abc import Sequence

from garblegate.detectors.hooks import PreflightCheck, plugin_name
from garblegate.detectors.preflight import BackendInfo, FormatInfo, Preflight
from garblegate.errors import GarblegateError, TimedOut
from garblegate.exchange.upstream_request import UpstreamRequest
from garblegate.steps import Steps, computed
from garblegate.wire.documents import dump, has_spans

log = logging.getLogger(__name__)


def run_preflights(checks: Sequence[PreflightCheck], sending: UpstreamRequest) -> Steps[None]:
    """A check that fails is passed over. One that raises an error of garblegate's decides the attempt."""
    document = sending.document
    if has_spans(document):  # plugins are promised plain JSON
        document = yield from computed(lambda: json.loads(dump(sending.document)), is_long=True)
    target = sending.target
    view = Preflight(
        backend=BackendInfo(target.backend.name, sending.runtime.name),
        model=target.model,
        format=FormatInfo(sending.format.name),
        context=sending.context,
        document=document,
        link=sending.client,
    )
    for check in checks:
        try:
            yield from check(view) or ()
        except TimedOut:
            sending.degraded = True
        except GarblegateError:
            raise
        except Exception:
            sending.degraded = True
            sending.failed_plugins.append(plugin_name(check))
            log.exception("The preflight check %s failed, and the request goes on without it", plugin_name(check))
    if view.document is not document:
        sending.document = view.document
        if (limit := sending.format.stated_limit(view.document)) is not None:
            sending.limit = limit
            sending.tell_detectors(token_budget=limit)
