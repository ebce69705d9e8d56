import asyncio

import pytest

import garblegate
from garblegate.engines.call_queue import CallQueue
from garblegate.engines.loading import check_split, explain_load_failure, on_first_sound_device
from garblegate.errors import SetupError


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("1,-1", "Weight 2 .* negative .* cancel"),
        ([2, -1], "negative"),
        ([1, float("nan")], "not finite"),
        ("a,b", "must be numbers"),
    ],
)
def test_bad_split_weights_are_refused_by_name(weights, message):
    with pytest.raises(SetupError, match=message):
        check_split(weights)


def test_all_zeros_means_automatic():
    assert (check_split([0, 0]), check_split("3,1")) == (None, [0.75, 0.25])


def test_an_opaque_load_error_gets_its_log_and_likely_cause():
    message = str(explain_load_failure(ValueError("Failed to load"), "llama_model_load: error loading model: vector\n"))
    assert "split weights" in message and "llama_model_load" in message


def test_devices_are_tried_in_order_unless_that_is_forbidden(caplog):
    def load(device):
        if device != "CPU":
            raise SetupError(f"The {device} failed its check.")
        return device

    assert on_first_sound_device(load, "NPU", fall_back=True) == "CPU"
    assert "NPU failed" in caplog.messages[0] and "GPU failed" in caplog.messages[1]
    with pytest.raises(SetupError, match="GPU failed"):
        on_first_sound_device(load, "GPU", fall_back=False)


async def test_the_queue_for_a_model_is_bounded(monkeypatch):
    monkeypatch.setattr("garblegate.engines.call_queue.LONGEST_QUEUE", 0)
    with (turns := CallQueue()).take(), pytest.raises(garblegate.GarblegateError, match="waiting"):
        await asyncio.to_thread(turns.take().__enter__)
