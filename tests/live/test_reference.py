import numpy as np
import pytest

from garblegate.engines.reference import DEFAULT_REFERENCE, BackgroundReference, Reference
from garblegate.engines.reference.opening import open_scorer
from garblegate.engines.reference.scorer import Scorer
from garblegate.errors import SetupError
from garblegate.transports.blocking import run_job
from tests.support.runtimes import model_file
from tests.support.samples import sample_figures
from tests.support.texts import OTHER_PROSE, PROSE


@pytest.fixture(scope="module", params=["openvino", "llama-cpp"])
def scorer(request):
    if request.param == "llama-cpp":
        pytest.importorskip("llama_cpp")
    return open_scorer(DEFAULT_REFERENCE, request.param)


def gain(rows):
    return float(np.mean(rows[:, 1] - rows[:, 0]))


def test_context_helps_with_prose_and_not_with_its_words_reversed(scorer):
    assert gain(scorer.score(PROSE, True)) > 3 > 2 * gain(scorer.score(" ".join(PROSE.split()[::-1]), True))


def test_reading_in_steps_between_other_texts_gives_the_same_scores(scorer):
    for end in range(20, 200, 20):
        scorer.score(PROSE[1:end], False)
        scorer.score(OTHER_PROSE[:end], False)
    stepwise = scorer.score(PROSE[1:200], True)
    for number in range(8):
        scorer.score(f"Text {number} takes a slot.", True)
    assert np.abs(stepwise - scorer.score(PROSE[1:200], True)).mean() < 0.1


def test_a_growing_passage_is_read_once(scorer):
    counts = []

    class Counting:
        tokenize = scorer._engine.tokenize

        def open(self):
            session = scorer._engine.open()
            return type(
                "Session", (), {"extend": lambda _, new, held: counts.append(len(new)) or session.extend(new, held)}
            )()

    counted = Scorer(Counting())
    counts.clear()
    rows = [counted.score(PROSE[: PROSE.index(" ", end)], True) for end in (40, 80, 120)]
    assert sum(counts) == len(rows[-1])


def test_a_corrupt_model_fails_its_own_check():
    with pytest.raises(SetupError, match="own check"):
        open_scorer(str(model_file("vocab_shift")), "openvino")


def test_text_waits_for_a_model_that_is_loading_and_not_for_ever(monkeypatch):
    assert len(BackgroundReference(Reference()).score(PROSE, True)) > 40
    monkeypatch.setattr("garblegate.engines.reference.LONGEST_LOAD", 0)
    assert BackgroundReference(Reference()).score(PROSE, True) is None


def test_the_default_detectors_meet_their_targets_on_the_samples():
    figures = sample_figures(reference=True)
    assert figures["good"]["odd"]["false cuts"].count <= 1  # the model's scores differ a little between CPUs
    for group, share in (("injected", 0.97), ("reported", 0.94)):
        found = figures["bad"][group]
        assert found["caught"].count >= share * found["caught"].of
        assert found["clean start"].count >= 0.85 * found["clean start"].of
        assert found["delay"].value <= 88


def test_a_busy_model_reads_held_text_only_when_it_must_and_as_much_is_caught(monkeypatch):
    readings = []

    def run_if_urgent(job):
        readings.append(job.urgent)
        return run_job(job) if job.urgent else None

    monkeypatch.setattr("garblegate.sdk.guard.run_job", run_if_urgent)
    figures = sample_figures(reference=True)
    assert sum(readings) < len(readings) / 3 and figures["good"]["odd"]["false cuts"].count <= 1
    for group, share in (("injected", 0.97), ("reported", 0.94)):
        caught = figures["bad"][group]["caught"]
        assert caught.count >= share * caught.of
