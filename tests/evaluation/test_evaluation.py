import json

import pytest

from garblegate import Guard
from garblegate.errors import SetupError
from garblegate.evaluation.figures import middle, rate
from garblegate.evaluation.replay import replay
from garblegate.evaluation.rows import Row, read_rows
from tests.support.cli import garblegate
from tests.support.samples import sample_figures
from tests.support.texts import FLOOD, PROSE

ROWS = [{"text": PROSE}, {"text": FLOOD, "kind": "flood", "onset": 0}, {"id": 7, "text": PROSE, "onset": 9}]


def test_the_fast_detectors_meet_their_targets_on_the_samples():
    figures = sample_figures(reference=False)
    assert figures["good"]["odd"]["false cuts"].count == 0
    for group, share in (("injected", 0.93), ("reported", 0.82)):
        caught = figures["bad"][group]["caught"]
        assert caught.count >= share * caught.of


def test_intervals_are_the_textbook_ones():
    found = rate([True] * 5 + [False] * 15)
    assert (round(found.low, 3), round(found.high, 3)) == (0.087, 0.491)
    assert str(middle(range(1, 101))) == "50 (40 to 61)"


def test_a_cut_before_the_onset_is_no_catch():
    row = Row(id="early", text=FLOOD + PROSE, onset=len(FLOOD))
    assert replay(row, Guard(reference=False)).wrong


def test_a_finish_may_be_typed_in_any_case():
    assert Row(id="typed", text="", finish=" Length").finish == "length"


def test_eval_reports_figures_and_misses(tmp_path):
    file = tmp_path / "saved on windows.jsonl"
    file.write_bytes("\r\n\r\n".join(map(json.dumps, ROWS)).encode("utf-8-sig"))
    report = json.loads(garblegate("eval", file, "--no-reference", "--json", "--jobs", 2).stdout)
    assert report["good"]["healthy"]["false cuts"]["count"] == 0
    assert (report["bad"]["garbage"]["caught"]["count"], report["bad"]["garbage"]["rows"]) == (1, 2)
    assert [miss["id"] for miss in report["misses"]] == ["7"]
    assert "7: garbage not caught" in garblegate("eval", file, "--no-reference").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"{", "2: each line must be one JSON object"),
        (b'{"prompt": "Hi"}', "2: text: Field required"),
        (b'{"text": "a", "kind": "loop"}', "needs an onset"),
        (b'{"text": "a", "finish": "length."}', "finish: Input should be 'stop', 'length'"),
        (b'{"text": "a", "onset": 5}', "past the end"),
        (b'{"text": "caf\xe9"}', "not in UTF-8"),
    ],
)
def test_a_bad_row_is_named(tmp_path, line, message):
    (file := tmp_path / "rows.jsonl").write_bytes(b'{"text": "fine"}\n' + line)
    with pytest.raises(SetupError, match=message):
        list(read_rows(file))


def test_scan_shows_where_a_text_goes_bad():
    result = garblegate("scan", "-", "--no-reference", input=PROSE + "\n\x1b[2J" + "thon" * 200)
    assert result.returncode == 1 and "Garbage from line" in result.stdout and "\x1b" not in result.stdout
    assert garblegate("scan", "-", "--no-reference", input=PROSE).returncode == 0
