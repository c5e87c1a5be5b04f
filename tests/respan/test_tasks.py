import csv
import json
import random

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, f1_score

import behaviorbench as api
from behaviorkit.respan.schema import LABELS
from tests.chat_server import chat_server
from tests.respan.samples import published_rows, verdict, write_lines, write_published

ROWS = published_rows()


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return write_published(tmp_path_factory.mktemp("respan") / "tree", ROWS)


def f1(answers, keep=lambda row: True, rows=ROWS):
    pairs = [(row["label"] == "present", answers.get(row["cell_id"]) == "present") for row in rows if keep(row)]
    return f1_score(*zip(*pairs, strict=True), zero_division=0)


def guesses(seed):
    rng = random.Random(seed)
    return {row["cell_id"]: rng.choice([row["label"], *LABELS]) for row in ROWS if rng.random() < 0.9}


def save(path, answers):
    return write_lines(path, [{"cell_id": id, "label": label} for id, label in answers.items()])


@pytest.mark.parametrize("seed", range(3))
def test_every_f1_and_the_confusion_matrix_equal_scikit_learns(tree, tmp_path, seed):
    answers = guesses(seed)
    result = api.score("respan", save(tmp_path / "p.jsonl", answers), data=tree)
    core, multilingual = (
        f1(answers, lambda row: row["suite"] == "core"),
        f1(answers, lambda row: row["suite"] != "core"),
    )
    assert {name: one["value"] for name, one in result["metrics"].items()} == pytest.approx(
        {
            "f1_core": core,
            "f1_multilingual": multilingual,
            "f1_pooled": f1(answers),
            "f1_mean": (core + multilingual) / 2,
        }
    )
    assert set(result["slices"]) == {"language", "behavior_type", "source"}
    for column, groups in result["slices"].items():
        for value, group in groups.items():
            expected = f1(answers, lambda row, column=column, value=value: row[column] == value)
            assert group["metrics"]["f1_pooled"]["value"] == pytest.approx(expected)
    said = [answers.get(row["cell_id"], "") for row in ROWS]
    matrix = confusion_matrix([row["label"] for row in ROWS], said, labels=LABELS)
    assert [[result["confusion"][true][other] for other in LABELS] for true in LABELS] == matrix.tolist()
    assert (result["split"], result["rows"], result["answered"]) == ("all", len(ROWS), len(answers))


def test_the_interval_is_that_of_resampling_whole_traces(tree, tmp_path):
    answers = guesses(0)
    result = api.score("respan", save(tmp_path / "p.jsonl", answers), data=tree)
    true = np.array([row["label"] == "present" for row in ROWS]).reshape(40, 3)
    said = np.array([answers.get(row["cell_id"]) == "present" for row in ROWS]).reshape(40, 3)
    drawn = np.random.default_rng(1).integers(40, size=(5000, 40))
    scores = 2 * (true & said)[drawn].sum((1, 2)) / (true[drawn].sum((1, 2)) + said[drawn].sum((1, 2)))
    pooled = result["metrics"]["f1_pooled"]
    assert [pooled["low"], pooled["high"]] == pytest.approx(np.quantile(scores, [0.025, 0.975]), abs=0.02)
    assert (result["bootstrap"]["by"], result["bootstrap"]["clusters"]) == ("task_id", 40)


def test_a_result_states_its_threshold_model_and_prompt_or_that_they_were_not_given(cli, tree, tmp_path):
    rng, path = random.Random(0), tmp_path / "p.csv"
    chances = {row["cell_id"]: rng.randint(0, 10) / 10 for row in ROWS}
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("cell_id", "p_present"), *chances.items()])
    for given, used in ((None, 0.5), (0.8, 0.8)):
        result = api.score("respan", path, data=tree, threshold=given)
        expected = f1({id: "present" for id, chance in chances.items() if chance >= used})
        assert (result["threshold"], result["metrics"]["f1_pooled"]["value"]) == (used, pytest.approx(expected))
    assert "not given" in cli("score", "respan", path, "--data", tree).out


def test_one_split_has_no_mean_and_an_absent_column_no_slice(tmp_path):
    rows = [{name: value for name, value in row.items() if name != "source"} for row in ROWS]
    tree = write_published(tmp_path / "tree", rows)
    answers = {row["cell_id"]: row["label"] for row in ROWS if row["suite"] == "core"}
    result = api.score("respan", save(tmp_path / "p.jsonl", answers), data=tree, split="core")
    assert {name: one["value"] for name, one in result["metrics"].items()} == {"f1_core": 1, "f1_pooled": 1}
    assert set(result["slices"]) == {"language", "behavior_type"}


@pytest.mark.parametrize(
    ("model", "note"),
    [
        ("claude-opus-5", "Unfair to score"),
        ("openai/GPT-5.6-Sol-2026-03-01", "Unfair to score"),
        ("us.anthropic.claude-opus-5-5-20260101-v1:0", "Unfair to score"),
        ("claude-opus-5.1", "may have an edge: claude-opus-5 and claude-opus-5.5"),
        ("o4-mini", "may have an edge: gpt-5.6-sol"),
        ("Qwen/Qwen3-8B", ""),
    ],
)
def test_a_teacher_is_flagged_and_its_family_noted(tree, tmp_path, model, note):
    notes = api.score("respan", save(tmp_path / "p.jsonl", guesses(0)), data=tree, model=model)["notes"]
    notes = [one for one in notes if "count as wrong" not in one]
    assert len(notes) == bool(note) and note in "".join(notes)


def test_the_baselines_run_and_compare(tree, tmp_path):
    for label in ("absent", "present"):
        api.run("respan", f"baseline:{label}", tmp_path / f"{label}.jsonl", data=tree)
    pooled = api.compare(tmp_path / "present.jsonl", tmp_path / "absent.jsonl")["metrics"]["f1_pooled"]
    everything = f1({row["cell_id"]: "present" for row in ROWS})
    assert (pooled["first"], pooled["second"], pooled["better"]) == (pytest.approx(everything), 0, "first")


def test_a_shortened_trace_is_recorded(cli, tmp_path):
    rows = published_rows(traces=2)
    rows[0]["output"] = {"role": "assistant", "content": "long " * 1000}
    tree, out = write_published(tmp_path / "tree", rows), tmp_path / "run.jsonl"
    with chat_server(lambda request: verdict("absent")) as server:
        api.run("respan", "judge-1", out, data=tree, max_chars=1000, base_url=server.url)
    assert sum("characters left out" in request.body["messages"][1]["content"] for request in server.requests) == 1
    result = json.loads(cli("score", "respan", out, "--json").out)
    assert "1 rows: the trace was shortened to 1,000 characters (--max-chars)" in result["notes"]
    assert result["model"] == "judge-1" and result["prompt"].startswith("respan judge 1")


def test_a_suites_interval_rests_on_its_own_traces_alone(tree, tmp_path):
    perfect = save(tmp_path / "p.jsonl", {row["cell_id"]: row["label"] for row in ROWS})
    result = api.score("respan", perfect, data=tree, by="suite")
    alone = result["slices"]["by"]["multilingual"]["metrics"]["f1_pooled"]
    assert result["metrics"]["f1_multilingual"] == pytest.approx(alone)
    assert alone["low"] < result["metrics"]["f1_pooled"]["low"]
