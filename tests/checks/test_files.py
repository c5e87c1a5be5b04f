import gzip
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from behaviorkit.checks import tables
from tests.faults import DIRECT, POINTER, STANCES, TOKEN, TRADES, TWIN


def test_lfs_pointers_are_named_wherever_they_ship_and_however_they_were_saved(tree):
    pointers = {
        DIRECT: POINTER.encode(),
        TWIN: POINTER.replace("\n", "\r\n").encode(),
        "docs/figure.png": POINTER.encode("utf-8-sig"),
        "croissant.json": POINTER.encode("utf-16"),
        "README.md": POINTER.encode(),
        "metadata/build.json": POINTER.encode(),
    }
    for path, content in pointers.items():
        tree.write(path, content)
    tree.write("notes/unshipped.bin", POINTER)
    assert {(one.code, one.file) for one in tree.check().findings} == {("lfs-pointer", path) for path in pointers}


@pytest.mark.parametrize("keep", [0, 3, -8])
def test_parquet_without_a_footer(tree, keep):
    tree.write(DIRECT, (tree / DIRECT).read_bytes()[:keep])
    tree.names("parquet-broken", DIRECT)


def test_a_damaged_page_behind_a_sound_footer(tree):
    content = bytearray((tree / TRADES).read_bytes())
    content[4:400] = b"\xff" * 396
    tree.write(TRADES, content)
    tree.names("parquet-broken", TRADES, "row group 1")


def test_a_footer_that_spells_a_column_in_two_ways(tree):
    before, _, after = (tree / TRADES).read_bytes().rpartition(b"market_id")
    tree.write(TRADES, before + b"mark6t_id" + after)
    tree.names("manifest-differs", TRADES)


@pytest.mark.parametrize("dictionary", [True, False])
def test_text_that_is_not_utf8(tree, dictionary):
    notes = pa.array([b"\xff"] * len(tree.table(STANCES))).view(pa.string())
    tree.change(STANCES, lambda table: table.append_column("note", notes), use_dictionary=dictionary)
    tree.names("parquet-broken", STANCES, "row group 1", cites=["UTF8"])


@pytest.mark.parametrize(
    ("path", "content", "code", "place"),
    [
        (TWIN, b'{"sample_id": "a"}\n', "gzip-broken", ""),
        (TWIN, gzip.compress(b'{"a": 1}\n' * 99)[:-9], "gzip-broken", ""),
        ("docs/table.csv.gz", b"a,b\n", "gzip-broken", ""),
        (TWIN, gzip.compress(b'{"a": 1}\n{"a": \n'), "jsonl-broken", "line 2"),
        (TWIN, gzip.compress(b'{"a": "\x81"}\n'), "jsonl-broken", "line 1"),
        (TWIN, gzip.compress(b"\n"), "file-empty", ""),
    ],
    ids=["plain", "cut", "not-data", "not-json", "no-text", "empty"],
)
def test_broken_json_lines_and_gzip(tree, path, content, code, place):
    tree.write(path, content)
    tree.names(code, path, place)


def test_manifold_folders_are_named_unless_hidden_ignored_or_in_an_environment(tree):
    named = ["dataset/Belief/Manifold", "manifold", "notes/manifold", "scratch/manifold", "dataset/manifold_extension"]
    passed = [".cache/manifold", "env/lib/sklearn/manifold", "build/manifold", "notes/old/manifold", "manifolds"]
    for folder in (*named, *passed, "manifold/inner/manifold"):
        tree.write(f"{folder}/a.txt", "")
    tree.write("dataset/manifold_extension/bets.csv", "a\n1\n")
    tree.write("env/pyvenv.cfg", "")
    tree.write(".gitignore", "build/\r\nscratch*\r\n!scratch\r\n")
    tree.write("notes/.gitignore", "/old\n")
    assert sorted(one.file for one in tree.check("folder-excluded").errors) == sorted(named)


def test_a_data_file_named_after_manifold(tree):
    shutil.copy(tree / STANCES, tree / "dataset/Belief/source/Manifold_bets.parquet")
    tree.names("file-excluded", "dataset/Belief/source/Manifold_bets.parquet")


def test_links_out_of_the_tree_are_named_and_never_followed(tree, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "key.txt").write_text(TOKEN)
    (tree / "docs/key.txt").symlink_to(outside / "key.txt")
    (tree / "dataset/more").symlink_to(outside)
    (tree / "docs/licence.txt").symlink_to("../LICENSE")
    findings = tree.check("link-outside", "secret").findings
    assert [(one.code, one.file) for one in findings] == [("link-outside", p) for p in ("dataset/more", "docs/key.txt")]


def test_a_dangling_link_and_a_pipe(tree):
    (tree / "docs/gone.md").symlink_to("nothing.md")
    os.mkfifo(tree / "docs/pipe")
    tree.names("file-unreadable", "docs/gone.md")
    tree.names("file-unreadable", "docs/pipe")


@pytest.mark.parametrize(
    ("content", "place"), [("{", "line 1"), ('{"generator": "behaviorbench 0.1.0", "format_version": 99}', "")]
)
def test_a_broken_build_record(tree, content, place):
    tree.write("metadata/build.json", content)
    tree.names("record-invalid", "metadata/build.json", place)


def test_missing_metadata(tree):
    for path in (paths := ["README.md", "croissant.json", "metadata/manifest.json"]):
        (tree / path).unlink()
    assert [(one.code, one.file) for one in tree.check().findings] == [("metadata-missing", path) for path in paths]


def test_a_missing_split_or_table_is_named_even_after_describe(tree):
    (tree / "benchmark/Trade/profile/validation.parquet").unlink()
    (tree / "dataset/Trade/support_set/data.parquet").unlink()
    tree.describe()
    tree.names("split-missing", "benchmark/Trade/profile/validation.parquet", cites=["trade-profile"])
    tree.names("split-missing", "dataset/Trade/support_set/data.parquet")


def test_a_published_tree_needs_its_splits_and_no_nohistory(theirs):
    shutil.rmtree(theirs / "benchmark/Belief/nohistory")
    theirs.passes("split-missing")
    (theirs / "benchmark/Trade/direct/test.parquet").unlink()
    theirs.names("split-missing", "benchmark/Trade/direct/test.parquet")


def shard(tree, path, sizes):
    table, start, names = tree.table(path), 0, []
    (tree / path).unlink()
    for index, size in enumerate(sizes):
        names.append(path.replace(".parquet", f"-{index:05d}-of-{len(sizes):05d}.parquet"))
        pq.write_table(table.slice(start, size), tree / names[-1], row_group_size=50)
        start += size or 0
    return names


def test_sharded_tables_pass_like_single_files(tree):
    for path in (TRADES, DIRECT, "dataset/Trade/splits/train.parquet", "benchmark/Trade/retrieval/train.parquet"):
        shard(tree, path, [7, 11, None])
    tree.describe()
    report = tree.check()
    assert (report.findings, report.skipped) == ((), ())


def test_faults_in_shards(tree):
    first, empty, last = shard(tree, TRADES, [100, 0, None])
    tree.names("file-empty", empty)
    tree.set(last, 170, trade_id=tree.rows(first)[0]["trade_id"], price=-1.0)
    tree.change(last, lambda table: table, row_group_size=50)
    tree.names("key-repeated", last, "row 170 ")
    tree.names("value-range", last, "row 170 ")
    (tree / empty).unlink()
    tree.names("shard-missing", first, cites=["3"])


def test_the_viewers_limit_is_on_stored_bytes_without_a_page_index(tree, monkeypatch):
    monkeypatch.setattr(tables, "ROW_GROUP_ADVISED", 1000)
    monkeypatch.setattr(tables, "ROW_GROUP_LIMIT", 2000)
    tree.names("row-group-size", TRADES, "row group 1", severity="warning")
    tree.change(TRADES, lambda table: table, write_page_index=False)
    tree.names("row-group-size", TRADES, "row group 1")
    monkeypatch.setattr(tables, "ROW_GROUP_LIMIT", (tree / TRADES).stat().st_size)
    assert pq.read_metadata(tree / TRADES).row_group(0).total_byte_size > tables.ROW_GROUP_LIMIT
    tree.names("row-group-size", TRADES, "row group 1", severity="warning")


def test_lost_rows_are_named_even_after_describe(tree):
    rows = len(tree.table(STANCES))
    tree.change(STANCES, lambda table: table.slice(1))
    tree.describe()
    tree.names("recorded-count", STANCES, cites=[f"{rows - 1:,}", f"{rows:,}"])


def test_extracts_and_stray_text_beside_a_benchmarks_tables_are_no_error(tree):
    first = tree.rows(STANCES)[0]
    tree.write(STANCES.replace(".parquet", ".csv"), f"wallet,market_id,confidence\n{first['wallet']},1,7\n")
    tree.write("dataset/notes.ndjson", "not JSON")
    tree.write("docs/example.csv", "a,b\n1\n")
    tree.describe()
    report = tree.check()
    assert not report.errors and {"twins-differ", "value-range"} <= {one.code for one in report.findings}


def test_counts_other_than_the_publishers_are_a_warning(theirs):
    theirs.names("published-count", DIRECT, cites=["22,204"], severity="warning")
