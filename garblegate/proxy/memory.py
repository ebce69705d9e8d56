"""Gives back the memory that a rush of requests took, once none is running."""

import asyncio

from garblegate.engines.memory import give_back_memory
from garblegate.proxy.app import Proxy

RUSH = 32  # requests at once. Fewer take too little to be worth a collection
EVERY = 2  # seconds


async def keep_tidy(proxy: Proxy) -> None:
    while True:
        await asyncio.sleep(EVERY)
        if proxy.most_running >= RUSH and not proxy.running:
            proxy.most_running = 0
            give_back_memory()
