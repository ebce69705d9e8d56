import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from garblegate import GarbledOutput, Guard
from garblegate.detectors import Finding, Job
from garblegate.judge.text import LONGEST_HOLD
from tests.support.judging import detector, run
from tests.support.texts import CHINESE, FLOOD, GARBAGE, HEALTHY, PROSE, pieces


@pytest.mark.parametrize("text", HEALTHY.values(), ids=HEALTHY)
def test_healthy_text_passes_unchanged(text):
    assert run(pieces(text)) == (text, None)


@pytest.mark.parametrize("text", GARBAGE.values(), ids=GARBAGE)
def test_garbage_is_cut_with_nothing_shown(text):
    shown, cut = run(pieces(text))
    assert (shown, cut.type) == ("", "garbled_output")


def test_a_cut_says_what_and_where():
    shown, cut = run(pieces(PROSE + "@" * 500))
    assert (cut.code, cut.detector, cut.onset) == ("repetition_loop", "loop", len(PROSE) + 1)
    assert PROSE.startswith(shown[: len(PROSE)])
    assert pickle.loads(pickle.dumps(cut)).as_json() == cut.as_json()


def test_a_guard_that_has_cut_releases_nothing_more():
    guard = Guard(reference=False)
    for text in (FLOOD, "a", PROSE):
        with pytest.raises(GarbledOutput):
            guard.feed(text)


@given(st.sampled_from([PROSE, CHINESE + PROSE, PROSE + FLOOD, CHINESE + "好" * 300]), st.integers(1, 200))
def test_the_verdict_does_not_depend_on_the_chunks(text, size):
    (_, expected), (shown, cut) = run(text), run(pieces(text, size))
    assert (cut and cut.as_json()) == (expected and expected.as_json())
    assert text.startswith(shown) and (cut or shown == text)


def test_held_text_is_released_when_the_suspicion_passes():
    guard = Guard(detectors=[detector(lambda text: Finding("odd", "is odd", 0, 0.9) if text.end < 100 else None)])
    assert guard.feed(PROSE[:96]) == ""
    assert guard.feed(PROSE[96:128]) == PROSE[:128]


def test_a_hold_is_bounded():
    guard, text = Guard(detectors=[detector(lambda text: Finding("odd", "is odd", 0, 0.9))]), "x" * 4096
    assert len(guard.feed(text)) == len(text) - LONGEST_HOLD
    assert len(guard.finish()) == LONGEST_HOLD


def test_evidence_adds_up_across_detectors():
    doubtful = detector(lambda text: Finding("odd", "is odd", 0, 0.8))
    assert run([PROSE], detectors=[doubtful])[1] is None
    assert run([PROSE], detectors=[doubtful, doubtful])[1].code == "odd"


def test_a_job_is_waited_for():
    slow = detector(lambda text: Job(lambda: 7, lambda result: Finding("slow", "is slow", result)))
    assert run([PROSE], detectors=[slow])[1].onset == 7


@pytest.mark.parametrize("faulty", [detector(lambda text: 1 / 0), detector(lambda text: "junk"), lambda context: 1 / 0])
def test_a_faulty_detector_is_logged_once_and_costs_no_answer(faulty, caplog):
    assert run(pieces(PROSE), detectors=[faulty]) == (PROSE, None)
    assert len(caplog.records) == 1
