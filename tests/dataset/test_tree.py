"""Finding and reading the files of trees that we did not write."""

import gzip

import pyarrow as pa
import pytest

from behaviorkit.base.errors import InputError
from behaviorkit.catalog import open_dataset
from behaviorkit.files import opening
from behaviorkit.polymarket.schema import BENCHMARK
from tests import trees
from tests.trees import lines, put

TEST = "benchmark/Belief/direct/test"


def tree_of(folder, files):
    return put(folder, files)


def read(tree):
    return trees.table(tree, "belief-direct", "test")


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
        (gzip.compress(lines({"a": 1}) + b'{"a": '), "line 2: the JSON is cut short"),
        (gzip.compress(b"7\n"), "line 1: not a JSON object"),
        (gzip.compress(b'{"a": "\x81"}\n'), "line 1: not text"),
        (gzip.compress(b" " * 2000), "line 1: over"),
    ],
    ids=range(6),
)
def test_damaged_json_lines_are_named(tmp_path, monkeypatch, content, said):
    monkeypatch.setattr(opening, "MAX_LINE", 1000)
    with pytest.raises(InputError, match=rf"test\.jsonl\.gz.*{said}"):
        read(tree_of(tmp_path, {f"{TEST}.jsonl.gz": content}))


def test_a_record_from_a_later_release_is_refused(tmp_path):
    assert open_dataset(tmp_path, benchmark=BENCHMARK).origin == "published"
    with pytest.raises(InputError, match="Upgrade"):
        _ = open_dataset(
            tree_of(tmp_path, {"metadata/build.json": b'{"generator": "behaviorbench 0.1.0", "format_version": 99}'}),
            benchmark=BENCHMARK,
        ).origin
