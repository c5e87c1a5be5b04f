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

BASELINES = ("majority", "last", "frequency", "crowd", "boosted")


@pytest.fixture
def answers(tmp_path):
    def run(tree, config, name):
        api.run(config, f"baseline:{name}", tmp_path / "run.jsonl", data=tree)
        rows = map(json.loads, (tmp_path / "run.jsonl").read_text().splitlines()[1:])
        return {row["sample_id"]: tuple(json.loads(row["response"]).values())[:2] for row in rows}

    return run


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


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_never_sees_its_rows_label_and_answers_with_an_outcome(simulated_tree, tmp_path, answers, name):
    """A wallet's last row is in no history, so its label can be changed without changing any example."""
    tree, rows = shutil.copytree(simulated_tree, tmp_path / "tree"), trees.rows(simulated_tree, "belief-splits")
    last = {row["wallet"]: row["sample_id"] for row in rows}.values()
    for path in (tree / "dataset/Belief/splits/test.parquet", tree / "benchmark/Belief/retrieval/test.parquet"):
        table = pq.read_table(path)
        other = {"label_choice": "x", "label_confidence": 0.0, "target": {"choice": "x", "confidence": 0.0}}
        changed = [row | other if row["sample_id"] in last else row for row in table.to_pylist()]
        pq.write_table(pa.Table.from_pylist(changed, table.schema), path)
    said = answers(simulated_tree, "belief-retrieval", name)
    assert answers(tree, "belief-retrieval", name) == said
    outcomes = {row["sample_id"]: row["outcomes"] for row in rows}
    assert all(choice in outcomes[id] and 0 <= confidence <= 1 for id, (choice, confidence) in said.items())


@pytest.mark.parametrize("name", ["majority", "last", "frequency"])
def test_other_wording_and_numbers_with_exponents_change_no_answer(simulated_tree, reworded_tree, answers, name):
    ours, theirs = (answers(tree, "belief-direct", name) for tree in (simulated_tree, reworded_tree))
    known = [one.id for one in api.examples("belief-direct", data=reworded_tree) if one.outcomes == ["yes", "no"]]
    assert len(known) > 20 and [theirs[id] for id in known] == [ours[id] for id in known]
    assert {id: number for id, (_, number) in theirs.items()} == {id: number for id, (_, number) in ours.items()}


@pytest.mark.parametrize("config", ["belief-nohistory", "belief-profile", "trade-profile", "trade-retrieval"])
def test_boosted_and_frequency_give_probabilities_on_a_tree_of_the_first_release(old_tree, tmp_path, config):
    for name in ("boosted", "frequency")[: 1 if "nohistory" in config else 2]:
        api.run(config, f"baseline:{name}", tmp_path / "run.jsonl", data=old_tree)
        result = api.score(config, tmp_path / "run.jsonl")
        assert result["answered"] == result["rows"] and result["missing_numbers"]["probabilities"] == 0


def test_a_baseline_says_when_its_interface_lacks_what_it_needs(simulated_tree, published_tree, tmp_path, answers):
    for config, name, message in [
        ("belief-profile", "last", "Run it on belief-direct or belief-retrieval"),
        ("trade-direct", "crowd", "Run it on trade-retrieval"),
        ("trade-nohistory", "frequency", "does not show"),
        ("trade-direct", "lats", 'Did you mean "last"'),
    ]:
        with pytest.raises(InputError, match=message):
            answers(simulated_tree, config, name)
    with pytest.raises(InputError, match="a model's prose"):
        answers(published_tree, "trade-profile", "frequency")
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
    compared = api.compare(tmp_path / name, tmp_path / "majority")["metrics"][metric]
    assert (compared["first"] < compared["second"]) == metric.endswith("mae"), compared
