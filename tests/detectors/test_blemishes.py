import pytest

from garblegate import Guard
from garblegate.detectors import Finding
from garblegate.detectors.hooks import Plugins
from tests.support import chat
from tests.support.judging import detector
from tests.support.scripted import play
from tests.support.texts import CHINESE, HEALTHY, PROSE

RUSSIAN = (
    "Сначала сварите бульон из говядины и снимите пену. Затем нарежьте свёклу, морковь и лук, обжарьте их на слабом огне"
    " и добавьте в кастрюлю вместе с капустой и картофелем. Варите ещё двадцать минут и посолите по вкусу."
)


def warnings(text, prompt=""):
    guard = Guard(prompt, reference=False)
    assert guard.feed(text) + guard.finish() == text
    return [flaw.code for flaw in guard.warnings]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (RUSSIAN.replace("морковь", "мор蔬菜"), "stray_script"),
        (PROSE.replace("molecules", "molecулы"), "stray_script"),
        (RUSSIAN.replace(" пену", "<|reserved_special_token_7|> пену"), "stray_control_token"),
        (RUSSIAN.replace("ё", "\ufffd", 1), "stray_replacement"),
        (f"用户想知道原因。</think>{CHINESE}", "orphan_think_tag"),
        (
            " ".join(
                f"{word} {word}" if n % 5 == 1 and len(word) > 1 else word for n, word in enumerate(RUSSIAN.split())
            ),
            "doubled_tokens",
        ),
    ],
)
def test_a_blemish_is_served_and_named(text, code):
    assert warnings(text) == [code]


@pytest.mark.parametrize(
    "text",
    [
        *HEALTHY.values(),
        f"{PROSE} In Chinese the sky is tiān (天), and blue is lán (蓝).",
        f"{PROSE} A thought ends with `</think>`.",
        f"{PROSE} He had had enough, and knew that that was that.",
    ],
)
def test_what_a_writer_may_mean_is_none(text):
    assert not warnings(text)


@pytest.mark.parametrize(
    ("weight", "outcomes"), [("blemish", ["served"]), ("defect", ["defective", "served"]), ("garbage", ["cut"])]
)
def test_a_plugin_can_give_findings_of_each_weight(weight, outcomes):
    plugins = Plugins([detector(lambda text: Finding("rude", "is rude", 0, weight=weight))])
    outcome = play(chat.request(), *[chat.stream(PROSE)] * 2, backends=1, plugins=plugins, repairs=[]).outcome
    assert [attempt.outcome for attempt in outcome.attempts] == outcomes
    assert [flaw.weight for flaw in outcome.warnings] == ([] if weight == "garbage" else [weight])
