"""Rows that this project made are never taken for the published ones, and users' names stay text."""

import json
import shutil

import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt

import behaviorbench as api
from behaviorkit.dataset.declarations import marked_origin

NAME = "<img src=x> [a](http://b) *c* `d` _e_ <!-- /describe:origin -->"


@pytest.fixture
def stripped(simulated_tree, tmp_path):
    shutil.copytree(simulated_tree, tmp_path / "tree", ignore=shutil.ignore_patterns("metadata", "croissant.json"))
    return tmp_path / "tree"


def test_the_profiles_of_a_tree_without_its_metadata_are_still_read(simulated_tree, tmp_path):
    tree = shutil.copytree(simulated_tree, tmp_path / "tree", ignore=shutil.ignore_patterns("metadata"))
    for folder in (simulated_tree, tree):
        api.run("belief-profile", "baseline:frequency", tmp_path / f"{folder.name}.jsonl", data=folder)
    first, second = (path.read_text().splitlines()[1:] for path in tmp_path.glob("*.jsonl"))
    assert first == second


def test_a_tree_without_its_metadata_is_still_simulated(stripped, tmp_path):
    api.run("belief-direct", "baseline:last", tmp_path / "run.jsonl", data=stripped)
    assert api.score("belief-direct", tmp_path / "run.jsonl")["data"]["origin"] == "simulated"
    assert api.audit(stripped)["origin"] == "simulated"
    with pytest.raises(api.BehaviorBenchError, match="simulated"):
        api.release(stripped, tmp_path / "out", push=True)
    copy = api.describe(stripped, tmp_path / "copy")
    assert copy["origin"] == "simulated" and "rows are simulated" in (tmp_path / "copy/README.md").read_text()
    assert api.check(tmp_path / "copy")["errors"] == 0
    again = api.build(stripped / "dataset/Trade/source/trades.parquet", tmp_path / "again", tables_only=True)
    assert again["origin"] == "simulated"


def test_one_marked_file_is_enough_and_copies_are_marked_too(simulated_tree, published_tree, tmp_path):
    tree = shutil.copytree(published_tree, tmp_path / "tree")
    assert api.describe(tree, tmp_path / "before")["origin"] == "published"
    shutil.copy(simulated_tree / "dataset/Belief/splits/test.parquet", tree / "dataset/Belief/splits/test.parquet")
    copy = api.describe(tree, tmp_path / "after")
    assert copy["origin"] == "simulated" and copy["added"]
    assert {marked_origin([pq.read_metadata(tmp_path / "after" / path).metadata]) for path in copy["added"]} == {
        "simulated"
    }


def test_the_sample_has_open_positions_for_the_audit_to_show(request):
    belief = api.audit(request.config.rootpath)["tasks"]["belief"]
    assert belief["open_position"] > 0.2 and belief["baselines"]["last"]["change"]["value"] != 0


@pytest.mark.parametrize("name", ["No", "007", "1.10", "True", "2024-01-02", "1_000", "12:30"])
def test_a_name_in_yaml_stays_text(tmp_path, name):
    (tmp_path / "train.csv").write_text("a\n1\n")
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata/release.yaml").write_text(f"name: {name}\ncreators:\n  - {{type: Person, name: {name}}}\n")
    (tmp_path / "metadata/rai.yaml").write_text("rai:dataBiases: No\nrai:hasSyntheticData: No\n")
    (tmp_path / "README.md").write_text("---\nlanguage: no\nlicense: mit\n---\nBirds.\n")
    api.describe(tmp_path)
    document = json.loads((tmp_path / "croissant.json").read_text())
    assert (document["name"], document["creator"][0]["name"]) == (name, name)
    assert (document["rai:dataBiases"], document["rai:hasSyntheticData"]) == ("No", False)
    assert "False" not in json.dumps(document.get("inLanguage")).title()


def test_markup_in_a_models_name_stays_text_on_every_page(simulated_tree, tmp_path):
    tree = shutil.copytree(simulated_tree, tmp_path / "tree")
    record = json.loads((tree / "metadata/build.json").read_text())
    record["options"]["profile_model"] = NAME
    (tree / "metadata/build.json").write_text(json.dumps(record))
    api.describe(tree)
    for page in (tree / "README.md", *(tree / "docs").glob("*.md")):
        inline = [token.children for token in MarkdownIt().parse(page.read_text()) if "language model" in token.content]
        assert inline and all([child.type for child in children] == ["text"] for children in inline), page
        assert all(NAME in children[0].content for children in inline)
    assert NAME in json.loads((tree / "croissant.json").read_text())["description"]
