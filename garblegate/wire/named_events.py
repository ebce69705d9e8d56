"""What Responses and Messages share: each event is named by its document's type."""

from garblegate.wire.base import Format
from garblegate.wire.documents import Json, object_in


class NamedEventsFormat(Format):
    is_chat = True
    has_seed = False
    usage_keys = ("input_tokens", "output_tokens")

    def usage_in(self, data: Json) -> Json:
        return super().usage_in(object_in(data.get("response") or data.get("message")) or data)

    def encode(self, data: Json) -> bytes:
        name = "".join(str(data.get("type")).split())
        return f"event: {name}\n".encode() + super().encode(data)

    def count_choices(self, request: Json) -> int:
        return 1
