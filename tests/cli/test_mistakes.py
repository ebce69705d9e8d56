import socket

import pytest

from tests.support.cli import garblegate


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve", "--upstraem", "http://127.0.0.1:1"], "No such option"),
        (["serve"], "either --upstream URL or --model"),
        (["serve", "--upstream", "localhost:8080"], "should look like http://"),
        (["serve", "--upstream", "http://127.0.0.1:99999"], "should look like http://"),
        (["serve", "--model", "missing.gguf"], "no model at"),
        (["serve", "--model", __file__], "cannot load"),
        (["demo", "--fault", "rust"], "Choose from nan"),
    ],
)
def test_bad_input_gets_one_clear_message(arguments, message):
    result = garblegate(*arguments)
    assert result.returncode and message in result.stderr and "Traceback" not in result.stderr


def test_a_port_in_use_gets_one_clear_message():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = garblegate("serve", "--upstream", "http://127.0.0.1:1", "--port", taken.getsockname()[1])
    assert result.returncode and "already in use" in result.stderr and "Traceback" not in result.stderr
