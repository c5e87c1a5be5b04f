"""A second release, from the first push to loading both revisions, against the stand-in Hub."""

import json
import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from datasets import load_dataset

import behaviorbench as api
from behaviorkit.dataset import versions
from tests.histories import write
from tests.release.test_diff import NONE, birds, dataset
from tests.trees import put

REPO = "tester/second"


def mend_beliefs(tree):
    """Give three test stances another choice, in every table that holds them."""
    rows = [
        row
        for row in pq.read_table(tree / "dataset/Belief/splits/test.parquet").to_pylist()
        if row["label_choice"] == "yes"
    ]
    mended = {(row["wallet"], row["market_id"]) for row in rows[:3]}
    for path in (tree / "dataset/Belief/source/data.parquet", *tree.glob("*/Belief/*/test.parquet")):
        table = pq.read_table(path)
        rows = table.to_pylist()
        for row in rows:
            if (row["wallet"], row["market_id"]) in mended:
                row |= {name: "no" for name in ("choice", "label_choice") if name in row}
                row.get("target", {})["choice"] = "no"
        pq.write_table(pa.Table.from_pylist(rows, table.schema), path)
    api.describe(tree)
    names = ("splits", "direct")
    return {(f"belief-{name}", "test"): NONE | {"changed": 3} for name in names} | {
        ("belief-source", "train"): NONE | {"changed": 3}
    }


def mend_answers(tree):
    changed = {}
    for path in tree.rglob("test*.jsonl"):
        rows = list(map(json.loads, path.read_text().splitlines()))
        write(
            path, [row | {"answer": row["answer"] + "0"} if at in (3, 50, 99) else row for at, row in enumerate(rows)]
        )
        changed[path.name] = NONE | {"added": 3, "removed": 3}
    return changed


@pytest.fixture(params=["behaviorbench", "gsm8k"])
def source(request, tmp_path):
    tree = tmp_path / "source"
    if request.param == "gsm8k":
        return shutil.copytree(request.getfixturevalue("real_data") / "other/gsm8k", tree), mend_answers
    shutil.copytree(request.getfixturevalue("simulated_tree"), tree, ignore=shutil.ignore_patterns("*.jsonl.gz"))
    # It is staged five times. One interface shows what all do, and one Trade config what an unchanged one does.
    for folder in (*tree.glob("benchmark/*/*"), tree / "dataset/Trade", tree / "dataset/Belief/support_set"):
        if folder.name != "direct":
            shutil.rmtree(folder)
    for path in tree.rglob("validation.parquet"):
        path.unlink()
    shutil.rmtree(tree / "metadata")  # its records list those tables
    put(tree, {"metadata/dataset.yaml": "waive: [{code: split-missing, reason: It is cut down.}]"})
    api.describe(tree)
    return tree, mend_beliefs


@pytest.mark.usefixtures("without_reading_back")
def test_a_second_release(source, hub, cli, tmp_path):
    tree, mend = source
    hub.login()

    def push(version, *options):
        where = ("--source", tree, "--out", tmp_path / "staged", "--repo", REPO)
        return cli("release", *where, "--version", version, "--push", "--yes", *options)

    assert (first := push("1.0.0")).code == 0, first.out + first.err
    if mend is mend_beliefs:
        api.run("belief-direct", "baseline:last", tmp_path / "run.jsonl", data=REPO)
    expected = mend(tree)

    def changes(result):
        found = {(name, split): rows for name, splits in result["configs"].items() for split, rows in splits.items()}
        return {place: rows for place, rows in found.items() if rows != NONE}

    result = api.diff(f"{REPO}@v1.0.0", tree)
    assert list(changes(result).values()) == list(expected.values()) and not result["comparable"]
    assert mend is mend_answers or changes(result) == expected

    lower = push("0.9.0", "--allow-new-data")
    assert lower.code == 1 and "0.9.0 is lower than 1.0.0" in lower.err
    minor = push("1.1.0")
    assert minor.code == 1 and "--allow-new-data" in minor.err and "Pass --version 2.0.0" in minor.err
    second = push("2.0.0", "--allow-new-data")
    assert second.code == 0 and "not comparable" in second.out and "new major" not in second.err
    changelog = (tmp_path / "staged/CHANGELOG.md").read_text()
    assert "## 2.0.0" in changelog and "3 rows" in changelog and not (tree / "CHANGELOG.md").exists()
    assert "already held" in push("2.0.0").out

    config = next(name for name, split in changes(result) if split == "test")
    old, new = (load_dataset(REPO, config, split="test", revision=tag).to_list() for tag in ("v1.0.0", "v2.0.0"))
    assert sum(one != other for one, other in zip(old, new, strict=True)) == 3
    hub.requests.clear()
    between = api.diff(f"{REPO}@v1.0.0", f"{REPO}@v2.0.0")
    assert changes(between) == changes(result) and between["new"]["version"] == "2.0.0"
    downloaded = {one.file for one in hub.requests if one.file and one.sent and "Range" not in one.headers}
    assert {path for path in downloaded if path.endswith((".parquet", ".jsonl"))} <= {*between["files"]["changed"]}

    if mend is mend_beliefs:
        there = api.score("belief-direct", tmp_path / "run.jsonl")
        revision = f"{REPO}@{between['old']['commit']}"
        ran = cli("score", "belief-direct", tmp_path / "run.jsonl", "--data", REPO)
        assert ran.code == 1 and "(version 1.0.0)" in ran.err and f"--data {revision}" in ran.err
        assert api.score("belief-direct", tmp_path / "run.jsonl", data=revision) == there
        resumed = cli(
            "run", "trade-direct", "--model", "baseline:last", "--data", revision, "--out", tmp_path / "t.jsonl"
        )
        assert resumed.code == 0
        assert any(revision in note for note in api.score("trade-direct", tmp_path / "t.jsonl", data=REPO)["notes"])


@pytest.mark.usefixtures("without_reading_back")
def test_the_version_is_set_everywhere_and_earlier_drafts_are_kept(tmp_path):
    tree = dataset(tmp_path / "source", {"train": birds(5), "test": birds(5, 100)})
    (tree / "README.md").write_text("---\nlicense: mit\nversion: 1.0.0\n---\n@misc{birds, version = {1.0.0}}\n")
    (tree / "CITATION.cff").write_text("cff-version: 1.2.0\ntitle: Birds # ours\nversion: 1.0.0\n")
    (tree / "CHANGELOG.md").write_text("# Changes\n\n## Unreleased\n\nSoon.\n\n## [1.0.0] - 2026-01-01\n\nFirst.\n")
    (tree / "metadata/release.yaml").write_text("version: 1.0.0\n")
    api.release(tree, tmp_path / "1", "tester/birds")
    write(tree / "train.jsonl", [row | {"<b>|x": 1} for row in birds(6)])
    write(tree / "test.jsonl", [row | {"<b>|x": 1} for row in birds(5, 100)])
    result = api.release(tree, tmp_path / "2", "tester/birds", version="1.1.0", since=tmp_path / "1")
    assert "cannot tell" in result["diff"]["verdict"] and "Pass --version 2.0.0" in result["warnings"][0]
    write(tree / "train.jsonl", [row | {"<b>|x": 1, "label": "coot"} for row in birds(6)])
    result = api.release(tree, tmp_path / "3", "tester/birds", version="v1.10.0", since=tmp_path / "2")
    assert result["tag"] == "v1.10.0" and result["warnings"][0].startswith("Labels changed since 1.1.0")

    texts = {
        path.name: path.read_text()
        for path in (tmp_path / "3").rglob("*")
        if path.is_file() and path.suffix != ".parquet"
    }
    assert [name for name, text in texts.items() if "1.0.0" in text] == ["CHANGELOG.md"]
    assert yaml.safe_load(texts["CITATION.cff"]) == {"cff-version": "1.2.0", "title": "Birds", "version": "1.10.0"}
    assert "/resolve/v1.10.0/" in texts["croissant.json"] and "{1.10.0}" in texts["README.md"]
    headings = [line for line in texts["CHANGELOG.md"].splitlines() if line.startswith("## ")]
    assert headings == ["## Unreleased", "## 1.10.0", "## 1.1.0", "## [1.0.0] - 2026-01-01"]
    assert "<b>" not in texts["CHANGELOG.md"] and "1.0.0" in (tree / "CITATION.cff").read_text()
    for version, words in (("1.9.0", "lower than 1.10.0"), ("two", "MAJOR.MINOR.PATCH")):
        with pytest.raises(api.BehaviorBenchError, match=words):
            api.release(tree, tmp_path / "4", version=version, since=tmp_path / "3")
    assert not (tmp_path / "4").exists()


def test_a_run_on_a_folder_that_has_changed_names_its_version(simulated_tree, tmp_path, cli):
    tree = shutil.copytree(simulated_tree, tmp_path / "tree", ignore=shutil.ignore_patterns("*.jsonl.gz"))
    api.run("belief-direct", "baseline:last", tmp_path / "run.jsonl", data=tree)
    mend_beliefs(tree)
    ran = cli("score", "belief-direct", tmp_path / "run.jsonl")
    assert ran.code == 1 and "(version 0.1.0)" in ran.err and "REPO@v0.1.0" in ran.err


def test_versions_are_ordered_as_semantic_versioning_says():
    ordered = [
        "0.9.0",
        "1.0.0-alpha",
        "1.0.0-alpha.1",
        "1.0.0-alpha.beta",
        "1.0.0-beta.2",
        "1.0.0-beta.11",
        "1.0.0",
        "1.9.0",
        "1.10.0",
    ]
    assert sorted(random.Random(0).sample(ordered, len(ordered)), key=versions.precedence) == ordered
