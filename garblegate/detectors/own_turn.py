"""A model that ends its answer and goes on as the user, as when its stop token is not heeded."""

import re

from garblegate.detectors import Context, Finding, Text, hookimpl

# The roles as chat templates and fine-tuning sets name them. Bold ones are a writer's, and are left alone.
USER = (
    "user|human|instruction|benutzer|nutzer|utilisateur|usuario|usuário|utente|пользователь|用户|用戶|ユーザー|사용자"
)
ASSISTANT = (
    "assistant|response|ai|gpt|model|assistent|asistente|assistente|ассистент|помощник|助手|アシスタント|어시스턴트"
)
LABEL = re.compile(rf"(?im)(?:^|(?<=[.!?。]))(?:### ?)?(?:(?P<user>{USER})|{ASSISTANT})(?: ?[:：]|\n)")
LONGEST_LABEL = 24
END_OF_ANSWER = re.compile(r"(?:[.!?。！？]|```)\s*\Z")  # an example is led up to with a colon or a heading instead
LONGEST_TURN = 600  # characters from the user's label to the assistant's. Made-up questions are short
USER_ALONE = 0.5  # which holds the text until the assistant's label decides


class OwnTurn:
    name = "own_turn"

    def __init__(self, context: Context) -> None:
        # A raw completion has no turn to keep to, and a thought or a tool call may well quote a chat.
        self._is_watching = context.channel == "content" and context.answer_due
        self._prompt = context.prompt
        self._user_at: int | None = None
        self._is_answered = False

    def read(self, text: Text) -> Finding | None:
        if not self._is_watching:
            return None
        if ":" in text.block or "\n" in text.block or "：" in text.block:
            self._read_labels(text)
        if self._user_at is None or (not self._is_answered and text.end - self._user_at > LONGEST_TURN):
            return None
        strength = 1 if self._is_answered else USER_ALONE
        return Finding("own_turn", "goes on as the user", self._user_at, strength, exact=True, oddity="transcript")

    def _read_labels(self, text: Text) -> None:
        block_start = len(text.recent) - len(text.block)
        for label in LABEL.finditer(text.recent, max(block_start - LONGEST_LABEL, 0)):
            if label.end() <= block_start or not self._is_watching:
                continue
            place = text.end - len(text.recent) + label.start()
            if self._user_at is not None and (self._is_answered or place - self._user_at <= LONGEST_TURN):
                self._is_answered |= not label["user"]
            elif label["user"] and _is_whole_answer(text.recent[: label.start()]) and label[0] not in self._prompt:
                self._user_at = place
            elif label["user"]:
                self._is_watching = False  # the answer is itself a transcript


def without_own_turn(thought: str) -> str:
    """A model that cannot end its thought goes on as the user, and would then answer that turn."""
    labels = LABEL.finditer(thought, max(len(thought) - LONGEST_TURN, 0))
    starts = (label.start() for label in labels if label["user"] and _is_whole_answer(thought[: label.start()]))
    return thought[: next(starts, None)]


def _is_whole_answer(before: str) -> bool:
    is_in_code = before.count("```") % 2 == 1
    return not is_in_code and END_OF_ANSWER.search(before[-LONGEST_LABEL:]) is not None


@hookimpl
def garblegate_detector() -> type[OwnTurn]:
    return OwnTurn
