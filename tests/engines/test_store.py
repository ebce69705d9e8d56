import pytest

from garblegate.engines.models.store import cached

WEIGHTS = b"weights" * 100
DAMAGE = {
    "truncated": lambda file: file.write_bytes(WEIGHTS[:50]),
    "emptied": lambda file: file.write_bytes(b""),
    "zeroed": lambda file: file.write_bytes(bytes(len(WEIGHTS))),
    "missing": lambda file: file.unlink(),
}


class Conversion:
    def __init__(self, source):
        self.source, self.builds = source, 0

    def __call__(self):
        return cached(self.source, "test", self.build) / "model.bin"

    def build(self, folder):
        self.builds += 1
        (folder / "model.bin").write_bytes(WEIGHTS)


@pytest.fixture
def convert(tmp_path, monkeypatch):
    monkeypatch.setenv("GARBLEGATE_CACHE", str(tmp_path / "cache"))
    (source := tmp_path / "source").write_text("source")
    return Conversion(source)


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_conversion_is_built_again_once(convert, damage, has_checksums):
    file = convert()
    DAMAGE[damage](file)
    if not has_checksums:
        (file.parent / "checksums.json").unlink(missing_ok=True)
    assert convert().read_bytes() == convert().read_bytes() == WEIGHTS
    assert convert.builds == 2


def test_damaged_checksums_are_made_again(convert):
    (convert().parent / "checksums.json").write_text("")
    assert convert().read_bytes() == convert().read_bytes() == WEIGHTS
    assert convert.builds == 2
