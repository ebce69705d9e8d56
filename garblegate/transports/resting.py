"""Has the kernel gather a stream's small frames, so that we wake for a block of text and not for each token."""

import asyncio
import socket
import sys
from contextlib import suppress

import aiohttp

CAN_REST = sys.platform == "linux"  # where lowering the mark again wakes a reader for what has come meanwhile
WAKING_BYTES = 4096  # about two blocks of text in their frames


class Resting:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        transport = response.connection and response.connection.transport
        self._socket = transport.get_extra_info("socket") if transport else None
        self._timer: asyncio.TimerHandle | None = None

    def rest(self, seconds: float) -> None:
        if self._socket and not self._timer:
            self._set_mark(WAKING_BYTES)
            self._timer = asyncio.get_running_loop().call_later(seconds, self.wake)

    def wake(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
            self._set_mark(1)

    def _set_mark(self, size: int) -> None:
        with suppress(OSError, ValueError):  # on a connection that has just closed: asyncio's error, and uvloop's
            if self._socket:
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)
