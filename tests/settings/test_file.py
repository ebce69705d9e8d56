import pytest

from garblegate.errors import SetupError
from garblegate.settings.assembly import assemble
from garblegate.settings.file import load_settings

FILE = """
[server]
port = 9000

[[backends]]
name = "gpu"
url = "http://127.0.0.1:8080/v1"
api_key = "${KEY}"

[[backends]]
url = "http://user:secret@127.0.0.1:11434"
models = { "*" = "qwen3:8b" }

[detectors]
reference = false
"""


def load(tmp_path, text, encoding="utf-8", **overrides):
    (path := tmp_path / "garblegate.toml").write_bytes(text.encode(encoding))
    return assemble(load_settings(path, overrides))


@pytest.mark.parametrize(
    ("text", "encoding"), [(FILE, "utf-8"), (FILE.replace("\n", "\r\n"), "utf-8-sig")], ids=["plain", "windows"]
)
def test_a_file_is_read_and_options_win(tmp_path, monkeypatch, text, encoding):
    monkeypatch.setenv("KEY", "secret")
    assembly = load(tmp_path, text, encoding, **{"server.port": 1, "server.host": None})
    gpu, other = assembly.backends
    assert (assembly.settings.server.port, gpu.credentials, other.name) == (1, "Bearer secret", "127.0.0.1:11434")
    assert other.model_for("any") == "qwen3:8b" and other.credentials.startswith("Basic ")
    assert "secret" not in repr(assembly.backends)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[server]\nprot = 1", "server.prot is not a setting. The nearest is port"),
        ("[models.m]\nhealng = false", "models.m.healng is not a setting. The nearest is healing"),
        ("[models.llama3.2]\nhealing = false", r'needs quotes, as in \[models."llama3.2"\]'),
        ("[[models]]\nhealing = false", "each model needs a heading"),
        ("healing = false", r"belongs in \[policy\]"),
        ("[polcy]", "The nearest is policy"),
        ("port = 1", r"belongs in \[server\]"),
        ("[policy]\nmode = 'observ'", "The nearest is observe"),
        ("[policy]\nrepairs = ['cache', 'relaod']", "policy.repairs.2 must be .* The nearest is reload"),
        ("[policy]\nstall = -1", "policy.stall: Input should be greater than 0"),
        ("[backends]\nurl = 'http://a'", "double brackets"),
        ("[[backends]]\nurll = 'http://a'", "backends.1.urll is not a setting. The nearest is url"),
        ("[[backends]]\nname = 'a'", "give either a url"),
        ("[[backends]]\nurl = '${NOT_SET_ANYWHERE}'", "not set in the environment"),
        ('[[backends]]\nmodel = "C:\\new.gguf"', "single quotes"),
        ("[detectors]\ndisable = ['lop']", "The nearest is loop"),
        ("[server]\nhost = “x”", "not valid TOML.*line 2"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(SetupError, match=message):
        load(tmp_path, text)


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(SetupError, match="not in UTF-8"):
        load(tmp_path, FILE, "utf-16")
