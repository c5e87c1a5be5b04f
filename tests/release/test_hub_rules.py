"""A release meets the rules by which the Hub refuses a push. The stand-in refuses an invalid card or eval.yaml."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import httpx
import mlcroissant
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from datasets import load_dataset

import behaviorbench as api
from tests.reworded import make_reworded
from tests.trees import hashes, put

ROOT = Path(__file__).parents[2]
OFFICIAL = "Salesforce/BehaviorBench"
OURS = "# Written by `behaviorbench describe`. Remove this line to keep your own edits.\nname: Old\ntasks: []\n"


def staged_files(source, out):
    api.describe(source, out)
    return set(hashes(out))


def test_eval_yaml_is_written_only_for_a_framework_and_can_be_excluded(described, tmp_path):
    put(described, {"eval.yaml": OURS})
    assert "eval.yaml" not in staged_files(described, tmp_path / "out")
    with (described / "metadata/release.yaml").open("a") as file:
        file.write("evaluation_framework: inspect-ai\n")
    assert "eval.yaml" in staged_files(described, tmp_path / "out")
    written = yaml.safe_load((tmp_path / "out/eval.yaml").read_text())
    assert (written["evaluation_framework"], written["tasks"][0]["config"]) == ("inspect-ai", "belief-direct")
    put(described, {"metadata/dataset.yaml": "exclude: [eval.yaml]\n"})
    assert "eval.yaml" not in staged_files(described, tmp_path / "out")


@pytest.mark.parametrize(("text", "warnings"), [("name: Birds\n", 1), ("evaluation_framework: inspect-ai\n", 0)])
@pytest.mark.usefixtures("without_reading_back")
def test_an_owners_eval_yaml_ships_with_a_warning_if_it_lacks_the_key(tmp_path, text, warnings):
    result = api.release(put(tmp_path / "source", {"test.csv": "a\n1\n", "eval.yaml": text}), tmp_path / "out")
    assert (tmp_path / "out/eval.yaml").read_text() == text
    found = [(one["severity"], one["file"]) for one in result["check"]["findings"] if one["code"] == "eval-invalid"]
    assert found == [("warning", "eval.yaml")] * warnings


@pytest.mark.usefixtures("without_reading_back")
def test_the_licence_gets_the_hubs_id_and_our_earlier_eval_yaml_leaves_the_repo(hub, tmp_path):
    hub.login()
    repo = hub.seed("me/x", files={"eval.yaml": OURS.encode()})
    api.release(ROOT / "tests/cases/gate/licence_case", tmp_path / "out", "me/x", push=True)
    assert b"\nlicense: apache-2.0\n" in repo.files()["README.md"] and "eval.yaml" not in repo.files()


@pytest.mark.usefixtures("without_reading_back")
def test_a_card_that_the_hub_refuses_stops_the_push_before_anything_is_made(hub, tmp_path):
    hub.login()
    source = put(tmp_path / "source", {"test.csv": "a\n1\n", "README.md": "---\nlicense: beerware\n---\n"})
    with pytest.raises(api.BehaviorBenchError, match=r'README\.md: "license" must be one of'):
        api.release(source, tmp_path / "out", "me/x", push=True)
    assert {one.route for one in hub.requests if one.method != "GET"} == {"validate_yaml"}


@pytest.mark.parametrize(
    ("named", "shipped"),
    [
        ("Run `python scripts/validate.py`.", {"scripts/validate.py"}),
        ("See [the scorer](scripts/eval/score.py).", {"scripts/eval/score.py"}),
        ("```\n├── scripts/\n│   └── validate.py\n```", {"scripts/validate.py", "scripts/eval/score.py"}),
        ("Manuscripts/papers may cite it.", set()),
    ],
)
def test_what_the_publishers_card_names_under_scripts_ships(theirs, tmp_path, named, shipped):
    put(theirs, {"README.md": named, "scripts/validate.py": "", "scripts/eval/score.py": "", "scripts/.env": ""})
    assert {path for path in staged_files(theirs, tmp_path / "out") if path.startswith("scripts/")} == shipped


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="only Linux lists a process's mapped files there")
def test_no_file_is_mapped_when_its_folder_is_deleted(tmp_path, monkeypatch):
    remove, mapped, arrow_files = shutil.rmtree, [], []

    def watched(folder, *arguments, **options):
        arrow_files.extend(Path(folder).rglob("*.arrow"))
        mapped.extend(line for line in Path("/proc/self/maps").read_text().splitlines() if str(folder) in line)
        remove(folder, *arguments, **options)

    monkeypatch.setattr(shutil, "rmtree", watched)
    api.release(put(tmp_path / "source", {"test.csv": "a\n1\n"}), tmp_path / "out")
    assert arrow_files and not mapped


def test_the_senate_tree_in_the_published_shape_is_pushed_read_and_corrected(
    senate_tree, hub, tmp_path, monkeypatch, request
):
    source = make_reworded(senate_tree, tmp_path / "source")
    hub.login()

    def push(*options):
        arguments = ["--source", source, "--out", tmp_path / "out", "--push", "--yes", *options]
        monkeypatch.setattr(sys, "argv", ["script", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            runpy.run_path(str(ROOT / "scripts/prepare_salesforce_release.py"), run_name="__main__")
        assert not stopped.value.code

    push("--public")
    rows = load_dataset(OFFICIAL, "belief-direct", split="test")
    document = httpx.get(f"{hub.url}/datasets/{OFFICIAL}/resolve/v1.0.0/croissant.json").json()
    records = mlcroissant.Dataset(jsonld=document).records("belief-direct_test")
    assert [one["belief-direct_test/sample_id"].decode() for one in records] == list(rows["sample_id"])
    assert len(rows) == 75

    path = source / "benchmark/Trade/direct/test-00000.parquet"
    first, *others = pq.read_table(path).to_pylist()
    target = json.loads(first["target"])
    target["direction"] = "close" if target["direction"] != "close" else "increase"
    pq.write_table(pa.Table.from_pylist([first | {"target": json.dumps(target)}, *others]), path)
    request.getfixturevalue("without_reading_back")
    push("--version", "2.0.0", "--allow-new-data")
    assert b"are not comparable: trade-direct (test) changed" in hub.repo(OFFICIAL).files()["CHANGELOG.md"]
