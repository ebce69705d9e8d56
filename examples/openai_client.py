"""python examples/openai_client.py URL FALLBACK_URL MODEL"""

import sys

from openai import OpenAI

import garblegate

url, fallback, model = sys.argv[1:]
client = garblegate.protect(OpenAI(base_url=f"{url}/v1", api_key="none"), fallbacks=[fallback])

question = [{"role": "user", "content": "What is the capital of France?"}]
for chunk in client.chat.completions.create(model=model, messages=question, temperature=0, stream=True):
    print(chunk.choices[0].delta.content or "", end="", flush=True)
