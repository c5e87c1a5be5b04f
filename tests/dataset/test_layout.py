"""Which configs and splits a tree's files make."""

import itertools
import random

import pytest

from behaviorkit.catalog import open_dataset
from behaviorkit.dataset.layout import shard_faults
from tests.trees import lines, put

ONE, OTHER = "a,b\n1,2\n", "x\n1\n"


def layout(folder, files):
    found = open_dataset(put(folder, files)).configs
    return {
        f"{name} {split}": [file.path for file in one.splits[split].files]
        for name, one in found.items()
        for split in one.splits
    }


@pytest.mark.parametrize(
    "expected",
    [
        {
            "default train": ["data/train.csv"],
            "default validation": ["data/Val.csv"],
            "default test": ["data/eval.csv"],
        },
        {"default train": ["train-00000.csv", "train-00001.csv"], "default test": ["test_2.csv", "test_10.csv"]},
        {"default train": ["train/part-0.csv", "train/part-1.csv"], "default test": ["test/0.csv"]},
        {"et validation": ["val.et.csv"], "et train": ["train.et.csv"], "sw test": ["test.sw.csv"]},
        {"de train": ["de/rows.csv"], "fr train": ["fr/rows.csv"]},
        {"default train": ["squad_trainset.csv"], "default test": ["squad_testset.csv"]},
        {"law dev": ["dev/law_dev.csv"], "law validation": ["val/law_val.csv"], "art test": ["test/art_test.csv"]},
        {"default train": ["split=train/0.csv"], "default test": ["split=test/0.csv"]},
        {"contest train": ["contest.csv"], "latest train": ["latest.csv"], "task1 train": ["task1.csv"]},
    ],
    ids=range(9),
)
def test_names_as_people_write_them(tmp_path, expected):
    assert layout(tmp_path, {path: ONE for paths in expected.values() for path in paths}) == expected


def test_tables_of_different_columns_are_different_configs(tmp_path):
    files = {"train.csv": ONE, "dev.csv": ",b,a\n0,1,2\n", "test.csv": OTHER, "1.csv": ONE, "2.csv": OTHER}
    found = layout(tmp_path, files)
    assert found["default train"] + found["default validation"] == ["train.csv", "dev.csv"]
    assert len({name.split()[0] for name in found}) == 4 and sorted(itertools.chain(*found.values())) == sorted(files)


def test_json_may_leave_out_a_key(tmp_path):
    files = {"train.jsonl": lines({"a": 1, "b": 2}), "test.jsonl": lines({"a": 1})}
    assert list(layout(tmp_path, files)) == ["default train", "default test"]


@pytest.mark.parametrize("seed", range(20))
def test_every_table_is_in_exactly_one_config(tmp_path, seed):
    chance = random.Random(seed)
    parts = ["train", "test", "val", "dev", "en", "no", "data", "part-0", "00001", "v1.2", "é", "a b", "[x]"]
    files = {}
    for _ in range(8):
        name = "".join(chance.choice(parts) + chance.choice("/_-.") for _ in range(chance.randint(1, 3)))
        files[name[:-1] + ".jsonl"] = lines({chance.choice("ab"): 1})
    configs = open_dataset(put(tmp_path, files)).configs
    assert sorted(file.path for found in configs.values() for file in found.read_files) == sorted(files)
    assert len({name.lower() for name in configs}) == len(configs)


TRADES = {"wallet": ["a"], "market_id": ["1"], "side": ["buy"]}
PROMPTS = {"sample_id": ["a"], "input_text": ["?"]}
SIDE = {"day": ["x"], "n": [1]}


@pytest.mark.parametrize(
    "files",
    [
        {"dataset/Trade/source/trades_by_day.parquet": (SIDE, "trade-source-trades-by-day train")},
        {"dataset/Trade/source/trades.parquet": (SIDE, "trade-source-trades train")},
        {
            "dataset/Trade/source/fills.parquet": (TRADES, "trade-source train"),
            "dataset/Trade/source/top_trades.parquet": (SIDE, "trade-source-top-trades train"),
            "dataset/Trade/source/price_matched_trades.parquet": (TRADES, "trade-price-matched train"),
        },
        {
            "dataset/Belief/source/markets.parquet": (
                {"market_id": ["1"], "outcome": ["no"]},
                "belief-source-markets train",
            )
        },
        {
            "benchmark/Belief/direct/belief_val.parquet": (PROMPTS, "belief-direct validation"),
            "benchmark/Belief/direct/val_wallets.parquet": (SIDE, "belief-direct-val-wallets train"),
            "benchmark/Belief/direct/test/part-0.parquet": (PROMPTS, "belief-direct test"),
            "benchmark/Belief/direct/data/train-00000.parquet": (PROMPTS, "belief-direct train"),
            "metadata/markets.parquet": (SIDE, "markets train"),
        },
    ],
    ids=range(5),
)
def test_a_benchmarks_table_is_known_by_its_folder_and_columns(tmp_path, files):
    found = layout(tmp_path, {path: content for path, (content, _) in files.items()})
    assert found == {place: [path] for path, (_, place) in files.items()}


def test_files_beside_a_benchmarks_tables_that_are_no_rows(tmp_path):
    folder = "benchmark/Belief/direct"
    files = {"test.jsonl.gz": b"", "test.jsonl": b"", "test.json": '{"rows": 7}', "notes.csv": 'a,b\n"1'}
    found = open_dataset(put(tmp_path, {f"{folder}/{name}": content for name, content in files.items()}))
    assert list(found.places) == [f"{folder}/test.jsonl.gz"]
    assert sorted(found.placer.not_tables) == [f"{folder}/{name}" for name in ("notes.csv", "test.json", "test.jsonl")]


def test_what_a_benchmark_ships(tmp_path):
    ships = ["benchmark/Trade/direct/test.parquet", "docs/manifold.md", "NOTICE", "CODE_OF_CONDUCT.md", "paper.pdf"]
    left_out = {
        "dataset/Trade/source/scratch.parquet": "git-ignored",
        "benchmark/Trade/direct/test_manifold.jsonl": "no part of",
        "metadata/ManifoldStats.json": "no part of",
        "extra.parquet": "git-ignored",
        "extra.csv": "not among the paths",
    }
    files = dict.fromkeys([*ships, *left_out], PROMPTS)
    files |= {".gitignore": "*.parquet\n", "metadata/dataset.yaml": "include: paper.pdf\nexclude: metadata/*.yaml"}
    shipment = open_dataset(put(tmp_path, files))
    assert shipment.shipped == sorted([*ships, "metadata/dataset.yaml"])
    assert shipment.left_out.keys() == left_out.keys() - {"dataset/Trade/source/scratch.parquet"} | {"dataset/Trade/"}
    assert all(shipment.left_out.get(path, "git-ignored").startswith(why) for path, why in left_out.items())


@pytest.mark.parametrize("malformed", ["!", "build\\", "[z-a]", "[a"])
def test_a_malformed_line_of_gitignore_matches_nothing_and_the_others_hold(tmp_path, malformed):
    files = {".gitignore": f"{malformed}\r\nscratch.jsonl\r\n", "train.jsonl": PROMPTS, "scratch.jsonl": PROMPTS}
    shipment = open_dataset(put(tmp_path, files))
    assert shipment.shipped == ["train.jsonl"]
    assert shipment.left_out["scratch.jsonl"].startswith("git-ignored")


@pytest.mark.parametrize(
    ("paths", "faulty"),
    [
        (["a-00000-of-00002.csv", "a-00001-of-00002.csv", "b.csv"], False),
        (["a-00000-of-00002.csv"], True),
        (["a-00000-of-00001.csv", "a.csv"], True),
    ],
)
def test_shards_that_the_names_promise(paths, faulty):
    assert bool(list(shard_faults(paths))) == faulty
