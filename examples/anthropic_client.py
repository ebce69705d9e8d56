"""python examples/anthropic_client.py URL FALLBACK_URL MODEL"""

import asyncio
import sys

from anthropic import AsyncAnthropic

import garblegate


async def main(url: str, fallback: str, model: str) -> None:
    client = garblegate.protect(AsyncAnthropic(base_url=url, api_key="none"), fallbacks=[fallback])
    question = [{"role": "user", "content": "What is the capital of France?"}]
    async with client.messages.stream(
        model=model, messages=question, max_tokens=40, extra_body={"temperature": 0}
    ) as stream:
        async for text in stream.text_stream:
            print(text, end="", flush=True)


asyncio.run(main(*sys.argv[1:]))
