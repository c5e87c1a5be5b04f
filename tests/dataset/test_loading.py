"""The three ways to load give the same rows and features."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import datasets
import pytest

import behaviorbench
from behaviorkit.base.errors import InputError, LfsPointerError, UnknownNameError
from behaviorkit.catalog import open_dataset
from behaviorkit.dataset.layout import SPLIT_WORDS
from behaviorkit.polymarket.schema import BENCHMARK
from tests.trees import put, rows, table

ROOT = Path(__file__).parents[2]
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


def by_builder(folder, config):
    builder = behaviorbench.BehaviorBench(config_name=config, data_dir=folder)
    builder.download_and_prepare()
    return builder.as_dataset()


WAYS = {
    "card": lambda folder, config: datasets.load_dataset(str(folder), config),
    "card, streaming": lambda folder, config: datasets.load_dataset(str(folder), config, streaming=True),
    "builder": by_builder,
    "builder, streaming": lambda folder, config: behaviorbench.BehaviorBench(
        config_name=config, data_dir=folder
    ).as_streaming_dataset(),
    "load": lambda folder, config: behaviorbench.load(config, source=folder),
    "load, streaming": lambda folder, config: behaviorbench.load(config, source=folder, streaming=True),
}


@pytest.fixture
def tree(simulated_tree, tmp_path):
    return shutil.copytree(simulated_tree, tmp_path / "tree")


@pytest.mark.parametrize("config", BENCHMARK.configs, ids=lambda config: config.name)
def test_every_way_gives_the_same_rows_and_features(simulated_tree, config):
    expected = rows(simulated_tree, config.name)
    for way, load in WAYS.items():
        loaded = load(simulated_tree, config.name)
        assert list(loaded) == list(config.stems), way
        assert all(
            split.features == datasets.Features.from_arrow_schema(config.table.schema) for split in loaded.values()
        ), way
        batches = (batch for split in loaded.values() for batch in split.with_format("arrow").iter(4096))
        assert [row for batch in batches for row in batch.to_pylist()] == expected, way


def test_a_rebuild_in_place_is_never_served_old_rows(tree, simulated_raw):
    seen = []
    for seed in (0, 1):
        behaviorbench.build(simulated_raw, tree, seed=seed)
        seen.append([row["sample_id"] for row in rows(tree, "belief-direct")])
        for way, load in WAYS.items():
            assert [row["sample_id"] for split in load(tree, "belief-direct").values() for row in split] == seen[-1], (
                way
            )
    assert seen[0] != seen[1]


def test_shards_load_as_one_split(tree):
    import pyarrow.parquet as pq

    whole = tree / "benchmark/Trade/retrieval/test.parquet"
    table = pq.read_table(whole)
    whole.unlink()
    for number, part in enumerate((table[:10], table[10:])):
        pq.write_table(part, whole.with_name(f"test-0000{number}-of-00002.parquet"))
    assert behaviorbench.load("trade-retrieval", "test", tree).to_list() == table.to_pylist()
    whole.with_name("test-00001-of-00002.parquet").unlink()
    with pytest.raises(InputError, match="promise 2 shards"):
        behaviorbench.load("trade-retrieval", "test", tree)


@pytest.mark.parametrize(
    "saved", [POINTER.encode(), b"\xef\xbb\xbf" + POINTER.replace("\n", "\r\n").encode(), POINTER.encode("utf-16")]
)
def test_an_lfs_pointer_is_named_and_other_splits_still_load(tree, saved):
    (tree / "benchmark/Belief/direct/train.parquet").write_bytes(saved)
    assert len(behaviorbench.load("belief-direct", "test", tree))
    for way in ("load", "load, streaming", "builder"):
        with pytest.raises(LfsPointerError, match=r"direct/train\.parquet: is a Git LFS pointer.*git lfs pull"):
            WAYS[way](tree, "belief-direct")


def test_unknown_names_get_the_nearest_and_the_rest(simulated_tree):
    for way in ("load", "builder"):
        with pytest.raises(UnknownNameError, match=r'Did you mean "belief-direct"\?.*trade-support'):
            WAYS[way](simulated_tree, "belief_direct")
    with pytest.raises(UnknownNameError, match=r'Did you mean "validation"\? Choose from: train, validation, test'):
        behaviorbench.load("belief-direct", "valid", simulated_tree)


def test_a_damaged_file_and_a_wrong_folder_are_named(tree, tmp_path):
    path = tree / "benchmark/Belief/direct/test.parquet"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"test\.parquet: not a whole Parquet file"):
        behaviorbench.load("belief-direct", "test", tree)
    with pytest.raises(InputError, match="no such folder"):
        behaviorbench.load("belief-direct", source=tmp_path / "absent")
    with pytest.raises(InputError, match="holds no tables"):
        behaviorbench.load("belief-direct", source=tree / "docs")


SCRIPT = """
import importlib.util, json, sys, datasets
assert datasets.__version__.startswith("3.6"), datasets.__version__
script, folder, *configs = sys.argv[1:]
result = {}
for config in configs:
    loaded = datasets.load_dataset(script, config, data_dir=folder or None, trust_remote_code=True)
    rows = [row for split in loaded.values() for row in split]
    result[config] = [str(loaded["train"].features.arrow_schema.types), rows]
streamed = datasets.load_dataset(script, split="test", streaming=True, trust_remote_code=True)
print(json.dumps([result, list(streamed), bool(importlib.util.find_spec("behaviorkit"))]))
"""


def run_script(variable, home, *arguments, environment=os.environ):
    python = os.environ.get(variable) or pytest.skip(f"{variable} is not set")
    home.mkdir()
    environment = {**environment, "HF_HOME": str(home)}
    ran = subprocess.run([python, "-c", SCRIPT, *arguments], capture_output=True, text=True, cwd=home, env=environment)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def test_the_loading_script_on_datasets_3_6(simulated_tree, tmp_path):
    names = [config.name for config in BENCHMARK.configs]
    arguments = (ROOT / "behaviorbench.py", simulated_tree, *names)
    loaded, beside_the_script, has_kit = run_script("BEHAVIORBENCH_OLDEST_PYTHON", tmp_path / "home", *arguments)
    assert has_kit and loaded == {
        one.name: [str(one.table.schema.types), rows(simulated_tree, one.name)] for one in BENCHMARK.configs
    }
    assert beside_the_script == [row for row in rows(ROOT, "belief-direct") if row["split"] == "test"]


@pytest.mark.parametrize("shape", ["simulated", "published", "reworded", "on the Hub"])
def test_the_script_stands_alone_in_a_tree(request, tmp_path, hub, monkeypatch, shape):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    source = request.getfixturevalue("simulated_tree" if shape == "on the Hub" else f"{shape}_tree")
    tree = shutil.copytree(source, tmp_path / "rows [2024]")
    script = shutil.copy(ROOT / "behaviorbench.py", tree)
    if shape == "on the Hub":
        hub.seed(script := "lab/behaviorbench", tree)
    names = [name for name, found in open_dataset(tree).configs.items() if found.spec.interface]
    names = names[:1] if shape == "on the Hub" else names
    arguments = ("BEHAVIORBENCH_SCRIPT_PYTHON", tmp_path / "home", script, "", *names)
    loaded, streamed, has_kit = run_script(*arguments, environment=hub.environment() | {"PYTHONSAFEPATH": "1"})
    assert not has_kit and {name: loaded[name][1] for name in names} == {name: rows(tree, name) for name in names}
    assert streamed == table(tree, "belief-direct", "test").to_pylist()


@pytest.mark.parametrize("word", [*SPLIT_WORDS, "testset", "dev_set"])
def test_the_script_and_the_kit_take_the_same_names_for_splits(tmp_path, word):
    put(tmp_path, {f"benchmark/Belief/direct/belief_{word}.parquet": {"input_text": ["?"]}})
    alone = behaviorbench._StandaloneReader("belief-direct", tmp_path, None)
    assert list(alone.files) == list(behaviorbench.load("belief-direct", source=tmp_path))
