import multiprocessing

from garblegate.guard.backend import Backend
from garblegate.sdk.fleet import Fleet


def test_a_forked_child_does_not_wait_for_its_parents_check():
    fleet = Fleet({"reference": False, "fallbacks": ["http://127.0.0.1:1"]})
    backends = fleet.policy(Backend("first"), waits_for_model=False).backends
    healths = [backend.health_of("model") for backend in backends]
    for health in healths:
        health.examining = True

    def in_the_child():
        assert not any(health.examining for health in healths)

    child = multiprocessing.get_context("fork").Process(target=in_the_child, daemon=True)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    assert all(health.examining for health in healths)
