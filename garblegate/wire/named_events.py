"""What Responses and Messages share: each event is named by its document's type."""

from garblegate.wire.base import Format
from garblegate.wire.documents import Json


class NamedEventsFormat(Format):
    def encode(self, data: Json) -> bytes:
        name = "".join(str(data.get("type")).split())
        return f"event: {name}\n".encode() + super().encode(data)

    def count_choices(self, request: Json) -> int:
        return 1
