import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from garblegate.steps import Failure, Head
from tests.support.formats import CALLS, DIALECTS, line
from tests.support.scripted import WHOLE
from tests.support.texts import CHINESE, GARBAGE, HEALTHY, PROSE

DROPPED = Failure("dropped the connection")
PARTS = st.sampled_from([*HEALTHY.values(), *(text[:400] for text in GARBAGE.values()), "@" * 31, "\n\n"])
TEXTS = st.lists(PARTS, max_size=3).map("".join)


def verdict_of(played):
    verdict = played.outcome.attempts[0].verdict
    return verdict and (verdict.code, verdict.detector, verdict.onset, verdict.channel)


def assert_modes_agree(dialect, frames, data):
    kept = data.draw(st.just(len(frames)) | st.integers(1, len(frames)))
    whole = b"".join(frames[:kept])
    cuts = sorted(data.draw(st.sets(st.integers(1, len(whole) - 1), max_size=20)))
    events = [whole[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    if kept < len(frames) and data.draw(st.booleans()):
        events.append(DROPPED)
    guarded, observed = (dialect.play(events, mode=mode, repairs=[]) for mode in ("guard", "observe"))
    assert verdict_of(guarded) == verdict_of(observed)
    assert (observed.body, observed.broken) == (whole, DROPPED in events)
    if not verdict_of(guarded):
        assert guarded.outcome.result == observed.outcome.result
    if guarded.outcome.result == "served":
        assert guarded.outcome.completion_tokens == observed.outcome.completion_tokens


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
@given(text=TEXTS, reasoning=TEXTS | st.just(""), data=st.data())
def test_guarding_and_observing_give_the_same_verdict(dialect, text, reasoning, data):
    assert_modes_agree(dialect, dialect.stream(text, reasoning=reasoning), data)


@pytest.mark.parametrize("name", CALLS)
@given(texts=st.lists(TEXTS, min_size=1, max_size=3), data=st.data())
def test_so_they_do_on_tool_calls(name, texts, data):
    assert_modes_agree(DIALECTS[name], CALLS[name]([("save", {"text": text}) for text in texts]), data)


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
@given(text=TEXTS)
@example(text=CHINESE)
def test_and_on_whole_replies(dialect, text):
    body = dialect.play(dialect.stream("TEXT"), stream=False).body
    reply = [WHOLE, body.replace(b"TEXT", text.replace("\n", "\\n").encode())]
    guarded, observed = (dialect.play(reply, stream=False, mode=mode, repairs=[]) for mode in ("guard", "observe"))
    assert verdict_of(guarded) == verdict_of(observed) and observed.body == reply[1]


def test_an_ollama_stream_that_breaks_after_a_short_flood_has_a_verdict():
    played = DIALECTS["ollama chat"].play([line(message={"content": "@"})] * 31, mode="observe")
    assert played.outcome.verdict.code == "repetition_loop"


def test_an_observed_answer_is_counted():
    outcome = DIALECTS["chat"].play(DIALECTS["chat"].stream(PROSE), mode="observe").outcome
    assert (outcome.result, outcome.prompt_tokens, outcome.completion_tokens) == ("served", 5, 7)


@pytest.mark.parametrize(("status", "result"), [(400, "refused"), (500, "failed")])
def test_an_observed_error_passes_as_it_came(status, result):
    played = DIALECTS["chat"].play([Head(status, []), b"no"], mode="observe")
    assert (played.head.status, played.body, played.outcome.result) == (status, b"no", result)


def test_observed_garbage_that_breaks_off_is_a_failure_with_a_verdict():
    outcome = DIALECTS["chat"].play([*DIALECTS["chat"].stream(GARBAGE["flood"])[:-3], DROPPED], mode="observe").outcome
    assert (outcome.result, outcome.verdict.code) == ("failed", "repetition_loop")
