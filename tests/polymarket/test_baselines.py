import json
import shutil
from collections import Counter
from statistics import median

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import behaviorbench as api
from behaviorkit.base.errors import InputError
from tests import trees


@pytest.fixture
def answers(tmp_path):
    def run(tree, config, name):
        api.run(config, f"baseline:{name}", tmp_path / "run.jsonl", data=tree)
        rows = map(json.loads, (tmp_path / "run.jsonl").read_text().splitlines()[1:])
        return {row["sample_id"]: tuple(json.loads(row["response"]).values()) for row in rows}

    return run


def rewrite(path, **columns):
    table = pq.read_table(path)
    for name, value in columns.items():
        table = table.drop_columns(name).append_column(name, pa.array([value] * table.num_rows))
    pq.write_table(table, path)


def test_the_rules_agree_with_the_tables_behind_the_prompts(simulated_tree, answers):
    rows = trees.rows(simulated_tree, "trade-retrieval")
    said = {
        name: answers(simulated_tree, "trade-retrieval", name) for name in ("majority", "last", "frequency", "crowd")
    }
    train = [row["target"] for row in rows if row["split"] == "train"]

    def habit(targets):
        label = Counter(one["direction"] for one in reversed(targets)).most_common(1)[0][0]
        return label, pytest.approx(median(one["amount_usdc_est"] for one in targets), abs=0.01)

    for row in [row for row in rows if row["split"] == "test"][::7]:
        own = [
            one["target"]
            for one in rows
            if one["wallet"] == row["wallet"] and one["block_number"] < row["block_number"]
        ]
        expected = {"majority": train, "last": own[-1:], "frequency": own[-30:], "crowd": row["retrieved"] or train}
        assert {name: said[name][row["sample_id"]] for name in said} == {
            name: habit(one) for name, one in expected.items()
        }


@pytest.mark.parametrize("name", ["majority", "last", "frequency", "crowd", "boosted"])
def test_a_baseline_never_sees_the_test_labels_and_answers_with_an_outcome(simulated_tree, tmp_path, answers, name):
    tree = shutil.copytree(simulated_tree, tmp_path / "tree")
    rewrite(tree / "dataset/Belief/splits/test.parquet", label_choice="x", label_confidence=0.0)
    rewrite(tree / "benchmark/Belief/retrieval/test.parquet", label_choice="x", label_confidence=0.0, target="{}")
    said = answers(simulated_tree, "belief-retrieval", name)
    assert answers(tree, "belief-retrieval", name) == said
    outcomes = {row["sample_id"]: row["outcomes"] for row in trees.rows(simulated_tree, "belief-splits")}
    assert all(choice in outcomes[id] and 0 <= confidence <= 1 for id, (choice, confidence) in said.items())


def test_a_baseline_says_when_its_interface_lacks_what_it_needs(simulated_tree, tmp_path, answers):
    for config, name, message in [
        ("belief-profile", "last", "Run it on belief-direct or belief-retrieval"),
        ("trade-direct", "crowd", "Run it on trade-retrieval"),
        ("trade-nohistory", "frequency", "does not show"),
        ("trade-direct", "lats", 'Did you mean "last"'),
    ]:
        with pytest.raises(InputError, match=message):
            answers(simulated_tree, config, name)
    tree = shutil.copytree(simulated_tree, tmp_path / "tree")
    for path in (tree / "benchmark/Trade/profile").glob("*.parquet"):
        rewrite(path, input_text="A bold trader, in a model's words.")
    for name in ("frequency", "boosted"):
        with pytest.raises(InputError, match="it can read"):
            answers(tree, "trade-profile", name)
    assert not (tmp_path / "run.jsonl").exists()


@pytest.mark.parametrize(
    ("config", "name", "metric"),
    [
        ("belief-direct", "frequency", "choice_accuracy"),
        ("belief-profile", "frequency", "choice_accuracy"),
        ("trade-profile", "frequency", "amount_log_mae"),
        ("trade-nohistory", "boosted", "direction_macro_f1"),
    ],
)
def test_on_real_rows_what_an_interface_shows_beats_the_majority(senate_tree, tmp_path, config, name, metric):
    for model in (name, "majority"):
        api.run(config, f"baseline:{model}", tmp_path / model, data=senate_tree)
    assert api.compare(tmp_path / name, tmp_path / "majority")["metrics"][metric]["better"] == "first"
