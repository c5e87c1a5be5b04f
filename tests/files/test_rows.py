import csv
import gzip
import io
import json
import random
import zipfile

import openpyxl
import pytest

from behaviorkit.base.errors import InputError
from behaviorkit.files import Broken, InputFile, open_rows, read_json, read_records, read_text
from tests.histories import write

NAMES = ("sample_id", "choice", "note")
ROWS = [
    {"sample_id": "007", "choice": "Yes", "note": "café, “crème”; 5 €"},
    {"sample_id": "1e5", "choice": "NA", "note": 'two\nlines, with a "quote"'},
    {"sample_id": "7" * 77, "choice": "", "note": "2024-11-05"},
]


def as_csv(rows=ROWS, names=NAMES, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, names, **{"lineterminator": "\n"} | dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


CLEAN = as_csv()
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": as_csv(delimiter="\t").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "semicolons": ("sep=;\n" + as_csv(delimiter=";")).encode(),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL).encode(),
    "title": ("My choice, by sample\nExported today,,\n\n" + CLEAN).encode(),
    "empty rows": (CLEAN.replace("1e5", "\n,,\n1e5") + ",,\n\n").encode(),
    "no last line end": CLEAN.rstrip().encode(),
    "joined": as_csv(ROWS[:1]).encode("utf-8-sig") + as_csv(ROWS[1:]).encode("utf-8-sig"),
    "joined in another order": (as_csv(ROWS[:2]) + as_csv(ROWS[2:], NAMES[::-1])).encode(),
    "another case": CLEAN.replace("sample_id,choice", "Sample ID, CHOICE").encode(),
    "an index column": as_csv([{"": 0} | row for row in ROWS], ("", *NAMES)).encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "json": json.dumps(ROWS, indent=2).encode("utf-16"),
    "json lines": ("\ufeff" + LINES.replace("\n", "\r\n\r\n")).encode(),
    "json pages": (json.dumps(ROWS[:1]) + json.dumps([ROWS[1:]])).encode(),
    "json envelope": json.dumps({"model": "m", "predictions": ROWS}).encode(),
}


def put(tmp_path, content):
    (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
    return InputFile(tmp_path / "file")


def batched(file):
    return [
        pair for batch in file.batches(file.columns) for pair in zip(batch.lines, batch.table.to_pylist(), strict=True)
    ]


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("size", [1, 1 << 20])
def test_however_it_was_saved_the_rows_are_the_same(tmp_path, monkeypatch, form, size):
    monkeypatch.setattr("behaviorkit.files.rows.BATCH_CHARACTERS", size)
    path = put(tmp_path, SAVED[form])
    assert [row for _, row in read_records(path, NAMES)] == ROWS
    assert [list(row.values()) for _, row in batched(open_rows(path, NAMES))] == [list(row.values()) for row in ROWS]


def test_lines_are_those_that_an_editor_shows(tmp_path):
    assert [line for line, _ in read_records(put(tmp_path, SAVED["title"]), NAMES)] == [5, 6, 8]
    assert [line for line, _ in read_records(put(tmp_path, SAVED["json"]), NAMES)] == [2, 7, 12]


@pytest.mark.parametrize("seed", range(40))
def test_rows_do_not_depend_on_where_a_batch_ends(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    cells = ["x", "x", "x", "", "a,b", 'a"b', "a\nb", "é", "choice"]
    rows = [{name: chance.choice(cells) for name in NAMES} for _ in range(6)]
    pieces = [as_csv(rows), as_csv(rows, NAMES[::-1]), "\n", ",,\n", "short\n", "a,b,c,long\n", "a,b,c,\n"]
    file = open_rows(put(tmp_path, CLEAN + "".join(chance.choices(pieces, k=8))), NAMES)
    records = list(file.records())
    monkeypatch.setattr("behaviorkit.files.rows.BATCH_CHARACTERS", chance.randrange(1, 80))
    assert batched(file) == [one for one in records if not isinstance(one, Broken)]
    assert [one for batch in file.batches(NAMES) for one in batch.broken] == [
        one for one in records if isinstance(one, Broken)
    ]


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet("rows")
    for cells in ([], [None, "Title"], [None, *NAMES], [None, 12, True, 0.25], [], [None, "007", "No", None]):
        sheet.append(cells)
    book.save(tmp_path / "book.xlsx")
    assert list(read_records(InputFile(tmp_path / "book.xlsx"), NAMES)) == [
        (4, {"sample_id": "12", "choice": "True", "note": "0.25"}),
        (6, {"sample_id": "007", "choice": "No", "note": ""}),
    ]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="have the same columns"):
        open_rows(InputFile(tmp_path / "book.xlsx"), NAMES)


def test_a_list_under_an_expected_name_is_a_rows_own(tmp_path):
    row = {"task": 1, "messages": [{"role": "user"}]}
    for expected in (["messages"], []):
        assert list(read_records(put(tmp_path, json.dumps(row)), expected)) == [(1, row)]


def test_whole_files(tmp_path):
    assert read_text(put(tmp_path, "é\r\nb")) == "é\nb"
    assert read_json(put(tmp_path, gzip.compress('{"a": ["é"]}'.encode("utf-16")))) == {"a": ["é"]}
    with pytest.raises(InputError, match="line 2: the JSON is cut short"):
        read_json(put(tmp_path, '{"a":\n["b'))
    with pytest.raises(InputError, match="nested over 200"):
        read_json(put(tmp_path, "[" * 300 + "]" * 300))


def zipped(name, content):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(name, content)
    return data.getvalue()


DAMAGED = {
    "line 1: the JSON is cut short, after 2 whole rows": lambda: json.dumps(ROWS)[:-30],
    "line 3: the JSON is cut short": lambda: LINES[:-9],
    "line 1: not JSON": lambda: str(ROWS[0]),
    "line 2: not a JSON object": lambda: LINES.replace("\n", "\n5\n", 1),
    "line 3: a quote opens here": lambda: CLEAN.partition(", with")[0],
    "line 6: the header has 3 cells, but this row has 2": lambda: CLEAN + "a,b",
    'two columns are named "choice"': lambda: "choice,choice\n1,2",
    "not a whole gzip file": lambda: SAVED["gzip"][:-12],
    "not a whole Parquet file": lambda: b"PAR1" + b"\x15" * 99,
    "workbook is damaged": lambda: zipped("xl/workbook.xml", "<a")[:-30],
    "a zip archive, but no .xlsx": lambda: zipped("a.csv", CLEAN),
    "line 2: not text in Unicode": lambda: "choice\nšťáva".encode("cp1250"),
    "git lfs pull": lambda: "version https://git-lfs.github.com/spec/v1\n",
    "a comment or a code fence": lambda: f"```json\n{LINES}```",
    "a web page": lambda: "<!DOCTYPE html><p>Sign in",
    "binary data": lambda: bytes(range(128)),
    "nested over 200": lambda: '{"choice":' + "[" * 100_000,
    "the limit of 4,300 digits": lambda: '{"choice":' + "9" * 5000 + "}",
    "line 2: over the limit of 64 MiB": lambda: gzip.compress(b"choice\n" + b"x" * (65 << 20), 1),
    "line 2: a cell is over the limit of 64 MiB": lambda: b'choice\n"' + (b"x" * (1 << 20) + b"\n") * 65 + b'"',
    "unpacks to over 200 times": lambda: gzip.compress(b"choice\n") + gzip.compress(b"\n" * (1 << 20)) * 9999,
}


@pytest.mark.parametrize("message", DAMAGED)
def test_damage_is_named(tmp_path, message):
    path = put(tmp_path, DAMAGED[message]())
    with pytest.raises(InputError) as refused:
        list(read_records(path, NAMES))
    assert str(refused.value).startswith(str(path)) and message in str(refused.value)


def test_a_far_cell_is_refused_before_the_sheet_is_laid_out(tmp_path):
    book = openpyxl.load_workbook(write(tmp_path / "a.xlsx", ROWS))
    book.active["XFD1048576"] = "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="over the limit of 20,000,000 cells"):
        open_rows(InputFile(tmp_path / "a.xlsx"))


def test_a_row_that_holds_a_columns_name_is_no_repeat_of_the_header(tmp_path):
    rows = read_records(put(tmp_path, ",choice\n0,Yes\n1,choice\n"), NAMES)
    assert [row["choice"] for _, row in rows] == ["Yes", "choice"]
