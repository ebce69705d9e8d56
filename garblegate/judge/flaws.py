"""What is wrong with a reply that is not garbage: its defects and its blemishes."""

from collections.abc import Callable

from garblegate.errors import DefectiveOutput, Flaw


class Flaws:
    """One is shared by all the texts of a reply. It keeps the first flaw of each kind."""

    def __init__(self, is_worth_a_retry: Callable[[Flaw], bool] = lambda defect: False) -> None:
        self._is_worth_a_retry = is_worth_a_retry
        self._by_kind: dict[tuple[str, str], Flaw] = {}

    @property
    def found(self) -> list[Flaw]:
        return list(self._by_kind.values())

    def has(self, code: str, channel: str) -> bool:
        return (code, channel) in self._by_kind

    def note(self, flaw: Flaw) -> None:
        """Raises `DefectiveOutput` if the reply should be given up for another try."""
        if flaw.weight == "defect" and self._is_worth_a_retry(flaw):
            raise DefectiveOutput(flaw)
        self._by_kind.setdefault((flaw.code, flaw.channel), flaw)
