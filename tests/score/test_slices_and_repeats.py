"""`by`, a comparison over repeats, and the p-value."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import behaviorbench as api
from behaviorkit.score.intervals import Draws, Scale
from tests.score.test_main_table import guesses, truth_of


@pytest.fixture(scope="module")
def truth(simulated_tree):
    return truth_of(simulated_tree, "trade-direct")


def answers(truth, skill=0.7, seed=0):
    return pd.DataFrame(guesses(truth, skill, seed)).drop(columns="probabilities").set_index("sample_id")


def accuracies(result):
    groups = result["slices"]["by"]
    return {name: (group["rows"], group["metrics"]["direction_accuracy"]["value"]) for name, group in groups.items()}


def by_pandas(figures, groups):
    return {str(name): (len(rows), pytest.approx(rows.mean())) for name, rows in figures.groupby(groups)}


def test_a_column_of_the_data_or_of_the_file_or_a_mapping_gives_the_groups(truth, simulated_tree, tmp_path):
    given = answers(truth)
    given["Topic"] = [[1, 2, None][place % 3] for place in range(len(given))]
    given["Topic"] = given.Topic.astype("Int64")
    given.to_csv(file := tmp_path / "mine.csv")
    is_right = given.direction == truth.label_direction
    for by, groups in [("event_slug", truth.event_slug), ("Topic", given.Topic), (given.Topic, given.Topic)]:
        assert accuracies(api.score("trade-direct", file, data=simulated_tree, by=by)) == by_pandas(is_right, groups)


def test_a_group_has_the_intervals_of_a_slice_with_the_same_rows(truth, simulated_tree):
    by = truth.resting.map({True: "yes", False: "no"}).to_dict()
    slices = api.score("trade-direct", answers(truth), data=simulated_tree, by=by)["slices"]
    assert slices["by"] == slices["resting"] and slices["by"]["no"]["metrics"]["direction_accuracy"]["low"] > 0


def test_a_row_that_the_file_lacks_counts_against_its_group(truth, simulated_tree):
    given = answers(truth, skill=1).join(truth.event_slug)[::2]
    result = api.score("trade-direct", given, data=simulated_tree, by="event_slug")
    assert accuracies(result) == by_pandas(truth.index.to_series().isin(given.index), truth.event_slug)


def test_on_a_published_tree_the_column_may_be_in_another_table_of_the_task(truth, published_tree, simulated_tree):
    given = answers(truth)
    assert "event_slug" not in api.load("trade-direct", "test", source=published_tree).column_names
    theirs, ours = (
        api.score("trade-direct", given, data=tree, by="wallet") for tree in (published_tree, simulated_tree)
    )
    assert accuracies(theirs) == accuracies(ours)


@pytest.mark.parametrize(
    ("by", "words"),
    [("event", 'mean "event_slug"'), ({"other id": "a"}, "none of the rows"), (["a"], "mapping"), ("wallet", "agree")],
)
def test_a_slice_that_cannot_be_made_is_refused(by, words, truth, simulated_tree):
    with pytest.raises(api.BehaviorBenchError, match=words):
        api.score("trade-direct", answers(truth).assign(wallet="mine"), data=simulated_tree, by=by)


def test_repeats_are_compared_by_their_mean_in_all_and_in_each_group(cli, truth, simulated_tree, tmp_path):
    files = [tmp_path / f"ours-{seed}.csv" for seed in range(3)]
    right = []
    for seed, file in enumerate(files):
        given = answers(truth, 0.8 + seed / 50, seed)
        given.to_csv(file)
        right.append(given.direction == truth.label_direction)
    answers(truth, 0.3, 9).to_csv(other := tmp_path / "other.csv")
    gain = sum(right) / 3 - (answers(truth, 0.3, 9).direction == truth.label_direction)

    result = api.compare(files, other, data=simulated_tree, by="resting")
    gap = result["metrics"]["direction_accuracy"]
    assert (gap["value"], gap["better"], result["first"]["repeats"]) == (pytest.approx(gain.mean()), "first", 3)
    assert accuracies(result) == by_pandas(gain, truth.resting)
    assert result["wins"] - result["losses"] == pytest.approx(gain.sum(), abs=1)
    for metrics in [result["metrics"], *(group["metrics"] for group in result["slices"]["by"].values())]:
        for gap in metrics.values():
            assert (gap["p"] < 0.05) == (gap["low"] > 0 or gap["high"] < 0)

    printed = cli("compare", ",".join(map(str, files)), other, "--data", simulated_tree, "--by", "resting")
    assert f"{gain.mean():+.3f}" in printed.out and "True" in printed.out
    with pytest.raises(api.BehaviorBenchError, match="twice"):
        api.compare([files[0], files[0]], other, data=simulated_tree)


def test_runs_under_different_controls_are_not_repeats(simulated_tree, tmp_path):
    for control in ("own", "swapped"):
        api.run("belief-direct", "baseline:last", tmp_path / f"{control}.jsonl", data=simulated_tree, control=control)
    with pytest.raises(api.BehaviorBenchError, match="not repeats"):
        api.compare(sorted(tmp_path.iterdir()), "baseline:majority")


@pytest.mark.parametrize("seed", range(20))
def test_p_is_students_for_one_seed_and_agrees_with_the_interval_for_several(seed):
    random = np.random.default_rng(seed)
    values = random.normal(random.normal(0, 0.1), 0.03, 500)
    values[0] = values.mean()
    alone = Draws(values, Scale.ERROR, 100, 12, np.inf, is_difference=True)
    error = np.sqrt(np.var(values[1:]) * 12 / 11)
    assert alone.p_value() == pytest.approx(2 * stats.t.sf(abs(values[0]) / error, 11), rel=1e-4)
    repeated = Draws(values, Scale.SHARE, 100, 12, 1, (random.normal(0, 0.01, 3).tolist(),), is_difference=True)
    assert alone.p_value() < repeated.p_value() and (repeated.p_value() < 0.05) == bool(repeated.sign())


def test_rows_have_their_question_reply_and_group(truth, simulated_tree, tmp_path):
    replies = pd.DataFrame({"response": [f"Final answer: close\nRow {id}" for id in truth.index]}, truth.index)
    api.score("trade-direct", replies, data=simulated_tree, by="event_slug", rows=tmp_path / "rows.csv")
    rows = pd.read_csv(tmp_path / "rows.csv").set_index("sample_id")
    assert rows[["question", "by"]].values.tolist() == truth[["question", "event_slug"]].values.tolist()
    assert rows.response.equals(replies.response)
