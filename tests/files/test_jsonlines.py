"""Arrow's reading of JSON Lines must give just what Python's gives."""

import json
import random

import pyarrow as pa
import pytest

from behaviorkit.base.errors import FileError
from behaviorkit.files import opening
from behaviorkit.files.opening import InputFile
from behaviorkit.files.tables import json_lines, open_table

USUAL = [7, 0.25, "2024-11-05", "é\u2028", True, [1, 2], [], {"a": 1}, [{"a": "x", "b": [0.5]}], None]
ODD = [*USUAL, float("nan"), float("inf"), "NA", 2**53 + 1, 2**70, "\ud800", "\udc00", [None], [[]], {"c": None}, 1e300]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(opening, "BLOCK", 64)
    monkeypatch.setattr(json_lines, "CHUNK_BYTES", 200)
    monkeypatch.setattr(json_lines, "_FIRST_CHUNK_BYTES", 100)


def read(path):
    table = open_table(InputFile(path))
    table.scan_and_save(lambda schema: pa.ipc.new_stream(str(path.with_suffix(".arrow")), schema))
    scan = table.scan
    with pa.ipc.open_stream(str(path.with_suffix(".arrow"))) as saved:
        once = saved.read_all()
    twice = pa.Table.from_batches(table.batches(scan.schema), scan.schema)
    assert once.schema == twice.schema and once.to_pylist() == twice.to_pylist()
    return scan.rows, scan.schema, twice.to_pylist()


@pytest.mark.parametrize("seed", range(8))
def test_types_and_values_are_the_same_wherever_an_odd_one_stands(tmp_path, monkeypatch, seed):
    chance, path, parse, by_arrow = random.Random(seed), tmp_path / "rows.jsonl", json_lines.parsed, []
    for _ in range(15):
        usual = dict(zip("xyz", chance.sample(USUAL, 3), strict=True))
        rows = [dict(usual) for _ in range(30)]
        for _ in range(chance.randrange(3)):
            chance.choice(rows)[chance.choice("xyzw")] = chance.choice(ODD)
        end = chance.choice(["\n", "\r\n", "\r", "\n\n"])
        path.write_bytes(end.join(map(json.dumps, rows)).encode())
        monkeypatch.setattr(
            json_lines, "parsed", lambda *given, **more: by_arrow.append(parse(*given, **more)) or by_arrow[-1]
        )
        fast = read(path)
        monkeypatch.setattr(json_lines, "parsed", lambda *given, **more: None)
        assert fast == read(path) and fast[0] == 30
    assert sum(table is not None for table in by_arrow) > 30, "Too few blocks went through Arrow to compare the two."


@pytest.mark.parametrize(
    "line", ['{"x": ', "null", '{"x": 1} {"x"', '{"x": ' + "[" * 100_000, '{"x":\n{"y": 1}}'], ids=range(5)
)
def test_a_fault_far_into_a_file_is_named_by_its_line(tmp_path, line):
    (tmp_path / "rows.jsonl").write_text('{"x": 1}\n' * 99 + line + '\n{"x": 1}\n')
    with pytest.raises(FileError, match="line 100"):
        _ = open_table(InputFile(tmp_path / "rows.jsonl")).scan
