"""Finding and reading the files of trees that we did not write."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from behaviorkit.base.errors import InputError
from behaviorkit.files import jsonl
from behaviorkit.polymarket.spec import BENCHMARK
from behaviorkit.repo.tree import Tree

TEST = "benchmark/Belief/direct/test"


def tree_of(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), folder / path)
        else:
            (folder / path).write_bytes(content)
    return Tree(folder)


def read(tree):
    return tree.read(tree.find(BENCHMARK, "belief-direct"), "test")


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def test_files_are_found_by_folder_and_by_the_words_in_their_names(tmp_path):
    paths = [
        "benchmark/Belief/direct/belief_direct_val.jsonl.gz",
        "benchmark/Belief/direct/test/part-0.parquet",
        "benchmark/Belief/direct/test/Manifold/part-0.parquet",
        "dataset/Belief/source/all_stances.parquet",
        "dataset/Trade/source/polymarket_price_matched.parquet",
        "dataset/Trade/source/fees.parquet",
        "benchmark/Belief/direct/belief_direct_val.jsonl",
    ]
    found = tree_of(tmp_path, dict.fromkeys(paths, b"")).configs(BENCHMARK)
    assert {(name, split): one.files(split) for name, one in found.items() for split in one.splits} == {
        ("belief-direct", "validation"): (paths[0],),
        ("belief-direct", "test"): (paths[1],),
        ("belief-source", "train"): (paths[3],),
        ("trade-price-matched", "train"): (paths[4],),
        ("trade-source-fees", "train"): (paths[5],),
    }


def test_json_lines_values_are_not_retyped(tmp_path):
    first = {
        "id": "007",
        "day": "2024-11-05",
        "label_confidence": 1,
        "mixed": "007",
        "token": 10**70,
        "target": {"a": 1},
    }
    last = {"mixed": 7, "late": [{"x": None}, {"x": 1.5}], "target": {"b": "x"}}
    table = read(tree_of(tmp_path, {f"{TEST}.jsonl.gz": gzip.compress(lines(*[first] * 5000, last))}))
    assert table.slice(0, 1).to_pylist() == [
        first | {"token": str(10**70), "target": {"a": 1, "b": None}, "late": None}
    ]
    assert table.slice(5000).select(["mixed", "late"]).to_pylist() == [{"mixed": "7", "late": last["late"]}]
    assert table.schema.field("label_confidence").type == pa.float64()


def test_json_lines_may_have_a_bom_crlf_and_blank_lines(tmp_path):
    saved = b"\xef\xbb\xbf" + lines({"a": "é"}, {"a": "b"}).replace(b"\n", b"\r\n\r\n")
    assert read(tree_of(tmp_path, {f"{TEST}.jsonl": saved}))["a"].to_pylist() == ["é", "b"]


def test_shards_that_disagree_get_one_schema(tmp_path):
    shards = {
        f"{TEST}-00000-of-00002.parquet": {"n": [1], "id": [7]},
        f"{TEST}-00001-of-00002.parquet": {"n": [1.5], "id": ["007"], "x": [True]},
    }
    assert read(tree_of(tmp_path, shards)).to_pydict() == {"n": [1.0, 1.5], "id": ["7", "007"], "x": [None, True]}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (lines({"a": 1}), "not a whole gzip file"),
        (gzip.compress(lines({"a": 1}))[:-9], "not a whole gzip file"),
        (gzip.compress(lines({"a": 1}) + b'{"a": '), "line 2: not JSON"),
        (gzip.compress(b"[1]\n"), "line 1: not a JSON object"),
        (gzip.compress(b'{"a": "\xe9"}\n'), "not UTF-8"),
        (gzip.compress(b" " * 2000), "line 1: over"),
    ],
    ids=range(6),
)
def test_damaged_json_lines_are_named(tmp_path, monkeypatch, content, said):
    monkeypatch.setattr(jsonl, "MAX_LINE", 1000)
    with pytest.raises(InputError, match=rf"test\.jsonl\.gz.*{said}"):
        read(tree_of(tmp_path, {f"{TEST}.jsonl.gz": content}))


def test_a_record_from_a_later_release_is_refused(tmp_path):
    assert tree_of(tmp_path, {}).origin == "published"
    with pytest.raises(InputError, match="Upgrade"):
        _ = tree_of(tmp_path, {"metadata/build.json": b'{"format_version": 99}'}).origin
