"""Every format has the same idea of a tool call."""

import json

import pytest

from tests.support import chat
from tests.support.formats import CALLS, DIALECTS, named

every_format = pytest.mark.parametrize("name", CALLS)


def outcome_of(name, calls):
    return DIALECTS[name].play(CALLS[name](calls), repairs=[]).outcome


@every_format
def test_the_same_call_over_and_over_is_a_loop(name):
    assert outcome_of(name, [("save", {"path": "."})] * 300).verdict.code == "repetition_loop"


@every_format
def test_many_different_tools_with_equal_arguments_are_not(name):
    assert outcome_of(name, [(f"tool_{number}", {}) for number in range(51)]).result == "served"


def test_calls_that_share_an_index_are_told_apart_by_their_ids():
    arguments = json.dumps({"city": "Oslo", "unit": "celsius", "days": 3, "language": "Norwegian"})
    calls = [{"index": 0, "id": f"call{n}", "function": {"name": "weather", "arguments": arguments}} for n in range(10)]
    stream = [*(chat.chunk({"tool_calls": [call]}) for call in calls), *chat.ending("tool_calls")]
    assert DIALECTS["chat"].play(stream, repairs=[]).body == b"".join(stream)


@every_format
def test_garbage_in_a_name_or_in_arguments_is_cut(name):
    for call in (("thon" * 200, {}), ("save", {"text": "thon" * 200})):
        assert outcome_of(name, [call]).verdict.channel == "tool"


def test_arguments_that_are_restated_as_others_are_judged():
    item = {"type": "function_call", "call_id": "a", "name": "save"}
    first, *_, last = DIALECTS["responses"].stream("")
    added = named("response.output_item.added", output_index=0, item={**item, "arguments": "{}"})
    done = named("response.output_item.done", output_index=0, item={**item, "arguments": "thon" * 500})
    assert DIALECTS["responses"].play([first, added, done, last], repairs=[]).outcome.result == "cut"


def test_many_searches_by_the_runtime_itself_are_no_loop():
    first, *_, last = DIALECTS["responses"].stream("")
    items = [{"type": "web_search_call", "action": {"query": f"moon {number}"}} for number in range(60)]
    events = [named("response.output_item.done", output_index=n, item=item) for n, item in enumerate(items)]
    assert DIALECTS["responses"].play([first, *events, last]).outcome.result == "served"
