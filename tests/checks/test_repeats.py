"""Repeated rows, and rows in two splits, in tables with no known key."""

import random

import pytest

import behaviorbench
from tests.trees import lines, put

CODES = ("rows-repeated", "rows-shared", "key-repeated", "splits-overlap", "twins-differ")


def findings(folder, files):
    report = behaviorbench.check(put(folder, files))
    assert "check-failed" not in str(report) and not [one for one in report["skipped"] if one["code"] in CODES]
    return {(one["code"], one["file"]): one for one in report["findings"] if one["code"] in CODES}


@pytest.mark.parametrize("seed", range(5))
def test_the_counts_are_those_of_a_plain_loop(tmp_path, seed):
    chance = random.Random(seed)

    def row():
        values = {"a": chance.choice(["x", "y", None]), "A": chance.randrange(3), "_row": [{"k": chance.randrange(2)}]}
        return dict(chance.sample(list(values.items()), 3))

    train, test = ([row() for _ in range(12)] for _ in range(2))
    expected = {
        ("rows-repeated", "train.jsonl"): sum(one in train[:at] for at, one in enumerate(train)),
        ("rows-repeated", "test.jsonl"): sum(one in test[:at] for at, one in enumerate(test)),
        ("rows-shared", "test.jsonl"): sum(one in train for one in test),
    }
    found = findings(tmp_path, {"train.jsonl": lines(*train), "test.jsonl": lines(*test)})
    assert {place: one["count"] for place, one in found.items()} == {place: n for place, n in expected.items() if n}
    assert all(one["severity"] == "warning" for one in found.values())


def test_an_index_a_split_column_or_a_named_key_does_not_hide_a_leak(tmp_path):
    files = {"train.csv": ",uid,split,text\n0,1,train,a\n1,2,train,b\n", "test.csv": ",uid,split,text\n5,3,test,b\n"}
    assert findings(tmp_path, files) == {}
    found = findings(tmp_path, {"metadata/dataset.yaml": "configs: {default: {key: uid}}"})
    assert {place: one["place"] for place, one in found.items()} == {
        ("rows-shared", "test.csv"): 'row 1 ("train.csv, row 2")'
    }


def test_a_named_key_that_repeats(tmp_path):
    files = {"train.csv": "a.id,t\n1,a\n1,b\n", "test.csv": "a.id,t\n1,c\n"}
    found = findings(tmp_path, files | {"metadata/dataset.yaml": "configs: {default: {key: a.id}}"})
    assert {code: one["severity"] for (code, _), one in found.items()} == {
        "key-repeated": "error",
        "splits-overlap": "warning",
    }


def test_a_copy_in_another_format_with_other_rows(tmp_path):
    assert findings(tmp_path, {"a.csv": "t\nx\ny\n", "a.parquet": {"t": ["y", "x"]}}) == {}
    assert findings(tmp_path, {"a.csv": "t\nx\nz\n"})["twins-differ", "a.csv"]["severity"] == "error"
    assert findings(tmp_path, {"a.csv": "t\nx\n"})["twins-differ", "a.csv"]["severity"] == "error"


def test_an_id_stands_in_for_a_key_within_a_split_and_may_start_again_in_the_next(tmp_path):
    found = findings(tmp_path, {"train.csv": "id,text\n1,a\n1,b\n", "test.csv": "id,text\n1,c\n"})
    assert {place: one["severity"] for place, one in found.items()} == {("key-repeated", "train.csv"): "warning"}


def test_a_key_that_names_one_column_twice(tmp_path):
    files = {"train.jsonl": lines({"a": 1}, {"a": 1}), "metadata/dataset.yaml": "configs: {default: {key: [a, a]}}\n"}
    assert findings(tmp_path, files)["key-repeated", "train.jsonl"]["count"] == 1
