import datetime
import json
import random
import shutil
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import behaviorbench as api
from behaviorkit.files.tables import ParquetTable
from tests.faults import TOKEN
from tests.histories import write

NONE = {"added": 0, "removed": 0, "changed": 0}


def birds(count, start=0):
    return [
        {"id": f"{at:03}", "label": ("coot", "tern")[at % 2], "mass": at / 4, "note": f"Seen, on day\n{at}"}
        for at in range(start, start + count)
    ]


def dataset(folder, splits, ending="jsonl", key="id", shards=1):
    for split, rows in splits.items():
        for shard in range(shards):
            write(folder / f"{split}{f'-{shard:05}' * (shards > 1)}.{ending}", rows[shard::shards])
    if key:
        (folder / "metadata").mkdir()
        (folder / "metadata/dataset.yaml").write_text(f"configs:\n  default: {{key: [{key}]}}\n")
    return folder


@pytest.mark.parametrize("seed", range(12))
def test_the_counts_are_those_of_the_edits_in_any_order_sharding_and_format(tmp_path, seed):
    chance, has_key = random.Random(seed), seed % 2
    old = {"train": birds(40), "test": birds(20, 100)}
    old["train"] += old["train"][:3] * (not has_key)
    new, expected = {}, {}
    for number, (split, rows) in enumerate(old.items()):
        fates = chance.choices(["same", "removed", "changed"], [8, 1, 1], k=len(rows))
        new[split] = [
            row | {"mass": -1.5} if fate == "changed" else row
            for row, fate in zip(rows, fates, strict=True)
            if fate != "removed"
        ]
        new[split] += birds(added := chance.randrange(3), 200 + 10 * number)
        chance.shuffle(new[split])
        counts = Counter(fates)
        unmatched = 0 if has_key else counts["changed"]
        expected[split] = {
            "added": added + unmatched,
            "removed": counts["removed"] + unmatched,
            "changed": counts["changed"] - unmatched,
        }
    trees = [
        dataset(
            tmp_path / name,
            splits,
            chance.choice(["jsonl", "csv", "parquet", "json"]),
            "id" * has_key,
            chance.choice([1, 3]),
        )
        for name, splits in (("old", old), ("new", new))
    ]
    result = api.diff(*trees)
    assert result["configs"] == {"default": expected}
    assert result["comparable"] == (expected["test"] == NONE)
    assert not any(one["retyped_columns"] for one in result["details"].values())


def test_values_are_the_same_in_parquet_and_in_the_text_that_was_written_from_it(tmp_path):
    columns = {
        "small": pa.array([1, 2], pa.int8()),
        "narrow": pa.array([0.1, float("nan")], pa.float32()),
        "code": pa.array(["1.50", ""], pa.large_string()),
        "when": [datetime.datetime(2024, 5, 6, 7, 8, 9), None],
        "kind": pa.array(["a", "b"]).dictionary_encode(),
        "__index_level_0__": [0, 1],
    }
    (tmp_path / "old").mkdir()
    pq.write_table(pa.table(columns), tmp_path / "old/test.parquet")
    (tmp_path / "new").mkdir()
    (tmp_path / "new/test.csv").write_text("kind,small,narrow,code,when\nb,2,NA,,\na,1,0.1,1.50,2024-05-06T07:08:09\n")
    result = api.diff(tmp_path / "old", tmp_path / "new")
    assert (result["details"], result["comparable"]) == ({}, True)


def test_nested_values_are_compared_whatever_the_order_of_their_keys(tmp_path):
    old = [{"id": at, "turns": [{"role": "user", "text": "Hi"}], "tags": []} for at in range(3)]
    new = [
        {"id": at, "turns": [{"text": "Ho" if at == 1 else "Hi", "role": "user"}], "tags": [] if at else None}
        for at in range(3)
    ]
    result = api.diff(dataset(tmp_path / "old", {"test": old}, "parquet"), dataset(tmp_path / "new", {"test": new}))
    assert result["details"]["default"]["splits"]["test"]["columns"] == {"turns": 1, "tags": 1}


def test_it_shows_columns_moves_labels_documents_and_a_verdict(tmp_path, cli):
    train, test = birds(10), birds(10, 100)
    old = dataset(tmp_path / "old", {"train": train, "test": test}, "parquet")
    test = [test[0] | {"label": "tern", "note": "x" * 200 + TOKEN}, *test[1:]]
    splits = {"train": train + test[8:], "test": test[:8]}
    new = dataset(
        tmp_path / "new",
        {split: [row | {"mass": str(row["mass"]), "wing": 1} for row in rows] for split, rows in splits.items()},
        "parquet",
    )
    write(new / "sites.csv", [{"site": "Leith"}])
    for tree, word in ((old, "mit"), (new, "cc0-1.0")):
        (tree / "README.md").write_text(f"---\nlicense: {word}\n---\nBirds.\nUnder {word}.\n")
        (tree / "metadata/rai.yaml").write_text(f"rai:dataBiases: Only {word} birds.\n")
        (tree / "metadata/dataset.yaml").write_text(
            "configs:\n  birds: {key: [id], data_files: {train: train.*, test: test.*}}\n"
        )

    result = json.loads(cli("diff", old, new, "--json").out)
    assert result == api.diff(old, new)
    details = result["details"]["birds"]
    assert (details["added_columns"], details["retyped_columns"]) == (["wing"], {"mass": ["float64", "string"]})
    assert details["moved"] == [{"old_split": "test", "new_split": "train", "rows": 2}]
    assert details["splits"]["test"]["labels"]["label"]["new"] == {"tern": 5, "coot": 3}
    assert [counts for name, counts in result["configs"].items() if name != "birds"] == [{"train": NONE | {"added": 1}}]
    assert [one["part"] for one in result["documents"]] == ["licence", "card", "rai"]
    ran = cli("diff", old, new)
    assert ran.code == 0 and TOKEN not in ran.out + json.dumps(result)
    said = ("2 rows moved from test to train", "coot -2 (50.0% to 37.5%)", 'changed id 100: label "coot" -> "tern"')
    assert [words for words in said if words not in ran.out] == []
    assert ran.out.endswith("Scores on the old test splits are not comparable: birds (test) changed.\n")


@pytest.mark.parametrize(
    ("edit", "comparable"),
    [
        (lambda split, rows: rows[1:] if split == "train" else rows, True),
        (lambda split, rows: [row | {"wing": 1} for row in rows], False),
        (lambda split, rows: [row | {"wing": 1} for row in rows] if split == "train" else rows, True),
        (lambda split, rows: [{key: row[key] for key in ("id", "mass")} for row in rows], False),
        (lambda split, rows: [{"other": 1}], False),
    ],
)
def test_the_verdict_rests_on_the_test_rows(tmp_path, edit, comparable):
    splits = {"train": birds(5), "test": birds(5, 100)}
    new = dataset(tmp_path / "new", {split: edit(split, rows) for split, rows in splits.items()})
    assert api.diff(dataset(tmp_path / "old", splits), new)["comparable"] == comparable


def test_files_with_equal_hashes_are_not_read_even_under_another_name(tmp_path, monkeypatch):
    old = dataset(tmp_path / "old", {"train": birds(30), "test": birds(30, 100)}, "parquet", shards=3)
    new = shutil.copytree(old, tmp_path / "new")
    (new / "test-00002.parquet").rename(new / "test-00007.parquet")
    write(new / "test-00001.parquet", birds(30, 100)[1::3][1:])
    read, batches = set(), ParquetTable.batches
    monkeypatch.setattr(
        ParquetTable, "batches", lambda self, *rest: read.add(self.file.path.name) or batches(self, *rest)
    )
    assert api.diff(old, new)["configs"] == {"default": {"train": NONE, "test": NONE | {"removed": 1}}}
    assert read == {"test-00001.parquet"}


def test_bad_input_is_named(tmp_path, cli):
    old = dataset(tmp_path / "old", {"test": birds(3)})
    new = shutil.copytree(old, tmp_path / "new")
    with (new / "test.jsonl").open("a") as file:
        file.write("{broken\n")
    (tmp_path / "empty").mkdir()
    for other, words in (
        (new, "test.jsonl, line 4"),
        (tmp_path / "empty", "holds no tables"),
        (tmp_path / "gone", "no such folder"),
    ):
        ran = cli("diff", old, other)
        assert ran.code == 1 and words in ran.err
