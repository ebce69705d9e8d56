"""Asks a model questions whose answers are known, and reads what it says."""

from dataclasses import dataclass

from garblegate.adapters.client import SLOW, BackendClient
from garblegate.adapters.runtime import Repair, Runtime
from garblegate.backends.health import Check
from garblegate.detectors.api import Context
from garblegate.detectors.hooks import Plugins
from garblegate.errors import GarbledOutput, UpstreamUnavailable
from garblegate.judge.reply import ReplyJudge
from garblegate.judge.thoughts import is_unfinished_thought
from garblegate.steps import Steps
from garblegate.wire.base import Format
from garblegate.wire.deltas import Finish
from garblegate.wire.documents import Json
from garblegate.wire.request import read_request

# Each pair is a turn, and a word of its answer. The smallest models know these.
CHAT_TURNS = (("What is the capital of France?", "paris"), ("What is the capital of Italy?", "rome"))
RAW_TURNS = (
    ("Monday, Tuesday, Wednesday,", "thursday"),
    ("\nThe capital of France is Paris. The capital of Italy is", "rome"),
)
OPEN_QUESTION, OPEN_TOKENS = "Why is the sky blue?", 64  # for a fault that a few words do not prove
SOUND_OPENING = 32  # characters. A model that is asked what it was not made for may loop, but not from the start
# A wrong template, hidden reasoning or a model of another trade gives these too.
NOT_OF_A_FAULT = ("empty_output", "own_turn", "leaked_tokens")
CHAT_TOKENS, RAW_TOKENS = 24, 6  # room for a polite sentence, and for one word


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    text: str = ""
    garbage: GarbledOutput | None = None
    prompt_tokens: int | None = None
    completion_tokens: int = 0
    is_thought: bool = False
    """The tokens ran out while the model was still reasoning."""

    @property
    def shows_a_fault(self) -> bool:
        return self.garbage is not None and self.garbage.code not in NOT_OF_A_FAULT

    @property
    def is_flood(self) -> bool:
        return len(set(self.text[-RAW_TOKENS:])) == 1

    def has(self, word: str) -> bool:
        return not self.garbage and word in self.text.lower()

    def __str__(self) -> str:
        if self.status != 200:
            return f"HTTP {self.status}: {self.text[:160]!r}"
        return f"{self.garbage.code if self.garbage else 'a wrong answer'}: {self.text[:60]!r}"


@dataclass(frozen=True, slots=True)
class Probe:
    client: BackendClient
    runtime: Runtime
    plugins: Plugins
    model: str
    load_options: Json
    remedy: Repair | None = None
    timeout: float = SLOW
    """Seconds for each question."""

    def check(self) -> Steps[Check]:
        """Two turns, the second on the first one's cache."""
        try:
            return (yield from self._check())
        except UpstreamUnavailable as failure:
            return Check("unreachable", failure.message, status=0)

    def _check(self) -> Steps[Check]:
        chat = yield from self._converse()
        if (said := chat[-1]).has(CHAT_TURNS[len(chat) - 1][1]):
            return Check("passed")
        if len(chat) > 1 and said.garbage:
            return Check("failed", f"from the second turn on, {said}", turn=2)
        if said.shows_a_fault:
            return Check("failed", str(said), is_flood=said.is_flood)
        # A base model cannot chat, and a reasoning model needs more tokens. Both can continue a text.
        raw = yield from self._continue_text()
        if raw[-1].has(RAW_TURNS[len(raw) - 1][1]):
            return Check("passed", "it continues a text well, but did not answer the chat")
        if said.status != 200 and raw[-1].status != 200:
            return Check("unreachable" if said.status >= 500 else "inconclusive", str(said), status=said.status)
        if said.status != 200:
            return Check("failed" if raw[-1].shows_a_fault else "wrong", str(raw[-1]))
        longer = yield from self.chat([{"role": "user", "content": OPEN_QUESTION}], OPEN_TOKENS)
        if longer.garbage and longer.shows_a_fault and longer.garbage.onset < SOUND_OPENING:
            return Check("failed", str(longer), is_flood=longer.is_flood)
        return Check("inconclusive" if said.is_thought else "wrong", str(said))

    def _converse(self) -> Steps[list[Answer]]:
        """The answers, up to the first that is not right."""
        messages: list[Json] = []
        answers = []
        for question, word in CHAT_TURNS:
            messages.append({"role": "user", "content": question})
            answers.append(answer := (yield from self.chat(messages, CHAT_TOKENS)))
            if not answer.has(word):
                break
            messages.append({"role": "assistant", "content": answer.text})
        return answers

    def _continue_text(self) -> Steps[list[Answer]]:
        text, answers = "", []
        for more, word in RAW_TURNS:
            wire, request = self.runtime.raw_request(self.model, text := text + more, self.load_options)
            answers.append(answer := (yield from self._ask(wire, request, RAW_TOKENS)))
            if not answer.has(word):
                break
            text += answer.text
        return answers

    def chat(self, messages: list[Json], tokens: int, seed: int | None = None) -> Steps[Answer]:
        """With a `seed`, it samples as the runtime does by default. Without, it is greedy."""
        return self._ask(*self.runtime.chat_request(self.model, messages, self.load_options), tokens, seed)

    def _ask(self, wire: Format, request: Json, tokens: int, seed: int | None = None) -> Steps[Answer]:
        sampling = {"temperature": 0} if seed is None else {"seed": seed}
        request = self.fitted(wire, request, tokens, sampling)
        return ask(self.client, wire, self.runtime.path_of(wire), request, self.plugins, self.timeout)

    def fitted(self, wire: Format, request: Json, tokens: int, sampling: Json) -> Json:
        request = wire.with_sampling(wire.with_limit({**request, "stream": False}, tokens), sampling)
        return self.runtime.with_repair(wire, request, self.remedy) if self.remedy else request


def ask(
    client: BackendClient, wire: Format, path: str, request: Json, plugins: Plugins, timeout: float = SLOW
) -> Steps[Answer]:
    """The reply is judged with no prompt, so that nothing in the question can excuse it."""
    reply = yield from client.post(path, request, timeout)
    if reply.head.status != 200:
        return Answer(reply.head.status, reply.body.decode(errors="replace"))
    frame = wire.decode(reply.body, whole=True)
    if not any(isinstance(delta, Finish) for delta in frame.deltas):
        frame.deltas.append(Finish("broken"))  # the runtime gave up on it
    context = Context(answer_due=wire.is_templated(request), token_budget=wire.token_budget(request))
    garbage = None
    try:
        yield from ReplyJudge(read_request(wire, path, [], b"{}"), wire, context, plugins).read(frame)
    except GarbledOutput as cut:
        garbage = cut
    reasoning, content = frame.text("reasoning"), frame.text()
    is_thought = is_unfinished_thought(content) or bool(reasoning and not content)
    prompt_tokens, completion_tokens = map(wire.usage_in(reply.json).get, wire.usage_keys)
    return Answer(200, reasoning + content, garbage, prompt_tokens, int(completion_tokens or 0), is_thought)
