"""Asks for the NPU, and says so if the model has to run elsewhere."""

import garblegate

pipeline = garblegate.load("HuggingFaceTB/SmolLM2-135M-Instruct", device="NPU")
print(pipeline.generate("What is the capital of France?", max_new_tokens=40))
