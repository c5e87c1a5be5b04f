"""metadata/dataset.yaml, the way forward from a finding."""

import json
from pathlib import Path

import pytest

import behaviorbench
from behaviorkit.dataset import settings
from tests.faults import DIRECT, POINTER, STANCES, TOKEN, TWIN
from tests.trees import put

SETTINGS = "metadata/dataset.yaml"


def pasted(printed):
    return printed.partition(f"to {SETTINGS}:\n")[2].partition("\nChecked ")[0] + "\n"


def found(report, key="findings"):
    return {(one["code"], one["file"]) for one in report[key]}


def test_the_printed_lines_waive_a_finding_and_the_release_lists_it(tmp_path, cli):
    stance = {"wallet": ["a"], "market_id": ["1"], "confidence": [0.5], "stance_hold_amt": [1], "total_hold_amt": [1]}
    source = put(
        tmp_path / "source", {"dataset/Belief/source/all [v2].jsonl": json.dumps({k: v[0] for k, v in stance.items()})}
    )
    arguments = ("release", "--source", source, "--out", tmp_path / "out")
    ran = cli(*arguments)
    assert ran.code == 1 and "error [confidence-formula]" in ran.out
    put(source, {SETTINGS: pasted(ran.out)})
    assert ("waiver-reason", SETTINGS) in found(behaviorbench.check(source))
    put(source, {SETTINGS: pasted(ran.out).replace("WHY THIS IS ACCEPTABLE", "Rounded, upstream.")})
    ran = cli(*arguments)
    assert ran.code == 0 and "waived [confidence-formula]" in ran.out and "Rounded, upstream." in ran.out
    [waiver] = json.loads((tmp_path / "out/metadata/staged.json").read_text())["waived"]
    assert (waiver["code"], waiver["reason"]) == ("confidence-formula", "Rounded, upstream.")
    report = behaviorbench.check(tmp_path / "out")
    assert report["ok"] and len(report["waived"]) == 2, "the waiver also holds for the Parquet copy"


def test_a_waiver_covers_only_its_code_and_path(tree):
    tree.set(STANCES, 1, confidence=0.123)
    tree.set(support := "dataset/Belief/support_set/data.parquet", 1, confidence=0.123)
    tree.write(SETTINGS, "waive:\n- {code: confidence-formula, path: 'dataset/Belief/source/*', reason: Known.}\n")
    tree.append(SETTINGS, "waive:\n- {code: confidence-formla, reason: Misspelt.}\n")
    report = tree.check("confidence-formula").result
    assert found(report) == {("confidence-formula", support), ("waiver-unused", SETTINGS)}
    assert found(report, "waived") == {("confidence-formula", STANCES)} and report["waived"][0]["reason"] == "Known."


def test_what_cannot_be_waived(tree):
    codes = ("lfs-pointer", "folder-excluded", "secret", "gzip-broken", "manifold-rows", "manifest-differs")
    for path, content in {DIRECT: POINTER, "manifold/a.txt": "", "docs/a.md": TOKEN, TWIN: "{}"}.items():
        tree.write(path, content)
    tree.add_column(STANCES, "platform", "manifold")
    (tree / "metadata/build.json").unlink()
    tree.write(SETTINGS, "waive:\n" + "".join(f"- {{code: {code}, reason: Please.}}\n" for code in codes))
    errors = tree.check(*codes).errors
    assert sorted(one.code for one in errors) == sorted(codes) and not any(one.paste for one in errors)


def test_the_printed_lines_map_a_column_for_checks_and_for_scoring(theirs, cli, tmp_path):
    (theirs / TWIN).unlink()
    expected = behaviorbench.score("belief-direct", _answers(theirs, tmp_path), data=theirs.root)["metrics"]
    for path in (DIRECT.replace("test", split) for split in ("train", "validation", "test")):
        theirs.change(path, lambda rows: rows.drop_columns("target").rename_columns({"label_choice": "LabelChoice"}))
    [finding] = [
        one
        for one in theirs.check("published-column").findings
        if (one.file, one.place) == (DIRECT, "column label_choice")
    ]
    assert finding.paste == 'rename:\n  "LabelChoice": label_choice'
    theirs.write(SETTINGS, finding.paste)
    assert "label_choice" not in str(theirs.check("published-column", "setting-unused").findings)
    assert behaviorbench.score("belief-direct", tmp_path / "answers.jsonl", data=theirs.root)["metrics"] == expected
    theirs.set(DIRECT, 2, LabelChoice="other")
    theirs.names("interfaces-differ", DIRECT, "row 2", cites=["LabelChoice"])


def _answers(tree, folder):
    answers = ({"sample_id": row["sample_id"], "choice": "yes", "confidence": 1} for row in tree.rows(DIRECT))
    return put(folder, {"answers.jsonl": "\n".join(map(json.dumps, answers))}) / "answers.jsonl"


def test_the_printed_lines_name_a_split_that_was_not_recognised(theirs):
    (theirs / TWIN).unlink()
    (theirs / DIRECT).rename(theirs / DIRECT.replace("test", "held_out"))
    theirs.write(SETTINGS, theirs.names("split-missing", DIRECT).paste)
    theirs.passes("split-missing")
    assert list(behaviorbench.load("belief-direct", source=theirs.root)) == ["train", "validation", "test"]


def test_configs_headers_and_plain_quotes(tmp_path):
    text = """
configs:
  no:
    data_files: {train: [a.tsv, b.tsv], hard: c.csv}
header: {"*.tsv": [id, text], c.csv: [id, text]}
unquoted: "*.tsv"
encoding: cp1250
"""
    files = {"a.tsv": '1\t"Hi\n', "b.tsv": '2\t"Bye" now\n', "c.csv": "3,Łódź\n".encode("cp1250"), SETTINGS: text}
    loaded = behaviorbench.load("no", source=put(tmp_path, files))
    assert {split: rows["text"][:] for split, rows in loaded.items()} == {
        "train": ['"Hi', '"Bye" now'],
        "hard": ["Łódź"],
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("waive:\n  - {code: a}\n", "waive, item 1: a waiver has a code, a reason"),
        ("waive:\n  - {code: a, reason: One, two}\n", "needs the quotes"),
        ("exclude: [a\n", "line 2: not YAML"),
        ("exclude: *.csv\n", "needs quotes"),
        ("configs: [a]\n", "configs: this is not a mapping"),
        ("configs: {a/b: {}}\n", "no name for a config"),
        ("configs: {a: {data_files: {all: a.csv}}}\n", "no name for a split"),
        ("configs: {a: {data_files: b.csv}}\n", 'configs, a, train: "b.csv" matches no table'),
        ("columns: {a: [b]}\n", "columns, a: this is not text"),
        ("encoding: klingon\n", "not an encoding"),
        ("format_version: 2\n", "Upgrade"),
    ],
)
def test_a_faulty_file_is_named_with_the_place(tmp_path, cli, text, words):
    ran = cli("check", put(tmp_path, {"a.csv": "a\n1\n", SETTINGS: text}))
    assert ran.code == 1 and words in ran.err and SETTINGS in ran.err


def test_the_example_in_the_docs_uses_every_key():
    page = (Path(__file__).parents[2] / "docs/datasets.md").read_text()
    stated = settings.parse(page.rpartition("```yaml\n")[2].partition("```")[0], "the example")
    assert [name for name, value in vars(stated).items() if not value] == []


def test_settings_without_effect_are_warnings(tmp_path):
    text = "excludes: [a]\ncolumns: {b: Gone.}\nconfigs: {defualt: {key: a}}\n"
    report = behaviorbench.check(put(tmp_path, {"a.csv": "a\n1\n", SETTINGS: text}))
    messages = " ".join(one["message"] for one in report["findings"] if one["code"] == "setting-unused")
    assert report["ok"] and all(
        words in messages for words in ('mean "exclude"', "no file has a column b", 'mean "default"')
    )
