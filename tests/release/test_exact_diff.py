"""`diff` never calls two different rows the same, and judges each config by itself."""

import datetime
import random
import shutil
from collections import Counter
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import behaviorbench as api
from tests.trees import lines, put

CASES = Path(__file__).parents[1] / "cases/diff"
SETTINGS = "metadata/dataset.yaml"
DAY = datetime.datetime(2024, 5, 6)
TEXTS = ["", "0", "a", "a, b", "NULL", *(f"aaaaaaa{one}bbbbbbb{other}cccccccc" for one in "0@" for other in "0@p")]
LEAVES = {
    **dict.fromkeys([pa.int8(), pa.int16(), pa.int32()], (0, 1, 3, -1)),
    **dict.fromkeys([pa.uint8(), pa.uint16(), pa.uint32()], (0, 1, 3)),
    pa.int64(): (0, 3, -1, 2**53, 2**53 + 1),
    pa.uint64(): (0, 3, 2**64 - 1, 2**64 - 2),
    pa.float16(): tuple(map(np.float16, (0, 0.5, 3, np.inf))),
    pa.float32(): (0.0, -0.0, 0.1, 3.0),
    pa.float64(): (0.0, -0.0, 0.1, 0.1 + 2**-56, 3.0, -3.0, 1e300, -np.inf),
    pa.bool_(): (True, False),
    pa.null(): (None,),
    **dict.fromkeys([pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.string())], TEXTS),
    **dict.fromkeys([pa.binary(), pa.large_binary()], (b"", b"\0", b"\xff", b"\\xff")),
    pa.binary(2): (b"\0\0", b"\0\xff"),
    **dict.fromkeys([pa.decimal128(30, 2), pa.decimal256(50, 2)], (Decimal(0), Decimal(10**20), Decimal(10**20 + 1))),
    **dict.fromkeys([pa.date32(), pa.date64()], (DAY.date(), datetime.date(1970, 1, 1))),
    **dict.fromkeys([pa.timestamp("ms"), pa.timestamp("ns"), pa.timestamp("us", "Europe/Oslo")], (0, 1, 10**9)),
    **dict.fromkeys([pa.time32("ms"), pa.time64("ns"), pa.duration("s"), pa.duration("us")], (0, 1000, 2000)),
}
ONLY_AT_THE_TOP = {
    pa.string_view(): TEXTS,
    pa.binary_view(): (b"", b"\0"),
    pa.json_(): ("{}", "[]"),
    pa.uuid(): (bytes(16), b"\1" * 16),
    pa.list_(pa.float16(), 2): ([np.float16(0), np.float16(3)], [np.float16(3), np.float16(0)]),
}


def wrapped(chance, kind, draw):
    """A type around `kind`, and a function that draws its values."""

    def item():
        return None if chance.random() < 0.15 else draw()

    def some(make):
        return [make(at) for at in range(chance.randrange(3))]

    return chance.choice(
        [
            (pa.list_(kind), lambda: some(lambda at: item())),
            (pa.large_list(kind), lambda: some(lambda at: item())),
            (pa.struct({"a": kind, "A": kind}), lambda: {"a": item(), "A": item()}),
            (pa.map_(pa.string(), kind), lambda: some(lambda at: (str(at), item()))),
        ]
    )


@pytest.mark.parametrize("depth", range(4))
def test_cells_differ_exactly_where_python_says_so(tmp_path, depth):
    chance, rows = random.Random(depth), 150
    tables = [{"id": list(range(rows))}, {"id": list(range(rows))}]
    for number, (kind, values) in enumerate((LEAVES if depth else LEAVES | ONLY_AT_THE_TOP).items()):

        def draw(values=values):
            return chance.choice(values)

        for _ in range(depth):
            kind, draw = wrapped(chance, kind, draw)
        old = [draw() for _ in range(rows)]
        for table, cells in zip(tables, (old, [draw() if chance.random() < 0.7 else one for one in old]), strict=True):
            table[f"{number} {kind}"] = pa.array(cells, kind)
    for name, table in zip(("old", "new"), tables, strict=True):
        put(tmp_path / name, {"test.parquet": table, SETTINGS: "configs: {default: {key: [id]}}"})
    old, new = (pq.read_table(tmp_path / name / "test.parquet").to_pylist() for name in ("old", "new"))
    expected = Counter(name for was, now in zip(old, new, strict=True) for name in was if was[name] != now[name])
    assert len(expected) >= len(LEAVES) - 1
    assert api.diff(tmp_path / "old", tmp_path / "new")["details"]["default"]["splits"]["test"]["columns"] == expected


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        (pa.array([3], pa.int8()), pa.array([3.0]), True),
        (pa.array([2**53 + 1]), pa.array([2.0**53]), False),
        (pa.array([2**63 - 1]), pa.array([2**63 - 1], pa.uint64()), True),
        (pa.array([2**63 - 1]), pa.array([2.0**63]), False),
        (pa.array([-(2**63)]), pa.array([-(2.0**63)]), True),
        (pa.array([2**60 + 1]), pa.array([-(2**60) - 1]), False),
        (pa.array(["a" * 127, "b" * 128]), pa.array(["b" * 128, "a" * 127], pa.large_string()), True),
        (pa.array(["a" * 127]), pa.array(["a" * 126 + "b"]), False),
        (pa.array(["a" * 128]), pa.array(["a" * 127 + "b"]), False),
        (pa.array([-1]), pa.array([2**64 - 1], pa.uint64()), False),
        (pa.array([0.1], pa.float32()), pa.array([0.1]), False),
        (pa.array([np.nan]), pa.array([None], pa.float64()), False),
        (pa.array([Decimal("1.50")]), pa.array([1.5]), True),
        (pa.array([DAY], pa.timestamp("ms")), pa.array([DAY], pa.timestamp("ns")), True),
        (pa.array([1], pa.timestamp("ms")), pa.array([1], pa.timestamp("us")), False),
        (pa.array([[3]]), pa.array([3]), False),
        (pa.array([{"a": 1}]), pa.array([{"b": 1}]), False),
    ],
)
def test_a_value_in_another_type(tmp_path, old, new, is_same):
    sides = (put(tmp_path / name, {"test.parquet": {"v": cells}}) for name, cells in (("old", old), ("new", new)))
    assert api.diff(*sides)["comparable"] == is_same


def test_lists_that_differ_only_in_zeros_or_in_their_bounds():
    result = api.diff(CASES / "lists/old", CASES / "lists/new")
    assert result["configs"] == {"default": {"test": {"added": 3, "removed": 3, "changed": 0}}}
    assert not result["comparable"]


def test_a_config_is_judged_by_its_only_split_although_another_has_a_test_split():
    result = api.diff(CASES / "only_split/old", CASES / "only_split/new")
    assert not result["comparable"]
    assert sorted((one["splits"], one["comparable"]) for one in result["verdicts"].values()) == [
        (["test"], True),
        (["train"], False),
    ]


def test_in_a_benchmark_only_the_scored_configs_count(old_tree, tmp_path):
    new = shutil.copytree(old_tree, tmp_path / "new")
    for path, comparable in (("dataset/Trade/source/trades", True), ("benchmark/Trade/profile/test", False)):
        put(new, {f"{path}.parquet": pq.read_table(new / f"{path}.parquet")[1:]})
        result = api.diff(old_tree, new)
        assert result["comparable"] == comparable
        assert result["verdicts"]["trade-source"] == {
            "splits": ["train"],
            "comparable": False,
            "counts": False,
            "doubts": [],
        }


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("header: {test.csv: [question, answer]}", "header: {test.csv: [answer, question]}"),
        ("header: {test.csv: [a, b]}", "header: {test.csv: [a, b]}\nunquoted: [test.csv]"),
        ("encoding: cp1250", "encoding: cp1251"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*repeats its header")
def test_another_way_to_read_the_same_bytes_is_a_change(tmp_path, old, new):
    content = b'a,b\n"\xe8",yes\n'
    sides = (put(tmp_path / name, {"test.csv": content, SETTINGS: text}) for name, text in (("old", old), ("new", new)))
    assert not api.diff(*sides, encoding=None if "encoding" in old else "cp1250")["comparable"]


def test_the_form_that_is_loaded_is_compared_although_another_is_the_same(tmp_path):
    old = put(tmp_path / "old", {"test.jsonl": lines({"a": 1})})
    new = put(tmp_path / "new", {"test.jsonl": lines({"a": 1}), "test.parquet": {"a": [2]}})
    assert not api.diff(old, new)["comparable"]


def test_what_a_release_generated_is_not_removed_from_its_source(tmp_path):
    source = put(tmp_path / "source", {"train.csv": "a\n1\n", "test.csv": "a\n2\n", "notes.md": "Notes."})
    api.describe(source, tmp_path / "staged")
    (source / "notes.md").unlink()
    result = api.diff(tmp_path / "staged", source)
    assert (result["files"], result["documents"]) == ({"added": [], "removed": ["notes.md"], "changed": []}, [])


@pytest.mark.parametrize("case", ["class_swap", "class_swap_card"])
def test_old_scores_do_not_hold_when_a_class_has_another_name(case, tmp_path):
    for side in ("old", "new"):
        api.describe(CASES / case / side, tmp_path / side)
        assert api.diff(CASES / case / side, tmp_path / side)["comparable"]
    for folder in (CASES / case, tmp_path):
        result = api.diff(folder / "old", folder / "new")
        assert result["details"]["default"]["renamed_classes"] == ["label"]
        assert not result["comparable"] and not result["verdicts"]["default"]["doubts"]


@pytest.mark.parametrize(("case", "named"), [("side_labels", "test-labels.lst"), ("new_choice_col", "column C")])
def test_it_cannot_tell_after_a_new_column_or_a_change_to_another_file(case, named):
    result = api.diff(CASES / case / "old", CASES / case / "new")
    assert not result["comparable"] and "cannot tell" in result["verdict"] and named in result["verdict"]


def test_documents_and_metadata_do_not_bear_on_scores(tmp_path):
    pages = ("README.md", "LICENSE", "docs/figure.png", "paper.pdf", "metadata/notes.yaml")
    old, new = (put(tmp_path / side, {"test.csv": "a\n1\n"} | dict.fromkeys(pages, side)) for side in ("old", "new"))
    assert api.diff(old, new)["comparable"]
