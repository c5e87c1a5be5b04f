"""What a release wrote still opens. Each NAME.tar.xz here was written by the commit NAME."""

import json
import tarfile
from fnmatch import fnmatchcase
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from datasets import load_dataset

import behaviorbench
from tests.chat_server import chat_server
from tests.released.outputs import COMMANDS, departures, printed
from tests.released.records import REPLY

HERE = Path(__file__).parent
RELEASES = ["41fb108", "8b6d2ae", "ab34e75"]
WITH_OUTPUTS = RELEASES[1:]
"""The first release pinned no outputs, and could not run a function."""
CORRECTED = {
    ("*", "*.low"): "Intervals now allow for few wallets.",
    ("*", "*.high"): "Likewise.",
    ("*", "*notes.item*"): "So no note says that they are too narrow.",
    ("*", "version"): "The package has a new version.",
    ("respan scan *", "generator"): "Likewise.",
    ("* theirs*", "*findings.column-index *"): "An index that does not count the rows is kept.",
    ("neurips check respan", "steps.*.status"): "Its licence is a bare name, which Croissant does not allow.",
    ("describe tree", "removed.eval.yaml"): "It names no evaluation_framework, so it is no longer written.",
    ("describe tree", "written.docs/schema_*"): "They credited the publishers with two columns of ours.",
    ("describe theirs*", "written.eval.yaml"): "Likewise.",
    ("release --source theirs*", "files"): "Likewise.",
    ("* theirs*", "*findings.published-column benchmark/Belief/*"): "No publisher states a target for Belief.",
    ("* theirs*", "*warnings"): "Likewise.",
    ("* theirs*", "*findings.value-changed *"): "A word that becomes null is a finding.",
    ("describe theirs*", "warnings.item*"): "Likewise.",
    ("* theirs*", "*findings.value-not-allowed *"): "Their column `side` is not known to be ours.",
    ("* theirs*", "*skipped.*"): "Only a check that needs a role is skipped for the lack of it.",
}
"""Pinned values that were wrong, as {(a command's pattern, a key's pattern): what is right}."""


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def records(release, tmp_path, monkeypatch):
    with tarfile.open(HERE / f"{release}.tar.xz") as packed:
        packed.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("folder", ["tree", "staged", "respan"])
def test_a_tree_opens_whole_and_passes(records, cli, folder):
    files = json.loads(Path(folder, "metadata/manifest.json").read_text())["files"]
    tables = {path: about for path, about in files.items() if path.endswith(".parquet")}
    assert tables
    for path, about in tables.items():
        loaded = behaviorbench.load(about["config"], about["split"], folder)
        assert loaded.to_list() == pq.read_table(Path(folder, path)).to_pylist()
    assert cli("check", folder).code == 0


@pytest.mark.parametrize("folder", ["tree", "staged"])
def test_a_tree_is_released_again_into_its_earlier_output(records, cli, request, folder):
    if folder == "staged":  # it has the tables of "tree"
        request.getfixturevalue("without_reading_back")
    out = "staged" if folder == "tree" else "again"
    expected = pq.read_table("tree/benchmark/Belief/direct/test.parquet").to_pylist()
    ran = cli("release", "--source", folder, "--out", out, "--repo", "lab/bench")
    assert ran.code == 0, ran.out + ran.err
    assert load_dataset(out, "belief-direct", split="test").to_list() == expected


def test_a_run_scores_as_it_did(records):
    for file, metrics in json.loads(Path("scores.json").read_text()).items():
        config = json.loads(Path(file).read_text().partition("\n")[0])["behaviorbench"]["config"]
        now = behaviorbench.score(config, file, data="tree")["metrics"]
        assert {name: now[name]["value"] for name in metrics} == {name: one["value"] for name, one in metrics.items()}


def test_a_half_finished_run_resumes_without_paying_twice(records):
    done, rows = (Path(name).read_text().count("\n") - 1 for name in ("half.jsonl", "whole.jsonl"))
    assert 0 < done < rows
    with chat_server(lambda request: REPLY) as server:
        behaviorbench.run("belief-direct", "scripted", "half.jsonl", data="tree", split="all", base_url=server.url)
    assert len(server.requests) == rows - done
    half, whole = (behaviorbench.score("belief-direct", name, data="tree") for name in ("half.jsonl", "whole.jsonl"))
    assert half["metrics"] == whole["metrics"]


def test_a_file_of_traces_is_labelled_again(records, cli):
    before = pq.read_table("respan/core.parquet")
    assert cli("respan", "label", "traces.jsonl", "--behaviors", "behaviors.jsonl", "--out", "respan").code == 0
    assert pq.read_table("respan/core.parquet") == before


@pytest.mark.parametrize("release", WITH_OUTPUTS)
def test_a_functions_run_resumes(records, cli):
    whole = Path("function.jsonl").read_text()
    Path("function.jsonl").write_text(whole[: whole.rindex("response")])
    ran = cli(
        "run",
        "belief-direct",
        "--data",
        "tree",
        "--predictor",
        "habit.py:predict",
        "--out",
        "function.jsonl",
        "--resume",
    )
    assert (ran.code, ran.err.count("warning")) == (0, 0), ran.err
    replies = [json.loads(line) for line in Path("function.jsonl").read_text().splitlines()[1:]]
    assert replies == [json.loads(line) for line in whole.splitlines()[1:]]


@pytest.mark.parametrize("release", WITH_OUTPUTS)
@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_prints_what_it_did(records, command):
    was = json.loads(Path("outputs.json").read_text())[command]
    corrected = [key for pattern, key in CORRECTED if fnmatchcase(command, pattern)]
    found = departures(was, printed(command))
    assert [path for path in found if not any(fnmatchcase(path, key) for key in corrected)] == []


def test_a_lost_key_another_type_and_another_finding_are_departures():
    was = {"rows": 3, "mean": 0.5, "gone": None, "findings": [{"code": "a", "file": "f", "message": "Old."}]}
    findings = [{"code": "b", "file": "f"}, {"code": "a", "file": "f", "message": "New."}]
    now = {"rows": 3.0, "mean": 0.6, "new": 1, "findings": findings}
    assert list(departures(was, now)) == ["rows", "mean", "gone", "findings.b f"]
