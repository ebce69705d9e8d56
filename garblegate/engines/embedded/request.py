"""What an embedded model can be asked."""

import itertools
import json
import math
import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    ValidationError,
)

from garblegate.errors import InvalidRequest
from garblegate.steps import Body
from garblegate.wire.documents import Json, as_bytes, buffers_in

# These name the caller, or say how to bill, cache or report. None changes the answer.
HARMLESS = frozenset(
    {"model", "user", "metadata", "store", "service_tier", "safety_identifier", "prediction", "keep_alive"}
    | {"prompt_cache_key", "prompt_cache_retention", "cache_prompt", "cache_salt", "id_slot", "request_id", "priority"}
    | {"timings_per_token", "return_progress", "reasoning_format", "include_reasoning", "parallel_tool_calls"}
    # These only tune a sampler that `NEUTRAL` keeps switched off.
    | {"mirostat_tau", "mirostat_eta", "dynatemp_exponent", "xtc_threshold"}
    | {"dry_base", "dry_allowed_length", "dry_penalty_last_n", "dry_sequence_breakers"}
)
# The values at which a field asks for nothing. Many clients send every field that they know, at its default.
NEUTRAL: dict[str, tuple[Any, ...]] = {
    "n": (1,),
    "best_of": (1,),
    "echo": (False,),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "n_probs": (0,),
    "tool_choice": ("auto", "none"),
    "function_call": ("auto", "none"),
    "modalities": (["text"],),
    "reasoning_effort": ("none",),
    "verbosity": ("medium",),
    "add_generation_prompt": (True,),
    "skip_special_tokens": (True,),
    "include_stop_str_in_output": (False,),
    "ignore_eos": (False,),
    "min_tokens": (0,),
    "max_tokens": (-1,),
    "n_predict": (-1,),
    "n_keep": (0,),
    "repeat_penalty": (1,),
    "repetition_penalty": (1,),
    "repeat_last_n": (64,),
    "length_penalty": (1,),
    "use_beam_search": (False,),
    "tfs_z": (1,),
    "top_n_sigma": (-1,),
    "mirostat": (0,),
    "mirostat_mode": (0,),
    "dynatemp_range": (0,),
    "xtc_probability": (0,),
    "dry_multiplier": (0,),
}
EMPTY: tuple[Any, ...] = (None, "", [], {})
ANY_OBJECT = {"type": "object"}
LARGEST_CHAT = 4 << 20  # bytes. It takes text alone, and this is a million tokens of it

# Engines read a grammar by recursion, and a stack that overflows there ends the whole process.
LONGEST_GRAMMAR = 2**15  # characters
DEEPEST_GRAMMAR = 256  # llama.cpp's own limit; OpenVINO has none
BRACKET_OR_QUOTED = re.compile(r'[()]|"(?:\\.|[^"\\])*+"?|\[(?:\\.|[^]\\])*+]?|#[^\r\n]*')


def _read_bias(bias: Any) -> Any:
    return -math.inf if bias is False else bias  # llama-server's way to forbid a token


def _check_grammar(grammar: str) -> str:
    if "\0" in grammar:
        raise ValueError("an engine would stop reading it at its NUL character")
    brackets = BRACKET_OR_QUOTED.findall(grammar)
    depths = itertools.accumulate({"(": 1, ")": -1}.get(found, 0) for found in brackets)
    if max(depths, default=0) > DEEPEST_GRAMMAR:
        raise ValueError(f"its brackets are nested more than {DEEPEST_GRAMMAR} deep")
    return grammar


Bias = Annotated[float, Field(le=100), BeforeValidator(_read_bias)]
Grammar = Annotated[str, Field(max_length=LONGEST_GRAMMAR), AfterValidator(_check_grammar)]


def cannot_take(field: str, reason: str) -> InvalidRequest:
    return InvalidRequest("invalid_request", f"An embedded model cannot take {field}: {reason.rstrip('.')}.")


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class Message(BaseModel):
    role: str
    content: str | list[TextPart]
    name: str | None = None
    tool_calls: list[Any] | None = Field(None, max_length=0)
    function_call: None = None
    images: list[Any] | None = Field(None, max_length=0)
    audio: None = None

    @property
    def turn(self) -> Json:
        text = self.content if isinstance(self.content, str) else "\n".join(part.text for part in self.content)
        return {"role": self.role, "content": text} | ({"name": self.name} if self.name else {})


class NamedSchema(BaseModel):
    body: Json = Field({}, alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: NamedSchema | None = None
    body: Json | None = Field(None, alias="schema")
    """Where llama.cpp's clients put it."""

    @property
    def schema_wanted(self) -> Json | None:
        if self.type == "text":
            return None
        return (self.json_schema.body if self.json_schema else self.body) or ANY_OBJECT


class ChatRequest(BaseModel):
    """What an embedded model can do. Asking for more is refused, not ignored. Sampling defaults are llama.cpp's."""

    model_config = ConfigDict(extra="forbid")

    messages: list[Message] = Field(min_length=1)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    n_predict: int | None = Field(None, ge=1)
    temperature: float = Field(0.8, ge=0, le=100)
    top_p: float = Field(0.95, gt=0, le=1)
    top_k: int = Field(40, ge=1, le=2**31)
    min_p: float = Field(0.05, ge=0, lt=1)
    typical_p: float = Field(1, gt=0, le=1)
    presence_penalty: float = Field(0, ge=-2, le=2)
    frequency_penalty: float = Field(0, ge=-2, le=2)
    repeat_penalty: float = Field(
        1, ge=0.01, le=100, validation_alias=AliasChoices("repeat_penalty", "repetition_penalty")
    )
    logit_bias: dict[NonNegativeInt, Bias] = {}
    seed: int | None = None
    stop: Annotated[str, Field(min_length=1)] | list[Annotated[str, Field(min_length=1)]] = []
    grammar: Grammar = ""
    json_schema: Json | None = None
    response_format: ResponseFormat = ResponseFormat.model_validate({})
    continue_final_message: bool = False
    stream: bool = False
    stream_options: dict[str, Any] = {}

    @property
    def turns(self) -> list[Json]:
        """Those before the `prefill`."""
        turns = [message.turn for message in self.messages]
        return turns[:-1] if self.continue_final_message else turns

    @property
    def prefill(self) -> str:
        return str(self.messages[-1].turn["content"]) if self.continue_final_message else ""

    @property
    def wants_usage(self) -> bool:
        return bool(self.stream_options.get("include_usage")) or not self.stream

    @property
    def token_limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens or self.n_predict

    @property
    def schema_wanted(self) -> Json | None:
        return self.response_format.schema_wanted if self.json_schema is None else self.json_schema or ANY_OBJECT

    @property
    def constraint(self) -> str | None:
        """The field that sets the answer's form. Raises `InvalidRequest` if more than one does."""
        forms = {
            "grammar": self.grammar,
            "json_schema": self.json_schema is not None,
            "response_format": self.response_format.schema_wanted,
        }
        given = [field for field, form in forms.items() if form]
        if len(given) > 1:
            raise cannot_take(" with ".join(given), "an answer can follow only one")
        return given[0] if given else None


def read_chat(body: Body) -> ChatRequest:
    if sum(map(len, buffers_in(body))) > LARGEST_CHAT:
        raise InvalidRequest("request_too_large", f"An embedded model takes at most {LARGEST_CHAT >> 20} MiB.", 413)
    try:
        return ChatRequest.model_validate(
            {key: value for key, value in json.loads(as_bytes(body)).items() if _asks_for_something(key, value)}
        )
    except ValidationError as error:
        problem = error.errors()[0]
        reason = "it has no such feature" if problem["type"] == "extra_forbidden" else problem["msg"]
        raise cannot_take(".".join(map(str, problem["loc"])), reason) from None


def _asks_for_something(field: str, value: Any) -> bool:
    if field == "json_schema":
        return value is not None  # an empty schema still asks for JSON
    return field not in HARMLESS and value not in EMPTY and value not in NEUTRAL.get(field, ())
