"""A damaged model cache mends itself at the next start."""

import filecmp
import os
import shutil

import pytest
from huggingface_hub import constants

from garblegate.engines.models.openvino import openvino_folder
from garblegate.engines.models.store import as_gguf, locate
from garblegate.engines.reference import DEFAULT_REFERENCE, Reference


def halve(file):
    os.truncate(file, file.stat().st_size // 2)


def remove(file):
    file.resolve().unlink()


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GARBLEGATE_CACHE", str(tmp_path / "cache"))
    yield
    shutil.rmtree(tmp_path)  # pytest would keep hundreds of megabytes for each test


def test_the_reference_model_outlives_truncated_files():
    export = openvino_folder(DEFAULT_REFERENCE)
    halve(export / "openvino_model.bin")
    halve(as_gguf(locate(DEFAULT_REFERENCE)))
    assert Reference().load()
    assert openvino_folder(DEFAULT_REFERENCE) == export


@pytest.mark.parametrize(
    ("name", "damage"), [("model.safetensors", halve), ("config.json", halve), ("tokenizer.json", remove)]
)
def test_a_damaged_download_is_fetched_again(name, damage, tmp_path, monkeypatch):
    original = locate(DEFAULT_REFERENCE)
    repository = original.parent.parent
    shutil.copytree(repository, tmp_path / "hub" / repository.name, symlinks=True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    file = locate(DEFAULT_REFERENCE) / name
    assert file.resolve().is_relative_to(tmp_path.resolve())
    damage(file)
    assert filecmp.cmp(locate(DEFAULT_REFERENCE) / name, original / name, shallow=False)
