import asyncio
import signal

from aiohttp import web

from tests.support import chat
from tests.support.runtimes import garblegate_serve
from tests.support.servers import Streaming, mock
from tests.support.texts import OTHER_PROSE, PROSE

CHAT = "/v1/chat/completions"


async def test_sighup_reloads_the_settings_keeps_running_streams_and_survives_wrong_settings(http, tmp_path):
    reloaded, frames, file = asyncio.Event(), chat.stream(PROSE), tmp_path / "garblegate.toml"

    async def pausing(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        if request.method == "POST":
            await response.prepare(request)
            await response.write(b"".join(frames[:30]))
            await reloaded.wait()
            await response.write(b"".join(frames[30:]))
        return response

    async def backends():
        return [one["name"] for one in (await (await http.get(url + "/garblegate/state")).json())["backends"]]

    async with mock(pausing) as old, mock(Streaming(chat.stream(OTHER_PROSE))) as new:
        file.write_text(f"[[backends]]\nname = 'old'\nurl = '{old}'")
        with garblegate_serve("--config", file, "--no-reference") as url:
            running = await http.post(url + CHAT, json=chat.request(stream=True))
            file.write_text(f"[[backends]]\nname = 'new'\nurl = '{new}'")
            url.process.send_signal(signal.SIGHUP)
            while await backends() != ["new"]:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            await asyncio.sleep(1.5)
            reloaded.set()
            assert await running.read() == b"".join(frames)

            for wrong in ("[[backends]]\nurll = 1", f"[server]\noutcome_log = '{file}/x'\n[[backends]]\nurl = '{old}'"):
                file.write_text(wrong)
                url.process.send_signal(signal.SIGHUP)
                await asyncio.sleep(0.5)
                response = await http.post(url + CHAT, json=chat.request(stream=True))
                assert chat.shown(await response.read()) == OTHER_PROSE
