"""Bills only for good answers that were fully checked.

python examples/billing.py URL FALLBACK_URL MODEL
"""

import sys

from openai import OpenAI

import garblegate


def bill(outcome: garblegate.Outcome) -> None:
    if outcome.result in ("served", "rescued") and not outcome.degraded:
        print(f"Billed {outcome.prompt_tokens} + {outcome.completion_tokens} tokens of {outcome.model}")
    print(f"Not billed: {outcome.wasted_tokens} wasted tokens")


url, fallback, model = sys.argv[1:]
client = garblegate.protect(OpenAI(base_url=f"{url}/v1", api_key="none"), fallbacks=[fallback], on_outcome=bill)

question = [{"role": "user", "content": "What is the capital of France?"}]
print(client.chat.completions.create(model=model, messages=question, temperature=0).choices[0].message.content)
