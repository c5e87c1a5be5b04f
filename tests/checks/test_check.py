"""The command, and whole trees."""

import json
import random
import re
import shutil
from pathlib import Path

import pytest

from behaviorkit.checks import runner
from behaviorkit.checks.findings import Finding, dataset_check
from behaviorkit.polymarket.building import build
from tests.faults import ALL, DIRECT, FAULTS, POINTER, STANCES, TRADES, TWIN, Copy
from tests.published import make_published

ROOT = Path(__file__).parents[2]


def report(cli, *arguments):
    ran = cli("check", *arguments, "--json")
    found = json.loads(ran.out)
    assert ran.code == (1 if found["errors"] else 0)
    return found


@pytest.mark.parametrize("name", ["simulated_tree", "senate_tree"])
def test_a_built_tree_passes_every_check(cli, request, name):
    found = report(cli, request.getfixturevalue(name))
    unnamed = ["creator-missing"] * (name == "senate_tree")
    assert (found["ok"], [one["code"] for one in found["findings"]], found["skipped"]) == (True, unnamed, [])


@pytest.mark.skipif(not (ROOT / "dataset").exists(), reason="the sample is not in this copy of the project")
def test_the_bundled_sample_passes_every_check(cli):
    found = report(cli, ROOT)
    assert (found["findings"], found["skipped"]) == ([], [])


@pytest.mark.parametrize(
    "options", [{"split_by": "time", "history": "settled"}, {"tables_only": True}, {"wallets": 1, "min_beliefs": 2}]
)
def test_other_ways_to_build_pass(cli, simulated_raw, tmp_path, options):
    build([simulated_raw / "fills"], tmp_path / "out", markets=[simulated_raw / "markets.parquet"], **options)
    assert report(cli, tmp_path / "out")["findings"] == []


def test_a_tree_in_the_publishers_shape_has_no_error_and_its_faults_are_still_named(tree, tmp_path):
    published = Copy(make_published(tree.root, tmp_path / "made"), tmp_path / "published")
    found = published.check()
    assert {(one.code, one.severity) for one in found.findings} == {
        ("published-count", "warning"),
        ("croissant-invalid", "warning"),
        ("viewer-table", "warning"),
    }
    skipped = {(one.code, one.file): one.reason for one in found.skipped}
    assert skipped["splits-time-order", "benchmark/Trade/direct/train.parquet"] == "it has no column block_number"
    assert skipped["retrieval-time", "benchmark/Belief/retrieval/test.jsonl.gz"] == "it has no column retrieved"
    published.set(TWIN, 1, label_choice="other", stance_first_block=0, input_text="1. a\n" * 31)
    codes = {"interfaces-differ", "target-differs", "splits-time-order", "history-length"}
    stated = {("interfaces-differ", TWIN), ("splits-time-order", TWIN)}
    assert {(one.code, one.file) for one in published.check(*codes).errors} == stated


def test_a_folder_of_any_name(tree, tmp_path):
    Copy(tree.root, tmp_path / "it's [v1]* é" / "wallet=1").passes()


def test_one_pass_reports_every_finding_in_text_and_in_json(tree, cli):
    tree.write(DIRECT, POINTER)
    tree.write("dataset/Trade/splits/train.parquet", b"PAR1")
    tree.write("manifold/a.txt", "")
    tree.edit_rows(TRADES, lambda rows: [row.update(side="x") for row in rows])
    tree.change(STANCES, lambda table: table.drop_columns("total_hold_amt"))
    found, ran = report(cli, tree.root), cli("check", tree.root)
    codes = {"lfs-pointer", "parquet-broken", "folder-excluded", "value-not-allowed", "column-declared"}
    assert codes <= {one["code"] for one in found["findings"]} <= {*ALL, *FAULTS}
    assert ran.code == 1
    for one in found["findings"]:
        assert f"{one['severity']} [{one['code']}] {one['file']}: {one['message']}" in ran.out
        assert one["place"] in ran.out
        assert f"mend: {one['mend']}" in ran.out
    assert f'{len(tree.table(TRADES)):,} times, first at row 1 ("x"); row 2' in ran.out
    assert {"code": "confidence-formula", "file": STANCES, "reason": "it has no column total_hold_amt"} in found[
        "skipped"
    ]
    assert {"code": "history-length", "file": DIRECT, "reason": "the file cannot be read"} in found["skipped"]
    assert sum(line.startswith("skipped") for line in ran.out.splitlines()) == 1


@pytest.mark.parametrize("seed", range(3))
def test_random_damage_is_named_and_stops_no_check(tree, seed):
    chance = random.Random(seed)
    data = sorted(path.relative_to(tree.root).as_posix() for path in tree.root.rglob("*.parquet"))
    for path in (damaged := [*chance.sample(data, 12), TWIN]):
        content = bytearray((tree / path).read_bytes())
        for _ in range(chance.choice([1, 30])):
            content[chance.randrange(len(content))] ^= chance.randrange(1, 256)
        tree.write(path, content)
    findings = tree.check().findings
    assert {one.file for one in findings if one.code == "manifest-differs"} == set(damaged)
    assert [one for one in findings if one.code == runner.FAILED] == []


def test_a_check_that_crashes_fails_the_tree_and_hides_nothing(tree):
    @dataset_check("faulty", "Mend it.")
    def faulty(dataset):
        yield Finding("README.md", "seen first")
        raise KeyError("oops")

    (tree / "LICENSE").unlink()
    findings = tree.check(*ALL, faulty).findings
    assert [one.code for one in findings] == ["check-failed", "faulty", "license-missing"]


def test_a_hub_repo_is_checked_like_its_folder(tree, cli, hub):
    tree.write("dataset/manifold/a.parquet", b"")
    tree.set(STANCES, 1, confidence=0.123)
    repo = hub.seed("someone/bench", tree.root)
    repo.tags["v1"] = repo.sha()
    expected = report(cli, tree.root)
    assert {"folder-excluded", "confidence-formula"} <= {one["code"] for one in expected["findings"]}
    assert report(cli, "someone/bench", "--revision", "v1") == expected
    assert "dataset/manifold/a.parquet" not in hub.fetched()
    hub.offline()
    assert report(cli, "someone/bench", "--revision", "v1") == expected


def test_a_folder_without_data_is_refused(tree, cli):
    shutil.rmtree(tree / "dataset")
    shutil.rmtree(tree / "benchmark")
    ran = cli("check", tree.root)
    assert (ran.code, ran.out) == (1, "")
    assert "holds no tables" in ran.err


def test_the_docs_list_every_code_with_its_severity():
    lines = re.findall(r"^\| (`[^|]+`) \| (error|warning)", (ROOT / "docs/checks.md").read_text(), re.MULTILINE)
    rows = [(code.strip("`"), severity) for codes, severity in lines for code in codes.split(", ")]
    assert sorted(rows) == sorted(
        [
            *((code, "error") for code in (runner.FAILED, *FAULTS)),
            ("waiver-unused", "warning"),
            ("waiver-reason", "warning"),
            *((code, one.severity.replace("own rule", "error")) for code, one in ALL.items()),
        ]
    )
