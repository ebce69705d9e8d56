"""Default settings in front of a real llama-server, which has the first core to itself."""

import time
from statistics import median

import httpx

import garblegate
from benchmarks.subjects import started, wait_for_the_reference_model
from tests.support import chat
from tests.support.runtimes import llama_server

QUESTIONS = [
    "Write a long story about a lighthouse.",
    "Explain in detail how a bicycle works.",
    "Describe the history of bread.",
]
FAULTS = ["nan", "dead_device", "row_split", "bad_quant", "no_attention", "vocab_shift"]
TOKENS = 300


def timed(http, url, question, tokens=TOKENS):
    """Seconds to the first token shown and to the end."""
    request, first = chat.request(question, temperature=0, max_tokens=tokens, ignore_eos=True, stream=True), None
    began = time.perf_counter()
    with http.stream("POST", url + "/v1/chat/completions", json=request) as response:
        for line in response.iter_lines():
            first = first or (chat.shown(line.encode()) and time.perf_counter() - began)
    return first, time.perf_counter() - began


def overhead():
    with (
        llama_server() as upstream,
        started("garblegate", upstream, chat.request(max_tokens=4)) as proxy,
        httpx.Client(timeout=300, headers={"Connection": "close"}) as http,  # llama-server hangs up after a stream
    ):
        wait_for_the_reference_model(proxy.url)
        time.sleep(15)  # for the check and the fingerprint at start-up to end
        ends, firsts = [], []
        for question in QUESTIONS:
            timed(http, upstream, question, tokens=1)  # so that both find the prompt in the cache
            (first, end), (first_through, end_through) = (timed(http, url, question) for url in (upstream, proxy.url))
            ends.append(end_through / end - 1)
            firsts.append((first_through - first) / ((end - first) / (TOKENS - 1)))
        yield "Time to the end of 300 tokens", f"{median(ends):+.1%}"
        yield "Added time to the first token", f"{median(firsts):.1f} tokens' time"


def tokens_lost():
    """Two prompts under each fault, with no token limit."""
    lost = []
    for fault in FAULTS:
        with llama_server(fault) as upstream, httpx.Client(timeout=300) as http:
            outcomes = []
            garblegate.protect(http, on_outcome=outcomes.append)
            for seed, question in enumerate(QUESTIONS[:2]):
                http.post(upstream + "/v1/chat/completions", json=chat.request(question, seed=seed))
            lost += [outcome.wasted_tokens / len(outcome.attempts) for outcome in outcomes]
    yield "Tokens lost to one garbage attempt", f"{median(lost):.0f} at the median of {sorted(lost)}"
