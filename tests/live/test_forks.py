import asyncio
import json
import subprocess
import sys

import pytest

from tests.support import chat
from tests.support.servers import Streaming, mock
from tests.support.texts import PROSE


@pytest.mark.parametrize("moment", ["idle", "loading", "scoring"])
async def test_a_forked_child_keeps_the_reference_model_and_says_when_it_is_lost(moment):
    async with mock(Streaming(chat.stream(PROSE))) as url:
        command = [sys.executable, "-m", "tests.live.forking", moment, url]
        ran = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, timeout=600)
    assert ran.returncode == 0, ran.stderr  # the child ends as a program does, which frees what it inherited
    assert json.loads(ran.stdout) == {"with its worker": [False] * 3, "without": [True] * 3}
    assert ran.stderr.count("The reference model is not available") == 1
