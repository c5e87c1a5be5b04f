"""`describe`, `check` and `release` on datasets that are no known benchmark."""

import csv
import errno
import gzip
import json
import shutil
import tempfile

import datasets
import pyarrow.parquet as pq
import pytest
import yaml
from datasets import load_dataset

import behaviorbench
from behaviorkit.checks import repeats
from behaviorkit.dataset.card import Card
from tests.trees import hashes, lines, put

REVIEWS = 'id,text,stars\n007,"Two\nlines, with a ""quote""",4.5\n008,NA,NA\n009, spaced ,1\n'
NESTED = [{"q": "a", "meta": {"tags": ["x"], "n": 1}, "items": [{"k": "v"}]}, {"q": "b", "meta": None, "items": []}]
LAYOUTS = {
    "one file": (
        {"reviews.csv": REVIEWS},
        {
            ("default", "train"): [
                {"id": "007", "text": 'Two\nlines, with a "quote"', "stars": 4.5},
                {"id": "008", "text": "NA", "stars": None},
                {"id": "009", "text": " spaced ", "stars": 1.0},
            ]
        },
    ),
    "a folder a language": (
        {
            "data/no/train.tsv": "w\tn\nhei\t1\n",
            "data/no/dev.tsv": "w\tn\nha\t2\n",
            "data/et/test.tsv": "w\tn\ntere\t3\n",
        },
        {
            ("et", "test"): [{"w": "tere", "n": 3}],
            ("no", "train"): [{"w": "hei", "n": 1}],
            ("no", "validation"): [{"w": "ha", "n": 2}],
        },
    ),
    "nested columns in three formats": (
        {
            "train.jsonl.gz": gzip.compress(lines(NESTED[0])),
            "test.json": json.dumps({"version": 2, "data": NESTED[1:]}, indent=1),
            "manifolds/curves.parquet": {"manifold": ["Manifold"]},
        },
        {
            ("default", "train"): NESTED[:1],
            ("default", "test"): NESTED[1:],
            ("manifolds-curves", "train"): [{"manifold": "Manifold"}],
        },
    ),
}


def load_all(result):
    return {
        (name, split): rows.to_list()
        for name in result["configs"]
        for split, rows in load_dataset(result["out"], name).items()
    }


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_releases_and_loads_with_the_same_values(tmp_path, layout):
    files, expected = LAYOUTS[layout]
    before = hashes(source := put(tmp_path / "source", files))
    result = behaviorbench.release(source, tmp_path / "out")
    assert load_all(result) == expected and result["record_sets"] == len(expected)
    assert hashes(source) == before and before.items() <= hashes(tmp_path / "out").items()
    assert behaviorbench.check(tmp_path / "out")["ok"]
    behaviorbench.release(tmp_path / "out", tmp_path / "again")
    assert hashes(tmp_path / "again") == hashes(tmp_path / "out")


def test_columns_that_mlcroissant_cannot_read_do_not_stop_a_release(tmp_path):
    deep, nameless = {"x": [{"y": [{"z": 1}]}]}, {"": 1, "m": {"": 2, "k": 3}}
    result = behaviorbench.release(
        put(tmp_path / "source", {"a.jsonl": lines(deep), "b.jsonl": lines(nameless)}), tmp_path / "out"
    )
    assert load_all(result) == {("a", "train"): [deep], ("b", "train"): [nameless]} and result["record_sets"] == 1


def test_a_stale_copy_can_be_excluded_and_an_unlisted_table_is_no_second_default(tmp_path):
    files = {"a.csv": "n\n1\n2\n", "a.parquet": {"n": [1]}, "test.csv": "m\n3\n"}
    source = put(tmp_path / "source", files)
    with pytest.raises(behaviorbench.BehaviorBenchError, match="twins-differ"):
        behaviorbench.release(source, tmp_path / "out")
    put(source, {"metadata/dataset.yaml": "exclude: a.parquet\nconfigs: {main: {data_files: a.csv}}"})
    loaded = load_all(behaviorbench.release(source, tmp_path / "out"))
    assert loaded == {("main", "train"): [{"n": 1}, {"n": 2}], ("other", "test"): [{"m": 3}]}


def test_a_name_that_datasets_cannot_read_is_named(tmp_path):
    with pytest.raises(behaviorbench.BehaviorBenchError, match=r"a\.Parquet: .* capitals .* Rename"):
        behaviorbench.release(put(tmp_path / "source", {"a.Parquet": {"n": [1]}}), tmp_path / "out")


def test_gsm8k_and_the_penguins_lose_no_row(real_data, tmp_path):
    gsm8k, penguins = real_data / "other/gsm8k", real_data / "other/penguins"
    names = {("default", "train"): "train", ("default", "test"): "test", ("socratic", "test"): "test_socratic"}
    assert load_all(behaviorbench.release(gsm8k, tmp_path / "gsm8k")) == {
        place: [json.loads(line) for line in (gsm8k / f"{name}.jsonl").open()] for place, name in names.items()
    }
    loaded = load_all(behaviorbench.release(penguins, tmp_path / "penguins"))
    assert list(loaded) == [("penguins", "train"), ("penguins_raw", "train")]
    for (name, _), rows in loaded.items():
        for row, written in zip(rows, csv.DictReader((penguins / f"{name}.csv").open()), strict=True):
            for value, cell in zip(row.values(), written.values(), strict=True):
                assert value == (cell if isinstance(value, str) else None if cell == "NA" else float(cell))
    assert loaded["penguins", "train"][0]["body_mass_g"] == 3750
    assert Card((tmp_path / "penguins/README.md").read_text()).keys["license"] == "cc0-1.0"


def test_nothing_is_said_of_it_that_nobody_knows(tmp_path):
    result = behaviorbench.describe(put(tmp_path / "shop", {"reviews.csv": REVIEWS}), tmp_path / "out")
    texts = {path: (tmp_path / "out" / path).read_text() for path in result["written"]}
    assert not any(word in text for text in texts.values() for word in ("olymarket", "allet", "Salesforce"))
    answers = yaml.safe_load(texts["metadata/rai.yaml"])
    assert [key for key, value in answers.items() if value] == ["format_version"] and len(answers) == 10
    assert "personal or sensitive" in texts["metadata/rai.yaml"]
    document = json.loads(texts["croissant.json"])
    assert not {"creator", "license", "rai:dataBiases"} & set(document) and "key" not in document["recordSet"][0]
    assert any("`creators" in warning for warning in result["warnings"])


def test_what_its_owners_wrote_is_used(tmp_path, cli):
    feature = {"name": "y", "dtype": {"class_label": {"names": {"0": "bad", "1": "good"}}}}
    keys = {
        "pretty_name": "Shop reviews",
        "configs": [
            {"config_name": "all", "data_files": [{"split": "train", "path": "*/a.csv"}]},
            {"config_name": "north", "data_dir": "n", "data_files": "a.csv", "default": True},
        ],
        "dataset_info": [{"config_name": "all", "features": [{"name": "x", "dtype": "string"}, feature]}],
    }
    source = put(
        tmp_path / "source",
        {
            "README.md": f"---\n{yaml.safe_dump(keys)}---\n# Reviews\n\nWhat *buyers*\nsaid.\n",
            "CITATION.cff": "authors:\n- {given-names: Test, family-names: Fixture}\n- {name: Fixture Lab}\n",
            "n/a.csv": "x,y\nu,0\n",
            "s/a.csv": "x,y\nv,1\n",
            "metadata/dataset.yaml": "columns: {x: The text.}\nconfigs: {north: {key: x, description: Northern.}}",
        },
    )
    assert behaviorbench.describe(source)["configs"] == {"north": {"train": 1}, "all": {"train": 2}}
    assert Card((source / "README.md").read_text()).keys["configs"] == keys["configs"][::-1]
    ran = cli("release", "--source", source, "--out", tmp_path / "out", "--repo", "lab/reviews", "--json")
    assert list(json.loads(ran.out)["configs"]) == ["north", "all"]
    assert load_dataset(str(tmp_path / "out"), "all", split="train").features["y"].names == ["bad", "good"]
    document = json.loads((tmp_path / "out/croissant.json").read_text())
    assert (document["name"], document["description"]) == ("Shop reviews", "What buyers said.")
    assert [one["name"] for one in document["creator"]] == ["Test Fixture", "Fixture Lab"]
    north = document["recordSet"][0]
    assert north["key"] == [{"@id": "north_train/x"}] and north["field"][0]["description"] == "The text."
    assert north["description"].startswith("Northern.")


def test_a_folder_described_in_place_loads_passes_and_takes_up_a_new_split(tmp_path):
    source = put(tmp_path, {"train.jsonl": lines({"a": 1}), "test_hard.jsonl": lines({"a": 2})})
    behaviorbench.describe(source)
    assert behaviorbench.check(source)["ok"] and load_dataset(str(source), "hard")["test"].to_list() == [{"a": 2}]
    put(source, {"val.jsonl": lines({"a": 3})})
    assert not behaviorbench.check(source)["ok"]
    assert behaviorbench.describe(source)["configs"]["default"] == {"train": 1, "validation": 1}
    assert behaviorbench.describe(source)["written"] == [] and behaviorbench.check(source)["ok"]


def test_what_does_not_ship_or_is_in_no_config_is_named(tmp_path, monkeypatch, cli):
    files = {
        "train.csv": "a\n1\n",
        ".gitignore": "private*\n",
        "private.csv": "a\n2\n",
        "run.jsonl": lines({"behaviorbench": {"format_version": 1}}),
        "bad_rows.jsonl": lines({"a": 1}),
        "loader.py": "",
        "old/train.csv": "a\n3\n",
        "labels.json": '{"0": "bad"}',
        "more.xlsx": "PK",
        "metadata/dataset.yaml": "exclude: [old]\n",
    }
    monkeypatch.chdir(put(tmp_path / "shop", files))
    behaviorbench.release()
    ran = cli("release")
    staged = set(hashes(tmp_path / "shop/dist/shop"))
    assert staged & set(files) == {"train.csv", "labels.json", "more.xlsx", "metadata/dataset.yaml"}
    named = ("private.csv (git-", "run.jsonl (a run", "bad_rows.jsonl (", "loader.py (", "old/ (excl", "dist/ (an earl")
    assert all(words in ran.out for words in (*named, "labels.json (is JSON, but no list", "more.xlsx (not Parquet"))


def test_it_has_no_default_repo_and_is_refused_for_a_benchmarks(hub, tmp_path, cli):
    source = put(tmp_path / "source", {"core.csv": "a\n1\n"})
    assert "Pass --repo" in cli("release", "--source", source, "--push").err
    for repo in ("Salesforce/BehaviorBench", "RespanAI/behavior-benchmark"):
        ran = cli("release", "--source", source, "--out", tmp_path / "out", "--repo", repo)
        assert ran.code == 1 and "is refused for" in ran.err
    assert hub.requests == [] and not (tmp_path / "out").exists()


def test_a_repo_is_released_in_place_from_python(hub, tmp_path):
    hub.login()
    repo = hub.seed("lab/shop", files={"train.csv": REVIEWS.encode(), "test.csv": b"id,text,stars\n010,Fine,3\n"})
    with pytest.raises(behaviorbench.BehaviorBenchError, match="Nothing was pushed"):
        behaviorbench.release("lab/shop", tmp_path / "out", "lab/shop", push=True, confirm=lambda result: False)
    assert not repo.tags
    result = behaviorbench.release("lab/shop", out=tmp_path / "out", repo="lab/shop", push=True)
    assert result["pushed"]["record_sets"] == 2 and json.loads(json.dumps(result)) == result
    assert load_dataset("lab/shop", revision="v1.0.0", split="test")[0] == {"id": "010", "text": "Fine", "stars": 3.0}
    assert behaviorbench.check("lab/shop")["ok"]


def test_a_sample_has_the_first_rows_of_each_split(tmp_path, cli):
    source = put(
        tmp_path / "source", {"train.csv": "n\n" + "".join(f"{n}\n" for n in range(1500)), "test.csv": "n\n-1\n"}
    )
    assert cli("neurips", "sample", source, "--out", tmp_path / "sample").code == 0
    assert behaviorbench.release(tmp_path / "sample", tmp_path / "out")["configs"] == {
        "default": {"train": 1000, "test": 1}
    }


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        (pq.ParquetWriter, "write_batch", OSError(errno.ENOSPC, "No space left on device")),
        (repeats, "hashes", RuntimeError('IO Error: Could not write file "x": No space left on device')),
        (datasets.DatasetBuilder, "download_and_prepare", OSError("Not enough disk space. Needed: 1 MiB")),
    ],
    ids=["converting", "checking", "loading"],
)
def test_a_full_temporary_folder_is_not_blamed_on_the_data(tmp_path, cli, monkeypatch, owner, name, error):
    def fail(*arguments, **options):
        raise error

    monkeypatch.setattr(owner, name, fail)
    ran = cli("release", "--source", put(tmp_path / "source", {"a.csv": REVIEWS}), "--out", tmp_path / "out")
    assert (ran.code, ran.out) == (1, "") and f"{tempfile.gettempdir()}: the temporary folder is full" in ran.err
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


def test_a_source_that_changes_while_it_is_staged_is_refused(tmp_path, monkeypatch):
    source = put(tmp_path / "source", {"a.csv": REVIEWS})
    monkeypatch.setattr(shutil, "copyfile", lambda path, copy: copy.write_text(path.read_text() + "010,x,1\n"))
    with pytest.raises(behaviorbench.BehaviorBenchError, match=r"a\.csv changed while it was being staged"):
        behaviorbench.release(source, tmp_path / "out")
