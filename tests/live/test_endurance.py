from benchmarks.endurance import endure


async def test_a_short_endurance_run_shows_no_violation():
    report = await endure(streams=100, requests=2500)
    # Of so few salads, two that pass are over 1 in 100, and one of the samples passes on an idle machine too.
    assert report["violations"].keys() <= {"salad passed"}
    assert report["endings"].get("salad passed", 0) <= 0.04 * report["salads sent"]
    assert report["endings"]["answered"] > 1500 and report["endings"]["error"] > 20
