"""Asks a healthy runtime 100 varied questions through a running proxy, and prints each answer that was cut.

python -m benchmarks.live_false_cuts http://127.0.0.1:8484 http://127.0.0.1:8080    (the proxy, then its upstream)
"""

import itertools
import sys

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


def main(proxy_url, upstream_url):
    proxy, upstream = (openai.OpenAI(base_url=f"{url}/v1", api_key="none") for url in (proxy_url, upstream_url))
    cuts = 0
    for seed, (task, subject) in enumerate(itertools.product(TASKS, SUBJECTS)):
        messages = [{"role": "user", "content": task.format(subject)}]
        request = {"model": "default", "messages": messages, "max_tokens": 100, "seed": seed}
        try:
            cut = proxy.chat.completions.with_raw_response.create(**request).headers["x-garblegate-attempts"] != "1"
        except openai.APIStatusError:
            cut = True
        if cut:
            cuts += 1
            direct = upstream.chat.completions.create(**request).choices[0].message.content
            print(f"{task.format(subject)}\n  {direct!r}")
    print(f"{cuts} of {len(TASKS) * len(SUBJECTS)} answers were cut")


if __name__ == "__main__":
    main(*sys.argv[1:])
