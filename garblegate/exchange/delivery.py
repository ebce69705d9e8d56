"""What the client has been given, across attempts: the text to continue from, and the tokens to bill."""

from collections.abc import Iterable
from copy import copy, deepcopy

from garblegate.wire.base import Format
from garblegate.wire.deltas import CallDelta, Frame, TextDelta
from garblegate.wire.documents import Json, object_in

LONGEST_CONTINUED = 65536  # characters. Past this the text is let go, so that memory does not grow with the answer
CHARACTERS_A_TOKEN = 4  # of English


class ShownText:
    def __init__(self) -> None:
        self.characters = 0
        self.tokens = 0
        """One for each delta, until a runtime has counted them."""
        self._kept: list[str] = []

    @property
    def start(self) -> str:
        """All of it, unless it is long."""
        return "".join(self._kept)

    def add(self, text: str) -> None:
        if self.characters <= LONGEST_CONTINUED:
            self._kept.append(text)
        self.characters += len(text)
        self.tokens += 1


class Delivery:
    def __init__(self, wire: Format) -> None:
        self.prompt_tokens: int | None = None
        self.pieces = 0
        """The deltas of output."""
        self._wire = wire
        self._content, self._reasoning = ShownText(), ShownText()
        self._call_tokens = 0
        self._reported_tokens = 0
        self._earlier_tokens = 0
        self._prefilled_tokens = 0
        self._own_prompt_tokens: int | None = None

    @property
    def has_answer(self) -> bool:
        """Some content or tool call is out, so another attempt cannot start over. Reasoning does not count."""
        return bool(self._content.tokens or self._call_tokens)

    @property
    def characters(self) -> int:
        """Of content."""
        return self._content.characters

    @property
    def content(self) -> str | None:
        """None if it cannot be continued."""
        return None if self._call_tokens or self.characters > LONGEST_CONTINUED else self._content.start

    @property
    def reasoning(self) -> str:
        """Its start, if it is long."""
        return self._reasoning.start

    @property
    def reasoning_characters(self) -> int:
        return self._reasoning.characters

    @property
    def has_whole_reasoning(self) -> bool:
        return 0 < self._reasoning.characters <= LONGEST_CONTINUED

    @property
    def tokens(self) -> int:
        return self._content.tokens + self._reasoning.tokens + self._call_tokens

    @property
    def completion_tokens(self) -> int:
        return self._reported_tokens or self.tokens

    def most_tokens(self) -> int:
        """For when no runtime can count: outside ASCII, a frame may hold a token for each byte."""
        text = self._content.start + self._reasoning.start
        plain = len(text.encode("ascii", "ignore"))
        other_bytes = len(text.encode(errors="replace")) - plain
        return max(self.tokens, plain // CHARACTERS_A_TOKEN + other_bytes)

    def note_counts(self, content_tokens: int, reasoning_tokens: int) -> None:
        """A runtime has counted `content` and `reasoning`."""
        self._content.tokens = content_tokens
        if self._reasoning.characters:
            self._reasoning.tokens = round(reasoning_tokens * self._reasoning.characters / len(self.reasoning))

    def with_more(self, frames: Iterable[Frame], content: str) -> "Delivery":
        """What this would be after those too."""
        more = copy(self)
        more._content, more._reasoning = deepcopy(self._content), deepcopy(self._reasoning)
        more.note_shown(frames)
        if content:
            more.note_text(content)
        return more

    def take_counts_of(self, other: "Delivery") -> None:
        self._content.tokens, self._reasoning.tokens = other._content.tokens, other._reasoning.tokens

    def begin_attempt(self, own_prompt_tokens: int | None, is_prefilled: bool) -> None:
        self._reported_tokens = 0
        self._earlier_tokens, self._prefilled_tokens = self.tokens, self.tokens if is_prefilled else 0
        self._own_prompt_tokens = own_prompt_tokens

    def note_text(self, content: str) -> None:
        self._content.add(content)

    def note_shown(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            for delta in frame.deltas:
                if type(delta) is TextDelta:
                    (self._content if delta.kind == "content" else self._reasoning).add(delta.text)
                    self.pieces += 1
                elif type(delta) is CallDelta:
                    self._call_tokens += 1
                    self.pieces += 1

    def settle_usage(self, documents: Iterable[Json]) -> None:
        """Rewrites a back end's usage as the client's: its own prompt once, and all that it was given."""
        for usage in filter(None, map(self._wire.usage_in, documents)):
            self._settle(usage)

    def _settle(self, usage: Json) -> None:
        prompt, completion = self._wire.usage_keys
        if not isinstance(usage.get(completion), int):
            return
        if usage[completion]:
            self._reported_tokens = usage[completion] + self._earlier_tokens
        usage[completion] += self._earlier_tokens
        if self._prefilled_tokens and isinstance(usage.get(prompt), int):
            usage[prompt] = self._own_prompt_tokens or max(usage[prompt] - self._prefilled_tokens, 0)
            if (details := object_in(usage.get("prompt_tokens_details"))).get("cached_tokens"):
                details["cached_tokens"] = min(details["cached_tokens"], usage[prompt])
        if self._earlier_tokens and "total_tokens" in usage:
            usage["total_tokens"] = usage[prompt] + usage[completion]
        if usage.get(prompt):
            self.prompt_tokens = usage[prompt] + (usage.get("cache_read_input_tokens") or 0)
