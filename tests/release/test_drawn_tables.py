"""Drawn tables, in every format and way of saving. Each cell loads as it was written, or as the one number that it can
mean, or a finding names its column. DRAWS=N tries more of them."""

import csv
import gzip
import io
import json
import os
import random

import pyarrow.parquet as pq
import pytest
from datasets import load_dataset
from datasets.exceptions import DatasetGenerationError

import behaviorbench as api
from tests.trees import put

DRAWS = int(os.environ.get("DRAWS", "48"))
VERSIONS = ["3.1", "3.10", "3.9"]
SCALARS = [
    [0, 7, -12],
    [0.5, 2.25e-3, 3],
    [1200, 15000, 800],
    [1.234, 12.5, 1234.5],
    [1.234, 15.125],
    [2**53 + 1, 1790000000000000001, 4],
    [2**70, 1],
    [True, False],
    VERSIONS,
    [0.5, 0.75, 1.5, "#DIV/0!"],
    ["rook", "007", " pike ", "é€", "a", "b"],
    ['say "hi"', '"quoted"', "two\nlines", "a,b", "a\tb", "a;b"],
]
NESTED = [
    [[1, 2], []],
    [[0.5]],
    [[2**53 + 1]],
    [["x"], [None]],
    [{"k": 1}, {"j": "x"}],
    [{"k": 0.5}, {"k": "NA"}],
    [[{"k": 1}], [{"k": 2, "j": None}]],
    [{}],
]
GAPS = [None, "", "NA", "None"]


class Draw:
    """Three files of one table. A column mostly keeps to one kind of value, in all the files."""

    def __init__(self, seed):
        chance = random.Random(seed)
        self.ending = chance.choice(["csv", "csv", "tsv", "jsonl", "json", "parquet"])
        self.delimiter = "\t" if self.ending == "tsv" else chance.choice(",;;|")
        self.mark, self.is_grouped = chance.choice(".,"), chance.random() < 0.5
        self.encoding = chance.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        self.line_end, self.quoting = chance.choice(["\n", "\r\n"]), chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        packed = chance.choice(["", ".gz"]) if self.ending != "parquet" else ""
        kinds = {"json": SCALARS + NESTED, "jsonl": SCALARS + NESTED, "parquet": SCALARS[:6]}.get(self.ending, SCALARS)
        gaps, sameness = ([None], 1) if self.ending == "parquet" else (GAPS, 0.7)
        usual = {name: chance.choice(kinds) for name in ["one", "two", "three"][: chance.randint(1, 3)]}
        self.files = {}
        for name in ("train_1", "train_2", "test"):
            pools = {key: pool if chance.random() < sameness else chance.choice(kinds) for key, pool in usual.items()}
            self.files[f"{name}.{self.ending}{packed}"] = [
                {"row": f"r{row}"}
                | {key: chance.choice(pool if chance.random() < 0.85 else gaps) for key, pool in pools.items()}
                for row in range(chance.randint(2, 4))
            ]

    def cell(self, value):
        if type(value) not in (int, float) and value not in VERSIONS:
            return "" if value is None else str(value)
        text = f"{value:,}" if self.is_grouped and value not in VERSIONS else str(value)
        return text.translate(str.maketrans(".,", ",.")) if self.mark == "," else text

    def saved(self, path, rows):
        if self.ending == "parquet":
            return {name: [row[name] for row in rows] for name in rows[0]}
        if self.ending == "json":
            text = json.dumps(rows, indent=1, ensure_ascii=False).replace("\n", self.line_end)
        elif self.ending == "jsonl":
            text = "".join(json.dumps(row, ensure_ascii=False) + self.line_end for row in rows)
        else:
            table = io.StringIO()
            writer = csv.writer(table, delimiter=self.delimiter, lineterminator=self.line_end, quoting=self.quoting)
            writer.writerows([list(rows[0]), *(map(self.cell, row.values()) for row in rows)])
            text = table.getvalue()
        return gzip.compress(text.encode(self.encoding)) if path.endswith(".gz") else text.encode(self.encoding)

    def is_kept(self, value, stored):
        if self.ending not in ("csv", "tsv"):
            return is_same(value, stored)
        if stored is None or isinstance(stored, str):
            return self.cell(value) == (stored or "")
        # In CSV, nothing tells a text such as 3.9 from the number.
        return stored == (float(value) if isinstance(value, str) else value)


def is_same(value, stored):
    if isinstance(value, dict) and isinstance(stored, dict):
        return value.keys() == stored.keys() and all(is_same(value[key], stored[key]) for key in value)
    if isinstance(value, list) and isinstance(stored, list):
        return len(value) == len(stored) and all(map(is_same, value, stored))
    return value == stored and isinstance(value, bool) == isinstance(stored, bool)


def is_told(value, stored, told):
    """Whether the changes that the findings name give the stored value."""
    if is_same(value, stored):
        return True
    if value in GAPS and stored is None:
        return value == "" or json.dumps(value) in told
    if isinstance(value, dict) and isinstance(stored, dict):
        has_its_keys = value.keys() == stored.keys() or "further keys" in told
        return has_its_keys and all(is_told(value.get(key), stored[key], told) for key in stored)
    if isinstance(value, list) and isinstance(stored, list):
        return all(is_told(*pair, told) for pair in zip(value, stored, strict=True))
    return isinstance(stored, str) and "text" in told and json.loads(stored) == value


@pytest.mark.parametrize("seed", range(DRAWS))
def test_every_cell_is_staged_with_its_value_or_a_finding_says_what_became_of_it(tmp_path, seed):
    draw = Draw(seed)
    source = put(tmp_path / "source", {path: draw.saved(path, rows) for path, rows in draw.files.items()})
    put(source, {"metadata/dataset.yaml": "encoding: cp1252\nwaive: {code: quotes-ambiguous, reason: They quote.}"})
    report = api.check(source)
    assert report["ok"], report["findings"][0]
    assert list(api.describe(source, tmp_path / "out")["configs"]) == ["default"]
    assert "twins-differ" not in {one["code"] for one in api.check(tmp_path / "out")["findings"]}
    for path, rows in draw.files.items():
        copy = pq.read_table(tmp_path / "out" / f"{path.partition('.')[0]}.parquet")
        for row, stored in zip(rows, copy.to_pylist(), strict=True):
            for name, value in row.items():
                own = [one for one in report["findings"] if one["file"] == path and f"column {name}" in one["place"]]
                told = " ".join(one["message"] for one in own)
                assert draw.is_kept(value, stored[name]) or is_told(value, stored[name], told), (path, name)


OPTIONS = [
    {"thousands": ","},
    {"header": None},
    {"skiprows": [1]},
    {"usecols": ["row", "one"]},
    {"na_values": ["7", "a"]},
    {"keep_default_na": False},
    {"nrows": 2},
]


@pytest.mark.parametrize("seed", range(DRAWS // 6))
def test_a_config_that_datasets_reads_is_held_to_what_datasets_gives(tmp_path, seed):
    chance, draw = random.Random(seed), Draw(seed)
    draw.ending, draw.encoding = "csv", "utf-8"
    rows = [{key: str(value) for key, value in row.items()} for row in next(iter(draw.files.values()))]
    config = {"config_name": "default", "data_files": "a.csv", "sep": draw.delimiter} | chance.choice(OPTIONS)
    files = {"a.csv": draw.saved("a.csv", rows), "README.md": f"---\n{json.dumps({'configs': [config]})}\n---\n"}
    source = put(tmp_path / "source", files)
    try:
        theirs = load_dataset(str(source), split="train", cache_dir=tmp_path / "cache")
    except DatasetGenerationError:
        with pytest.raises(api.BehaviorBenchError, match="load_dataset cannot read it"):
            api.describe(source, tmp_path / "out")
        return
    api.describe(source, tmp_path / "out")
    ours = load_dataset(str(tmp_path / "out"), split="train")
    assert (ours.features, ours.to_list()) == (theirs.features, theirs.to_list())
