import pytest

from garblegate.detectors.hooks import plugins
from tests.support.texts import CHINESE, OTHER_PROSE, PROSE, pieces
from tests.test_guard import run

SENTENCE = "I will not talk in class.\n"


def verdict(text, prompt="Tell me more.", finish="stop"):
    return run(pieces(text), finish, prompt=prompt)[1]


def test_built_in_detectors_are_ordinary_plugins():
    assert {"charset", "empty", "loop"} <= {name for name, _ in plugins().list_name_plugin()}


@pytest.mark.parametrize(
    "unit", ["!", "G", "7", "ab", " and so", "好的", CHINESE, PROSE + "\n\n" + OTHER_PROSE + "\n\n"]
)
def test_a_loop_of_any_period_is_cut(unit):
    assert verdict(PROSE + unit * (6000 // len(unit)), finish="length")


@pytest.mark.parametrize(
    "garbage",
    [
        "a\ufffd b\ufffdc \ufffd\ufffdde\ufffd f\ufffd\ufffdg h\ufffdi\ufffd\ufffd j\ufffdkl\ufffd",
        "a\x0b b\x7fc \x0c\x0ede\x0b f\x01\x02g h\x7fi\x0b\x0b j\x0ckl\x10",
        "发展ачquery晚饭审проNAくださいор между默认cittàимяście节เมืองapi本质上זהargin与елефความรู้SND보создStory跳跃الذين海拔",
        " \n\t  \n \n\n   \t\n" * 100,
    ],
    ids=["replacement", "control", "scripts", "white space"],
)
def test_bad_characters_are_cut(garbage):
    assert verdict(PROSE + garbage)


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        (f"Write '{SENTENCE.strip()}' 40 times.", SENTENCE * 40),
        ("Écris « merci » cinquante fois.", "merci " * 50),
        ("What is wrong with " + "!" * 90 + " as a model's output?", "Output like " + "!" * 90 + " means NaN logits."),
        ("Make a heading.", "Results\n" + "=" * 100 + "\n" + PROSE),
        ("What is this sign: \ufffd?", "The sign \ufffd stands for a byte that could not be decoded."),
        ("Print in colour.", "\x1b[31mred\x1b[0m, \x1b[32mgreen\x1b[0m and \x1b[34mblue\x1b[0m are the three colours."),
    ],
)
def test_what_was_asked_for_passes(prompt, text):
    assert verdict(text, prompt) is None


def test_a_request_excuses_only_output_of_fitting_length():
    assert verdict(SENTENCE * 400, f"Write '{SENTENCE.strip()}' 40 times.")


def test_a_request_excuses_only_matching_output():
    assert verdict("@" * 200, "Write 'hello' 500 times.")


def test_a_merely_repetitive_prompt_excuses_nothing():
    assert verdict("Based on. " * 50, "Based on. " * 290 + "What is 7 + 3?")
