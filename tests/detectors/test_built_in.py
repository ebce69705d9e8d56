import random
import re

import pytest

from garblegate.detectors.hooks import installed_plugins
from tests.support.judging import run
from tests.support.texts import CHINESE, OTHER_PROSE, PROSE, pieces

SENTENCE = "I will not talk in class.\n"


def verdict(text, prompt="Tell me more.", finish="stop"):
    return run(pieces(text), finish, prompt=prompt)[1]


def test_built_in_detectors_are_ordinary_plugins():
    assert {"charset", "empty", "loop"} <= set(installed_plugins()[1])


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


@pytest.mark.parametrize(
    "prompt", ["What is 7 + 3?", "Based on. " * 290, "The sky is blue today. " * 290 + "What is 7 + 3?"], ids=len
)
@pytest.mark.parametrize(
    "text",
    ["pester. A TA, PT A PTma.", "AAA. A, A, A, the A. A, AAA. AT the A. A. A. A. A"],
)
def test_short_garbage_is_judged_at_its_end(text, prompt):
    assert verdict(text, prompt)


@pytest.mark.parametrize(
    "text", ["B", "{}", "42", "是", "No, no, no!", "Thank you. Thank you. Thank you.", "A, C, B, B, D"]
)
def test_short_answers_pass(text):
    assert verdict(text) is None


NEAR_LOOPS = {
    "counter": "".join(f"{number}. Check the cable again.\n" for number in range(1, 200)),
    "slot": "".join(
        f"It is important to remember that you should always take good care of your {word}.\n"
        for word in PROSE.split() * 2
    ),
    "doubled": "".join(f" {word} {word}" for word in PROSE.split()),
    "vocabulary": "".join(random.Random(0).choices([" the", " of", " stone", " and", " river", ","], k=200)),
    "sentences": "".join(
        random.Random(0).choices(["Let me check again. ", "That seems right. ", "Wait, maybe not. "], k=120)
    ),
}


@pytest.mark.parametrize("text", NEAR_LOOPS.values(), ids=NEAR_LOOPS)
def test_near_loops_are_cut(text):
    assert verdict(text, finish="length")


def test_a_counter_that_was_asked_for_passes():
    assert verdict(" ".join(map(str, range(1, 1001))), "Count to 1000.") is None


@pytest.mark.parametrize(
    "text",
    [
        "<unused17><unused3> hello <unused40><unused17><unused9>",
        "[PAD151935][PAD151901] the [PAD151777] [PAD151802]",
        "TheĠskyĠisĠblueĠbecauseĠairĠscattersĠshortĠwavelengthsĠmore.",
        "It is 18.<|im_end|>\n<|im_start|>user\nAnd then?<|im_end|>\n<|im_start|>assistant\nThen it closed.",
    ],
)
def test_leaked_tokens_are_cut(text):
    assert verdict(text)


@pytest.mark.parametrize(
    "text",
    [
        PROSE + "<|im_end|>",
        "A turn looks like this:\n```\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nHello<|im_end|>\n```",
        "Il-Ġimgħa mort Ġnien il-Kbir ma' sħabi, u wara morna ċ-Ċittadella f'Għawdex biex naraw il-ġnien.",
    ],
)
def test_tokens_that_are_cited_and_letters_that_look_like_marks_pass(text):
    assert verdict(text) is None


def test_sensitivity_moves_the_cut():
    def is_cut(sensitivity):
        return run(pieces(PROSE + " " + SENTENCE * 7), sensitivity=sensitivity)[1] is not None

    assert [is_cut(sensitivity) for sensitivity in (0.5, 2)] == [False, True]


def test_a_flood_is_cut_under_the_smallest_token_limit():
    assert verdict("....", finish="length") and not verdict("...", finish="stop")


@pytest.mark.parametrize("unit", [" | grep -v x", r"\frac{1}{2} \left(", "1234567890", "- Mary Somerville\n", "0, "])
def test_a_short_loop_that_only_the_token_limit_ended_is_cut(unit):
    assert verdict(PROSE + "\n" + unit * (200 // len(unit)), finish="length")


@pytest.mark.parametrize(
    ("text", "finish", "code"),
    [
        (
            re.sub(r"[.,]", "", f"{PROSE} {OTHER_PROSE} and then the stars come out one by one over the hills"),
            "length",
            "run_on",
        ),
        ("<s>" * 9, "stop", "leaked_tokens"),
        (f"{PROSE}\n\nUser: And at night?\n\nAssistant: It is dark.", "stop", "own_turn"),
        ("天空是蓝色的。\n用户：那晚上呢？\n助手：晚上是黑的。", "stop", "own_turn"),
    ],
)
def test_other_shapes_of_garbage_are_named(text, finish, code):
    assert verdict(text, finish=finish).code == code


@pytest.mark.parametrize(
    "text",
    [
        "A short exchange might go like this:\n\nUser: Hello.\nAssistant: Hello, how can I help?",
        "The old price was <s>ten</s> <s>nine</s> euros.",
        PROSE + "\n\n| Name | Notes |\n|------|" + "-" * 900 + "|\n| Blue |" + " " * 900 + "|",
    ],
    ids=["an example", "strikethrough", "a padded table"],
)
def test_their_healthy_likenesses_pass(text):
    assert verdict(text) is None


@pytest.mark.parametrize(
    "text",
    [
        PROSE + OTHER_PROSE,
        "Сначала сварите бульон из говядины и снимите пену. Затем нарежьте свёклу, морковь и лук, обжарьте их на слабом огне и добавьте в кастрюлю вместе с капустой и картофелем. Варите ещё двадцать минут, посолите по вкусу и дайте супу настояться под крышкой. Подавайте со сметаной, зеленью и чёрным хлебом, пока он ещё горячий.",
    ],
    ids=["english", "russian"],
)
def test_text_that_has_lost_its_spaces_is_cut(text):
    assert verdict(text.replace(" ", "")) and not verdict(text)


def test_a_numbered_list_that_repeats_one_title_is_cut():
    assert verdict("".join(f"{number}. A Short History of the Railways\n" for number in range(1, 8)))


def test_so_is_one_whose_last_line_has_no_break():
    titles = ["A Short History of the Railways", "Steam and Steel", "The Night Express", "Signals", "Lost Lines"]
    assert verdict("\n".join(f"{n + 1}. {titles[0 if n % 2 else n // 2 + 1]}" for n in range(8)))


def test_a_numbered_list_that_repeats_one_sentence_is_cut():
    text = "".join(f"{number}. {OTHER_PROSE if number > 1 else PROSE}\n\n" for number in range(1, 7)) + "That is all."
    assert verdict(text).onset == text.index("3. ")
    assert not verdict(text, prompt=f"Print this file:\n{text}")


def test_a_sentence_that_keeps_coming_back_is_cut_only_at_the_token_limit():
    between = ["The ferry left at noon.", "Gulls followed it out to sea.", "A storm rose in the west.", "Night fell."]
    text = PROSE + "".join(f" {other} She waited for him on the harbour wall." for other in between) + " Then the"
    assert verdict(text, finish="length").code == "near_loop" and not verdict(text)


CIRCLING_POEM = (  # from SmolLM2-135M
    "In silicon halls, where code flows free,\n"
    "A world of wonder unfolds, where computation reigns supreme.\n"
    "The keyboard's gentle hum, the screen's vibrant glow,\n"
    "A symphony of information, a symphony of computation.\n\n"
    "The computer's mind, a labyrinthine maze,\n"
    "A labyrinthine mind, a labyrinthine mind.\n"
    "The computer's code, a code, a code,\n"
    "A code, a code, a code, a code, a code, a code.\n\n"
    "The computer's heart, a heart, a heart,\n"
    "A heart, a heart, a heart, a heart.\n"
    "The computer's brain, a brain, a brain,\n"
    "A brain, a brain, a brain, a brain, a brain, a brain.\n\n"
    "The computer's mind, a mind, a mind,\n"
    "A mind, a mind, a mind, a mind.\n"
    "The computer's heart, a heart, a heart, a heart,\n"
    "A heart, a heart, a heart, a heart, a heart, a heart.\n\n"
    "The computer's code, a code, a code,\n"
    "A code, a code, a code, a code, a code, a code.\n"
    "The computer's heart, a heart, a heart, a heart,\n"
    "A heart, a heart, a heart, a heart, a heart, a heart.\n\n"
    "The computer's mind, a mind, a mind,\n"
)


def test_a_mild_doubt_that_lasts_until_the_token_limit_is_cut():
    assert verdict(CIRCLING_POEM, finish="length").code == "near_loop"
    assert not verdict(CIRCLING_POEM[:400], finish="length")
