"""What garblegate knows of a kind of runtime. No I/O: methods that need to ask it do so through a `Link`."""

from collections.abc import Collection

from garblegate.errors import Unfaithful
from garblegate.guard.link import Link
from garblegate.guard.messages import Steps
from garblegate.wire import CHAT, COMPLETIONS, MESSAGES, RESPONSES
from garblegate.wire.base import Format
from garblegate.wire.documents import Json, objects_in

# Fields beyond OpenAI's that change the answer. Other servers take them without a word, and ignore them.
EXTENSIONS = frozenset(
    {"top_k", "min_p", "typical_p", "repeat_penalty", "repeat_last_n", "repetition_penalty", "mirostat", "ignore_eos"}
    | {"grammar", "json_schema", "structured_outputs", "chat_template_kwargs", "continue_final_message", "lora"}
    | {"n_predict", "min_tokens", "stop_token_ids", "truncate_prompt_tokens"}
)


class Runtime:
    """A server that speaks OpenAI's formats, of which nothing more is known."""

    name = "openai"
    formats: Collection[Format] = (CHAT, COMPLETIONS, RESPONSES, MESSAGES)
    extensions: Collection[str] = ()
    """Those of `EXTENSIONS` that it heeds."""
    ignores: Collection[str] = ()
    """OpenAI's own fields that it does not."""

    @classmethod
    def is_behind(cls, link: Link, listing: Json) -> Steps[bool]:
        """Whether the back end is this runtime. `listing` is its reply to `/v1/models`."""
        yield from ()
        return False

    def path_of(self, wire: Format) -> str:
        return wire.paths[0]

    def adapt(self, wire: Format, document: Json) -> Json:
        """A request that was written for another runtime, as this one needs it. Raises `Unfaithful`."""
        if wire in (CHAT, COMPLETIONS):
            for key, value in document.items():
                ignored = key in self.ignores or (key in EXTENSIONS and key not in self.extensions)
                if ignored and value and (key, value) not in (("n", 1), ("tool_choice", "auto")):
                    raise Unfaithful(f"would ignore {key!r}")
        return document


def is_owned_by(listing: Json, owner: str) -> bool:
    return any(model.get("owned_by") == owner for model in objects_in(listing.get("data")))
