"""A copy of a sound tree to break, and the ways to break it."""

import gzip
import json
import shutil
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from behaviorkit import catalog
from behaviorkit.catalog import open_dataset
from behaviorkit.checks import runner
from behaviorkit.dataset.card import Card, join_front, split_front
from behaviorkit.metadata import texts
from behaviorkit.polymarket.schema import BENCHMARK
from tests.trees import describe

ALL = {one.code: one for one in catalog.checks(BENCHMARK)}
FAULTS = ("lfs-pointer", "record-invalid", "parquet-broken", "gzip-broken", "jsonl-broken", "csv-broken")
"""The codes of files that cannot be read, which are reported whatever checks run."""
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
TOKEN = "hf" + "_" + "aBcD1" * 7

DIRECT = "benchmark/Belief/direct/test.parquet"
TWIN = "benchmark/Belief/direct/test.jsonl.gz"
STANCES = "dataset/Belief/source/data.parquet"
TRADES = "dataset/Trade/source/trades.parquet"


@pytest.fixture(scope="session")
def sound_tree(once, simulated_tree):
    """The simulated tree with only one twin, since JSON Lines is slow to read."""

    def make(out):
        shutil.copytree(simulated_tree, out)
        for twin in set(out.rglob("*.jsonl.gz")) - {out / TWIN}:
            twin.unlink()
        describe(out)

    return once("sound", make)


@pytest.fixture
def tree(sound_tree, tmp_path):
    return Copy(sound_tree, tmp_path / "tree")


@pytest.fixture
def theirs(once, sound_tree, tmp_path):
    """The same rows as their publishers might give them: without this project's record and metadata."""

    def make(out):
        shutil.copytree(sound_tree, out, ignore=shutil.ignore_patterns("metadata", "docs", "croissant.json"))
        for path in out.rglob("*.parquet"):  # writing a file again drops its mark
            pq.write_table(pq.read_table(path), path)
        (out / "README.md").write_text("---\nlicense: apache-2.0\n---\n# BehaviorBench\n")

    return Copy(once("unmarked", make), tmp_path / "tree")


class Copy:
    def __init__(self, source, root):
        self.root = shutil.copytree(source, root)

    def __truediv__(self, path):
        return self.root / path

    def write(self, path, content):
        (self / path).parent.mkdir(parents=True, exist_ok=True)
        (self / path).write_bytes(content.encode() if isinstance(content, str) else content)

    def append(self, path, text):
        self.write(path, (self / path).read_text() + text)

    def table(self, path):
        return pq.ParquetFile(self / path).read()

    def change(self, path, edit, **options):
        """`edit` takes the Arrow table and returns another."""
        pq.write_table(edit(self.table(path)), self / path, **options)

    def rows(self, path):
        if path.endswith(".gz"):
            return [json.loads(line) for line in gzip.decompress((self / path).read_bytes()).splitlines()]
        return self.table(path).to_pylist()

    def edit_rows(self, path, edit):
        """`edit` changes the list of rows in place."""
        edit(rows := self.rows(path))
        if path.endswith(".gz"):
            self.write(path, gzip.compress("".join(f"{json.dumps(row)}\n" for row in rows).encode()))
        else:
            self.change(path, lambda table: pa.Table.from_pylist(rows, table.schema))

    def set(self, path, row, **values):
        """Rows count from 1, as in findings."""
        self.edit_rows(path, lambda rows: rows[row - 1].update(values))

    def add_column(self, path, name, value, kind=None):
        self.change(path, lambda table: table.append_column(name, pa.array([value] * len(table), kind)))

    def retype(self, path, name, kind):
        self.change(path, lambda t: t.set_column(t.schema.names.index(name), name, t[name].cast(kind, safe=False)))

    def edit_json(self, path, edit):
        edit(value := json.loads((self / path).read_text()))
        self.write(path, json.dumps(value))

    def edit_card(self, edit):
        text = (self / "README.md").read_text()
        edit(keys := Card(text).keys)
        self.write("README.md", join_front(texts.set_keys("", keys), split_front(text)[1]))

    def describe(self):
        describe(self.root)

    def check(self, *codes):
        """The report of these checks, which is quick, or of all. A check may be given in place of its code."""
        assert all(code in (*ALL, *FAULTS) for code in codes if isinstance(code, str))
        checks = [code if callable(getattr(code, "run", None)) else ALL.get(code) for code in codes or ALL]
        result = runner.check(open_dataset(self.root, benchmark=BENCHMARK), filter(None, checks))
        lists = {key: tuple(SimpleNamespace(**one) for one in result[key]) for key in ("findings", "skipped", "waived")}
        return SimpleNamespace(
            **lists, result=result, errors=[one for one in lists["findings"] if one.severity == "error"]
        )

    def names(self, code, file, *places, cites=(), severity="error"):
        """Assert that the check has one finding for this file and place, and return it.

        Wording is not asserted. `cites` are the facts that the message must give, such as a column or a count.
        """
        report = self.check(code)
        assert {one.code for one in report.findings} == {code}, report
        found = [one for one in report.findings if one.file == file and all(place in one.place for place in places)]
        found = [one for one in found if all(fact in one.message for fact in cites)]
        assert len(found) == 1, report.findings
        assert (found[0].severity, bool(found[0].mend)) == (severity, True)
        return found[0]

    def passes(self, *codes):
        assert self.check(*codes).findings == ()
