from benchmarks.endurance import endure


async def test_a_short_endurance_run_shows_no_violation():
    report = await endure(streams=100, requests=2500)
    assert not report["violations"]
    assert report["endings"]["answered"] > 1500 and report["endings"]["error"] > 20
