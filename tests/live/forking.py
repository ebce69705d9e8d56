"""A program that forks at a chosen moment, and prints what the guards in the child made of a good text."""

import asyncio
import itertools
import json
import os
import signal
import sys
import threading
import time

import httpx
import psutil

import garblegate
from garblegate.engines.reference import choose_reference
from tests.support import chat
from tests.support.texts import OTHER_PROSE

LONGEST_LIFE = 180  # seconds, after which a child that hangs is ended


def main(moment, url, text):
    reference, outcomes = choose_reference(True), []
    transport = garblegate.Transport(on_outcome=outcomes.append)
    request = {"url": url + "/v1/chat/completions", "json": chat.request(stream=True)}

    def use_each_guard():
        """Whether each was degraded."""
        guard = garblegate.Guard()
        assert guard.feed(text) + guard.finish() == text
        assert httpx.Client(transport=transport).post(**request).content == b"".join(chat.stream(text))
        assert asyncio.run(httpx.AsyncClient(transport=transport).post(**request)).is_success
        return [guard.degraded, *(outcome.degraded for outcome in outcomes[-2:])]

    def keep_scoring():
        for number in itertools.count():
            reference.score(f"{number} {OTHER_PROSE}", True)

    if moment == "loading":
        reference.load_in_background()
        while "openvino" not in sys.modules:
            time.sleep(0.01)
    else:
        use_each_guard()
    if moment == "scoring":
        threading.Thread(target=keep_scoring, daemon=True).start()
        time.sleep(0.5)

    if child := os.fork():
        os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    signal.alarm(LONGEST_LIFE)
    degraded = use_each_guard()
    for worker in psutil.Process().children():
        worker.kill()
    print(json.dumps({"with its worker": degraded, "without": use_each_guard()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
