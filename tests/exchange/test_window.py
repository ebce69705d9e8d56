import json

import pytest
from aiohttp import web

from garblegate.detectors import Context, Finding
from garblegate.detectors.hooks import Plugins
from garblegate.detectors.window import NearWindow
from garblegate.errors import GarbledOutput
from garblegate.exchange.window import estimate_tokens
from garblegate.judge.text import TextJudge
from garblegate.steps import Head
from tests.support import chat
from tests.support.judging import detector
from tests.support.scripted import play
from tests.support.servers import Streaming, mock, proxy
from tests.support.texts import CHINESE, PROSE

CHAT = "/v1/chat/completions"
TOO_LONG = {"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 2000, "n_ctx": 1024}}


def refusal(document, status=400):
    return [Head(status, []), json.dumps(document).encode()]


def test_a_prompt_that_does_not_fit_goes_to_where_it_does():
    assert play(chat.request(), refusal(TOO_LONG), chat.stream(PROSE)).outcome.result == "rescued"


def test_a_prompt_that_fits_nowhere_gets_the_count_and_the_window():
    played = play(chat.request(), refusal(TOO_LONG), refusal(TOO_LONG))
    error = played.json["error"]
    assert (played.head.status, played.outcome.result) == (400, "refused")
    assert (error["code"], error["prompt_tokens"], error["context_window"]) == ("context_length_exceeded", 2000, 1024)


async def test_a_guess_refuses_nothing(http):
    async with mock(Streaming(chat.stream(PROSE))) as upstream, proxy({"url": upstream, "context_window": 100}) as url:
        assert (await http.post(url + CHAT, json=chat.request(PROSE * 50))).status == 200


@pytest.mark.parametrize(
    ("text", "tokens"), [(PROSE, 58), (CHINESE, 150), ("1234567890" * 20, 200)], ids=["prose", "chinese", "digits"]
)
def test_the_estimate_is_never_low_enough_to_skip_a_needed_count(text, tokens):
    assert estimate_tokens(text.encode() * 20) > 0.5 * tokens * 20


def test_near_the_window_doubt_weighs_more_and_the_cut_names_the_cause():
    doubtful = detector(lambda text: Finding("odd", "is odd", 0, 0.95))

    def judge(room):
        judge_of_text = TextJudge(Context(window=2048, room=room), Plugins([doubtful, NearWindow]))
        judge_of_text.add(PROSE)
        list(judge_of_text.judge())

    judge(room=1500)
    with pytest.raises(GarbledOutput, match="window of 2048 tokens"):
        judge(room=100)


@pytest.mark.parametrize(("disable", "status"), [([], 400), (["window"], 200)])
async def test_the_window_plugin_can_be_turned_off_like_any_other(http, disable, status):
    backend = Streaming(chat.stream(PROSE))

    async def counting(request):
        return web.json_response({"count": 500}) if request.path == "/tokenize" else await backend(request)

    async with (
        mock(counting) as upstream,
        proxy({"url": upstream, "runtime": "vllm", "context_window": 100}, disable=disable) as url,
    ):
        assert (await http.post(url + CHAT, json=chat.request())).status == status
