"""Default settings in front of a real llama-server, which has the first core to itself."""

import itertools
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
ENDING_TOKENS = range(30, 45)  # so that answers end at every point between two reads
START_UP = 15  # seconds for the check and the fingerprint to end
NEW_CONNECTION = {"Connection": "close"}  # llama-server hangs up after a stream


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
        httpx.Client(timeout=300, headers=NEW_CONNECTION) as http,
    ):
        wait_for_the_reference_model(proxy.url)
        time.sleep(START_UP)
        ends, firsts = [], []
        for question in QUESTIONS:
            timed(http, upstream, question, tokens=1)  # so that both find the prompt in the cache
            (first, end), (first_through, end_through) = (timed(http, url, question) for url in (upstream, proxy.url))
            ends.append(end_through / end - 1)
            firsts.append((first_through - first) / ((end - first) / (TOKENS - 1)))
        yield "Time to the end of 300 tokens", f"{median(ends):+.1%}"
        yield "Added time to the first token", f"{median(firsts):.1f} tokens' time"


def ending():
    """The time of a reply that does not stream, less what llama-server says that it took, beside another stream."""
    other = chat.request(QUESTIONS[0], max_tokens=TOKENS, ignore_eos=True, stream=True)
    with (
        llama_server(None, "-np", 2) as upstream,
        started("garblegate", upstream, chat.request(max_tokens=4)) as proxy,
        httpx.Client(timeout=300, headers=NEW_CONNECTION) as http,
    ):
        wait_for_the_reference_model(proxy.url)
        time.sleep(START_UP)
        delays = {upstream: [], proxy.url: []}
        for tokens, url in itertools.product(ENDING_TOKENS, delays):
            request = chat.request(QUESTIONS[1], temperature=0, max_tokens=tokens)
            with http.stream("POST", url + "/v1/chat/completions", json=other):
                reply = http.post(url + "/v1/chat/completions", json=request)
            timings = reply.json()["timings"]
            delays[url].append(1e3 * reply.elapsed.total_seconds() - timings["prompt_ms"] - timings["predicted_ms"])
        direct, through = map(median, delays.values())
        yield "Added to a whole reply when busy", f"{through - direct:.0f} ms ({direct:.0f} direct, {through:.0f})"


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
