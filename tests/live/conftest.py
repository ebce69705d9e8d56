import pytest

from tests.support.runtimes import GRANITE, THINKING_TEMPLATE, llama_server, nan_after_a_full_stop, ollama_server


@pytest.fixture(scope="session")
def healthy_llama():
    with llama_server() as url:
        yield url


@pytest.fixture(scope="session")
def nan_llama():
    with llama_server("nan") as url:
        yield url


@pytest.fixture(scope="session")
def late_nan_llama():
    with llama_server(nan_after_a_full_stop) as url:
        yield url


@pytest.fixture(scope="session")
def ollama_url():
    with ollama_server(healthy=None, nan="nan", late_nan=nan_after_a_full_stop) as url:
        yield url


@pytest.fixture(scope="session")
def granite_llama():
    with llama_server(model=GRANITE) as url:
        yield url


@pytest.fixture(scope="session")
def thinking_llama():
    with llama_server(None, "--chat-template", THINKING_TEMPLATE) as url:
        yield url
