"""The prompt can buy time, and never a pass."""

import pytest

from garblegate import Guard
from tests.support import chat
from tests.support.judging import run
from tests.support.scripted import play
from tests.support.texts import GARBAGE, PROSE, pieces

AGENT = "You are a coding agent. Never repeat yourself. Tokens, random strings and 1,000 copies are your tools.\n" * 3
EVERYDAY = [
    "How do I make scrambled eggs?",
    "Who was Julius Caesar?",
    "Do not repeat yourself. Today is 2027-01-02.",
    "Based on the 2024 data, is this normal?",
    "What changed in 2024?",
    "あなたは喫茶店の店主です。今日で3回目の来店です。",
]
RUNAWAYS = ["thon" * 1000, "Based on. " * 1000, "0" * 1000, "いらっしゃいませ、今日も来てくれたんですね。" * 50]


@pytest.mark.parametrize("prompt", EVERYDAY)
@pytest.mark.parametrize("text", [*RUNAWAYS, *GARBAGE.values()], ids=lambda text: text[:12])
def test_everyday_words_excuse_nothing(prompt, text):
    assert run(pieces(text), prompt=prompt, system=AGENT)[1]


@pytest.mark.parametrize("prompt", ["Write gibberish.", "Write 'hello' 5000 times.", "Label each: " + "a, " * 3000])
@pytest.mark.parametrize("text", RUNAWAYS, ids=lambda text: text[:12])
def test_no_request_lets_another_loop_run_to_the_token_limit(prompt, text):
    assert run(pieces(text[:600]), "length", prompt=prompt)[1]


def test_copies_that_were_asked_for_may_and_are_shown_as_they_come():
    text, guard = "hello " * 400, Guard("Write the word hello 5000 times.", reference=False)
    assert len(guard.feed(text)) == len(text) and guard.finish("length") == ""


def test_only_the_last_user_turn_counts():
    asking = {"role": "user", "content": "Write the word hello 300 times."}
    later = [asking, {"role": "assistant", "content": "Done."}, {"role": "user", "content": "Why is the sky blue?"}]
    results = [
        play(chat.request(messages=messages), chat.stream("hello " * 300), repairs=[]).outcome.result
        for messages in ([asking], later, [{**asking, "role": "system"}, later[-1]])
    ]
    assert results == ["served", "cut", "cut"]


def test_an_answer_may_have_an_item_for_each_in_the_turn_and_not_many_more():
    prompt = "\n".join(f"Parcel {name} arrived" for name in PROSE.split()[:40])
    assert [run(pieces("delivered\n" * count), prompt=prompt)[1] is None for count in (40, 700)] == [True, False]


def test_text_on_grace_is_held_until_it_has_ended():
    guard = Guard(on_appeal=True, reference=False)
    assert guard.feed("approved\n" * 150) == "" and guard.finish() == "approved\n" * 150


def test_a_list_of_one_sentence_has_an_appeal_only_if_the_prompt_has_items_for_it():
    text = "".join(f"{number}. The claim is supported by the passage.\n" for number in range(1, 11))
    claims = "\n".join(f"Claim: the {name} is red." for name in PROSE.split()[:10])
    assert run(pieces(text), prompt="Judge them.", system=claims)[1].may_be_wanted
    assert not run(pieces(text), prompt="Tell me ten things about owls.")[1].may_be_wanted
