import pytest

from tests.support.runtimes import llama_server


@pytest.fixture(scope="session")
def healthy_llama():
    with llama_server() as url:
        yield url


@pytest.fixture(scope="session")
def nan_llama():
    with llama_server("nan") as url:
        yield url
