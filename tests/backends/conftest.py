import pytest

from garblegate.backends import backend, drift, health


@pytest.fixture(autouse=True)
def quick_health(monkeypatch):
    monkeypatch.setattr(health, "CHECK_DELAY", 0)
    monkeypatch.setattr(health, "FIRST_BACK_OFF", 0.1)
    monkeypatch.setattr(backend, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(drift, "REST_SECONDS", 0)
    monkeypatch.setattr(drift, "RETRY_SECONDS", 0)
