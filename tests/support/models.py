"""Mock back ends that answer questions, for tests of health."""

import asyncio
import math

from aiohttp import web

from tests.support import chat

KNOWING = "Paris, Rome, Madrid and Thursday."


class Model:
    """An OpenAI-compatible server. `say` gives its answer to a request, and `status` is what it answers all with."""

    def __init__(self, say=lambda asked: KNOWING, owner="someone", models=("m",)):
        self.say, self.owner, self.models = say, owner, models
        self.status, self.is_hanging, self.is_dead = 200, False, False
        self.generations, self.polls = [], []
        self.shift = lambda asked: 0
        """How far its probabilities lie from a healthy model's."""

    async def __call__(self, request):
        if self.is_dead:
            request.transport.abort()
        if self.is_hanging:
            await asyncio.Event().wait()
        if self.status != 200:
            return web.json_response({"error": "No."}, status=self.status)
        if request.method == "GET":
            self.polls.append(request.path)
            listing = {"data": [{"id": name, "owned_by": self.owner} for name in self.models]}
            return web.json_response(listing if request.path == "/v1/models" else {})
        if not (request.body_exists and request.path.endswith("completions")):
            return web.json_response({"error": "No such route, or no body."}, status=400)
        self.generations.append(asked := await request.json())
        return await self.answer(request, asked)

    async def answer(self, request, asked):
        text = self.say(asked)
        if text is None:
            return web.json_response({"error": "No such route."}, status=404)
        if asked.get("stream"):
            return web.Response(body=b"".join(chat.stream(text)), content_type="text/event-stream")
        choice = {
            "message": {"content": text},
            "text": text,
            "finish_reason": "length" if asked.get("max_tokens") else "stop",
        }
        if asked.get("logprobs"):
            top = {" a": math.log(0.6) - self.shift(asked), " b": math.log(0.3)}
            choice["logprobs"] = {"tokens": [" a"] * asked["max_tokens"], "top_logprobs": [top] * asked["max_tokens"]}
        return web.json_response({"choices": [choice]})


async def until(condition, seconds=20):
    async with asyncio.timeout(seconds):
        while not (await found if asyncio.iscoroutine(found := condition()) else found):  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def card(http, url, place=0):
    return (await (await http.get(url + "/garblegate/state")).json())["backends"][place]
