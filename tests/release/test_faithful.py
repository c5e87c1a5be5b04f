"""A staged table has every row and value of its source, or a finding says what became of them."""

import json
import shutil
import warnings

import pytest
from datasets import load_dataset

import behaviorbench as api
from behaviorkit.catalog import open_dataset
from tests.trees import CASES, lines, put, tables

SETTINGS = "metadata/dataset.yaml"
ABOUT_METADATA = ("metadata-", "license-", "viewer-", "card-invalid", "creator-", "rai-", "croissant-warning")


def findings(report):
    return [one for one in report["findings"] if not one["code"].startswith(ABOUT_METADATA)]


def found(report):
    return [(one["severity"], one["code"], one["file"], one["place"]) for one in findings(report)]


def rows_in(folder):
    return {f"{config} {split}": table.to_pylist() for (config, split), table in tables(folder).items()}


def staged(source, out):
    """The rows of a described copy, which must stand by itself."""
    configs = api.describe(source, out)["configs"]
    assert api.check(out)["ok"]
    assert {name: config.rows for name, config in open_dataset(out).configs.items()} == configs
    assert all(file.path.endswith(".parquet") for one in open_dataset(out).configs.values() for file in one.read_files)
    return rows_in(out)


def table(names, *rows):
    return [dict(zip(names.split(","), row, strict=True)) for row in rows]


def turn(role, content):
    return {"role": role, "content": content}


ACCEPTED = {
    "values/years_in_header": (
        {"default train": table("town,2023,2024", ("Tarnwick", 410, 415), ("Oakmere", 2023, 1990))},
        [("header-missing", "train.csv", "line 1")],
    ),
    "values/names_as_a_row": (
        {"default train": table("source,target", ("hello", "bonjour"), ("target", "source"), ("cat", "chat"))},
        [("file-assumed", "train.csv", "line 3")],
    ),
    "values/unnamed_ids": (
        {"default train": table("Unnamed: 0,text", (1001, "ferry"), (2005, "mill"), (7, "bakery"))},
        [],
    ),
    "values/big_across_splits": (
        {"default train": table("id", ["9007199254740993"], ["12"]), "default test": table("id", ["0.5"])},
        [("value-changed", "test.csv", "column id"), ("value-changed", "train.csv", "column id")],
    ),
    "values/list_a_line": (
        {
            "default train": table(
                "0,1",
                (turn("user", "Name a bird."), turn("assistant", "Rook.")),
                (turn("user", "Name a fish."), turn("assistant", "Pike.")),
            )
        },
        [],
    ),
    "values/empty_row": ({"default train": table("a,b", (1, 2), (3, 4))}, [("file-assumed", "train.csv", "line 3")]),
    "values/null_word_numbers": (None, [("value-changed", "train.csv", "column answer")]),
    "values/nullable_bigint": (
        {"default train": table("n,post_id", ("a", 1790000000000000001), ("b", None), ("c", 1790000000000000003))},
        [("croissant-rounds", "train.jsonl", "column post_id")],
    ),
    "values/card_sep": (
        {"default train": table("word,gloss", ("stool", "a seat"), ("bean", "a seed"), ("rook", "a bird"))},
        [],
    ),
    "values/thousands_beside_commas": (
        {"default train": table("id,preis,menge", (1, 0.5, 1200), (2, 1.25, 15000), (3, 2.75, 800))},
        [],
    ),
    "values/bom_cell": ({"default test": table("q,answer", ("line one\n\ufeffline two", "A"), ("other", "B"))}, []),
    "values/saved_index": (
        {"default test": table("bird,__index_level_0__", ("wren", 90017), ("rook", 41235), ("swift", 77001))},
        [],
    ),
    "layouts/unlabelled_test": (
        {
            "default train": table("text,label", ("fine day", 1), ("bad day", 0)),
            "default test": table("text,label", ("odd day", None), ("long day", None)),
        },
        [("schema-differs", "test.csv", "column label")],
    ),
    "layouts/leak_ids": (None, [("rows-shared", "test.csv", 'row 1 ("train.csv, row 1")')]),
    "layouts/card_field": ({"default train": table("q", "x", "y")}, [("value-changed", "a.json", "key authors")]),
    "layouts/rows_by_id": (
        {
            "default train": table(
                "id,question,answer", ("q17", "Is a rook a bird?", "yes"), ("q4", "Is a pike a bird?", "no")
            )
        },
        [],
    ),
    "layouts/splits_in_one_file": (
        {
            "default train": table("0,1", ("book a ferry", "travel"), ("bake a loaf", "food")),
            "default test": table("0,1", ("when is the tide", "weather")),
        },
        [],
    ),
    "layouts/jsonlines": ({"default validation": table("bird", ["rook"], ["wren"])}, []),
    "layouts/parts_differ": (
        {"default train": table("a,b", (1, None), (2, 3))},
        [("schema-differs", "train_2.csv", "column b")],
    ),
    "layouts/dict_keys": (None, [("value-changed", "test.jsonl", "column tests")]),
    "layouts/hive_label": (
        None,
        [("column-in-path", f"train/label={label}/part-0.parquet", "") for label in ("angry", "calm")],
    ),
    "layouts/image_folder": (
        None,
        [("media-as-names", "train/metadata.csv", place) for place in ("column file_name", "2.png")],
    ),
}


@pytest.mark.parametrize("case", ACCEPTED)
def test_a_case_releases_with_its_rows_and_warnings(case, tmp_path):
    rows, expected = ACCEPTED[case]
    assert found(api.release(CASES / case, tmp_path / "out", "me/x")["check"]) == [
        ("warning", *one) for one in expected
    ]
    assert rows in (None, rows_in(tmp_path / "out"))
    assert staged(tmp_path / "out", tmp_path / "again") == rows_in(tmp_path / "out")


def test_an_object_of_many_keys_is_one_column_of_json_text(tmp_path):
    written = [json.loads(line) for line in (CASES / "layouts/dict_keys/test.jsonl").open()]
    rows = staged(CASES / "layouts/dict_keys", tmp_path)["default test"]
    assert [row | {"tests": json.loads(row["tests"])} for row in rows] == written


def refusal(source, out):
    with pytest.raises(api.BehaviorBenchError) as stopped:
        api.release(source, out, "me/x")
    assert not out.exists()
    return stopped.value


@pytest.mark.parametrize(
    ("case", "error"),
    [
        ("values/class_names_differ", ("classes-differ", "test.parquet", "column label")),
        ("card/label_range", ("csv-broken", "test.csv", "")),
        ("values/cp1251", ("csv-broken", "test.csv", "line 2")),
        ("layouts/split_hyphen", ("split-name", "README.md", "default, test-hard; default, all")),
    ],
)
def test_a_case_is_refused(case, error, tmp_path):
    assert found(refusal(CASES / case, tmp_path / "out").report) == [("error", *error)]


def test_a_folder_from_save_to_disk_is_no_table(tmp_path):
    assert "to_parquet" in str(refusal(CASES / "layouts/save_to_disk", tmp_path / "out"))
    source = put(shutil.copytree(CASES / "layouts/save_to_disk", tmp_path / "source"), {"a.csv": "a\n1\n"})
    assert [one[:2] for one in found(api.check(source))] == [("warning", "table-unread")] * 2


@pytest.mark.parametrize(
    ("case", "error", "as_set", "as_waived"),
    [
        ("no_header", ("header-missing", "test.tsv", "line 1"), 3, 2),
        ("no_header_choices", ("header-missing", "test.csv", "line 1"), 4, 3),
        ("header_silent", ("header-missing", "test.csv", "line 1"), 4, 3),
        ("plain_quotes", ("quotes-ambiguous", "train.tsv", "line 2"), 4, 2),
    ],
)
def test_the_printed_lines_settle_a_doubt_either_way(case, error, as_set, as_waived, tmp_path, cli):
    source = shutil.copytree(CASES / "values" / case, tmp_path / "source")
    assert found(api.check(source))[0] == ("error", *error)
    for reading in (lambda: api.load("default", source=source), lambda: api.describe(source, tmp_path / "out")):
        with pytest.raises(api.BehaviorBenchError, match="prints the lines"), warnings.catch_warnings(action="ignore"):
            reading()
    ran = cli("release", "--source", source, "--out", tmp_path / "out")
    setting, waive, waiver = ran.out.partition(f"{SETTINGS}:\n")[2].partition("waive:")
    assert ran.code == 1
    for pasted, count in ((setting, as_set), (waive + waiver, as_waived)):
        [rows] = staged(put(source, {SETTINGS: pasted}), tmp_path / "out").values()
        assert len(rows) == count


def test_one_printed_mend_covers_every_file_that_may_lack_its_header(tmp_path, cli):
    source = shutil.copytree(CASES / "values/header_siblings", tmp_path / "source")
    beside = {"silent.csv": "a,b,c,d,e,A\nf,g,h,i,j,B\n", "narrow.csv": "word,gloss\nrook,bird\n"}
    put(source, beside | {f"{name}.csv": f"u,v,w,x,y,z\n{name},b,c,d,e,f\n" for name in ("one", "two")})
    ran = cli("release", "--source", source, "--out", tmp_path / "out")
    put(source, {SETTINGS: ran.out.partition(f"{SETTINGS}:\n")[2].partition("waive:")[0]})
    counts = {name: len(rows) for name, rows in staged(source, tmp_path / "out").items()}
    assert counts == {f"{name} train": n for name, n in dict(birds=3, ja=3, silent=2, narrow=1, one=1, two=1).items()}
    put(source, {"later.csv": "k,l,m,n,o,C\np,q,r,s,t,D\n"})
    assert ("error", "header-missing", "later.csv", "") in found(api.check(source))


@pytest.mark.parametrize("text", ["5.1,setosa\n4.9,setosa\n", "0,1\n0,2\n", "Is a rook a bird?\nIs a pike a bird?\n"])
def test_one_sign_of_a_missing_header_is_an_error(tmp_path, text):
    assert found(api.check(put(tmp_path, {"a.csv": text}))) == [("error", "header-missing", "a.csv", "line 1")]


@pytest.mark.parametrize(
    ("case", "column", "cells"),
    [
        ("trailing_zero", "python", ["3.1", "3.10", "3.9"]),
        ("one_odd_cell", "score", ["0.5", "#DIV/0!", "0.75", "1.5"]),
        ("tool_args", "call", [{"name": "lamp", "arguments": '{"level": 3}'}, {"name": "home", "arguments": "{}"}]),
    ],
)
def test_the_printed_type_keeps_a_column_as_it_was_written(case, column, cells, tmp_path):
    source = shutil.copytree(CASES / "values" / case, tmp_path / "source")
    warned = findings(api.check(source))
    assert f"column {column}" in warned[0]["place"] and warned[0]["severity"] == "warning"
    put(source, {SETTINGS: "\n".join(one["paste"] for one in warned)})
    assert found(api.check(source)) == []
    [rows] = staged(source, tmp_path / "out").values()
    assert [row[column] for row in rows][: len(cells)] == cells


@pytest.mark.parametrize(
    ("path", "content", "setting", "values"),
    [
        ("a.csv", "k;n\nx;1.200\ny;15.000\n", 'decimal_mark: ","', [1200, 15000]),
        ("a.csv", "k;n\nx;1.200\ny;15.000\n", 'decimal_mark: "."', [1.2, 15.0]),
        ("a.tsv", "k\tn\nx\t0,5\ny\t2\n", 'decimal_mark: ","', [0.5, 2]),
        ("a.csv", "k,n\nx,3.1\ny,3.10\n", "types: {n: float64}", [3.1, 3.1]),
        ("a.csv", "n\n007\n8\n9\n", "types: {n: int64}", [7, 8, 9]),
        ("a.jsonl", '{"n": "7"}\n{"n": 8}\n', "types: {n: int64}", [7, 8]),
    ],
)
def test_a_setting_makes_numbers_of_a_column_that_stayed_text(tmp_path, path, content, setting, values):
    source = put(tmp_path / "source", {path: content})
    assert [(one[0], one[3]) for one in found(api.check(source))] == [("warning", "column n")]
    assert found(api.check(put(source, {SETTINGS: setting}))) == []
    assert [row["n"] for row in staged(source, tmp_path / "out")["default train"]] == values


@pytest.mark.parametrize(("path", "content"), [("a.csv", "n\n1\n1.5\n"), ("a.jsonl", '{"n": 1}\n{"n": 1.5}\n')])
def test_a_value_that_a_stated_type_cannot_hold_is_an_error(tmp_path, path, content):
    [error] = found(api.check(put(tmp_path, {path: content, SETTINGS: "types: {n: int64}"})))
    assert (error[0], *error[2:]) == ("error", path, "column n")


def test_a_key_that_is_absent_late_in_a_large_file_is_found(tmp_path):
    rows = [{"n": n, "call": {"a": 1, "b": None}} for n in range(5000)] + [{"n": -1, "call": {"a": 1}}]
    assert found(api.check(put(tmp_path, {"a.jsonl": lines(*rows)}))) == [
        ("warning", "value-changed", "a.jsonl", "column call")
    ]


def test_parquet_test_rows_without_labels_or_an_index_load_as_the_test_split(tmp_path):
    files = {"train.parquet": {"q": ["a"], "label": [1], "__index_level_0__": [7]}, "test.parquet": {"q": ["b"]}}
    api.release(put(tmp_path / "source", files), tmp_path / "out")
    assert load_dataset(str(tmp_path / "out"), split="test")[0] == {"q": "b", "label": None, "__index_level_0__": None}


def loaded(folder):
    return {name: (rows.features, rows.to_list()) for name, rows in load_dataset(str(folder)).items()}


@pytest.mark.parametrize(
    "case", ["card/thousands", "card/header_null", "card/na", "card/usecols", "card/string", "diff/class_swap_card/old"]
)
def test_a_config_with_options_or_features_holds_what_datasets_gives(case, tmp_path):
    source = shutil.copytree(CASES / case, tmp_path / "source")
    expected = loaded(source)
    assert found(api.release(source, tmp_path / "out")["check"]) == [("warning", "read-by-datasets", "test.csv", "")]
    assert api.load("default", "test", source).to_list() == expected["test"][1]
    api.describe(source)
    api.release(tmp_path / "out", tmp_path / "again")
    assert [loaded(folder) for folder in (source, tmp_path / "out", tmp_path / "again")] == [expected] * 3


def test_a_features_whole_numbers_may_have_gaps(tmp_path):
    card = "---\ndataset_info: {features: [{name: q, dtype: string}, {name: n, dtype: int64}]}\n---\n"
    api.release(put(tmp_path / "source", {"README.md": card, "a.csv": "q,n\nx,1\ny,\n"}), tmp_path / "out")
    assert loaded(tmp_path / "out")["train"][1] == [{"q": "x", "n": 1}, {"q": "y", "n": None}]


def test_class_names_among_a_configs_options_hold(tmp_path):
    features = [{"name": "label", "dtype": {"class_label": {"names": ["calm", "angry"]}}}]
    card = json.dumps({"configs": [{"config_name": "default", "data_files": "a.jsonl", "features": features}]})
    source = put(tmp_path / "source", {"README.md": f"---\n{card}\n---\n", "a.jsonl": lines({"label": "angry"})})
    api.release(source, tmp_path / "out")
    assert loaded(tmp_path / "out") == loaded(source)


@pytest.mark.parametrize(
    "stated",
    [
        "configs: [{config_name: default, data_files: a.parquet, columns: [q]}]",
        "dataset_info: {features: [{name: q, dtype: string}, {name: answer, dtype: string}]}",
    ],
)
def test_parquet_that_the_card_cuts_or_casts_is_refused(tmp_path, stated):
    source = put(tmp_path / "source", {"README.md": f"---\n{stated}\n---\n", "a.parquet": {"q": ["x"], "answer": [1]}})
    assert "README.md" in str(refusal(source, tmp_path / "out"))


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": "Country or area of residence,2023,2024\nTarnwick,1,2\nOakmere,3,4\n"},
        {"a.csv": "How old are you?,What do you do for a living?\n31,baker\n45,miller\n"},
        {"a.csv": "Where do you live?,What do you do for a living?\nTarnwick,baker\nOakmere,miller\n"},
        {"a.csv": "word,count\nword,3\nbird,2\n"},
        {"a.csv": "Where do you live?,job\nTarnwick,baker\nWhere do you live?,job\nOakmere,miller\n"},
        {"a.csv": 'text,n\n"two\nlines",1\n'},
    ],
)
def test_a_real_header_and_real_quotes_are_no_error(tmp_path, files):
    assert api.check(put(tmp_path, files))["ok"]


@pytest.mark.parametrize(
    ("path", "content", "place"),
    [
        ("a.csv", "n,n\n1,2\n", "column n.1"),
        ("a.csv", "pi\n3.14159265358979323846264\n", "column pi"),
        ("a.json", '{"q1": {"n": 1}, "q1": {"n": 2}}', "key q1"),
        ("a.json", '{"version": 2, "data": [{"n": 1}]}', "key version"),
        ("a.jsonl", '{"n": 1}\n{"n": NaN}\n', ""),
    ],
)
def test_what_reading_one_file_loses_is_a_finding(tmp_path, path, content, place):
    assert found(api.check(put(tmp_path, {path: content}))) == [("warning", "value-changed", path, place)]


@pytest.mark.parametrize(("header", "places"), [("text\tn", ["line 3"]), ('"text"\t"n"', [])])
def test_quotes_that_a_tsv_cell_does_not_need_get_a_warning(tmp_path, header, places):
    source = put(tmp_path, {"a.tsv": f'{header}\n"a ""b"""\t1\n"Fine"\t2\n'})
    assert found(api.check(source)) == [("warning", "quotes-ambiguous", "a.tsv", place) for place in places]


def test_splits_may_have_their_columns_in_another_order(tmp_path):
    source = put(tmp_path / "source", {"train.csv": "a,b\n1,x\n", "test.csv": "b,a\ny,2\n"})
    assert found(api.check(source)) == []
    assert staged(source, tmp_path / "out")["default test"] == [{"a": 2, "b": "y"}]


@pytest.mark.parametrize(("first", "is_dropped"), [(0, True), (1, True), (2, False)])
def test_an_unnamed_column_goes_only_if_it_counts_the_rows_of_every_file(tmp_path, first, is_dropped):
    files = {"train.csv": ",t\n0,a\n1,b\n", "test.csv": f",t\n{first},c\n{first + 1},d\n"}
    result = api.release(put(tmp_path / "source", files), tmp_path / "out")
    assert [one[:2] for one in found(result["check"])] == ([("warning", "column-index")] * 2 if is_dropped else [])
    again = staged(tmp_path / "out", tmp_path / "again")
    assert list(again["default train"][0]) == (["t"] if is_dropped else ["Unnamed: 0", "t"])


BY_ID = json.dumps({"a": {"id": 1}, "b": {"id": 2}})
SPLITS = json.dumps({"train": [["x", 1]], "val": [["y", 2]], "oos_test": [["z", 3]]})


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (BY_ID, {"more train": table("_id,id", ("a", 1), ("b", 2))}),
        ("[[7, 8]]", {"more train": table("text,1", (7, 8))}),
        (
            SPLITS,
            {
                "more train": table("text,1", ("x", 1)),
                "more validation": table("text,1", ("y", 2)),
                "more-oos test": table("text,1", ("z", 3)),
            },
        ),
    ],
)
def test_unusual_json_beside_a_table_is_named_until_it_is_listed(tmp_path, content, rows):
    source = put(tmp_path / "source", {"a.csv": "a\n1\n", "more.json": content})
    [finding] = findings(api.check(source))
    assert (finding["code"], finding["file"], list(rows_in(source))) == ("table-unread", "more.json", ["default train"])
    put(source, {SETTINGS: finding["paste"] + "\nheader: {more.json: [text]}"})
    assert staged(source, tmp_path / "out") == rows | {"a train": [{"a": 1}]}


@pytest.mark.parametrize("name", ["rows.json", "test.json"])
def test_the_only_split_of_an_object_keeps_its_name(tmp_path, name):
    assert rows_in(put(tmp_path, {name: '{"test": [{"a": 1}], "train": []}'})) == {"default test": [{"a": 1}]}


def test_an_object_of_splits_can_be_described_in_place_and_compared(tmp_path):
    old, new = (put(tmp_path / name, {"d.json": SPLITS.replace("z", name)}) for name in ("old", "new"))
    api.describe(old)
    assert api.check(old)["ok"]
    assert {name: one["comparable"] for name, one in api.diff(old, new)["verdicts"].items()} == {
        "default": True,
        "oos": False,
    }


def test_default_split_names_the_split_of_files_that_name_none(tmp_path, cli):
    source = put(tmp_path / "source", {"birds/part-0.csv": "a\n1\n", "tides_train.csv": "b\n2\n"})
    ran = cli("describe", source)
    assert "birds" in next(line for line in ran.out.splitlines() if "`default_split" in line)
    put(source, {SETTINGS: "default_split: test"})
    assert api.describe(source)["configs"] == {"birds": {"test": 1}, "tides": {"train": 1}}
    put(source, {"birds/part-1.csv": "a\n3\n"})
    result = api.describe(source, tmp_path / "out")
    assert (result["configs"]["birds"], result["assumed_train"]) == ({"test": 2}, [])


def test_a_file_that_the_card_reads_in_two_ways_is_refused(tmp_path):
    configs = [{"config_name": key, "data_files": "a.json", "field": key} for key in "xy"]
    files = {"README.md": f"---\n{json.dumps({'configs': configs})}\n---\n", "a.json": '{"x": [{"a": 1}], "y": []}'}
    assert ("error", "jsonl-broken", "a.json", "") in found(api.check(put(tmp_path, files)))


def test_names_of_configs_survive_a_new_table(tmp_path):
    api.describe(CASES / "diff/added_table/old", tmp_path / "1")
    result = api.release(CASES / "diff/added_table/new", tmp_path / "2", since=tmp_path / "1")
    assert list(result["configs"]) == ["birds", "tides", "results-scores"] and result["diff"]["comparable"]


def test_a_json_table_of_an_earlier_release_stays_one_beside_a_new_table(tmp_path):
    api.describe(source := put(tmp_path / "source", {"d.json": SPLITS}), tmp_path / "1")
    result = api.release(put(source, {"scores.csv": "a\n1\n"}), tmp_path / "2", since=tmp_path / "1")
    assert list(result["configs"]) == ["default", "oos", "scores"]


def test_the_owners_descriptions_and_citation_survive_and_the_rest_is_named(tmp_path):
    def field(name, description, file, **more):
        source = {"fileSet": {"@id": file}, "extract": {"column": name}}
        return {"name": name, "description": description, "source": source, **more}

    inner = {"subField": [{"name": "meta/by", "description": "Who saw it."}]}
    theirs = {
        "distribution": [{"@type": "cr:FileSet", "@id": name, "includes": f"{name}.*"} for name in "ab"],
        "recordSet": [
            {"field": [field("n", "Birds.", "a"), field("meta", "The sighting.", "a", **inner)]},
            {"field": [field("n", "Tides.", "b"), field("gone", "No such column.", "b")]},
        ],
    }
    entry = "@misc{birds, title = {The {B}irds \\& us},\n  year = {2026}}"
    files = {
        "croissant.json": json.dumps(theirs),
        "README.md": f"After @book{{other, title = {{x}}}}.\n\n## Citation\n```\n{entry}\n```\n",
        "a.jsonl": lines({"n": 1, "meta": {"by": "x"}}),
        "b.jsonl": lines({"n": 2, "deep": [{"y": [{"z": 1}]}]}),
    }
    api.describe(put(tmp_path / "source", files), tmp_path / "out")
    ours = json.loads((tmp_path / "out/croissant.json").read_text())
    (birds, meta), (tides,) = (one["field"] for one in ours["recordSet"])
    described = [one["description"] for one in (birds, meta, meta["subField"][0], tides)]
    assert described == ["Birds.", "The sighting.", "Who saw it.", "Tides."] and ours["citeAs"].split() == entry.split()
    assert [(one[1], one[3]) for one in found(api.check(tmp_path / "out"))] == [
        ("croissant-lacks", place) for place in ("deep", "gone", "a; b")
    ]
