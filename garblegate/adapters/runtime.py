"""What garblegate knows of a kind of runtime. No I/O: methods that need to ask it do so through a `BackendClient`."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from garblegate.adapters.client import BackendClient
from garblegate.errors import Unfaithful
from garblegate.steps import Steps, at_once, computed
from garblegate.wire import CHAT, COMPLETIONS, MESSAGES, RESPONSES
from garblegate.wire.base import Format
from garblegate.wire.deltas import Frame
from garblegate.wire.documents import Json, has_spans, items_in, object_in, objects_in
from garblegate.wire.prompts import Prefill, ends_with
from garblegate.wire.spans import LongString

Repair = Literal["cache", "reload", "cpu"]

# Fields beyond OpenAI's that change the answer. Other servers take them without a word, and ignore them.
EXTENSIONS = frozenset(
    {"top_k", "min_p", "typical_p", "repeat_penalty", "repeat_last_n", "repetition_penalty", "mirostat", "ignore_eos"}
    | {"grammar", "json_schema", "structured_outputs", "chat_template_kwargs", "continue_final_message", "lora"}
    | {"n_predict", "min_tokens", "stop_token_ids", "truncate_prompt_tokens"}
)
OPENAI_COMPLETION_TOKENS = 16  # the limit of a text completion that states none, in OpenAI's specification
UNLOAD_SECONDS = 30
# Each is a first value and a step for each further try. Stronger ones cost a small model its punctuation.
FREQUENCY_PENALTY, REPEAT_PENALTY = (0.3, 0.15), (1.15, 0.05)
NO_PREFILL = "cannot continue an answer that has begun"


@dataclass(frozen=True, slots=True)
class Window:
    """In tokens. None is unknown."""

    loaded: int | None = None
    trained: int | None = None
    may_be_as_small_as: float = math.inf
    """Where the size that will be loaded is not known yet."""
    certain: bool = True
    """False if `loaded` is what is loaded now, and this request may make the runtime load another size."""
    answer_limit: int | None = None
    """The model's own limit on an answer, where the request states none."""


@dataclass(frozen=True, slots=True)
class Run:
    """One loading of a model."""

    weights: str
    """Equal for models of one shape."""
    mark: str = ""
    """It changes when the model is loaded anew, where the runtime shows that."""


class Runtime:
    """A server that speaks OpenAI's formats, of which nothing more is known."""

    name = "openai"
    formats: Collection[Format] = (CHAT, COMPLETIONS, RESPONSES, MESSAGES)
    extensions: Collection[str] = ()
    """Those of `EXTENSIONS` that it heeds."""
    ignores: Collection[str] = ()
    """OpenAI's own fields that it does not."""
    repairs: tuple[Repair, ...] = ()
    serves_in_parallel = False
    """llama-cpp-python's server, for one, ends the running stream when any other request comes."""
    streams_like_whole = False
    """Whether tests on the real runtime show that a request gives the same result when it is made to stream."""
    default_completion_tokens: float = OPENAI_COMPLETION_TOKENS
    knows_max_completion_tokens = True
    counts_for_free = True
    """Counting a text does not push another out of its cache."""
    shifts = False
    """When the window is full it drops the start and goes on, where others stop."""
    hides_overflow = False
    """A prompt that does not fit can get HTTP 200, and then nothing."""
    uncounted_tokens = 0
    """What its chat template usually adds, where `count` leaves that out."""
    listing_path = "/v1/models"
    harmless_path = ""
    """What to poll, where asking for the list of models could end another program's stream."""

    @property
    def is_known(self) -> bool:
        """If not, its defaults are only the specification's, and may not be its own."""
        return self.name != Runtime.name

    def is_behind(self, client: BackendClient, listing: Json) -> Steps[bool]:
        """Whether the back end is this runtime. `listing` is its reply to `/v1/models`."""
        return at_once(False)

    def key_of(self, model: str) -> str:
        """The same for all names of one model."""
        return model

    def note_listing(self, listing: Json) -> None:
        """For a runtime that tells in its list of models how it takes their names."""

    def aliases_of(self, listed: Json) -> list[str]:
        return [str(alias) for alias in items_in(listed.get("aliases"))]

    def is_notice(self, frame: Frame) -> bool:
        """Whether the runtime wrote this opening frame itself, though it looks like the model's text."""
        return False

    def path_of(self, wire: Format) -> str:
        return wire.paths[0]

    def adapt(self, wire: Format, document: Json) -> Json:
        """A request that was written for another runtime, as this one needs it. Raises `Unfaithful`."""
        if isinstance(limit := document.get("max_completion_tokens"), int) and not self.knows_max_completion_tokens:
            document = self.with_limit(wire, document, limit)
        if wire in (CHAT, COMPLETIONS):
            for key, value in document.items():
                ignored = key in self.ignores or (key in EXTENSIONS and key not in self.extensions)
                if ignored and value and (key, value) not in (("n", 1), ("tool_choice", "auto")):
                    raise Unfaithful(f"would ignore {key!r}")
        return document

    def default_limit(self, wire: Format) -> float:
        """The most tokens in an answer to a request that states no limit."""
        return self.default_completion_tokens if wire is COMPLETIONS else math.inf

    def with_limit(self, wire: Format, document: Json, tokens: int) -> Json:
        limited = wire.with_limit(document, tokens)
        if "max_completion_tokens" in limited and not self.knows_max_completion_tokens:
            limited["max_tokens"] = tokens
        return limited

    # Going on from text that was shown.

    def prefill(
        self, client: BackendClient, wire: Format, document: Json, prefill: Prefill
    ) -> Steps[tuple[Format, Json]]:
        """The request for the rest of an answer. Raises `Unfaithful` unless the model will go on from exactly there."""
        prefilled = yield from computed(lambda: wire.prefill(document, prefill), has_spans(document))
        if prefilled is None:
            raise Unfaithful(NO_PREFILL)
        return wire, (yield from self.confirm_prefill(client, wire, prefilled, prefill))

    def confirm_prefill(self, client: BackendClient, wire: Format, document: Json, prefill: Prefill) -> Steps[Json]:
        if wire.is_chat:
            raise Unfaithful(NO_PREFILL)
        return at_once(document)

    def against_repetition(self, wire: Format, tries: int) -> Json:
        """Sampling settings that lead a model out of a loop. They are stronger after more `tries`."""
        return {"frequency_penalty": stepped(FREQUENCY_PENALTY, tries)} if wire.has_seed else {}

    def without_thinking(self, wire: Format, document: Json) -> Json:
        """The fields that ask for an answer with no thought before it."""
        if "chat_template_kwargs" in self.extensions:
            return {
                "chat_template_kwargs": object_in(document.get("chat_template_kwargs")) | {"enable_thinking": False}
            }
        if wire is MESSAGES:
            return {"thinking": {"type": "disabled"}}
        return {"reasoning": {"effort": "none"}} if wire is RESPONSES else {"reasoning_effort": "none"}

    # The window.

    def window(self, client: BackendClient, model: str) -> Steps[Window]:
        listed = find_model((yield from client.get("/v1/models")), model)
        return Window(loaded=size_in(listed, "max_model_len") or size_in(listed, "context_length"))

    def window_for(self, wire: Format, document: Json, window: Window) -> Window:
        """For a runtime that lets each request choose."""
        return window

    def count(self, client: BackendClient, wire: Format, document: Json) -> Steps[float | None]:
        """The prompt's tokens, never too many: None if unknown, and infinite if only known not to fit."""
        return at_once(None)

    def count_text(self, client: BackendClient, model: str, text: str, load_options: Json) -> Steps[int | None]:
        """The tokens in a text by itself, with no template. None if unknown."""
        tokens = yield from self.count(client, *self.raw_request(model, text, load_options))
        return int(tokens) if tokens and tokens < math.inf else None

    def is_asked_to_truncate(self, document: Json) -> bool:
        return document.get("truncation") == "auto"

    def fits_without_old_turns(self, client: BackendClient, wire: Format, document: Json) -> Steps[bool]:
        """Whether it will make room by dropping whole earlier turns, and nothing else."""
        return at_once(False)

    # Health.

    def loaded_models(self, client: BackendClient) -> Steps[dict[str, Json] | None]:
        """Each with the load options that keep it as it is. None if the runtime does not say."""
        return at_once(None)

    def runs(self, client: BackendClient, listing: Json) -> Steps[dict[str, Run]]:
        """Of each model that is known to be loaded."""
        return {model: Run(model) for model in (yield from self.loaded_models(client)) or {}}

    def spare_room(self, client: BackendClient, model: str) -> Steps[Json | None]:
        """The fields with which a short prompt pushes no other out of the cache. None if there are none."""
        return at_once(None)

    def is_on_a_gpu(self, client: BackendClient, model: str) -> Steps[bool | None]:
        return at_once(None)

    def progress(self, client: BackendClient, model: str) -> Steps[dict[int, int]]:
        """The tokens so far of each generation under way, by its number. Empty if the runtime does not say."""
        return at_once({})

    def load_options(self, document: Json) -> Json:
        return {}

    def chat_request(self, model: str, messages: list[Json], load_options: Json) -> tuple[Format, Json]:
        return CHAT, {"model": model, "messages": messages}

    def raw_request(self, model: str, text: str, load_options: Json) -> tuple[Format, Json]:
        return COMPLETIONS, {"model": model, "prompt": text}

    def greedy(self, wire: Format) -> Json:
        """Sampling settings under which the likeliest token is chosen."""
        return {"temperature": 0} | ({"repeat_penalty": 1} if "repeat_penalty" in self.extensions else {})

    def with_repair(self, wire: Format, document: Json, repair: Repair) -> Json:
        """The request, changed as that repair needs on this runtime."""
        return document

    def reload(self, client: BackendClient, model: str, streams: int) -> Steps[bool]:
        """Has the model loaded anew, without ending any of its `streams`. Returns whether it could."""
        return at_once(False)


def stepped(setting: tuple[float, float], tries: int) -> float:
    first, step = setting
    return round(first + step * tries, 2)


def ends_in_prefill(rendered: Any, prefill: Prefill) -> bool:
    """Whether a prompt, as the runtime rendered it, leaves the model just where the prefill ends."""
    if prefill.content.strip() or not prefill.thought:
        return ends_with(rendered, prefill.content)
    ending = rendered.ends(len(prefill.thought)) if isinstance(rendered, LongString) else str(rendered)
    _, thought, after = ending.rpartition(prefill.thought.strip())
    is_closed = len(after.split()) == 1 and "think" in after
    return bool(thought) and (is_closed if prefill.content else not after.strip())


def turns_of(wire: Format, document: Json) -> Steps[Any]:
    return computed(lambda: wire.turns(document), has_spans(document))


def is_owned_by(listing: Json, owner: str) -> bool:
    return any(model.get("owned_by") == owner for model in objects_in(listing.get("data")))


def find_model(listing: Json, name: str) -> Json:
    models = list(objects_in(listing.get("data")))
    return next((model for model in models if model.get("id") == name), models[0] if len(models) == 1 else {})


def size_in(document: Any, key: str) -> int | None:
    size = document.get(key) if isinstance(document, dict) else None
    return size if type(size) is int and size > 0 else None
