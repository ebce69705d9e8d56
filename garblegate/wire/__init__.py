"""The formats that runtimes speak, one a file. No I/O."""

from garblegate.wire.base import Format
from garblegate.wire.openai_chat import OpenAIChat

FORMATS: dict[str, Format] = {path: wire for wire in (OpenAIChat(),) for path in wire.paths}
