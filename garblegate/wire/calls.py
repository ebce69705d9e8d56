"""Tool calls, put together from their deltas by one rule for every format."""

from dataclasses import dataclass, field

from garblegate.wire.deltas import CallDelta


@dataclass(eq=False, slots=True)
class ToolCall:
    choice: int
    id: str = ""
    name: str = ""
    is_function: bool = True
    _parts: list[str] = field(default_factory=list)

    @property
    def arguments(self) -> str:
        return "".join(self._parts)

    def extend(self, delta: CallDelta) -> str:
        """Returns the text that is new: the name on a line of its own, then the arguments."""
        name = "" if delta.name == self.name else delta.name  # some runtimes give it in every delta
        arguments = delta.arguments
        if delta.restates and arguments.startswith(self.arguments):
            arguments = arguments.removeprefix(self.arguments)
        elif delta.restates:
            self._parts.clear()
        self.name += name
        self.is_function &= delta.is_function
        self._parts.append(arguments)
        return f"{name}\n{arguments}" if name else arguments


class ToolCalls:
    def __init__(self) -> None:
        self.all: list[ToolCall] = []
        self._latest: dict[tuple[int, int | str | None], ToolCall] = {}

    def call_of(self, delta: CallDelta) -> ToolCall:
        """The call that `delta` is a part of, which may be a new one."""
        call = self._latest.get((delta.choice, delta.position))
        if call is None or delta.position is None or is_another_call(call.id, delta.id):
            call = self._latest[delta.choice, delta.position] = ToolCall(delta.choice)
            self.all.append(call)
        call.id = call.id or delta.id
        return call


def is_another_call(known_id: object, new_id: object) -> bool:
    """Some runtimes give every call the same position, so a new id starts a new call too."""
    return bool(known_id and new_id and known_id != new_id)
