"""Asks a healthy runtime 100 varied questions through a running proxy, and prints each answer that was cut.

python -m benchmarks.live_false_cuts http://127.0.0.1:8484
"""

import itertools
import sys
from contextlib import suppress

import httpx
import openai

SUBJECTS = ["bees", "the moon", "bread", "volcanoes", "chess", "trains", "sleep", "rivers", "computers", "music"]
TASKS = [
    "Explain {} to a child.",
    "Write a short poem about {}.",
    "List five facts about {}.",
    "Make a Markdown table with three rows about {}.",
    "Give a JSON object that describes {}.",
    "Write a Python function that prints a fact about {}.",
    "Is it worth learning about {}? Answer in one word.",
    "Translate into French: I like {}.",
    "I have 7 books on {} and buy 5 more. How many do I have?",
    "Write an email that invites a colleague to a talk on {}.",
]


def main(url):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none")
    for seed, (task, subject) in enumerate(itertools.product(TASKS, SUBJECTS)):
        messages = [{"role": "user", "content": task.format(subject)}]
        with suppress(openai.APIStatusError):
            client.chat.completions.create(model="default", messages=messages, max_tokens=100, seed=seed)
    incidents = httpx.get(f"{url}/garblegate/state").json()["incidents"]
    for incident in incidents:
        evidence = httpx.get(f"{url}/garblegate/incidents/{incident['id']}").json()["findings"][0]["evidence"]
        print(f"{evidence['prompt']}\n  {incident['code']}: {evidence['text']!r}")
    print(f"{len(incidents)} of {len(TASKS) * len(SUBJECTS)} answers were cut")


if __name__ == "__main__":
    main(*sys.argv[1:])
