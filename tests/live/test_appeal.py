import json

import pytest

from tests.support import chat
from tests.support.runtimes import llama_server
from tests.support.servers import proxy

CHAT = "/v1/chat/completions"
LABELS = "approved\n" * 40


async def test_forty_equal_labels_from_a_sound_model_arrive_unchanged(http, healthy_llama):
    request = chat.request("How did it go?", grammar=f"root ::= {json.dumps(LABELS)}", temperature=0, stream=True)
    async with proxy(healthy_llama, outcomes=(outcomes := [])) as url:
        body = await (await http.post(url + CHAT, json=request)).read()
    assert chat.shown(body) == LABELS and outcomes[0].attempts[-1].reason == "on appeal"


@pytest.mark.parametrize("fault", ["row_split", "no_attention", "vocab_shift"])
async def test_the_same_labels_from_a_corrupt_model_do_not(http, fault):
    request = chat.request("How did it go?", grammar=f"root ::= {json.dumps(LABELS)}", temperature=0)
    with llama_server(fault) as corrupt:
        async with proxy(corrupt) as url:
            assert (await http.post(url + CHAT, json=request)).status == 502
