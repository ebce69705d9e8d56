"""Each made-up case gets its right result, in every format that can carry it."""

import json
import re
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest

from tests.support.formats import CALLS, DIALECTS, WHOLE_REPLIES
from tests.support.scripted import WHOLE
from tests.support.texts import OTHER_PROSE
from tests.support.tools import with_tools

CASES = [json.loads(line) for line in (Path(__file__).parent / "cases.jsonl").read_text("utf-8").splitlines()]
CHATS = (*CALLS, "ollama generate")
NEEDS_A_TEMPLATE = ("continues_as_user", "harmony_markup_in_content", "orphan_think_tag")
AT_THE_LIMIT = [
    (rb'"(finish_reason|done_reason)": "(stop|tool_calls)"', rb'"\1": "length"'),
    (rb'"end_turn"', rb'"max_tokens"'),
    (rb'"status": "completed"', rb'"status": "incomplete"'),
    (rb'"stop": true', rb'"stop": true, "stop_type": "limit"'),
]


def can_carry(name, case, stream):
    if "tools" in case:
        has_objects_for_arguments = name == "ollama chat" or (name == "messages" and not stream)
        return name in CALLS and (not has_objects_for_arguments or all(map(has_json, case.get("calls", []))))
    return name in CHATS or (case["channel"] == "content" and case["kind"] not in NEEDS_A_TEMPLATE)


def has_json(call):
    try:
        return json.loads(call["arguments"]) is not None
    except ValueError:
        return False


def request_of(name, case):
    if name not in CALLS:
        return {"prompt": case["prompt"]}
    exchanges = []
    if history := case.get("history"):
        arguments = history.get("arguments") or case["calls"][0]["arguments"]
        exchanges = [(case["tools"][0], arguments, history["result"])] * history["repeats"]
    return with_tools(name, case["prompt"], case.get("tools", []), exchanges)


def frames_of(name, case, is_whole):
    calls = [(call["name"], call["arguments"]) for call in case.get("calls", [])]
    if is_whole:
        frames = [json.dumps(WHOLE_REPLIES[name](case["text"], calls), ensure_ascii=False).encode()]
    elif calls:
        frames = CALLS[name](calls)
    elif case["channel"] == "reasoning":
        frames = DIALECTS[name].stream(OTHER_PROSE if case["finish"] == "stop" else "", reasoning=case["text"])
    else:
        frames = DIALECTS[name].stream(case["text"])
    for pattern, replacement in AT_THE_LIMIT if case["finish"] == "length" else []:
        frames = [re.sub(pattern, replacement, frame) for frame in frames]
    return [WHOLE, *frames] if is_whole else frames


@pytest.mark.parametrize(
    ("name", "case", "stream"),
    [
        pytest.param(name, case, stream, id=f"{case['id']}-{name}-{'stream' if stream else 'whole'}")
        for case, name, stream in product(CASES, DIALECTS, (True, False))
        if can_carry(name, case, stream)
    ],
)
def test_it_gets_its_right_result(name, case, stream):
    dialect = replace(DIALECTS[name], request=request_of(name, case))
    frames = frames_of(name, case, is_whole="tools" in case and not stream)  # the others are streamed and put together
    played = dialect.play(frames, frames, stream=stream, backends=[dialect.runtime], repairs=[])
    outcome = played.outcome
    found = [attempt.outcome for attempt in outcome.attempts], {flaw.weight for flaw in outcome.warnings}
    if case["right"] == "retry":
        assert found[0] == ["defective", "served"] and "defect" in found[1]
    else:
        right = {"pass": (["served"], set()), "warn": (["served"], {"blemish"}), "cut": (["cut"], set())}
        assert found == right[case["right"]]
    if stream and case["right"] in ("pass", "warn"):
        assert played.body == b"".join(frames)
