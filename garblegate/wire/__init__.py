"""The formats that runtimes speak, one a file. No I/O.

A `Format` (`base.py`) reads a request, decodes a reply's frames into typed deltas (`deltas.py`), and writes documents
and errors in its own shape. The rest is shared: `framing.py` splits bytes into frames, `documents.py` and `spans.py`
handle JSON of any size, `prompts.py` reads chats, and `calls.py` puts tool calls together.
"""

from garblegate.wire.anthropic_messages import AnthropicMessages
from garblegate.wire.base import Format
from garblegate.wire.llama_cpp import LlamaCompletion, LlamaInfill
from garblegate.wire.ollama import OllamaChat, OllamaGenerate
from garblegate.wire.openai_chat import OpenAIChat
from garblegate.wire.openai_completions import OpenAICompletions
from garblegate.wire.openai_responses import OpenAIResponses

CHAT, COMPLETIONS, RESPONSES, MESSAGES = OpenAIChat(), OpenAICompletions(), OpenAIResponses(), AnthropicMessages()
OLLAMA_CHAT, OLLAMA_GENERATE = OllamaChat(), OllamaGenerate()
LLAMA_COMPLETION, LLAMA_INFILL = LlamaCompletion(), LlamaInfill()

FORMATS: dict[str, Format] = {
    path: wire
    for wire in (CHAT, COMPLETIONS, RESPONSES, MESSAGES, OLLAMA_CHAT, OLLAMA_GENERATE, LLAMA_COMPLETION, LLAMA_INFILL)
    for path in wire.paths
}


def format_of(route: str, may_be_llama_server: bool) -> Format | None:
    """`/completions` is llama-server's own route, and on any other server is OpenAI's without its root."""
    return COMPLETIONS if route == "/completions" and not may_be_llama_server else FORMATS.get(route)
