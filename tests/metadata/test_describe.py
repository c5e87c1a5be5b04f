import datetime
import errno
import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from datasets import Features, load_dataset

from behaviorkit.base import output
from behaviorkit.base.errors import InputError, OutputError
from behaviorkit.catalog import open_dataset
from behaviorkit.dataset.card import Card
from behaviorkit.dataset.declarations import BUILD_RECORD
from behaviorkit.dataset.tree import Tree
from behaviorkit.metadata.describe import plan
from behaviorkit.polymarket.schema import BENCHMARK
from tests import published
from tests.trees import describe, hashes

TEST = "benchmark/Belief/direct/test.parquet"
RAI, RELEASE = "metadata/rai.yaml", "metadata/release.yaml"


def keys(folder):
    return Card((folder / "README.md").read_text()).keys


def croissant(folder):
    return json.loads((folder / "croissant.json").read_text())


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def rebuild(folder, origin, **options):
    record = open_dataset(folder).record
    output.write_json(folder / BUILD_RECORD, record | {"origin": origin, "options": record["options"] | options})
    return describe(folder)


def test_the_generated_files_at_the_root_are_current():
    stale = plan(open_dataset(Path(__file__).parents[2]).read_all())
    assert not [*stale.changed, *stale.removed], "run: behaviorbench describe ."
    assert open_dataset(Path(__file__).parents[2]).origin == "simulated"


def test_the_manifest_states_the_bytes_and_rows_of_every_data_file(simulated_tree):
    files = json.loads((simulated_tree / "metadata/manifest.json").read_text())["files"]
    assert sorted(files) == sorted(open_dataset(simulated_tree).record["files"])
    for path, entry in files.items():
        data = (simulated_tree / path).read_bytes()
        rows = pq.read_metadata(simulated_tree / path.replace(".jsonl.gz", ".parquet")).num_rows
        assert (entry["bytes"], entry["sha256"], entry["rows"]) == (len(data), hashlib.sha256(data).hexdigest(), rows)


def test_the_card_the_schemas_and_the_docs_follow_the_declaration(simulated_tree):
    infos = {info["config_name"]: info for info in keys(simulated_tree)["dataset_info"]}
    assert list(infos) == [config.name for config in BENCHMARK.configs]
    for config in BENCHMARK.configs:
        assert infos[config.name]["features"] == Features.from_arrow_schema(config.table.schema)._to_yaml_list()
        schema = json.loads((simulated_tree / f"metadata/schemas/{config.name}.json").read_text())
        page = (simulated_tree / f"docs/schema_{config.task}.md").read_text()
        for column in config.table.columns:
            assert schema["properties"][column.name]["description"] == column.description
            assert schema["properties"][column.name].get("enum", []) == list(column.values)
            assert f"| `{column.name}` |" in page


def test_rows_are_valid_under_their_json_schema(simulated_tree):
    jsonschema = pytest.importorskip("jsonschema")
    for config in BENCHMARK.configs:
        schema = json.loads((simulated_tree / f"metadata/schemas/{config.name}.json").read_text())
        validator = jsonschema.Draft202012Validator(schema)
        validator.check_schema(schema)
        rows = pq.read_table(simulated_tree / config.path("train")).slice(0, 10).to_pylist()
        assert all(map(validator.is_valid, rows))
        assert not validator.is_valid(rows[0] | {config.table.key[0]: 7})


def test_the_same_tree_gives_the_same_bytes_whatever_the_folder_and_day(undescribed, tmp_path):
    other = shutil.copytree(undescribed, tmp_path / "another name")
    describe(undescribed)
    describe(other)
    assert hashes(other) == hashes(undescribed)
    assert not plan(open_dataset(other).read_all(), date=datetime.date(2031, 1, 1)).changed


def test_describe_imports_neither_datasets_nor_mlcroissant(described):
    code = (
        "import sys; from behaviorkit.api.publishing import describe\n"
        "describe(sys.argv[1]); print({'datasets', 'mlcroissant'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, described], text=True).strip() == "set()"


def test_new_rows_are_not_served_from_the_cache_of_the_old(described):
    old = load_dataset(str(described), "belief-direct", split="test")["sample_id"][:]
    rows = pq.read_table(described / TEST)
    pq.write_table(rows.take(list(reversed(range(rows.num_rows)))), described / TEST)
    describe(described)
    assert load_dataset(str(described), split="test")["sample_id"][:] == old[::-1]


def test_shards_are_described_and_loaded_like_one_file(described):
    rows = pq.read_table(described / TEST)
    (described / TEST).unlink()
    for index, part in enumerate([rows.slice(0, 5), rows.slice(5)]):
        pq.write_table(part, described / TEST.replace("test", f"test-0000{index}-of-00002"))
    pq.write_table(rows, described / "benchmark/Belief/direct/test [copy].parquet")
    describe(described)
    assert load_dataset(str(described), "belief-direct", split="test").to_list() == rows.to_pylist()
    assert len(load_dataset(str(described), "belief-direct-test-copy", split="train")) == rows.num_rows
    assert "belief-direct_test-00001-of-00002" in [one["@id"] for one in croissant(described)["recordSet"]]

    (described / TEST.replace("test", "test-00001-of-00002")).unlink()
    with pytest.raises(InputError, match="promise 2 shards"):
        describe(described)


def test_every_text_says_where_the_rows_came_from_and_follows_a_rebuild(described):
    def texts():
        paths = ["README.md", "croissant.json", RAI, "docs/RESPONSIBLE_AI.md", "docs/schema_belief.md"]
        return [" ".join((described / path).read_text().split()) for path in paths]

    assert all("rows are simulated" in text for text in texts())
    assert croissant(described)["rai:hasSyntheticData"] is True

    assert not rebuild(described, "rebuilt", profile_model="some/model", pseudonymize=True, history="settled").warnings
    for text in texts():
        assert "rows are rebuilt" in text and "some/model" in text and "replaced by pseudonyms" in text
        assert "simulat" not in text
    assert "--history settled" in texts()[2]

    rebuild(described, "rebuilt", profile_model=None, pseudonymize=False, history="rolling")
    assert not any(words in text for text in texts() for words in ("some/model", "replaced by", "--history settled"))
    assert croissant(described)["rai:hasSyntheticData"] is False


def test_edits_survive_a_rebuild_and_are_flagged_once(described):
    edit(described / RAI, "rai:dataUseCases:\n", "# Ask legal.\nrai:dataUseCases:\n- Teaching.\n")
    edit(described / RELEASE, "version: 0.1.0", "version: 2.3.4  # the spring release")
    edit(described / RELEASE, "Organization\n  name: The behaviorbench project", "Person\n  name: Test Fixture")
    edit(described / "README.md", "| config | holds |", "| name | holds |")
    edit(described / "README.md", "## Use", "Our own words.\n\n## Use")

    warnings = rebuild(described, "rebuilt").warnings
    kept = [(RAI, "rai:dataUseCases"), (RELEASE, "creators")]
    assert warnings == [
        f"{path}: the tree changed, and the edited {key} was kept. Read it again." for path, key in kept
    ]
    document = croissant(described)
    assert document["rai:dataUseCases"][0] == "Teaching." and "simulat" not in str(document["rai:dataBiases"])
    assert (document["version"], document["creator"]) == ("2.3.4", [{"@type": "sc:Person", "name": "Test Fixture"}])
    assert "- Teaching." in (described / "docs/RESPONSIBLE_AI.md").read_text()
    assert "# Ask legal." in (described / RAI).read_text() and "# the spring" in (described / RELEASE).read_text()
    readme = (described / "README.md").read_text()
    assert "| name | holds |" in readme and "Our own words." in readme and "simulated" not in readme
    again = describe(described)
    assert not again.changed and not again.warnings


def test_a_models_name_stays_text(described):
    rebuild(described, "rebuilt", profile_model='x"\nrai:injected: {{ 7 * 7 }} # y')
    values = yaml.safe_load((described / RAI).read_text())
    assert "rai:injected" not in values and 'x" rai:injected: {{ 7 * 7 }} # y' in values["rai:dataLimitations"][0]


def test_what_was_generated_for_a_table_that_has_gone_is_removed(described):
    (described / "metadata/schemas/mine.json").write_text("{}")
    shutil.rmtree(described / "benchmark")
    assert describe(described).removed == ["metadata/schemas/belief-direct.json"]
    assert Tree(described).paths("metadata/schemas") == [
        f"metadata/schemas/{n}.json" for n in ("belief-support", "mine")
    ]


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        (TEST, b"PAR1 and no footer", "not a whole Parquet file"),
        (TEST, b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (TEST.replace(".parquet", ".jsonl.gz"), b"{}", "not a whole gzip file"),
        ("README.md", b"---\nlicense: mit\ntitle: a: b\n---\n", "README.md, line 3: not YAML"),
        ("README.md", b"---\nlicense: mit\n# Title\n", "has no end"),
        ("README.md", b"---\rlicense: mit\rtitle: a: b\r---\r", "README.md, line 3: not YAML"),
        ("README.md", b"---\n- a list\n---\n", "not a mapping"),
        ("croissant.json", b'{\n"name": }', "croissant.json, line 2: not JSON"),
        (RELEASE, b"version: 1.0\n", "MAJOR.MINOR.PATCH"),
        (RELEASE, b"date: 01/02/2026\n", "YYYY-MM-DD"),
        (RELEASE, b"creators: someone\n", "creators is not a list"),
        (RAI, b"format_version: 2\n", "Upgrade"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(cli, undescribed, path, content, message):
    (undescribed / path).write_bytes(content)
    before = hashes(undescribed)
    ran = cli("describe", undescribed)
    assert ran.code == 1 and message in ran.err and path in ran.err
    assert hashes(undescribed) == before


def test_keys_that_would_have_no_effect_get_a_warning(undescribed):
    (undescribed / RELEASE).write_text("citaton: x\n")
    (undescribed / RAI).write_text("dataBiases: none\nrai:hasSyntheticData: perhaps\n")
    biases, synthetic, citation = describe(undescribed).warnings
    assert 'Did you mean "rai:dataBiases"' in biases and 'Did you mean "citation"' in citation
    assert "true or false" in synthetic and "dataBiases" not in croissant(undescribed)


def test_a_date_or_version_of_the_publishers_that_cannot_be_read_is_not_dropped_in_silence(theirs):
    (theirs / "croissant.json").write_text(json.dumps({"version": "spring", "datePublished": "01/06/2026"}))
    version, date, *_ = describe(theirs).warnings
    assert 'version is "spring"' in version and 'datePublished is "01/06/2026"' in date


def test_a_full_disk_leaves_the_tree_as_it_was(undescribed, monkeypatch):
    write = Path.write_bytes

    def fill_up(path, data):
        if "croissant" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    before = hashes(undescribed)
    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(OutputError, match="disk is full"):
        describe(undescribed)
    assert hashes(undescribed) == before


def test_a_run_that_was_stopped_while_moving_files_in_is_finished_by_the_next(cli, undescribed, monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "move", stop)
        describe(undescribed)
    assert "up to date" in cli("describe", undescribed).out


def test_the_publishers_words_and_files_win(cli, theirs):
    before = hashes(theirs)
    ran = cli("describe", theirs)
    assert ran.code == 0 and "want of Parquet files: belief-direct." in ran.err
    after = hashes(theirs)
    assert {path for path in before if after[path] != before[path]} == {
        "README.md",
        "croissant.json",
        "metadata/manifest.json",
    }
    assert after["metadata/original/croissant.json"] == before["croissant.json"]
    assert after["metadata/original/manifest.json"] == before["metadata/manifest.json"]
    readme = (theirs / "README.md").read_text()
    assert readme.startswith(f"---\n{published.CARD_KEYS}") and readme.endswith(f"---\n{published.PROSE}")
    assert [config["config_name"] for config in keys(theirs)["configs"]] == ["trade-direct"]

    document = croissant(theirs)
    for key in published.CROISSANT.keys() - {
        "@context",
        "conformsTo",
        "version",
        "creator",
        "recordSet",
        "prov:wasDerivedFrom",
    }:
        assert document[key] == published.CROISSANT[key]
    assert (document["version"], document["creator"]) == ("1.0.0", [published.CROISSANT["creator"]])
    assert document["prov:wasDerivedFrom"] == {"@type": "prov:Entity", "name": "Their source"}
    assert document["@context"]["lab"] and document["rai:dataSocialImpact"]
    fields = {field["name"]: field for field in document["recordSet"][0]["field"]}
    assert fields["cohort"]["description"] == "The publishers' own word on the cohort."
    assert fields["target"]["dataType"] == "sc:Text"
    assert "up to date" in cli("describe", theirs).out


def test_only_a_tree_that_we_built_is_given_a_licence_text(described, theirs):
    assert "Apache License" in (described / "LICENSE").read_text()
    edit(described / "README.md", "license: apache-2.0", "license: cc-by-4.0")
    for folder in (described, theirs):
        (folder / "LICENSE").unlink()
        describe(folder)
        assert not (folder / "LICENSE").exists()
    assert croissant(described)["license"] == "https://spdx.org/licenses/CC-BY-4.0.html"


def test_a_hub_repo_is_described_in_a_copy(cli, hub, theirs, tmp_path):
    hub.seed("lab/bench", theirs, {"manifold/rows.parquet": b"never fetched"})
    assert "add --out" in cli("describe", "lab/bench").err
    ran = cli("describe", "lab/bench", "--out", tmp_path / "copy")
    assert ran.code == 0 and "Left out: manifold" in ran.out and "manifold/rows.parquet" not in hub.fetched()
    assert load_dataset(str(tmp_path / "copy"), "belief-direct", split="test")[0]["cohort"] == "007"


def test_features_of_unusual_types_are_those_that_datasets_infers(undescribed):
    rows = pq.read_table(undescribed / "dataset/Belief/support_set/data.parquet").slice(0, 1)
    unusual = {
        "day": pa.array([datetime.date(2024, 11, 5)]),
        "time": pa.array([0], pa.timestamp("us", "UTC")),
        "small": pa.array([0.5], pa.float32()),
        "coded": pa.array(["a"]).dictionary_encode(),
        "grid": pa.array([[[1]]], pa.list_(pa.list_(pa.int8()))),
        "long": pa.array([["a"]], pa.large_list(pa.large_string())),
        "null": pa.nulls(1),
        "yes: no": pa.array([{"on": [{"1": b"x"}]}]),
    }
    for name, values in unusual.items():
        rows = rows.append_column(name, values)
    pq.write_table(rows, undescribed / "dataset/Belief/support_set/data.parquet")
    describe(undescribed)
    loaded = load_dataset(str(undescribed), "belief-support", split="train")
    assert loaded.features == Features.from_arrow_schema(rows.schema) and loaded.to_list() == rows.to_pylist()
