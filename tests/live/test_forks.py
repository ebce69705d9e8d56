import asyncio
import json
import subprocess
import sys

import pytest

from garblegate import Guard
from garblegate.engines.reference import Reference
from garblegate.evaluation.replay import replay
from garblegate.evaluation.rows import read_rows
from tests.support import chat
from tests.support.samples import SAMPLES
from tests.support.servers import Streaming, mock


class Unavailable(Reference):
    def score(self, passage, whole):
        return None


def good_text_that_needs_a_reading():
    for row in read_rows(SAMPLES / "odd.jsonl"):
        guard = Guard(reference=Unavailable())
        if not replay(row, guard).cut and guard.degraded and not replay(row, Guard()).cut:
            return row.text
    raise LookupError("No sample needs the reference model.")


@pytest.mark.parametrize("moment", ["idle", "loading", "scoring"])
async def test_a_forked_child_keeps_the_reference_model_and_says_when_it_is_lost(moment):
    text = good_text_that_needs_a_reading()
    async with mock(Streaming(chat.stream(text))) as url:
        command = [sys.executable, "-m", "tests.live.forking", moment, url, text]
        ran = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, timeout=600)
    assert ran.returncode == 0, ran.stderr  # the child ends as a program does, which frees what it inherited
    assert json.loads(ran.stdout) == {"with its worker": [False] * 3, "without": [True] * 3}
    assert ran.stderr.count("The reference model is not available") == 1
