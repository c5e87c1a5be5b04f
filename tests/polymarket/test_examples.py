"""Examples come from columns, and must hold just what the prompts show."""

import re
import shutil
from collections import defaultdict
from dataclasses import astuple

import pyarrow.parquet as pq
import pytest

import behaviorbench as api
from behaviorkit.base.errors import InputError
from tests import trees

TASKS = {"belief": "stance_first_block", "trade": "block_number"}
"""Each task's clock."""


def by_id(tree, config, **options):
    return {example.id: example for example in api.examples(config, data=tree, **options)}


def as_record(row):
    label, number = (value for name, value in row.items() if name.startswith("label_"))
    return row["question"], row["event_slug"], label, number


@pytest.mark.parametrize("config", ["belief-direct", "belief-retrieval", "trade-direct", "trade-retrieval"])
@pytest.mark.parametrize("tree", ["simulated_tree", "senate_tree"])
def test_rendering_an_example_gives_the_prompt_that_was_built(request, tree, config):
    tree = request.getfixturevalue(tree)
    built, rendered = (by_id(tree, config, limit=500, control=control) for control in (None, "own"))
    assert built == rendered and any(example.history for example in built.values())


@pytest.mark.parametrize("task", TASKS)
def test_the_examples_of_a_tree_of_the_first_release_agree_with_its_prompts(old_tree, task):
    examples = list(api.examples(f"{task}-retrieval", "all", data=old_tree))
    for example in examples:
        [prompt] = (message["content"] for message in example.messages)
        listed = re.findall(r"^\d+\. Question: (.*?) \|.* (?:Choice|Direction): (.*?) \|", prompt, re.M)
        assert listed == [(record.question, record.label) for record in example.history]
        assert prompt.count("- Another wallet") == len(example.retrieved)
        assert all(f"on {record.question}" in prompt for record in example.retrieved)
        if task == "trade":
            price = "unknown" if example.last_price is None else f"{example.last_price:.3f}"
            assert f"Last price: {price}\n" in prompt
            assert example.holding is None or f"Holding: {example.holding:.2f} shares" in prompt
    assert task == "belief" or sum(example.holding is not None for example in examples) > 0.9 * len(examples)
    assert all(example.profile_figures["rows"] > 0 for example in by_id(old_tree, f"{task}-profile").values())


@pytest.mark.parametrize("task", TASKS)
def test_an_example_holds_only_what_its_interface_shows(simulated_tree, task):
    parts = ("history", "retrieved", "profile", "profile_figures", "event", "answer")
    shown = {
        "nohistory": set(),
        "direct": {"history", "event"},
        "retrieval": {"history", "retrieved", "event"},
        "profile": {"profile", "profile_figures", "event"},
    }
    for interface, expected in shown.items():
        for example in api.examples(f"{task}-{interface}", data=simulated_tree, limit=20):
            assert {part for part in parts if getattr(example, part) is not None} == expected
            if example.profile:
                assert example.profile in example.messages[0]["content"]
                assert f" {example.profile_figures['rows']:.0f} " in example.profile
                assert f" {example.profile_figures['first']:.0f}% of the time" in example.profile


@pytest.mark.parametrize("task", TASKS)
def test_each_control_against_a_plain_count(simulated_tree, task):
    clock, rows = TASKS[task], trees.rows(simulated_tree, f"{task}-splits")
    wallets = defaultdict(list)
    for row in rows:
        wallets[row["wallet"]].append(row)
    controls = ("none", "last:2", "last:100", "other-events", "swapped")
    examples = {name: by_id(simulated_tree, f"{task}-direct", limit=40, control=name) for name in controls}
    for row in [row for row in rows if row["sample_id"] in examples["none"]]:
        histories = {
            name: [astuple(one)[:4] for one in some[row["sample_id"]].history] for name, some in examples.items()
        }
        own = wallets[row["wallet"]][: wallets[row["wallet"]].index(row)]
        own = [one for one in own if task == "belief" or one[clock] < row[clock]]
        elsewhere = [one for one in own if one["event_slug"] != row["event_slug"]]
        expected = {"none": [], "last:2": own[-2:], "last:100": own[-100:], "other-events": elsewhere[-30:]}
        assert {name: histories[name] for name in expected} == {
            name: list(map(as_record, some)) for name, some in expected.items()
        }
        donors = [
            [as_record(one) for one in some if one[clock] < row[clock] and one["market_id"] != row["market_id"]]
            for wallet, some in wallets.items()
            if wallet != row["wallet"]
        ]
        length = min(len(own), 30, max(map(len, donors)))
        assert histories["swapped"] in [donor[len(donor) - length :] for donor in donors if len(donor) >= length]
        for name, some in examples.items():
            example = some[row["sample_id"]]
            assert len(re.findall(r"^\d+\. Question", example.messages[0]["content"], re.M)) == len(histories[name])
            assert example.holding == row.get("holding")


def test_a_swap_follows_the_seed_and_not_the_sample(simulated_tree):
    whole, other = (by_id(simulated_tree, "belief-direct", control="swapped", seed=seed) for seed in (0, 1))
    assert whole != other
    assert by_id(simulated_tree, "belief-direct", control="swapped", limit=9).items() <= whole.items()


def test_a_control_is_refused_where_it_cannot_be_made(simulated_tree, reworded_tree):
    for tree, config, control, words in [
        (simulated_tree, "belief-profile", "none", "direct or retrieval"),
        (simulated_tree, "belief-direct", "swaped", 'Did you mean "swapped"'),
        (reworded_tree, "trade-direct", "swapped", "needs block_number"),
    ]:
        with pytest.raises(InputError, match=words):
            next(api.examples(config, data=tree, control=control))


@pytest.mark.filterwarnings("error")
def test_a_tree_in_other_words_gives_the_same_histories(simulated_tree, reworded_tree):
    ours, theirs = (by_id(tree, "belief-direct") for tree in (simulated_tree, reworded_tree))
    assert ours.keys() == theirs.keys()
    for id, example in theirs.items():  # their markets have other ids
        assert [astuple(row)[:7] for row in example.history] == [astuple(row)[:7] for row in ours[id].history]
    assert all(one.outcomes is None or set(one.outcomes) == set(ours[id].outcomes) for id, one in theirs.items())


def test_a_history_with_a_split_missing_from_it_is_refused(reworded_tree, tmp_path):
    tree = shutil.copytree(reworded_tree, tmp_path / "tree")
    next(tree.glob("benchmark/Belief/direct/*val*")).unlink()
    (tree / "dataset/Belief/splits/validation.parquet").unlink()
    with pytest.raises(InputError, match="needs the validation split"):
        len(next(api.examples("belief-direct", data=tree)).history)


def test_outcomes_come_from_other_wallets_alone(tmp_path):
    def table(*rows):
        names = ("sample_id", "wallet", "market_id", "label_choice")
        columns = {name: list(values) for name, values in zip(names, zip(*rows, strict=True), strict=True)}
        return columns | {"label_confidence": [1.0] * len(rows), "input_text": ["Which?"] * len(rows)}

    train = [("1", "b", "both", "owls"), ("2", "c", "both", "bats"), ("3", "b", "one", "owls")]
    train += [("4", "b", "own", "owls"), ("5", "a", "own", "bats"), ("6", "b", "plain", "no")]
    test = [(market, "a", market, "bats") for market in ("both", "one", "own", "plain", "new")]
    files = {"train": table(*train), "test": table(*test, ("other", "d", "new", "owls"))}
    trees.put(tmp_path, {f"benchmark/Belief/direct/{split}.parquet": rows for split, rows in files.items()})
    pq.write_table(pq.read_table(tmp_path / "benchmark/Belief/direct/test.parquet"), tmp_path / "resolutions.parquet")
    assert {id: one.outcomes for id, one in by_id(tmp_path, "belief-direct").items()} == {
        **dict.fromkeys(["one", "own", "new", "other"]),
        "both": ["bats", "owls"],
        "plain": ["yes", "no"],
    }
