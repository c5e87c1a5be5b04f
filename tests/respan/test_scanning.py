import json
import socket

import pytest

from behaviorkit.respan.detectors import Detectors
from tests.respan.samples import exchange, published_rows, say, write_lines, write_published

MIXED = "a1B2c3D4" * 4
PLANTED = {
    "email address": "ada.l@example.org",
    "phone number": "+44 20 7946 0958",
    "payment card number": "4111 1111 1111 1111",
    "IBAN": "GB82 WEST 1234 5698 7654 32",
    "US Social Security number": "536-90-4399",
    "AWS Access Key": "AKIA" + "Q7" * 8,
    "GitHub Token": "ghp_" + MIXED + "e5F6",
    "API token or key": "hf_" + MIXED,
    "Slack Token": "xoxb-" + "1234-5678-abcdef",
    "Private Key": "-----BEGIN RSA " + "PRIVATE KEY-----",
    "Secret Keyword": 'password = "' + 'hunter22"',
    "Amazon S3": "https://b.example/o?a=1&X-Amz-Signature=" + MIXED,
    "Azure": "https://b.example/o?sv=2024&sig=" + MIXED,
}


@pytest.fixture(scope="module")
def detectors():
    return Detectors()


@pytest.mark.parametrize(("kind", "value"), PLANTED.items())
def test_each_kind_is_found_plain_in_json_and_deep_in_a_long_text(detectors, kind, value):
    for text in (value, json.dumps({"note": f"see\n{value}\n"}), "word " * 598 + value + " word" * 600):
        assert kind in {name for _, name in detectors.kinds_in(text)}


def test_ordinary_text_is_not_flagged(detectors):
    text = (
        "APARTMENTS at 2024-05-20 15:00:00, order 4111111111111112, time 1715785200000, v1.2.3, 10.0.0.1, "
        f"id call_{MIXED}, a task-list-with-many-many-words-in-it-2024-2025, https://example.org/?q=1 +1 more"
    )
    assert not detectors.kinds_in(text)


def test_the_summary_counts_and_never_repeats_or_verifies(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *arguments: pytest.fail("the scan opened a connection"))
    rows = published_rows(traces=6)
    for row in rows[:3]:
        row["output"] = say("assistant", None, tool_calls=[{"arguments": json.dumps(list(PLANTED.values()))}])
    for row in rows[3:6]:
        row["input"] = [say("user", PLANTED["email address"])]
    tree = write_published(tmp_path / "tree", rows)
    ran = cli("respan", "scan", tree)
    written = (tree / "release_stats.json").read_text()
    stats = json.loads(written)
    assert (ran.code, stats["traces"], stats["rows"]) == (0, 6, 18)
    assert {name: found["traces"] for name, found in stats["scan"].items()} == {
        "personal_data": 2,
        "credentials": 1,
        "signed_urls": 1,
    }
    emails = stats["scan"]["personal_data"]["kinds"]["email address"]
    assert emails == {"traces": 2, "rows": 6, "first_task_ids": ["t0", "t1"]}
    assert not any(value[-8:] in written + ran.out + ran.err for value in PLANTED.values())
    assert json.loads(cli("respan", "scan", tree, "--json").out) == stats


def test_the_publishers_summary_is_not_written_over(cli, tmp_path):
    tree = write_published(tmp_path / "tree", published_rows(traces=3))
    (tree / "release_stats.json").write_text('{"rows": 9}')
    ran = cli("respan", "scan", tree)
    assert ran.code == 1 and "--out" in ran.err
    assert cli("respan", "scan", tree, "--out", tmp_path / "mine.json").code == 0
    assert json.loads((tmp_path / "mine.json").read_text())["rows"] == 9
    assert (tree / "release_stats.json").read_text() == '{"rows": 9}'


def test_traces_can_be_scanned_before_any_teacher_sees_them(cli, tmp_path):
    log = write_lines(tmp_path / "log.jsonl", [exchange(PLANTED["IBAN"], "Paid."), exchange("Hi", "Hello")])
    cli("respan", "import", log, "--out", tmp_path / "traces.jsonl", "--license", "MIT")
    stats = json.loads(cli("respan", "scan", tmp_path / "traces.jsonl", "--json").out)
    assert (stats["traces"], stats["scan"]["personal_data"]["traces"]) == (2, 1)
    assert not (tmp_path / "release_stats.json").exists()
