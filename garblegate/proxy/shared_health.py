"""Tells other replicas, through Valkey or Redis, which models are out of the rotation, and hears it from them."""

import asyncio
import json
import logging
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from garblegate.backends.backend import Backend, remember
from garblegate.backends.health import Health
from garblegate.errors import SetupError
from garblegate.wire.base import MALFORMED

log = logging.getLogger(__name__)

KEY = "garblegate:health:v1"
EVERY = 0.25  # seconds, so that all replicas know within one
TIMEOUT = 1  # second
KEPT_FOR = 3600  # seconds, after which the news of replicas that are gone is dropped


class SharedHealth:
    """No request ever waits for this. While the store is down, each replica goes by its own checks."""

    def __init__(self, url: str, backends: Sequence[Backend]) -> None:
        try:
            from redis import asyncio as redis

            as_redis = re.sub("^valkey", "redis", url)
            self._store: Any = redis.from_url(as_redis, socket_timeout=TIMEOUT, socket_connect_timeout=TIMEOUT)
        except ImportError as error:
            raise SetupError("shared_health needs the redis package: install garblegate's `replicas` extra.") from error
        except ValueError:
            raise SetupError("shared_health must be a URL like redis://127.0.0.1:6379/0.") from None
        self._errors = (redis.RedisError, OSError)
        self._backends = {backend.name: backend for backend in backends}
        self._told: dict[str, bool] = {}
        self._heard: dict[bytes, bytes] = {}

    async def keep_in_step(self) -> None:
        connected = True
        try:
            while True:
                try:
                    await self._tell()
                    await self._hear()
                    if not connected:
                        log.info("The shared health store is back")
                    connected = True
                except self._errors as error:
                    if connected:
                        log.warning("The shared health store is down (%s). Going on alone", type(error).__name__)
                    connected = False
                    self._told = {field: out for field, out in self._told.items() if not out}  # it may come back empty
                await asyncio.sleep(EVERY)
        finally:
            await self._store.aclose()

    async def _tell(self) -> None:
        for backend in self._backends.values():
            for key, health in list(backend.health.items()):
                field, out = json.dumps([backend.name, key]), health.out
                if out != self._told.get(field, False):
                    news = {
                        "out": out,
                        "model": health.model,
                        "load_options": health.load_options,
                        "nonce": secrets.token_hex(4),
                    }
                    value = json.dumps(news).encode()
                    await self._store.hset(KEY, field, value)
                    await self._store.expire(KEY, KEPT_FOR)
                    self._told[field], self._heard[field.encode()] = out, value

    async def _hear(self) -> None:
        stored: dict[bytes, bytes] = await self._store.hgetall(KEY)
        for field, value in stored.items() - self._heard.items():
            with suppress(*MALFORMED):  # replicas need not have the same back ends
                (name, key), news = json.loads(field), json.loads(value)
                known = self._backends[name].health
                health = known.get(key) or remember(known, key, Health(news["model"]))
                if news["out"] and not health.out:
                    health.load_options = news["load_options"]
                    health.take_out()
                elif health.out and not news["out"]:
                    health.check_now()  # it may have needed a remedy, which this replica must find for itself
                self._told[field.decode()] = health.out
        self._heard = stored
