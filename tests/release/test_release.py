import datetime
import gzip
import json
import shutil

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset

import behaviorbench
from behaviorkit.base.errors import InputError, OutputError
from behaviorkit.catalog import open_dataset
from behaviorkit.dataset.tree import Tree
from behaviorkit.files import writing
from behaviorkit.release import readback
from behaviorkit.release.gate import GateError
from behaviorkit.release.stage import stage
from tests.trees import describe, hashes, read

TEST = "benchmark/Belief/direct/test.parquet"
POINTER = b"version https://git-lfs.github.com/spec/v1\r\noid sha256:00\r\nsize 1\r\n"


def add(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        with (folder / path).open("ab") as file:
            file.write(content if isinstance(content, bytes) else content.encode())


def run(source, out):
    return behaviorbench.release(source, out, "lab/bench")


def codes(error):
    return {finding["code"] for finding in error.value.report["findings"] if finding["severity"] == "error"}


def test_a_project_ships_its_data_and_docs_without_its_code(described, tmp_path):
    ships = {"docs/guide.md": "[api](../behaviorbench.py), [card](../README.md)", "figures/plot.png": "png"}
    stays = ["behaviorbench.py", "tests/test_a.py", "tests/data.csv", ".ci/run", ".env", "docs/.DS_Store", "notes.md"]
    stays += ["MANIFOLD/a.parquet", "dataset/Belief/support_set/Manifold/b.parquet", "docs/deep/manifold/c.md"]
    linking = "[api](behaviorbench.py) [tests](tests/) [CI](.ci/run) [more](MANIFOLD/) ![plot](figures/plot.png)\n"
    expected = sorted([*Tree(described).paths(), *ships, "metadata/staged.json"])
    add(described, ships | dict.fromkeys(stays, "x") | {"README.md": linking})
    before, out = hashes(described), tmp_path / "behaviorbench"

    staged = run(described, out)
    assert hashes(described) == before and not staged["check"]["findings"] and not staged["warnings"]
    assert sorted(hashes(out)) == expected == open_dataset(out).shipped
    excluded = ["MANIFOLD/", "dataset/Belief/support_set/Manifold/", "docs/deep/"]
    assert [path for path, why in staged["left_out"].items() if why == "no part of BehaviorBench"] == excluded
    assert set(staged["left_out"]) - set(excluded) == {"behaviorbench.py", "notes.md", "tests/"}
    assert (out / "README.md").read_text().endswith("api tests CI more ![plot](figures/plot.png)\n")
    assert (out / "docs/guide.md").read_text() == "api, [card](../README.md)"
    urls = [file["contentUrl"] for file in json.loads((out / "croissant.json").read_text())["distribution"]]
    assert any(url.endswith(f"/datasets/lab/bench/resolve/v0.1.0/{TEST}") for url in urls)
    assert all(url.startswith("https://") for url in urls)
    assert [staged[key] for key in ("origin", "tag", "streamed", "record_sets")] == ["simulated", "v0.1.0", [], 5]
    assert load_dataset(str(out), "belief-direct").num_rows == staged["configs"]["belief-direct"]


def test_a_published_tree_gains_twins_with_one_schema_and_no_value_retyped(hub, theirs, tmp_path):
    hub.seed("temporary/bench", theirs)
    staged = run("temporary/bench", out := tmp_path / "any name")
    assert {one["code"] for one in staged["check"]["findings"]} == {"published-count", "split-missing", "rai-draft"}
    assert staged["added"] == [TEST.replace("test", split) for split in ("train", "validation", "test")]
    before, after = hashes(theirs), hashes(out)
    assert all(after[path] == before[path] for path in before if path.startswith(("benchmark", "docs")))
    assert len({pq.read_schema(out / path) for path in staged["added"]}) == 1
    for split, rows in load_dataset(str(out), "belief-direct").items():
        with gzip.open(theirs / f"benchmark/Belief/direct/{split}.jsonl.gz") as lines:
            assert rows.to_list() == [json.loads(line) for line in lines]
        assert (rows[0]["cohort"], rows[0]["snapshot"]) == ("007", "2024-11-05")

    run(out, tmp_path / "again")
    assert hashes(tmp_path / "again") == after


def test_a_large_twin_is_sharded_under_the_originals_name(theirs, tmp_path, monkeypatch):
    folder = theirs / "benchmark/Belief/direct"
    (folder / "validation.jsonl.gz").rename(folder / "belief_val.jsonl.gz")
    monkeypatch.setattr(writing, "SHARD_BYTES", 1)
    monkeypatch.setattr(writing, "ROW_GROUP_BYTES", 40_000)
    stage(open_dataset(theirs), tmp_path / "out")
    source, copy = (open_dataset(one).config("belief-direct").split("validation") for one in (theirs, tmp_path / "out"))
    assert len(copy.files) > 1 and "belief_val-00000-of-" in copy.files[0].path
    assert read(copy) == read(source)


def test_a_split_that_is_parquet_with_narrow_types_loads_beside_copies_of_text(theirs, tmp_path):
    stage(open_dataset(theirs), tmp_path / "first")
    rows = pq.read_table(tmp_path / "first" / TEST)
    narrow = {"stance_first_block": pa.int32(), "weight": pa.float32(), "wallet": pa.large_string()}
    narrow["label_confidence"] = pa.float32()
    for name, kind in narrow.items():
        rows = rows.set_column(rows.schema.get_field_index(name), name, rows[name].cast(kind))
    pq.write_table(rows, theirs / TEST)
    stage(open_dataset(theirs), tmp_path / "out")
    assert load_dataset(str(tmp_path / "out"), "belief-direct", split="test").to_list() == rows.to_pylist()


def test_a_source_without_a_date_keeps_the_day_of_its_first_staging(theirs, tmp_path):
    (theirs / "croissant.json").unlink()
    stage(open_dataset(theirs), out := tmp_path / "out")
    today = datetime.datetime.now(datetime.UTC).date()
    release_yaml = out / "metadata/release.yaml"
    release_yaml.write_text(release_yaml.read_text().replace(f"date: {today}", "date: 2001-02-03"))
    stage(open_dataset(theirs), out)
    assert json.loads((out / "croissant.json").read_text())["datePublished"] == "2001-02-03"


def test_every_lfs_pointer_is_named(described, tmp_path):
    (described / TEST).write_bytes(b"\xef\xbb\xbf" + POINTER)
    add(described, {"docs/figure.png": POINTER, "manifold/left.parquet": POINTER})
    with pytest.raises(GateError, match="git lfs pull") as error:
        run(described, tmp_path / "out")
    named = [one["file"] for one in error.value.report["findings"] if one["code"] == "lfs-pointer"]
    assert named == [TEST, "docs/figure.png"]
    with pytest.raises(InputError, match=f"{TEST}, docs/figure.png .* git lfs pull"):
        behaviorbench.describe(described, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["tree"]


def test_symbolic_links_that_a_copy_would_hide_are_refused(described, tmp_path):
    add(tmp_path, {"private/notes.md": "mine"})
    (described / "docs/notes.md").symlink_to(tmp_path / "private/notes.md")
    (described / "docs/more").symlink_to(tmp_path / "private")
    with pytest.raises(GateError) as error:
        run(described, tmp_path / "out")
    named = [(one["code"], one["file"]) for one in error.value.report["findings"]]
    assert named == [("link-outside", "docs/more"), ("link-outside", "docs/notes.md")]


def test_a_failed_gate_gives_every_finding_and_leaves_the_earlier_output(described, tmp_path):
    stage(open_dataset(described), out := tmp_path / "out")
    before = hashes(out)
    add(described, {"README.md": "[dead](docs/none.md)\n"})
    rows = pq.read_table(described / TEST)
    pq.write_table(pa.concat_tables([rows, rows.slice(0, 1)]), described / TEST)
    with pytest.raises(GateError, match="was not changed") as error:
        run(described, out)
    assert {"link-dead", "manifest-differs", "recorded-count"} <= codes(error) and hashes(out) == before


def test_bytes_that_differ_from_the_publishers_manifest_are_refused(theirs, tmp_path):
    entries = [{"path": path, "sha256": "0" * 64} for path in ("benchmark/Trade/direct/test.parquet", "manifold/x.csv")]
    (theirs / "metadata/manifest.json").write_text(json.dumps({"files": entries}))
    with pytest.raises(GateError, match=r"1 error: benchmark/Trade/direct/test\.parquet: has changed"):
        run(theirs, tmp_path / "out")


def test_a_config_that_datasets_cannot_load_fails_the_gate(described, tmp_path):
    path = described / "dataset/Belief/support_set/data.parquet"
    rows = pq.read_table(path)
    pq.write_table(rows.append_column("odd", pa.array([[1]] * rows.num_rows, pa.list_view(pa.int8()))), path)
    describe(described)
    with pytest.raises(GateError, match=r"belief-support.*\[config-unloadable\]") as error:
        run(described, tmp_path / "out")
    assert codes(error) == {"config-unloadable"}


def test_a_croissant_that_mlcroissant_refuses_fails_the_gate(described, tmp_path):
    document = json.loads((described / "croissant.json").read_text())
    (described / "croissant.json").write_text(json.dumps(document | {"dateCreated": "some day"}))
    with pytest.raises(GateError) as error:
        run(described, tmp_path / "out")
    assert codes(error) == {"croissant-unreadable"}


def test_large_tables_are_read_in_part_and_the_hub_is_never_asked(hub, described, tmp_path, monkeypatch):
    monkeypatch.setattr(readback, "WHOLE_ROWS", 10)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", True)
    monkeypatch.setattr(datasets.config, "S3_DATASETS_BUCKET_PREFIX", hub.url)
    monkeypatch.setattr(datasets.DatasetBuilder, "download_and_prepare", lambda *_, **__: pytest.fail("unpacked"))
    staged = run(described, tmp_path / "out")
    assert staged["streamed"] == ["belief-direct", "belief-support"] and staged["record_sets"] == 5
    assert not hub.requests and datasets.config.HF_UPDATE_DOWNLOAD_COUNTS

    reader = readback.CroissantReader(json.loads((tmp_path / "out/croissant.json").read_text()))
    assert reader.first_record("belief-direct_test", {TEST: described / TEST})
    with pytest.raises(InputError, match="not identical"):
        reader.first_record("belief-direct_test", {TEST: described / TEST.replace("test", "train")})


def test_staging_replaces_only_its_own_output(described, tmp_path):
    add(described, {"docs/old.md": "old"})
    stage(open_dataset(described), out := tmp_path / "out")
    (described / "docs/old.md").unlink()
    stage(open_dataset(described), out)
    assert not (out / "docs/old.md").exists()

    add(out, {"docs/mine.md": "mine"})
    built = shutil.copytree(described, tmp_path / "built")
    refusals = {out: "docs/mine.md", built: "not empty", described: "overlaps", described / "docs/x": "overlaps"}
    before = hashes(tmp_path)
    for place, message in (refusals | {tmp_path: "overlaps"}).items():
        with pytest.raises(OutputError, match=message):
            stage(open_dataset(described), place)
    assert hashes(tmp_path) == before
