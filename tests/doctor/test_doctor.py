"""The doctor, on mock back ends with one fault each."""

import asyncio
import json
from pathlib import Path

import pytest

from garblegate.backends.fingerprint import PROMPTS, compare
from garblegate.cli.doctor import Wanted, run
from garblegate.doctor import causes, fingerprint_file
from garblegate.errors import SetupError
from garblegate.settings.schema import BackendSettings, Settings
from tests.support.models import KNOWING, Model
from tests.support.servers import free_port, mock


async def examine(capsys, url, against=None, save=None):
    settings = Settings(backends=[{"url": url}], detectors={"reference": False})
    against = against and BackendSettings(**{"url" if "://" in str(against) else "model": str(against)})
    await asyncio.to_thread(run, settings, Wanted(None, False, against, None, save), True)
    return json.loads(capsys.readouterr().out)


def causes_in(report):
    return [result["cause"] for result in report["results"] if result["cause"]]


async def test_a_refused_connection_and_a_flood_each_get_their_own_cause_alone(capsys):
    assert causes_in(await examine(capsys, f"http://127.0.0.1:{free_port()}")) == [causes.NOT_LISTENING]
    async with mock(Model(lambda asked: "." * 24 if "messages" in asked else KNOWING)) as url:
        assert causes_in(await examine(capsys, url)) == [causes.of_nonsense(is_flood=True)]


@pytest.mark.parametrize(("status", "cause"), [(401, causes.WANTS_A_KEY), (500, causes.RUNTIME_ERROR)])
async def test_so_does_an_error_status(capsys, status, cause):
    async with mock(model := Model()) as url:
        model.status = status
        assert causes_in(await examine(capsys, url)) == [cause]


@pytest.mark.parametrize(
    ("is_faulty", "found"),
    [
        (lambda asked: False, []),
        (lambda asked: "cache_salt" not in asked and asked["max_tokens"] == 1, [causes.PROMPT_CACHE]),
        (lambda asked: asked["max_tokens"] > 1, [causes.KERNELS]),
    ],
)
async def test_a_back_end_is_checked_against_itself(capsys, is_faulty, found):
    async with mock(model := Model(owner="vllm")) as url:
        model.shift = lambda asked: 0.5 * is_faulty(asked)
        assert causes_in(await examine(capsys, url)) == found


async def test_requests_that_disturb_each_other_are_found(capsys):
    class Crowded(Model):
        running = 0

        async def answer(self, request, asked):
            self.running += 1
            await asyncio.sleep(0.005)
            response = await super().answer(request, asked)
            self.running -= 1
            return response

    async with mock(model := Crowded(owner="vllm")) as url:
        model.shift = lambda asked: 0.5 * (model.running > 1)
        assert causes_in(await examine(capsys, url)) == [causes.BATCHING]


async def test_so_is_a_model_that_loses_its_way_in_a_long_prompt(capsys):
    class Forgetful(Model):
        async def answer(self, request, asked):
            return await super().answer(request, asked | {"logprobs": None})

    def say(asked):
        prompt = asked.get("prompt", "")
        if "list again" not in prompt or len(prompt) > 2000:
            return KNOWING
        return prompt.partition(prompt.split()[-1])[2].split()[0].strip(",.")

    async with mock(Forgetful(say)) as url:
        assert causes_in(await examine(capsys, url)) == [causes.LONG_PROMPTS]


async def test_a_saved_fingerprint_finds_a_later_change(capsys, tmp_path):
    async with mock(model := Model()) as url, mock(Model()) as trusted:
        assert (await examine(capsys, url, save=tmp_path / "f.json"))["healthy"]
        for shift in (0.03, 0.4):
            model.shift = lambda asked, shift=shift: shift
            for against in (tmp_path / "f.json", trusted):
                assert (await examine(capsys, url, against))["healthy"] == (shift < 0.1)


def test_a_file_of_version_1_is_read():
    saved = fingerprint_file.read(Path(__file__).parent / "fingerprint-1.json")
    assert saved.places[0].prompt == "The sky is very" and saved.places[0].logprobs["blue"] == -1.87


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"kind": "garblegate fingerprint", "version": 2}', "has version 2"), ("{", "not valid JSON"), ("[]", "not a")],
)
def test_any_other_file_is_named_and_never_overwritten(tmp_path, text, message):
    (path := tmp_path / "f.json").write_text(text)
    with pytest.raises(SetupError, match=message):
        fingerprint_file.read(path)
    with pytest.raises(SetupError, match="not overwritten"):
        fingerprint_file.check_writable(path)


def test_without_log_probabilities_greedy_tokens_are_compared():
    trusted = [{"a": -0.5, "b": -1.5}] * len(PROMPTS)
    same, other = [{"a": 0}] * len(PROMPTS), [{"a": 0}, {"b": 0}] * (len(PROMPTS) // 2)
    found = [compare(one, another) for one in (trusted, same) for another in (same, other)]
    assert [(one.method, one.is_damage) for one in found] == [
        ("margins", False),
        ("margins", True),
        ("tokens", False),
        ("tokens", True),
    ]


def test_a_back_end_that_gives_no_numbers_at_many_places_is_damaged():
    reading = {"a": -0.5, "b": -1.5}
    assert [compare([reading] * 16, [reading] * (16 - gaps) + [{}] * gaps).is_damage for gaps in (1, 8)] == [
        False,
        True,
    ]
