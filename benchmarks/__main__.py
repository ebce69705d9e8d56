"""Speed, on Linux and on loopback. nginx and litellm are measured if they are on PATH.

python -m benchmarks [PART...]    with no part, all that `main` lists
"""

import asyncio
import itertools
import os
import sys

import aiohttp
import uvloop

from benchmarks import features, interfaces, load, neighbours, proxies, real
from benchmarks.backend import runtime
from benchmarks.subjects import CORES
from tests.support.servers import mock


async def on_a_thread(rows):
    while row := await asyncio.to_thread(next, rows, None):
        yield row


async def main(chosen):
    async with mock(runtime) as upstream, aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        parts = {
            "proxies": proxies.side_by_side(http, upstream),
            "load": load.detection_under_load(http),
            "features": features.through_each_interface(http),
            "formats": proxies.formats(http, upstream),
            "scaling": proxies.scaling(http, upstream),
            "neighbours": neighbours.beside_heavy_requests(http),
            "feed": on_a_thread(interfaces.feeding()),
            "transport": on_a_thread(interfaces.transport(upstream)),
            "cli": on_a_thread(interfaces.command_line()),
            "in-process": on_a_thread(interfaces.in_process()),
            "real": on_a_thread(itertools.chain(real.overhead(), real.ending(), real.tokens_lost())),
        }
        for name in chosen or parts:
            print(f"\n{name}")
            async for label, figures in parts[name]:
                print(f"  {label:38} {figures}", flush=True)


if __name__ == "__main__":
    os.sched_setaffinity(0, CORES[:1])
    uvloop.run(main(sys.argv[1:]))
