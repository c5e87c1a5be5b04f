import json

import mlcroissant
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset

import behaviorbench
from behaviorkit.dataset.card import Card
from tests.respan.samples import exchange, published_rows, say, write_lines, write_published


@pytest.fixture
def findings(cli):
    def check(tree):
        report = json.loads(cli("check", tree, "--json").out)
        return {finding["code"]: finding for finding in report["findings"]}

    return check


@pytest.fixture
def tree(cli, tmp_path):
    tree = write_published(tmp_path / "tree", published_rows(traces=6))
    assert cli("describe", tree).code == 0
    return tree


def errors(findings):
    return {code for code, finding in findings.items() if finding["severity"] == "error"}


def test_a_tree_in_the_published_form_is_described_and_sound(tree, findings):
    keys = Card((tree / "README.md").read_text()).keys
    assert (keys["license"], keys["license_name"], len(keys["language"])) == ("other", "mixed-source-licenses", 19)
    assert keys["annotations_creators"] == ["machine-generated"]
    croissant = json.loads((tree / "croissant.json").read_text())
    assert "respan_behavior_benchmark_2026" in croissant["citeAs"]
    assert "come from models" in croissant["rai:dataLimitations"][0]
    assert "mlcroissant cannot read, and Arrow can: tool_calls" in json.dumps(croissant["recordSet"][0])
    assert not errors(findings(tree))


def test_every_way_to_load_keeps_the_nested_messages(tree, hub):
    hub.seed("respanai/behavior-benchmark", tree)
    rows = pq.read_table(tree / "core.parquet").to_pylist()
    assert rows[0]["input"][1]["tool_calls"][0]["arguments"] == '{"day": 1}'
    assert load_dataset(str(tree), split="core").to_list() == rows
    assert behaviorbench.load("respan", "core", source=tree).to_list() == rows
    assert behaviorbench.load("respan", "core").to_list() == rows
    assert list(behaviorbench.load("respan", "core", streaming=True)) == rows

    records = list(mlcroissant.Dataset(tree / "croissant.json").records("default_core"))
    roles = [[one["default_core/input/role"].decode() for one in record["default_core/input"]] for record in records]
    assert roles == [[message["role"] for message in row["input"]] for row in rows]


BAD_CALL = say("assistant", None, tool_calls=[{"name": "f", "arguments": "{day: 1"}])


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"cell_id": "t0:tone"}, "splits-overlap"),
        ({"cell_id": "t2:tone"}, "key-repeated"),
        ({"suite": "multilingual"}, "suite-not-split"),
        ({"label": "maybe"}, "value-not-allowed"),
        ({"source_license": " "}, "row-license"),
        ({"metadata": {"model": "another"}}, "several-traces"),
        ({"task_id": "t0"}, "several-traces"),
        ({"task_id": "new", "output": BAD_CALL}, "arguments-not-json"),
        ({"task_id": "new", "input": [BAD_CALL]}, "arguments-not-json"),
    ],
)
def test_each_fault_is_an_error(cli, tmp_path, findings, change, code):
    rows = published_rows(traces=3)
    rows[-1] |= change
    tree = write_published(tmp_path / "tree", rows, lambda row: "core" if row["language"] == "en" else "multilingual")
    cli("describe", tree)
    assert errors(findings(tree)) == {code}


def test_credentials_and_unlisted_languages_are_warnings(cli, tmp_path, findings):
    rows = published_rows(traces=3)
    token = "hf_" + "a1B2" * 9
    rows[-1] |= {"task_id": "new", "language": "fi", "output": say("assistant", token)}
    tree = write_published(tmp_path / "tree", rows)
    cli("respan", "scan", tree)
    cli("describe", tree)
    found = findings(tree)
    assert {"secret-in-rows", "scan", "card-languages"} <= set(found) and not errors(found)
    assert token not in json.dumps(found)


def test_ones_own_tree_never_passes_as_the_published_one(cli, tmp_path, findings, hub):
    log = write_lines(tmp_path / "log.jsonl", [exchange("Hi", "Hello"), exchange("Bye", "Bye")])
    behaviors = write_lines(tmp_path / "b.jsonl", [{"definition": "It is in English.", "rule": "language = en"}])
    traces, tree = tmp_path / "traces.jsonl", tmp_path / "tree"
    cli("respan", "import", log, "--out", traces, "--license", "a: b | <i>", "--dataset", "{{ x }} #1: 'y'")
    assert cli("respan", "label", traces, "--behaviors", behaviors, "--out", tree).code == 0
    assert "not been scanned" in findings(tree)["scan"]["message"]
    cli("respan", "scan", tree)
    assert not errors(findings(tree)) and "scan" not in findings(tree)
    croissant = json.loads((tree / "croissant.json").read_text())
    assert croissant["prov:wasDerivedFrom"][0]["name"] == "{{ x }} #1: 'y'"
    assert "not the published benchmark" in croissant["description"] and "creator" not in croissant

    hub.login()
    pushed = cli("release", "--source", tree, "--out", tmp_path / "staged", "--push")
    assert pushed.code == 1 and "rebuilt" in pushed.err

    cli("respan", "label", traces, "--behaviors", behaviors, "--out", tree, "--limit", 1)
    assert "other rows" in findings(tree)["scan"]["message"]
    (tree / "metadata/build.json").unlink()
    assert "labelled-without-record" in errors(findings(tree))
