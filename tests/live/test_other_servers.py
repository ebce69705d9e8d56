"""The drop-in tests on servers that have fewer routes: llama-cpp-python's, and `transformers serve` where it is named."""

import asyncio
import os

import openai
import pytest

from garblegate.engines.models.store import DEFAULT_MODEL
from tests.live import clients
from tests.live.test_drop_in import Pairing
from tests.support.runtimes import llama_cpp_python_server, transformers_server
from tests.support.servers import proxy
from tests.support.texts import PROSE

SERVERS = {"llama-cpp-python": llama_cpp_python_server}
if os.environ.get("TRANSFORMERS_PROGRAM"):  # it takes PyTorch, which is too large for every run
    SERVERS["transformers"] = transformers_server


@pytest.fixture(scope="module", params=SERVERS)
def server(request):
    with SERVERS[request.param]() as url:
        yield url


def naming_the_model(client):
    return lambda url, model, stream, **fields: client(url, DEFAULT_MODEL, stream, **fields)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("client", [clients.chat, clients.completions], ids=lambda client: client.__name__)
async def test_a_healthy_reply_equals_the_direct_one_and_so_does_a_rescued_one(server, nan_llama, client, stream):
    pairing = Pairing(naming_the_model(client), {"url": server}, {}, {})
    direct = pairing.direct(stream)
    assert await pairing.ask(server, stream=stream) == direct
    assert await pairing.ask({"url": nan_llama, "models": {"*": "nan"}}, server, stream=stream) == direct


@pytest.mark.parametrize("stream", [True, False])
async def test_garbage_from_llama_cpp_pythons_server_makes_the_client_raise(stream):
    with llama_cpp_python_server("nan") as broken, pytest.raises(openai.APIError, match="garblegate cut it"):
        await Pairing(clients.chat, {}, {}, {}).ask(broken, stream=stream)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("server", ["llama-cpp-python"], indirect=True)
async def test_its_overflow_is_named(server, stream):
    messages = [{"role": "user", "content": PROSE * 50}]
    async with proxy(server) as url:
        with pytest.raises(openai.BadRequestError, match="context_length_exceeded"):
            await asyncio.to_thread(lambda: list(clients.chat(url, "m", stream, messages=messages)))
