"""python examples/llama_cpp_model.py MODEL.gguf"""

import sys

from llama_cpp import Llama

import garblegate

llama = garblegate.protect(Llama(sys.argv[1], verbose=False))

question = [{"role": "user", "content": "What is the capital of France?"}]
print(llama.create_chat_completion(question, temperature=0)["choices"][0]["message"]["content"])
