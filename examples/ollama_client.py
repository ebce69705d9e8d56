"""python examples/ollama_client.py URL FALLBACK_URL MODEL    (the fallback need not be Ollama)"""

import sys

import ollama

import garblegate

url, fallback, model = sys.argv[1:]
client = garblegate.protect(ollama.Client(url), fallbacks=[fallback])

question = [{"role": "user", "content": "What is the capital of France?"}]
print(client.chat(model, question, options={"temperature": 0}).message.content)
