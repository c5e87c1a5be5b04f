"""A dataset's text files as typed rows."""

import csv
import gzip
import io
import json
import math
import random

import pyarrow as pa
import pytest

from behaviorkit.base.errors import BehaviorBenchWarning, FileError
from behaviorkit.files import InputFile, opening, read_text, tables
from tests.trees import lines, put


def read(folder, files):
    sources = [tables.open_table(InputFile(put(folder, files) / name)) for name in files]
    schema = tables.common_schema([source.scan for source in sources], pa.schema([]))
    return pa.Table.from_batches([batch for source in sources for batch in source.batches(schema)], schema)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["7", "-2", "NA", " 3"], [7, -2, None, 3]),
        (["007", "8", "NA", ""], ["007", "8", "NA", None]),
        (["1", "2.5e-3", "NaN", "-inf"], [1.0, 0.0025, None, -math.inf]),
        (["True", "false", ""], [True, False, None]),
        (["9" * 19, "1"], ["9" * 19, "1"]),
        (["9007199254740993", "0.5"], ["9007199254740993", "0.5"]),
        (["9007199254740993.0", "0.5"], ["9007199254740993.0", "0.5"]),
        (["+4915", "1,2"], ["+4915", "1,2"]),
        (["2024-11-05", "NA"], ["2024-11-05", "NA"]),
        (["NA", "NA"], ["NA", "NA"]),
        (["3.1", "3.10"], ["3.1", "3.10"]),
        (["1", "1.0", "2.50"], [1.0, 1.0, 2.5]),
        (["1.200", "15.000"], ["1.200", "15.000"]),
        (["12,000", "7"], ["12,000", "7"]),
        (["6,22", "4"], ["6,22", "4"]),
    ],
)
def test_a_cell_is_a_number_only_if_its_whole_column_is(tmp_path, cells, values):
    files = {f"{number}.csv": f'k,v\nx,"{cell}"\n' for number, cell in enumerate(cells)}
    together = {"all.csv": "k,v\n" + "".join(f'x,"{cell}"\n' for cell in cells)}
    assert read(tmp_path, together)["v"].to_pylist() == values
    assert read(tmp_path, files)["v"].to_pylist() == values


@pytest.mark.parametrize(
    ("written", "values"),
    [
        ([1, math.nan, "NaN", "NA"], [1, None, None, None]),
        ([2**62, math.nan], [2**62, None]),
        (["a", math.nan, "NaN"], ["a", None, "NaN"]),
        ([[0.5, math.nan], math.nan], [[0.5, None], None]),
        ([{"n": "NaN"}, {"n": 1.5}, math.nan], [{"n": None}, {"n": 1.5}, None]),
        ([["a"], "NA"], ['["a"]', "NA"]),
    ],
)
def test_nan_in_json_does_not_turn_numbers_into_text(tmp_path, written, values):
    assert read(tmp_path, {"a.jsonl": lines(*({"v": value} for value in written))})["v"].to_pylist() == values


@pytest.mark.parametrize("seed", range(25))
def test_any_text_comes_back_from_csv_as_it_was_written(tmp_path, seed):
    chance = random.Random(seed)
    pieces = ["a", "é", " ", ",", ";", "\t", "|", '"', "'", "\n", "\r\n", "#", "\\", "存"]
    rows = [{name: "x".join(chance.choices(pieces, k=3)) for name in ("one", "two", "three")} for _ in range(9)]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=chance.choice(",;\t|"))
    writer.writeheader()
    writer.writerows(rows)
    content = text.getvalue().encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"]))
    files = chance.choice([{"a.csv": content}, {"a.CSV.gz": gzip.compress(content)}])
    assert read(tmp_path, files).to_pylist() == rows


def test_spreadsheets_habits(tmp_path):
    with pytest.warns(BehaviorBenchWarning, match="lines above its header|empty rows"):
        rows = read(tmp_path, {"a.csv": "sep=;\nPrices;;;\n\n;a;a;\n0;1,5;x;\n;;;\n1;2;y;\n"}).to_pydict()
    assert rows == {"Unnamed: 0": [0, 1], "a": [1.5, 2.0], "a.1": ["x", "y"]}
    with pytest.warns(BehaviorBenchWarning, match="first line looks like a row"):
        read(tmp_path, {"b.csv": "5.1,setosa\n4.9,setosa\n"})


@pytest.mark.filterwarnings("error")
def test_a_repeat_of_the_header_is_reported_and_a_word_list_keeps_every_word(tmp_path):
    with pytest.warns(BehaviorBenchWarning, match="repeats its header"):
        assert read(tmp_path, {"a.csv": "a,b\n1,2\na,b\n3,4\n"})["a"].to_pylist() == [1, 3]
    assert read(tmp_path, {"b.csv": "word\nWord\nword\n"})["word"].to_pylist() == ["Word", "word"]
    assert read(tmp_path, {"c.tsv": "text\na, b\nc, d\n"})["text"].to_pylist() == ["a, b", "c, d"]


def test_a_word_is_not_taken_for_a_list_of_its_letters(tmp_path):
    files = {"a.jsonl": lines({"v": {"k": ["x"]}, "w": [["x"]]}), "b.jsonl": lines({"v": {"k": "NA"}, "w": ["NA"]})}
    assert read(tmp_path, files).to_pylist()[1] == {"v": {"k": None}, "w": [None]}


def test_a_row_of_json_lines_is_never_taken_for_an_envelope(tmp_path):
    row = {"data": [{"a": 1}]}
    assert read(tmp_path, {"a.jsonl": lines(row)}).to_pylist() == [row]
    assert read(tmp_path, {"b.json": json.dumps([row])}).to_pylist() == [row]
    assert read(tmp_path, {"c.json": json.dumps(row)}).to_pylist() == row["data"]


def test_deep_nesting_is_kept_as_text_and_past_the_limit_refused(tmp_path):
    value = read(tmp_path, {"a.jsonl": '{"v": ' + "[" * 150 + "]" * 150 + "}"})["v"][0].as_py()
    assert json.dumps(value).replace('"', "") == "[" * 150 + "]" * 150
    for depth in (201, 100_000):
        with pytest.raises(FileError, match=r"b\.jsonl, line 2: nested over 200 levels"):
            read(tmp_path, {"b.jsonl": '{}\n{"v": ' + "[" * depth + "]" * depth + "}"})


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", "a,b\n1,2\n3\n", "line 3: the header has 2 cells, but this row has 1"),
        ("a.tsv", 'a\tb\n1\t"Hi\n2\t"Bye\n', "line 2: a quote opens here.*`unquoted`"),
        ("a.csv", 'a,b\n1,"Hi\n', "line 2: a quote opens here"),
        ("a.jsonl", '```json\n{"a": 1}\n```', "a code fence"),
        ("a.csv", "a,b,c\n1,x,y,z\n2,x,y,z\n", "line 2: the header has 3 cells, but this row has 4"),
        ("a.csv.gz", "a,b\n", "not a whole gzip file"),
        ("a.json", '[\n{"a": 1},\n7]', "line 3: not a JSON object"),
    ],
)
def test_damage_is_named(tmp_path, name, content, words):
    with pytest.raises(FileError, match=words):
        read(tmp_path, {name: content})


def test_a_code_page_is_named_or_else_refused(tmp_path):
    path = put(tmp_path, {"a.txt": "Łódź".encode("cp1250"), "b.txt": "Łódź"}) / "a.txt"
    with pytest.raises(FileError, match=r"a\.txt, line 1: .*--encoding.*cp1252"):
        read_text(InputFile(path))
    assert read_text(InputFile(path, "cp1250")) == read_text(InputFile(tmp_path / "b.txt", "cp1250")) == "Łódź"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
@pytest.mark.parametrize("before", [0, 5, 62, 63, 64, 500])
def test_the_encoding_is_found_however_late_it_shows(tmp_path, monkeypatch, encoding, before):
    monkeypatch.setattr(opening, "BLOCK", 64)
    text = ("some,words\n" * 50)[:before] + "x€é déjà\n" * (before % 20) + "é"
    assert read_text(InputFile(put(tmp_path, {"a": text.encode(encoding)}) / "a", "cp1252")) == text
