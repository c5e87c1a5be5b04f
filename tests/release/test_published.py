"""Releasing a tree that other people wrote in the published shape."""

import gzip
import json
import runpy
import shutil
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import jsonschema
import pandas as pd
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset

import behaviorbench
from behaviorkit.metadata import statements
from behaviorkit.release.readback import CroissantReader
from tests import reworded
from tests.trees import hashes, put, rows

SCRIPT = Path(__file__).parents[2] / "scripts/prepare_salesforce_release.py"


@pytest.fixture(scope="module", params=["simulated_tree", "senate_tree"])
def released(request, once):
    """A folder with the `source`, what the script `staged` from it, and what the script `printed`."""

    def make(folder):
        before = hashes(reworded.make_reworded(request.getfixturevalue(request.param), folder / "source"))
        arguments = ["script", "--source", "source", "--out", "staged"]
        with (
            chdir(folder),
            patch.object(sys, "argv", arguments),
            redirect_stdout(StringIO()) as printed,
            redirect_stderr(printed),
            pytest.raises(SystemExit) as stopped,
        ):
            runpy.run_path(str(SCRIPT), run_name="__main__")
        assert not stopped.value.code, printed.getvalue()
        assert hashes(folder / "source") == before
        (folder / "printed").write_text(printed.getvalue())

    request.getfixturevalue(request.param)
    return once(f"reworded-{request.param}", make)


def load(path):
    return json.loads(path.read_text())


def test_it_says_in_a_few_lines_what_it_did(released):
    printed = (released / "printed").read_text()
    assert len(printed.splitlines()) <= 20
    for words in ("dataset/manifold_extension/", "benchmark/Belief_Manifold/", f"pandas index: {reworded.INDEXED}"):
        assert words in printed


def test_manifold_stays_out_and_the_root_documents_ship(released):
    source, staged = hashes(released / "source"), hashes(released / "staged")
    assert source.keys() - staged.keys() == set(reworded.MANIFOLD)
    assert {path for path in source.keys() & staged.keys() if source[path] != staged[path]} == {
        "README.md",
        reworded.INDEXED,
    }


def test_every_table_is_the_config_that_it_should_be(released):
    files = load(released / "staged/metadata/manifest.json")["files"]
    assert files["dataset/Trade/source/polymarket_fills.parquet"]["config"] == "trade-source"
    assert files[reworded.SIDE_TABLE]["config"] == "trade-source-trades-per-day"
    assert files["dataset/resolutions.parquet"]["config"] == "resolutions"
    assert files["dataset/Belief/source/positions.parquet"]["config"] == "belief-source"
    loaded = load_dataset(str(released / "staged"), "trade-direct")
    parts = sorted((released / "source/benchmark/Trade/direct").glob("train-*"))
    assert list(loaded) == ["train", "validation", "test"] and len(parts) == 2
    assert loaded["train"].to_list() == [row for part in parts for row in pq.read_table(part).to_pylist()]


def test_belief_loads_with_its_values_and_nan_as_null(released):
    with gzip.open(released / "source/benchmark/Belief/direct/belief_direct_test.jsonl.gz") as lines:
        written = [json.loads(line) for line in lines]
    expected = [row | {"volume": None if at % 3 else at} for at, row in enumerate(written)]
    loaded = load_dataset(str(released / "staged"), "belief-direct", split="test")
    assert loaded.to_list() == expected and loaded.features["volume"].dtype == "int64"
    assert behaviorbench.load("belief-direct", "test", released / "source").to_list() == expected

    document = load(released / "staged/croissant.json")
    local = {one["@id"]: released / "staged" / one["name"] for one in document["distribution"]}
    record = CroissantReader(document).first_record("belief-direct_test", local)
    assert record["belief-direct_test/system_prompt"].decode() == reworded.SYSTEM


def test_a_pandas_index_that_does_not_count_the_rows_stays_as_a_column(released):
    expected = pd.read_parquet(released / "source" / reworded.INDEXED).reset_index(names="__index_level_0__")
    expected = expected.to_dict("records")
    assert load_dataset(str(released / "staged"), "belief-support", split="train").to_list() == expected


def test_none_of_our_guesses_is_stated_as_a_fact(released):
    staged = released / "staged"
    for file in (staged / "metadata/schemas").iterdir():
        validator = jsonschema.Draft202012Validator(load(file))
        assert all(map(validator.is_valid, rows(staged, file.stem)[:200])), file.name
        assert not any(
            word in file.read_text() for word in ('"enum"', '"minimum"', "lower case", "build.json", "hash of")
        )
    document = load(staged / "croissant.json")
    assert not [one for one in document["recordSet"] if "data" in one]
    texts = [key for key in statements.REQUIRED if key != "rai:hasSyntheticData"]
    assert all(statements.DRAFT in str(document[key]).replace("\\'", "'") for key in texts)
    assert statements.DRAFT in (staged / "docs/RESPONSIBLE_AI.md").read_text()


def test_the_authors_are_credited_and_the_neurips_steps_pass(released, cli):
    document = load(released / "staged/croissant.json")
    names = [one["name"] for one in document["creator"]]
    assert (len(names), names[0], names[-1]) == (12, "Liangwei Yang", "Shelby Heinecke")
    assert document["url"].endswith("/datasets/Salesforce/BehaviorBench") and "Liangwei Yang and" in document["citeAs"]
    assert "0 of 7 steps failed" in cli("neurips", "check", released / "staged").out


def test_an_edited_or_confirmed_statement_is_no_longer_a_draft(theirs):
    (theirs / "croissant.json").unlink()
    behaviorbench.describe(theirs)
    path = theirs / statements.RAI
    text = path.read_text().replace("rai:dataUseCases:\n", "rai:dataUseCases:\n- Teaching.\n")
    path.write_text("".join(line for line in text.splitlines(True) if not line.startswith("  rai:dataBiases: t")))
    behaviorbench.describe(theirs)
    document = load(theirs / "croissant.json")
    drafts = {key for key in statements.REQUIRED if "Draft" in str(document[key])}
    assert drafts == set(statements.REQUIRED) - {"rai:dataUseCases", "rai:dataBiases", "rai:hasSyntheticData"}


def test_an_index_is_dropped_only_after_the_sources_manifest_is_compared(theirs, tmp_path):
    path = "benchmark/Trade/direct/test.parquet"
    pd.read_parquet(theirs / path).set_index("sample_id").to_parquet(theirs / path)
    put(theirs, {"metadata/manifest.json": json.dumps({path: hashes(theirs)[path]})})
    result = behaviorbench.release(theirs, tmp_path / "out")
    assert result["rewritten"] == [path] and "manifest-differs" not in str(result["check"]["findings"])
    assert "sample_id" in load_dataset(result["out"], "trade-direct", split="test").features
    behaviorbench.release(tmp_path / "out", tmp_path / "again")
    assert hashes(tmp_path / "again") == hashes(tmp_path / "out")

    put(theirs, {"metadata/manifest.json": json.dumps({path: "0" * 64})})
    with pytest.raises(behaviorbench.BehaviorBenchError, match="manifest-differs"):
        behaviorbench.release(theirs, tmp_path / "out")


def test_a_side_table_that_their_card_calls_default_does_not_displace_ours(theirs, tmp_path):
    card = "---\nlicense: apache-2.0\nconfigs: [{config_name: default, data_files: metadata/markets.parquet}]\n---\n"
    put(theirs, {"README.md": card, "metadata/markets.parquet": {"outcome": ["yes"]}})
    result = behaviorbench.release(theirs, tmp_path / "out")
    assert list(result["configs"]) == ["belief-direct", "trade-direct", "markets"]
    assert "config default was taken out" in result["warnings"][0]


def test_a_path_with_brackets_is_not_blamed_on_the_data(theirs, tmp_path):
    source = shutil.copytree(theirs, tmp_path / "data [2024]/tree")
    result = behaviorbench.release(source, source.with_name("staged"))
    assert result["check"]["ok"] and any("takes the [" in warning for warning in result["warnings"])
