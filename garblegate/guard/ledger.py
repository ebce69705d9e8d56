"""What the client has been given, across attempts: the text to continue from, and the tokens to bill."""

from collections.abc import Iterable

from garblegate.guard.outcome import Outcome
from garblegate.wire.base import Format, Frame
from garblegate.wire.documents import Json, object_in

LONGEST_CONTINUED = 65536  # characters; past this the text is let go, so that memory does not grow with the answer
CHARACTERS_A_TOKEN = 4  # of English


class Ledger:
    """An attempt that broke off reported no usage. Its frames stand in for its tokens, until they are counted."""

    def __init__(self, wire: Format, outcome: Outcome) -> None:
        self._wire = wire
        self._outcome = outcome
        self._content: list[str] | None = []
        self._reasoning: list[str] = []
        self._reasoning_characters = 0
        self.characters = 0
        self.content_tokens = 0
        self.tokens = 0
        self.answer_shown = False
        """Some content or tool call is out, so another attempt cannot start over. Reasoning does not count."""
        self._reported = 0
        self._carried = 0
        self._prefilled = 0
        self._prompt_tokens: int | None = None

    @property
    def content(self) -> str | None:
        """None if it cannot be continued."""
        return None if self._content is None else "".join(self._content)

    @property
    def reasoning(self) -> str:
        """Its start, if it is long."""
        return "".join(self._reasoning)

    def note_counts(self, content_tokens: int, reasoning_tokens: int) -> None:
        """A runtime has counted `content` and `reasoning`."""
        kept_share = len(self.reasoning) / self._reasoning_characters if self._reasoning_characters else 1
        self.content_tokens = content_tokens
        self.tokens = content_tokens + round(reasoning_tokens / kept_share)

    def most_tokens(self) -> int:
        """For when no runtime can count: outside ASCII, a frame may hold a token for each byte."""
        text = (self.content or "") + self.reasoning
        plain = len(text.encode("ascii", "ignore"))
        other_bytes = len(text.encode(errors="replace")) - plain
        return max(self.tokens, plain // CHARACTERS_A_TOKEN + other_bytes)

    def begin_attempt(self, prompt_tokens: int | None) -> None:
        """`prompt_tokens` is the size of the client's own prompt, if it has been counted."""
        self._reported = 0
        self._carried, self._prefilled, self._prompt_tokens = self.tokens, self.content_tokens, prompt_tokens

    def note_shown(self, frames: list[Frame]) -> None:
        texts = [text for frame in frames for text in frame.texts]
        content = [text for channel, text in texts if channel[0] == "content"]
        if len(content) < len(texts):
            self._note_reasoning("".join(text for channel, text in texts if channel[0] == "reasoning"))
        has_call = len(content) < len(texts) and any(channel[0] == "tool" for channel, _ in texts)
        self.tokens += len(texts)
        self.content_tokens += len(content)
        self.characters += len(shown := "".join(content))
        self.answer_shown |= bool(content) or has_call
        if has_call or self.characters > LONGEST_CONTINUED:
            self._content = None
        elif self._content is not None:
            self._content.append(shown)
        self._outcome.completion_tokens = self._reported or self.tokens

    def _note_reasoning(self, text: str) -> None:
        if self._reasoning_characters < LONGEST_CONTINUED:
            self._reasoning.append(text)
        self._reasoning_characters += len(text)

    def settle(self, documents: Iterable[Json]) -> None:
        """Makes a back end's usage the client's: its own prompt once, and all that it was given."""
        for usage in filter(None, map(self._wire.usage_in, documents)):
            self._settle(usage)

    def _settle(self, usage: Json) -> None:
        prompt, completion = self._wire.usage_keys
        if not isinstance(usage.get(completion), int):
            return
        usage[completion] += self._carried
        if self._prefilled and isinstance(usage.get(prompt), int):
            usage[prompt] = self._prompt_tokens or max(usage[prompt] - self._prefilled, 0)
            if (details := object_in(usage.get("prompt_tokens_details"))).get("cached_tokens"):
                details["cached_tokens"] = min(details["cached_tokens"], usage[prompt])
        if self._carried and "total_tokens" in usage:
            usage["total_tokens"] = usage[prompt] + usage[completion]
        self._reported = usage[completion] if usage[completion] > self._carried else 0
        self._outcome.completion_tokens = self._reported or self.tokens
        if usage.get(prompt):
            self._outcome.prompt_tokens = usage[prompt] + (usage.get("cache_read_input_tokens") or 0)
