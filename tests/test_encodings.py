"""Every command that reads people's text refuses what is not Unicode, and takes --encoding."""

import json

import pytest

import behaviorbench
from tests.trees import put, rows

CITY = "Łódź"


def saved(folder, name, text):
    return put(folder, {name: text.encode("cp1250")}) / name


def both_ways(cli, *arguments):
    """Without the option the command stops and names it. With it, the command is left to finish its work."""
    refused = cli(*arguments)
    assert refused.code == 1 and "--encoding" in refused.out + refused.err
    named = cli(*arguments, "--encoding", "cp1250")
    assert named.code == 0 and "1252" not in named.out + named.err
    return named


def test_build(cli, tmp_path):
    header = "wallet,market_id,question,outcome,side,shares,usdc,block_number\n"
    fills = saved(tmp_path, "fills.csv", f"{header}0x{'1' * 40},1,Rain in {CITY}?,Yes,buy,2,1,5\n")
    both_ways(cli, "build", fills, "--out", tmp_path / "tree", "--tables-only")
    assert rows(tmp_path / "tree", "trade-source")[0]["question"] == f"Rain in {CITY}?"


@pytest.mark.parametrize("command", [("describe",), ("release", "--source")])
def test_a_dataset(cli, tmp_path, command):
    both_ways(cli, *command, saved(tmp_path / "source", "a.csv", f"city\n{CITY}\n").parent, "--out", tmp_path / "out")
    assert behaviorbench.load("default", "train", tmp_path / "out")[0] == {"city": CITY}
    assert behaviorbench.check(tmp_path / "out")["ok"]


@pytest.mark.parametrize("page", ["README.md", "LICENSE", "docs/notes.md"])
def test_a_page(cli, tmp_path, page):
    saved(put(tmp_path / "source", {"a.csv": "a\n1\n"}), page, CITY)
    both_ways(cli, "release", "--source", tmp_path / "source", "--out", tmp_path / "out")


def test_a_release_that_records_no_encoding_had_assumed_windows_1252(tmp_path):
    behaviorbench.describe(put(tmp_path / "source", {"a.csv": b"city\nK\xf6ln\n"}), tmp_path / "out", encoding="cp1252")
    record = json.loads((path := tmp_path / "out/metadata/staged.json").read_text())
    del record["encoding"]
    path.write_text(json.dumps(record))
    assert behaviorbench.check(tmp_path / "out")["ok"]


def test_check(cli, tmp_path):
    both_ways(cli, "check", saved(tmp_path, "a.csv", f"city\n{CITY}\n").parent)


def test_score(cli, tmp_path, simulated_tree):
    row = behaviorbench.load("belief-direct", "test", simulated_tree)[0]
    answers = saved(tmp_path, "a.csv", f"sample_id,choice,note\n{row['sample_id']},yes,{CITY}\n")
    both_ways(cli, "score", "belief-direct", answers, "--data", simulated_tree)


def test_respan_import_and_label(cli, tmp_path):
    messages = [{"role": "user", "content": CITY}, {"role": "assistant", "content": "Yes."}]
    log = saved(tmp_path, "log.jsonl", json.dumps({"messages": messages}, ensure_ascii=False))
    both_ways(cli, "respan", "import", log, "--out", traces := tmp_path / "traces.jsonl", "--license", "MIT")
    behaviors = saved(tmp_path, "b.csv", f"definition,rule\nIt is from {CITY}.,language = en\n")
    both_ways(cli, "respan", "label", traces, "--behaviors", behaviors, "--out", tmp_path / "tree")
    [row] = rows(tmp_path / "tree", "respan")
    assert (row["input"][0]["content"], row["behavior_definition"]) == (CITY, f"It is from {CITY}.")


def test_a_name_that_is_no_encoding(cli, tmp_path):
    ran = cli("check", put(tmp_path, {"a.csv": "a\n1\n"}), "--encoding", "central")
    assert ran.code == 1 and '"central" is not an encoding' in ran.err
