"""The gate fails closed: what it could not verify, or was told in vain, is a finding."""

import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import behaviorbench as api
from tests.faults import DIRECT, POINTER, STANCES
from tests.trees import hashes, lines, put

CASES = Path(__file__).parents[1] / "cases/gate"
SETTINGS = "metadata/dataset.yaml"
ABOUT_METADATA = ("metadata-missing", "license-missing", "viewer-table", "card-invalid", "license-differs")


def found(folder):
    findings = api.check(folder)["findings"]
    return [
        (one["severity"], one["code"], one["file"], one["place"])
        for one in findings
        if one["code"] not in ABOUT_METADATA
    ]


def refused(folder, out):
    with pytest.raises(api.BehaviorBenchError) as stopped:
        api.release(folder, out)
    assert not out.exists()
    return [(one["code"], one["file"]) for one in stopped.value.report["findings"] if one["severity"] == "error"]


@pytest.mark.parametrize(("case", "key"), [("reserved_column", 1), ("key_by_case", 7)])
def test_a_repeated_key_is_found_in_the_cases(case, key, tmp_path):
    assert ("error", "key-repeated", "train.parquet", f'row 2 ("{key}")') in found(CASES / case)
    assert refused(CASES / case, tmp_path / "out") == [("key-repeated", "train.parquet")]


@pytest.mark.parametrize("name", ["_row", "_file", "_split", "_value", "_0", "c0", "h", "filename", 'a"b', "a.b", "ID"])
def test_no_name_of_a_column_or_a_key_gets_past_the_checks(tmp_path, name):
    settings = {"configs": {"a": {"key": [name]}, "b": {"key": ["id"]}}}
    files = {"a.parquet": {"id": [1, 2, 3], name: [5, 6, 5]}, "b.parquet": {name: [1, 2, 3], "id": [5, 5, 6]}}
    keys = [one[1:] for one in found(put(tmp_path, files | {SETTINGS: json.dumps(settings)}))]
    assert keys == [("key-repeated", "a.parquet", 'row 3 ("5")'), ("key-repeated", "b.parquet", 'row 2 ("5")')]


def test_texts_that_differ_in_two_letters_are_no_repeat(tmp_path):
    texts = [f"aaaaaaa{first}bbbbbbb{second}cccccccc" for first in "0123456789ABCDEFGHIJ" for second in "0123456789abc"]
    assert found(put(tmp_path, {"train.parquet": {"text": texts}})) == []


def test_a_check_is_skipped_where_a_column_of_our_name_has_another_type(theirs):
    theirs.change(STANCES, lambda table: table.drop_columns("confidence"))
    theirs.add_column(STANCES, "confidence", [0.5], pa.list_(pa.float64()))
    report = theirs.check("value-range", "confidence-formula", "published-column")
    assert [(one.code, one.file) for one in report.findings] == [("published-column", STANCES)]
    assert [(one.code, one.file) for one in report.skipped if one.file == STANCES] == [("confidence-formula", STANCES)]


def test_numbers_that_are_stored_as_text_are_still_checked(theirs):
    theirs.set(STANCES, 2, confidence=1.5)
    theirs.retype(STANCES, "confidence", pa.string())
    theirs.names("value-range", STANCES, "row 2")


def test_a_setting_that_matches_nothing_is_reported(tmp_path):
    assert found(CASES / "exclude_typo") == [("warning", "setting-unused", SETTINGS, "exclude")]
    settings = "include: [paper.pdf]\nheader: {trian.csv: [a]}\nunquoted: ['*.tsv']\nrename: {a: wallet}\n"
    places = [one[1:] for one in found(put(tmp_path, {"train.csv": "a\n1\n", SETTINGS: settings}))]
    assert sorted(places) == [("setting-unused", SETTINGS, key) for key in ("", "header", "include", "unquoted")]


def test_a_release_does_not_report_what_its_source_excluded(tmp_path):
    files = {"train.csv": "a\n1\n", "private.txt": "Not for release.", SETTINGS: "exclude: [private.txt, .env, typo]\n"}
    api.describe(put(tmp_path / "source", files), tmp_path / "out")
    for folder in ("source", "out"):
        messages = [one["message"] for one in api.check(tmp_path / folder)["findings"] if one["file"] == SETTINGS]
        assert len(messages) == 1 and '"typo"' in messages[0]


@pytest.mark.parametrize("target", [".env", ".config/keys.txt", "ignored.txt", "private/notes.txt"])
def test_a_link_to_a_file_that_must_not_ship_does_not_ship_it(tmp_path, target):
    files = {"train.csv": "a\n1\n", target: "PASSWORD=swordfish", ".gitignore": "ignored.txt\n"}
    source = put(tmp_path / "source", files | {"README.md": f"[Settings]({target})", SETTINGS: "exclude: [private]"})
    api.describe(source, tmp_path / "linked-in-the-card")
    assert target not in hashes(tmp_path / "linked-in-the-card")
    (source / "settings.txt").symlink_to(target)
    assert refused(source, tmp_path / "out") == [("link-outside", "settings.txt")]


@pytest.mark.parametrize("target", ["raw/birds.txt", ".git/annex/objects/birds"])
def test_a_link_to_a_file_that_ships_or_to_an_annex_is_followed(tmp_path, target):
    (put(tmp_path, {target: "a\n1\n"}) / "train.csv").symlink_to(target)
    assert found(tmp_path) == []


ROWS = "id,mass,seen,name\n1,0.25,true,coot\n2,1.5,false,tern\n"


@pytest.mark.parametrize(("old", "new"), [("2,1.5", "3,1.5"), ("1.5", "1.6"), ("false", "true"), ("tern", "rook")])
def test_a_stale_parquet_copy_of_an_edited_csv_is_an_error(tmp_path, old, new):
    api.describe(put(tmp_path / "source", {"train.csv": ROWS}), out := tmp_path / "out")
    assert "twins-differ" not in str(found(out))
    put(out, {"train.csv": ROWS.replace(old, new)})
    assert ("error", "twins-differ", "train.csv", "row 2") in found(out)


def test_a_stale_copy_that_lacks_an_item_of_a_list_is_an_error(tmp_path):
    put(tmp_path, {"a.parquet": {"v": [[0, 3]]}, "a.jsonl": lines({"v": [3]})})
    assert found(tmp_path) == [("error", "twins-differ", "a.jsonl", "row 1")]


def test_a_copy_that_pandas_made_gets_only_a_warning(tmp_path):
    put(tmp_path, {"train.csv": "name,mass\ncoot,0.12345678901234567\nNA,2\n"})
    pd.read_csv(tmp_path / "train.csv").to_parquet(tmp_path / "train.parquet")
    assert [one[:3] for one in found(tmp_path)] == [("warning", "twins-differ", "train.csv")]


def test_a_file_in_two_splits_is_named_as_such(tmp_path):
    settings = "configs:\n  default: {key: [a], data_files: {train: '*.csv', test: b.csv}}\n"
    source = put(tmp_path / "source", {"a.csv": "a\n1\n", "b.csv": "a\n2\n", SETTINGS: settings})
    assert found(source) == [("error", "file-shared", "b.csv", "config default")]
    assert refused(source, tmp_path / "out") == [("file-shared", "b.csv")]


def test_pointers_and_skipped_checks_take_one_line_each(tree, cli):
    for path in tree.root.rglob("*.parquet"):
        path.write_text(POINTER)
    printed = cli("check", tree.root).out.splitlines()
    assert [line.split()[0] for line in printed] == ["error", "skipped", "Checked"]
    assert len(cli("describe", tree.root).err.splitlines()) == 1


def test_the_published_shape_is_asked_for_no_column_that_nobody_states(reworded_tree, tmp_path):
    source = shutil.copytree(reworded_tree, tmp_path / "source")
    splits = {f"dataset/Trade/splits/{split}.parquet": {"token_id": ["7"]} for split in ("train", "validation", "test")}
    findings = api.check(put(source, splits))["findings"]
    assert [one for one in findings if one["code"] == "published-column" or "rename" in one["paste"]] == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("checksums.sha256", "{digest}  {path}\n"),
        ("SHA256SUMS", "{digest} *./{path}\r\n"),
        ("checksums.csv", "file,format,sha256\n{path},parquet,{digest}\n"),
        ("files.jsonl", '{{"relative_path": "{path}", "checksum": "sha256:{digest}"}}\n'),
        ("checksums.json", '{{"{path}": "{digest}"}}'),
        ("checksums.json", '[{{"path": "{path}", "sha256": "{digest}"}}]'),
    ],
)
def test_a_list_of_checksums_is_checked_like_a_manifest_and_is_no_config(theirs, tmp_path, name, text):
    for folder in ("dataset", "benchmark/Trade", *(f"benchmark/Belief/{one}" for one in ("profile", "retrieval"))):
        shutil.rmtree(theirs / folder)
    theirs.write(f"metadata/{name}", text.format(path=DIRECT, digest=hashes(theirs.root)[DIRECT]))
    theirs.passes("manifest-differs")
    assert list(api.describe(theirs.root, tmp_path / "copy")["configs"]) == ["belief-direct", "belief-nohistory"]
    theirs.write(f"metadata/{name}", text.format(path=DIRECT, digest="a" * 64))
    theirs.names("manifest-differs", DIRECT)
    assert refused(theirs.root, tmp_path / "out") == [("manifest-differs", DIRECT)]


def test_a_folder_that_cannot_be_listed_is_an_error_until_it_is_excluded(tmp_path, monkeypatch):
    """Tests may run as root, whom no permission stops, so the refusal is made here."""
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("more"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    put(tmp_path, {"train.csv": "a\n1\n", "more/test.csv": "a\n2\n"})
    monkeypatch.setattr(os, "scandir", refusing)
    assert [one["file"] for one in api.check(tmp_path)["findings"] if one["code"] == "file-unreadable"] == ["more"]
    put(tmp_path, {"metadata/dataset.yaml": "exclude: [more]\n"})
    assert not {"file-unreadable", "setting-unused"} & {one["code"] for one in api.check(tmp_path)["findings"]}
