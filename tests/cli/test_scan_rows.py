import csv
import io
import json

import pytest

from tests.support.cli import garblegate
from tests.support.texts import CHINESE, FLOOD, OTHER_PROSE, PROSE

TEXTS = [PROSE, FLOOD, f'He said, "yes".\n{OTHER_PROSE}', "", CHINESE]
GOOD = [0, 2, 4]


def scan(path, *options):
    return garblegate("scan", path, "--no-reference", *options)


def verdicts(result):
    return [json.loads(line)["code"] for line in result.stdout.splitlines()]


def csv_line(*cells, delimiter=","):
    csv.writer(line := io.StringIO(), delimiter=delimiter).writerow(cells)
    return line.getvalue()


@pytest.mark.parametrize(
    ("name", "opening", "rows", "separator", "closing"),
    [
        ("a.jsonl", "", [f'{{"n": 1.50,  "output": {json.dumps(text)}}}\r\n' for text in TEXTS], "", ""),
        ("a.json", "[", ["\n " + json.dumps({"output": text}, ensure_ascii=False) for text in TEXTS], ",", "\n]\n"),
        ("a.csv", "n,output\r\n", [csv_line(1, text) for text in TEXTS], "", ""),
        ("a.csv", "\ufeffMy run\r\n\r\nn; Output\r\n", [csv_line(1, text, delimiter=";") for text in TEXTS], "", ""),
    ],
    ids=["lines", "array", "csv", "spreadsheet"],
)
def test_each_row_gets_a_verdict_and_the_good_ones_are_kept_unchanged(
    tmp_path, name, opening, rows, separator, closing
):
    (path := tmp_path / name).write_bytes((opening + separator.join(rows) + closing).encode())
    result = scan(path, "--field", "output", "--keep", tmp_path / "kept", "--json")
    assert (result.returncode, verdicts(result)) == (1, ["", "repetition_loop", "", "empty_output", ""])
    assert (tmp_path / "kept").read_bytes() == (opening + separator.join(rows[n] for n in GOOD) + closing).encode()


def test_batch_output_and_chats_need_no_field(tmp_path):
    def batch(text, finish="stop"):
        body = {"choices": [{"message": {"content": text}, "finish_reason": finish}]}
        return {"custom_id": "a", "response": {"status_code": 200, "body": body}, "error": None}

    def chat(prompt, *answers):
        turns = [({"role": "user", "content": prompt}, {"role": "assistant", "content": text}) for text in answers]
        return {"messages": [message for turn in turns for message in turn]}

    stopped = PROSE + "\n" + "-" * 120
    rows = [batch(stopped), batch(stopped, "length"), {"custom_id": "b", "response": None, "error": {"code": "a"}}]
    rows += [chat("Why?", FLOOD, PROSE), chat("Write the word hello 100 times.", "hello " * 100)]
    (path := tmp_path / "results.jsonl").write_text("\n".join(map(json.dumps, rows)) + '\n{"half')
    assert verdicts(scan(path, "--json")) == ["", "repetition_loop", "no_answer", "repetition_loop", "", "invalid_row"]


def test_many_rows_on_two_cores_stay_in_order(tmp_path):
    lines = [json.dumps({"n": n, "a": {"b": [FLOOD if n % 7 == 0 else PROSE]}}) + "\n" for n in range(600)]
    (path := tmp_path / "a.jsonl").write_text("".join(lines))
    result = scan(path, "--field", "a.b.0", "--jobs", 2, "--keep", tmp_path / "kept")
    assert "Good: 514. Bad: 86." in result.stdout and "86  repetition_loop" in result.stdout
    assert (tmp_path / "kept").read_text() == "".join(line for n, line in enumerate(lines) if n % 7)


def test_the_input_is_never_overwritten_and_a_wrong_field_is_named(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(text := json.dumps({"answer": PROSE}))
    (tmp_path / "link").symlink_to(path)
    same, wrong = scan(path, "--field", "answer", "--keep", tmp_path / "link"), scan(path, "--field", "output")
    assert (same.returncode, wrong.returncode, path.read_text()) == (2, 2, text) and "'answer'" in wrong.stderr
    assert scan(path, "--field", "answer").returncode == scan(path, "--text").returncode == 0


def test_the_version_is_printed():
    assert garblegate("--version").stdout.startswith("garblegate 0.")
