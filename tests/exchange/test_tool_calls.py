"""How long a tool call is held, and what becomes of a broken one."""

import json
from dataclasses import replace

import pytest

from garblegate.steps import Tick
from tests.support import chat
from tests.support.formats import CALLS, DIALECTS
from tests.support.scripted import WHOLE, play
from tests.support.texts import FLOOD, OTHER_PROSE, PROSE
from tests.support.tools import with_tools

STREAMED = ("chat", "responses", "messages")
GOOD = [("save", {"text": OTHER_PROSE})]


def asked(name, *replies, exchanges=(), **options):
    dialect = replace(DIALECTS[name], request=with_tools(name, "Save it.", ["save"], exchanges))
    return dialect.play(*replies, backends=[dialect.runtime], repairs=[], **options)


def slowly(frames, seconds_each):
    """With a tick for each second that passes."""
    events, ticked = [], 0
    for number, frame in enumerate(frames, 1):
        events += [frame, *map(Tick, range(ticked + 1, (ticked := int(number * seconds_each)) + 1))]
    return events


@pytest.mark.parametrize("name", STREAMED)
def test_a_long_call_is_released_as_it_is_judged_and_arrives_unchanged(name):
    frames = CALLS[name]([("save", {"text": PROSE}), *GOOD])
    played = asked(name, slowly(frames, 1))
    writes = [write for write in played.writes if not write.startswith(b":")]
    assert b"".join(writes) == b"".join(frames)
    assert max(write.count(b"data: ") for write in writes) <= 14  # a frame is a second here, and two open the stream


@pytest.mark.parametrize("name", STREAMED)
def test_a_short_call_that_goes_bad_is_never_seen_and_a_long_one_ends_in_the_error(name):
    bad = CALLS[name]([("save", {"text": PROSE + FLOOD})])
    quick, slow = asked(name, slowly(bad, 0.05)), asked(name, slowly(bad, 1))
    assert quick.head.status == 502 and b"Sunl" not in quick.body
    assert slow.broken and b"garblegate cut it" in slow.body and b"@" * 20 not in slow.body


@pytest.mark.parametrize("name", STREAMED)
def test_a_stream_that_we_hold_still_has_events(name):
    frames = DIALECTS[name].stream(PROSE)
    played = asked(name, [*frames[:40], *map(Tick, range(1, 200)), *frames[40:]])
    assert played.body.count(b"data: ") == len(frames) + 3
    whole = DIALECTS[name].play([DIALECTS[name].head, played.body], stream=False).json
    assert DIALECTS[name].text_of_whole(whole) == PROSE


@pytest.mark.parametrize("name", STREAMED)
@pytest.mark.parametrize(
    ("call", "code"),
    [
        (("save", '{"text": "unfinished'), "invalid_arguments"),
        (("delete", "{}"), "unknown_tool"),
        (("save", '{"text": "a</parameter>"}'), "damaged_arguments"),
    ],
)
def test_a_defect_is_tried_again_unseen_and_then_served_with_a_warning(name, call, code):
    bad, good = CALLS[name]([call]), CALLS[name](GOOD)
    mended, recurring = asked(name, bad, good), asked(name, bad, bad)
    assert (mended.body, mended.outcome.warnings, mended.outcome.attempts[0].reason) == (b"".join(good), [], code)
    assert recurring.body == b"".join(bad) and recurring.outcome.as_json()["warnings"][0]["code"] == code


def test_a_retry_gets_another_seed_and_the_warning_is_in_a_header_where_it_still_can_be():
    bad = CALLS["chat"]([("save", "{")])
    played = play(chat.request(seed=1, stream=True), bad, bad, backends=1)
    assert json.loads(played.sent[1].body)["seed"] != 1
    assert played.head.get("x-garblegate-warnings") == "invalid_arguments"


def test_a_call_that_the_token_limit_ended_and_a_tool_that_takes_free_text_have_no_defect():
    stopped = [*chat.call_deltas('{"text": "The'), *chat.ending("length")]
    free = [
        frame.replace(b"function_call_arguments", b"custom_tool_call_input")
        for frame in CALLS["responses"]([("save", "*** a")])
    ]
    free = [
        frame.replace(b'"function_call"', b'"custom_tool_call"').replace(b'"arguments"', b'"input"') for frame in free
    ]
    for played in (asked("chat", stopped), asked("responses", free)):
        assert (played.outcome.result, played.outcome.warnings) == ("served", [])


def test_markup_after_a_preamble_is_never_shown_and_after_a_long_answer_is_served():
    markup, preamble = '[TOOL_CALLS]save{"text": "a"}', "I will save the text that you gave me in a file now.\n"
    played = asked("chat", chat.stream(preamble + markup), CALLS["chat"](GOOD))
    assert chat.shown(played.body) == preamble.strip() and played.outcome.result == "rescued"
    played = asked("chat", chat.stream(f"{PROSE} {OTHER_PROSE} And that is all there is to say of it. {markup}"))
    assert [flaw.code for flaw in played.outcome.warnings] == ["unparsed_markup"]


@pytest.mark.parametrize("text", ["Qwen writes `<tool_call>` first.", "Like this:\n```xml\n<function=save>\n```"])
def test_quoted_markup_is_no_defect(text):
    assert not asked("chat", chat.stream(text)).outcome.warnings


def test_nor_is_markup_that_a_client_without_tools_asked_for():
    played = play(chat.request("Put calls in <tool_call> tags."), chat.stream('<tool_call>{"name": "a"}</tool_call>'))
    assert (played.outcome.result, played.outcome.warnings) == ("served", [])


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_stuck_only_while_its_result_stays_the_same(name):
    def warnings(results):
        exchanges = [("save", '{"a":1}', result) for result in results]
        return [
            flaw.code for flaw in asked(name, CALLS[name]([("save", {"a": 1})]), exchanges=exchanges).outcome.warnings
        ]

    assert [warnings("xxxxx"), warnings("xxxx"), warnings("abcdefgh")] == [["repeated_call"], [], []]


@pytest.mark.parametrize(("cycles", "result"), [(10, "served"), (40, "cut")])
def test_a_reply_that_cycles_through_three_calls_is_garbage(cycles, result):
    calls = [("save", {"step": step}) for step in "abc"] * cycles
    assert asked("chat", CALLS["chat"](calls)).outcome.result == result


def test_markup_in_mid_sentence_starts_nothing_again():
    text = "Qwen models are trained to put each call in a block, which opens with <tool_call> on a line of its own."
    played = play(chat.request(stream=True), chat.stream(text))
    assert (chat.shown(played.body), played.outcome.result) == (text, "served")


def test_xml_in_arguments_and_arguments_that_are_an_object_are_no_defect():
    call = {"index": 0, "function": {"name": "save", "arguments": {"content": "hello"}}}
    as_object = [chat.chunk({"tool_calls": [call]}), *chat.ending("tool_calls")]
    for frames in (as_object, CALLS["chat"]([("save", {"text": '<parameter name="a">1</parameter>'})])):
        assert asked("chat", frames).outcome.result == "served"


def test_a_preamble_stays_in_a_response_whose_second_try_goes_straight_to_its_call():
    preamble = "I will save the text that you gave me in a file now."
    bad = [*DIALECTS["responses"].stream(preamble)[:-1], *CALLS["responses"]([("delete", {})])[1:]]
    rendering = [WHOLE, json.dumps({"prompt": preamble}).encode()]
    *_, done, ending = chat.documents(
        asked("responses", bad, CALLS["responses"](GOOD), answers=lambda send: rendering).body
    )
    assert done["item"] == ending["response"]["output"][0] and done["item"]["content"][0]["text"] == preamble
