"""A back end that the doctor asks questions of: the one that is examined, or a trusted one."""

import asyncio
from collections.abc import Sequence
from typing import Any

from garblegate.adapters.runtime import Window
from garblegate.backends.backend import Backend
from garblegate.backends.catalogue import plain_name
from garblegate.backends.fingerprint import Reading
from garblegate.backends.listing import learn_models
from garblegate.backends.probe import Probe
from garblegate.backends.reader import Reader
from garblegate.backends.recognition import recognise
from garblegate.detectors.hooks import Plugins
from garblegate.errors import SetupError
from garblegate.steps import Steps
from garblegate.transports.asynchronous import AsyncDriver
from garblegate.transports.jobs import JobPool
from garblegate.transports.upstream import Upstream


class Patient:
    def __init__(self, backend: Backend, upstream: Upstream, model_file: str | None = None) -> None:
        """`model_file` is for a model in this process, whose server gives no probabilities."""
        self.backend = backend
        self._upstream = upstream
        self._model_file = model_file
        self._jobs = JobPool()

    async def run(self, steps: Steps[Any]) -> Any:
        return await AsyncDriver(steps, {self.backend.name: self._upstream}, self._jobs).complete()

    async def close(self) -> None:
        await self._upstream.close()

    async def probe(self, model: str | None, plugins: Plugins, option: str = "--name", like: str = "") -> Probe:
        """With no `model`, for the only one that it has, or for the one that is named `like` that."""
        client = self.backend.client()
        runtime = await self.run(recognise(self.backend, client))
        loaded = await self.run(runtime.loaded_models(client)) or {}
        await self.run(learn_models(self.backend, client))
        listed = [one["id"] for one in self.backend.catalogue.models]
        offered = [name for name in listed if plain_name(name) == plain_name(like)] or list(loaded) or listed
        if model is None and len(offered) > 1:
            raise SetupError(
                f"Say which model of {self.backend.name}, with {option}. There are {ascii(offered)[1:-1]}."
            )
        model = model or (offered[0] if offered else "default")
        return Probe(client, runtime, plugins, model, self.backend.load_options_of(model, loaded) or {})

    async def window(self, probe: Probe) -> Window:
        window: Window = await self.run(probe.runtime.window(probe.client, probe.model))
        return window

    async def readings(self, probe: Probe, prompts: Sequence[str]) -> list[Reading]:
        if self._model_file:
            return await readings_of_file(self._model_file, prompts)
        readings: list[Reading] = await self.run(Reader(probe).readings(prompts))
        return readings


async def readings_of_file(model: str, prompts: Sequence[str]) -> list[Reading]:
    from garblegate.engines.next_token import read_in_process  # its libraries are slow to import

    return await asyncio.to_thread(read_in_process, model, prompts)
