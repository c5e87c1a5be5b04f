import csv
import gzip
import json
import random
import shutil
from collections import defaultdict
from functools import partial
from statistics import mean

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from datasets import Dataset
from huggingface_hub import parse_eval_result_entries

import behaviorbench as api
from behaviorkit.base.errors import InputError
from behaviorkit.catalog import open_dataset
from behaviorkit.metadata.describe import plan
from tests import trees


def rows_of(tree, config, split="test"):
    return [row for row in trees.rows(tree, config) if row["split"] == split]


def save(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def perfect(tree, config):
    return [{"sample_id": row["sample_id"], **row["target"]} for row in rows_of(tree, config)]


def test_the_json_result(simulated_tree, tmp_path, cli):
    answers = perfect(simulated_tree, "trade-direct")
    ran = cli("score", "trade-direct", save(tmp_path / "p.jsonl", answers), "--data", simulated_tree, "--json")
    result = json.loads(ran.out)
    assert [result[key] for key in ("config", "split", "rows", "answered")] == [
        "trade-direct",
        "test",
        *[len(answers)] * 2,
    ]
    accuracy = result["metrics"]["direction_accuracy"]
    assert accuracy["value"] == accuracy["high"] == 1 > accuracy["low"]
    assert result["metrics"]["amount_log_mae"] == {"value": 0, "low": None, "high": None}
    assert (result["model"], result["prompt"], result["data"]["origin"]) == (None, None, "simulated")
    assert "not figures on the published data" in ran.err


def test_failures_stay_in_the_denominator_and_are_counted_by_reason(simulated_tree, tmp_path, cli):
    rows = rows_of(simulated_tree, "belief-direct")
    bad = [
        {"response": "Hard to say."},
        {"response": "Hard to", "finish_reason": "length"},
        {"response": '{"choice": "'},
        {"choice": "perhaps"},
        {"choice": rows[4]["outcomes"][0], "response": json.dumps({"choice": rows[4]["outcomes"][1]})},
        {"response": None},
    ]
    answers = [{"sample_id": row["sample_id"], **one} for row, one in zip(rows, bad, strict=False)]
    file = save(tmp_path / "p.jsonl", answers + perfect(simulated_tree, "belief-direct")[7:])
    result = api.score("belief-direct", file, data=simulated_tree)
    assert result["failures"] == {"missing": 2, "unreadable": 1, "cut_off": 2, "not_an_outcome": 1, "conflicting": 1}
    assert result["metrics"]["choice_accuracy"]["value"] == pytest.approx(1 - 7 / len(rows))
    worst = sum(max(row["label_confidence"], 1 - row["label_confidence"]) for row in rows[:7])
    assert result["metrics"]["confidence_mae"]["value"] == pytest.approx(worst / len(rows))
    right = defaultdict(list)
    for index, row in enumerate(rows):
        right[row["wallet"]].append(index >= 7)
    assert result["per_cluster"]["choice_accuracy"]["value"] == pytest.approx(mean(map(mean, right.values())))
    assert sum(counts["(no answer)"] for counts in result["confusion"].values()) == 7
    printed = cli("score", "belief-direct", file, "--data", simulated_tree, "--model", "mine").out
    assert all(words in printed for words in ("2 cut off", "best constant", "Model: mine. Prompt: not given."))


@pytest.mark.parametrize("task", ["belief", "trade"])
def test_slices_match_a_plain_count(simulated_tree, tmp_path, task):
    rows = trees.rows(simulated_tree, f"{task}-splits")
    lengths, seen = [], []
    for index, row in enumerate(rows):
        if row["split"] == "test":
            earlier = [one for one in rows[:index] if one["wallet"] == row["wallet"]]
            earlier = [one for one in earlier if task == "belief" or one["block_number"] < row["block_number"]]
            lengths.append(len(earlier))
            seen.append(any(one["event_slug"] == row["event_slug"] for one in earlier))
    slices = api.score(f"{task}-profile", perfect(simulated_tree, f"{task}-profile"), data=simulated_tree)["slices"]
    assert slices["event_seen"]["yes"]["rows"] == sum(seen)
    for band, figures in slices["history_length"].items():
        low, _, high = band.replace("+", "-99999").partition("-")
        assert figures["rows"] == sum(int(low) <= length <= int(high or low) for length in lengths)


def test_every_way_of_saving_gives_the_same_result(simulated_tree, tmp_path):
    answers = perfect(simulated_tree, "trade-direct")
    for index, answer in enumerate(answers):
        answer["amount_usdc_est"] = [1.125, 1200.0, 0.5][index % 3]
    expected = api.score("trade-direct", save(tmp_path / "p.jsonl", answers), data=simulated_tree)
    random.Random(0).shuffle(answers)
    pq.write_table(pa.Table.from_pylist(answers), tmp_path / "p.parquet")
    (tmp_path / "p.json.gz").write_bytes(gzip.compress(json.dumps(answers).encode()))
    save(tmp_path / "nested.jsonl", [{"sample_id": one["sample_id"], "response": one} for one in answers])
    with (tmp_path / "p.csv").open("w", encoding="utf-16", newline="") as file:
        cells = [
            [one["sample_id"], one["direction"].upper(), str(one["amount_usdc_est"]).replace(".", ",")]
            for one in answers
        ]
        csv.writer(file, delimiter=";").writerows(
            [["My run"], [], ["Sample_ID", "Direction", "Amount_USDC_est"], *cells]
        )
    for name in ("p.parquet", "p.json.gz", "nested.jsonl", "p.csv"):
        assert api.score("trade-direct", tmp_path / name, data=simulated_tree) == expected, name


def test_wrong_files_are_refused_with_the_place_and_the_mend(simulated_tree, tmp_path, cli):
    good = perfect(simulated_tree, "belief-direct")
    train = rows_of(simulated_tree, "belief-direct", "train")[0]["sample_id"]
    cases = {
        "line 3: sample_id .* is also on line 1": [*good[:2], good[0]],
        "line 2: sample_id nope is not among": [good[0], {"sample_id": "nope", "choice": "yes"}],
        "pass --split train": [{"sample_id": train, "choice": "yes"}],
        "line 1: no sample_id": [{"id": "x", "choice": "yes"}],
        "Give response, or choice and confidence": [{"sample_id": good[0]["sample_id"], "label_choice": "yes"}],
        "Upgrade behaviorbench": [{"behaviorbench": {"format_version": 2}}],
        "no usable config": [{"behaviorbench": {"format_version": 1}}],
    }
    for message, rows in cases.items():
        with pytest.raises(InputError, match=message):
            api.score("belief-direct", save(tmp_path / "p.jsonl", rows), data=simulated_tree)
    file = save(tmp_path / "p.jsonl", good)
    for arguments, message in [
        (("belief-splits", file), "no prompts"),
        (("belief-direct", file, "--split", "tset"), 'Did you mean "test"'),
        (("belief-direct", file, "--threshold", "0.5"), "no probability"),
        (("belief-direct", tmp_path / "absent.csv"), "absent.csv"),
    ]:
        ran = cli("score", *arguments, "--data", simulated_tree)
        assert (ran.code, message in ran.err) == (1, True), ran.err


def rounded(figures):
    return json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 9))


def test_a_published_shape_tree_that_names_its_columns_scores_as_ours_does(simulated_tree, published_tree, tmp_path):
    config = "belief-direct"
    results, named = [], shutil.copytree(published_tree, tmp_path / "named")
    (named / "metadata/dataset.yaml").write_text("rename: {outcomes: outcomes, stake_usdc: stake_usdc}")
    for tree in (simulated_tree, named):
        api.run(config, "baseline:frequency", tmp_path / "run.jsonl", data=tree)
        results.append(api.score(config, tmp_path / "run.jsonl"))
    for key in ("rows", "metrics", "per_cluster", "slices"):
        assert rounded(results[0][key]) == rounded(results[1][key])
    # The best constant probabilities are over each row's outcomes, which the published shape does not list.
    assert all(
        results[0]["best_constant"][name] == results[1]["best_constant"][name]
        for name in results[0]["per_cluster"]
        if "mae" in name or "accuracy" in name
    )
    assert results[0]["data"]["fingerprint"] == results[1]["data"]["fingerprint"]


def test_one_file_with_only_the_published_columns_is_enough(simulated_tree, tmp_path):
    path = tmp_path / "tree/benchmark/Trade/direct/test.parquet"
    path.parent.mkdir(parents=True)
    pq.write_table(
        pq.read_table(
            simulated_tree / path.relative_to(tmp_path / "tree"), columns=["sample_id", "input_text", "target"]
        ),
        path,
    )
    result = api.score(
        "trade-direct", save(tmp_path / "p.jsonl", perfect(simulated_tree, "trade-direct")), data=tmp_path / "tree"
    )
    assert (result["metrics"]["direction_accuracy"], result["slices"]) == ({"value": 1, "low": None, "high": None}, {})
    assert ["no wallet column" in result["notes"][0], "no slices" in result["notes"][1]] == [True, True]


def test_a_run_is_refused_for_another_config_split_or_data(simulated_tree, tmp_path):
    tree, run = shutil.copytree(simulated_tree, tmp_path / "tree"), tmp_path / "run.jsonl"
    api.run("belief-direct", "baseline:last", run, data=tree)
    with pytest.raises(InputError, match="made for config belief-direct, not belief-profile"):
        api.score("belief-profile", run)
    with pytest.raises(InputError, match="made for split test, not train"):
        api.score("belief-direct", run, split="train")
    path = tree / "benchmark/Belief/direct/test.parquet"
    pq.write_table(pq.read_table(path).slice(1), path)
    with pytest.raises(InputError, match="made for other data"):
        api.score("belief-direct", run)
    shutil.rmtree(tree)
    with pytest.raises(InputError, match="Pass --data"):
        api.score("belief-direct", run)
    assert api.score("belief-direct", run, data=simulated_tree)["model"] == "baseline:last"


def test_compare_is_paired_on_the_rows_that_both_cover(simulated_tree, tmp_path, cli):
    plain = save(tmp_path / "perfect.jsonl", perfect(simulated_tree, "trade-direct"))
    files = {name: tmp_path / f"{name}.jsonl" for name in ("direct", "profile", "belief")}
    api.run("trade-direct", "baseline:majority", files["direct"], data=simulated_tree)
    api.run("trade-profile", "baseline:majority", files["profile"], data=simulated_tree, limit=60)
    api.run("belief-direct", "baseline:majority", files["belief"], data=simulated_tree)
    same = api.compare(files["profile"], files["direct"])
    assert same["rows"] == 60
    assert {(gap["value"], gap["better"]) for gap in same["metrics"].values()} == {(0, None)}
    gaps = json.loads(cli("compare", files["direct"], plain, "--json").out)["metrics"]
    alone = api.score("trade-direct", files["direct"])["metrics"]["direction_accuracy"]
    assert gaps["direction_accuracy"]["value"] == pytest.approx(alone["value"] - 1)
    assert gaps["direction_accuracy"]["better"] == gaps["amount_log_mae"]["better"] == "second"
    assert "cannot tell" in cli("compare", plain, plain, "--config", "trade-direct", "--data", simulated_tree).out
    assert "Pass --config" in cli("compare", plain, plain).err
    assert "rows or labels differ" in cli("compare", files["direct"], files["belief"]).err


def test_the_hubs_results_file_names_a_task_of_eval_yaml(simulated_tree, published_tree, tmp_path, hub, cli):
    repo = hub.seed("owner/bench", simulated_tree)
    run, out = tmp_path / "run.jsonl", tmp_path / "result.yaml"
    api.run("belief-direct", "baseline:last", run, data="owner/bench")
    result = api.score("belief-direct", run, hub_result=out)
    assert not any(path.startswith("benchmark/") and "test" not in path for path in hub.fetched())
    (entry,) = parse_eval_result_entries(yaml.safe_load(out.read_text()))
    assert (entry.dataset_id, entry.dataset_revision) == ("owner/bench", repo.sha())
    assert entry.value == pytest.approx(result["metrics"]["choice_accuracy"]["value"], abs=1e-6)
    tree = shutil.copytree(simulated_tree, tmp_path / "tree")
    (tree / "metadata/release.yaml").write_text("evaluation_framework: inspect-ai")
    tasks = yaml.safe_load(plan(open_dataset(tree).read_all()).changed["eval.yaml"])["tasks"]
    assert len(tasks) == 8 and {"id": entry.task_id, "config": "belief-direct", "split": "test"} in tasks

    assert "no leaderboard" in cli("score", "belief-direct", run, "--data", simulated_tree, "--hub-result", out).err
    api.run("belief-direct", "baseline:last", run, data=published_tree, limit=5)
    assert "without --limit" in cli("score", "belief-direct", run, "--hub-result", out).err


def test_a_plain_file_of_a_sample_is_scored_on_that_sample(simulated_tree, tmp_path):
    drawn = api.examples("trade-direct", data=simulated_tree, limit=30, labels=True)
    file = save(tmp_path / "p.jsonl", [{"sample_id": one.id, **one.answer} for one in drawn])
    assert "pass --limit 30" in api.score("trade-direct", file, data=simulated_tree)["notes"][0]
    result = api.score("trade-direct", file, data=simulated_tree, limit=30)
    assert (result["rows"], result["metrics"]["direction_accuracy"]["value"]) == (30, 1)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_the_file_of_rows_adds_up_to_the_score(simulated_tree, tmp_path, suffix):
    answers = [one | {"amount_usdc_est": 3} for one in perfect(simulated_tree, "trade-direct")[5:]]
    out = tmp_path / f"rows.{suffix}"
    result = api.score("trade-direct", save(tmp_path / "p.jsonl", answers), data=simulated_tree, rows=out)
    rows = {"csv": pd.read_csv, "jsonl": partial(pd.read_json, lines=True), "parquet": pd.read_parquet}[suffix](out)
    assert (len(rows), rows.failure.count()) == (result["rows"], 5)
    for column, metric in (("correct", "direction_accuracy"), ("amount_log_error", "amount_log_mae")):
        assert rows[column].mean() == pytest.approx(result["metrics"][metric]["value"])
    assert rows.resting.value_counts().to_dict() == {
        key: one["rows"] for key, one in result["slices"]["resting"].items()
    }


def test_a_table_in_memory_scores_as_its_file_does(simulated_tree, tmp_path):
    rows = rows_of(simulated_tree, "belief-direct")
    answers = [{"sample_id": row["sample_id"], "choice": row["outcomes"][0], "confidence": 0.5} for row in rows]
    answers[1]["choice"] = answers[2]["confidence"] = None
    expected = api.score("belief-direct", save(tmp_path / "p.jsonl", answers), data=simulated_tree)
    frame = pd.DataFrame(answers)
    for table in (
        answers,
        frame,
        frame.convert_dtypes().set_index("sample_id"),
        pa.table(frame),
        Dataset.from_list(answers),
    ):
        assert api.score("belief-direct", table, data=simulated_tree) == expected, type(table)
    for table, message in (
        (answers * 2, "is also on line 1"),
        (frame.choice, "holds no rows"),
        (answers[0], "holds no rows"),
    ):
        with pytest.raises(InputError, match=message):
            api.score("belief-direct", table, data=simulated_tree)


@pytest.mark.parametrize("heading", ["P {}", "P({})", "p{}"])
def test_a_column_of_probabilities_may_be_spelled_as_a_heading(simulated_tree, heading):
    def score(name):
        shares = dict(zip(map(name, ("increase", "decrease", "close")), (0.2, 0.3, 0.5), strict=True))
        answers = [{"Sample Id": row["sample_id"], **shares} for row in rows_of(simulated_tree, "trade-direct")]
        return api.score("trade-direct", answers, data=simulated_tree)

    assert score(lambda label: heading.format(label.title())) == score("p_{}".format)


@pytest.mark.parametrize("shape", ["ours", "published"])
def test_the_best_constant_has_a_label_for_each_set_of_outcomes(simulated_tree, published_tree, tmp_path, shape):
    api.run(
        "belief-direct",
        "baseline:majority",
        tmp_path / "run.jsonl",
        data=simulated_tree if shape == "ours" else published_tree,
    )
    result = api.score("belief-direct", tmp_path / "run.jsonl")
    for metric in ("choice_accuracy", "choice_balanced_accuracy"):
        assert result["best_constant"][metric] >= result["metrics"][metric]["value"]
    rows = pd.DataFrame(rows_of(simulated_tree, "belief-direct"))
    if shape == "ours":
        assert result["best_constant"]["choice_accuracy"] > rows.label_choice.value_counts().max() / len(rows)
        best = rows.groupby(rows.outcomes.map(tuple)).label_choice.agg(lambda labels: labels.value_counts().max())
        assert result["best_constant"]["choice_accuracy"] == pytest.approx(best.sum() / len(rows))


def test_compare_takes_a_baseline_counts_wins_and_writes_the_rows_that_differ(simulated_tree, tmp_path, cli):
    mine, habit, out = tmp_path / "mine.jsonl", tmp_path / "habit.jsonl", tmp_path / "rows.csv"
    api.run("trade-nohistory", "baseline:majority", mine, data=simulated_tree, limit=90)
    api.run("trade-direct", "baseline:frequency", habit, data=simulated_tree, limit=90)
    result = json.loads(cli("compare", mine, "baseline:frequency", "--rows", out, "--json").out)
    assert rounded(result["metrics"]) == rounded(api.compare(mine, habit)["metrics"])
    rows, wins, losses = pd.read_csv(out), result["wins"], result["losses"]
    assert (rows.first_direction != rows.second_direction).all()
    assert (wins, losses) == (rows.first_correct.sum(), rows.second_correct.sum()) != (0, 0)
    assert (wins - losses) / 90 == pytest.approx(result["metrics"]["direction_accuracy"]["value"])
    questions = {row["sample_id"]: row["question"] for row in rows_of(simulated_tree, "trade-splits")}
    assert list(rows.question) == [questions[id] for id in rows.sample_id]

    both = api.compare("baseline:last", "baseline:last", config="belief-direct", data=simulated_tree, rows=out)
    assert (both["wins"], both["losses"], len(pd.read_csv(out))) == (0, 0, 0)
    before = mine.read_bytes()
    for arguments, message in [
        ((mine, "baseline:frequncy"), 'Did you mean "frequency"'),
        (("baseline:last", "baseline:majority"), "Pass --config"),
        ((mine, habit, "--rows", mine), "is an input"),
    ]:
        assert message in cli("compare", *arguments).err
    assert mine.read_bytes() == before


def test_missing_amounts_are_shown_and_never_ranked(simulated_tree, tmp_path):
    right = perfect(simulated_tree, "trade-direct")
    amounts = {"none": [None] * len(right), "some": [None, 1] * len(right), "huge": [1e6] * len(right)}
    files = {
        name: save(
            tmp_path / f"{name}.jsonl",
            [one | {"amount_usdc_est": given} for one, given in zip(right, numbers, strict=False)],
        )
        for name, numbers in amounts.items()
    }
    where = {"config": "trade-direct", "data": simulated_tree}
    for name in ("none", "some"):
        gap = api.compare(files[name], files["huge"], **where)["metrics"]["amount_median_ae"]
        assert gap["high"] < 0 and gap["better"] is None
    assert (
        api.compare(save(tmp_path / "right.jsonl", right), files["none"], **where)["metrics"]["amount_log_mae"][
            "better"
        ]
        == "first"
    )

    lines = api.report(list(files.values()), tmp_path / "t.md", **where).read_text().splitlines()
    cells = {
        name: next(line for line in lines if line.startswith(f"| {name}.")).strip("| ").split(" | ") for name in files
    }
    assert [cells[name][2:4] for name in files] == [["100.0%", share] for share in ("0.0%", "50.0%", "100.0%")]
    assert cells["none"][-1] == "–" and "†" in cells["some"][-1] and "†" not in cells["huge"][-1]
    figures = pd.read_csv(api.report(list(files.values()), tmp_path / "t.csv", layout="paper", **where))
    assert set(figures.metric[figures.method == "none.jsonl"]) == {"direction_accuracy", "direction_macro_f1"}
