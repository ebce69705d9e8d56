import multiprocessing

from garblegate.backends.backend import Backend


def test_a_forked_child_does_not_wait_for_its_parents_check():
    backends = [Backend("first"), Backend("second")]
    healths = [backend.health_of("model") for backend in backends]
    for health in healths:
        health.is_being_checked = True

    def in_the_child():
        assert not any(health.is_being_checked for health in healths)

    child = multiprocessing.get_context("fork").Process(target=in_the_child, daemon=True)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    assert all(health.is_being_checked for health in healths)
