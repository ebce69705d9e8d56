"""Asks a healthy model 100 varied questions at temperature 0, directly and through a proxy with no fallback.

python -m benchmarks.healing llama-server|ollama smollm|granite [PROMPTS] [ANSWERS.jsonl]
"""

import asyncio
import itertools
import json
import re
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import httpx

from garblegate.engines.models.store import DEFAULT_MODEL
from garblegate.engines.reference import choose_reference
from tests.support import chat
from tests.support.runtimes import (
    GRANITE,
    GRANITE_TEMPLATE,
    create_ollama_model,
    llama_server,
    model_file,
    ollama_server,
)
from tests.support.servers import proxy

MODELS = {"smollm": DEFAULT_MODEL, "granite": GRANITE}
TOKENS = 300
CLOSE = {"Connection": "close"}  # llama-server drops a connection after a stream without saying so
SUBJECTS = ["bees", "the moon", "bread", "volcanoes", "chess", "trains", "sleep", "rivers", "computers", "music"]
TASKS = [
    "Explain {} to a child.",
    "Write a short poem about {}.",
    "List ten facts about {}.",
    "Tell me a story about {}.",
    "What should a beginner know about {}?",
    "Write a Python function that prints a fact about {}.",
    "Suggest some titles for a book about {}.",
    "Escribe un párrafo sobre {}.",
    "I have 7 books on {} and buy 5 more. How many do I have?",
    "Write an email that invites a colleague to a talk on {}.",
]
# Any ten in a row have each task and each subject once.
PROMPTS = [TASKS[n].format(SUBJECTS[(n + shift) % 10]) for shift, n in itertools.product(range(10), range(10))]


def is_looping(text):
    """A plain test that shares nothing with the detectors: one sentence or line of some length, four times over."""
    sentences = [part.strip() for part in re.split(r"(?<=[.!?])\s|\n", text) if len(part.strip()) >= 20]
    return max(Counter(sentences).values(), default=0) >= 4


async def ask(client, url, prompt, **fields):
    """The text, the tokens billed, and whether it ended in an error."""
    request = chat.request(
        prompt, temperature=0, max_tokens=TOKENS, stream=True, stream_options={"include_usage": True}
    )
    body = b""
    try:
        async with client.stream("POST", url + "/v1/chat/completions", json=request | fields) as response:
            async for data in response.aiter_bytes():
                body += data
    except httpx.RemoteProtocolError:
        return chat.shown(body), 0, True
    if response.status_code != 200:
        return "", 0, True
    return chat.shown(body), chat.documents(body)[-1].get("usage", {}).get("completion_tokens", 0), False


async def compare(runtime, prompts, with_dry, reference=True):
    """A row for each prompt."""
    rows, outcomes = [], []
    async with (
        proxy(runtime, reference=reference, outcomes=outcomes) as url,
        httpx.AsyncClient(timeout=300, headers=CLOSE) as client,
    ):
        for prompt in prompts:
            await ask(client, runtime, prompt, max_tokens=1)  # a prompt gives the same numbers only once it is cached
            direct, direct_tokens, _ = await ask(client, runtime, prompt)
            text, _, failed = await ask(client, url, prompt)
            await asyncio.sleep(0.02)
            outcome = outcomes[-1]
            row = {"prompt": prompt, "direct": direct, "text": text, "failed": failed, "direct_tokens": direct_tokens}
            row |= {"tokens": outcome.completion_tokens + outcome.wasted_tokens, "outcome": outcome.as_json()}
            cuts = [attempt.verdict for attempt in outcome.attempts if attempt.verdict]
            row["repeated_shown"] = max(cuts[0].evidence.released - cuts[0].onset, 0) if cuts else None
            if with_dry:
                dry, row["dry_tokens"], _ = await ask(client, runtime, prompt, dry_multiplier=0.8)
                row["dry_loops"], row["dry_changed"] = is_looping(dry), dry != direct
            rows.append(row)
    return rows


def summarise(rows):
    healed = [row for row in rows if row["outcome"]["healings"] and not row["failed"]]
    uncut = [row for row in rows if not row["outcome"]["verdict"]]
    figures = {
        "prompts": len(rows),
        "looping directly": sum(is_looping(row["direct"]) for row in rows),
        "healed": len(healed),
        "errors": sum(row["failed"] for row in rows),
        "served looping": sum(is_looping(row["text"]) and not row["failed"] for row in rows),
        "not cut": len(uncut),
        "not cut, and unlike the direct answer": sum(row["text"] != row["direct"] for row in uncut),
        "repeated characters shown, median": median([row["repeated_shown"] for row in healed] or [0]),
        "tokens, direct": sum(row["direct_tokens"] for row in rows),
        "tokens, guarded": sum(row["tokens"] for row in rows),
    }
    if "dry_tokens" in rows[0]:
        figures["tokens, DRY always on"] = sum(row["dry_tokens"] for row in rows)
        figures["looping under DRY"] = sum(row["dry_loops"] for row in rows)
        figures["sound answers that DRY changed"] = sum(row["dry_changed"] for row in uncut)
    return figures


def main(runtime, model, count=100, answers=None):
    with ExitStack() as stack:
        if runtime == "ollama":
            url = stack.enter_context(ollama_server())
            template = GRANITE_TEMPLATE if model == "granite" else None
            create_ollama_model(url, "m", model_file(model=MODELS[model]), template)
        else:
            url = stack.enter_context(llama_server(None, "-np", 1, model=MODELS[model]))
        choose_reference(True).load()
        rows = asyncio.run(compare(url, PROMPTS[: int(count)], with_dry=(runtime, model) == ("llama-server", "smollm")))
    print(json.dumps(summarise(rows), indent=2))
    if answers:
        Path(answers).write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
