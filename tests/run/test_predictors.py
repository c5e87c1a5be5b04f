"""A user's function as a method, and the probabilities that it may give."""

import csv
import json
import math
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import behaviorbench as api
from tests import trees

HABIT = """
def predict(example):
    labels = [record.label for record in example.history] or ["increase"]
    return {"direction": labels[-1], "amount_usdc_est": 5}
"""


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def run(cli, simulated_tree, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda name, *more: cli(
        "run", "trade-direct", "--predictor", name, *more, "--data", simulated_tree, "--out", out
    )


@pytest.mark.parametrize("name", ["my_habit.py:predict", "my_habit:predict"])
def test_a_function_that_copies_a_baseline_scores_as_it_does(run, out, simulated_tree, name):
    Path("my_habit.py").write_text(HABIT)
    assert run(name).code == 0
    api.run("trade-direct", "baseline:last", "last.jsonl", data=simulated_tree)
    compared = api.compare(out, "last.jsonl")
    assert (compared["first"]["model"], compared["metrics"]["direction_accuracy"]["value"]) == (name, 0)


def test_an_exception_fails_its_row_is_shown_once_and_is_asked_again(run, out):
    Path("mine.py").write_text(HABIT.replace('"amount_usdc_est": 5', '"amount_usdc_est": 5 / (len(labels) % 2)'))
    ran = run("mine.py:predict")
    assert (ran.code, ran.err.count("Traceback"), 'File "mine.py", line 4' in ran.err) == (1, 1, True)
    result = api.score("trade-direct", out)
    assert 0 < result["failures"]["failed"] == result["rows"] - result["answered"] < result["rows"]
    Path("mine.py").write_text(HABIT)
    assert f"{result['failures']['failed']} asked" in run("mine.py:predict", "--resume").out
    assert api.score("trade-direct", out)["failures"] == {}


def test_a_finished_run_does_not_pass_for_that_of_a_changed_function(run):
    Path("mine.py").write_text(HABIT)
    assert (run("mine.py:predict").code, run("mine.py:predict").code) == (0, 0)
    Path("mine.py").write_text(HABIT.replace("-1", "0"))
    assert all(words in run("mine.py:predict").out for words in ("0 reused", ".old-", "--resume"))


@pytest.mark.parametrize(
    ("code", "name", "words"),
    [
        (HABIT, "mine.py", "FILE.py:NAME"),
        (HABIT, "mine.py:predcit", 'Did you mean "predict"'),
        (HABIT, "other.py:predict", "no such file"),
        ("\nimport nothing_at_all", "mine.py:predict", "mine.py, line 2: cannot be imported"),
    ],
)
def test_a_predictor_that_cannot_be_found(run, out, code, name, words):
    Path("mine.py").write_text(code)
    ran = run(name)
    assert (ran.code, words in ran.err, out.exists()) == (1, True, False), ran.err


def test_a_stopped_run_resumes_and_a_predictor_never_gets_the_answer(simulated_tree, out):
    seen = []

    def predict(example):
        seen.append(example)
        if len(seen) == 4:
            raise KeyboardInterrupt
        return {"direction": "close", "amount_usdc_est": np.float32(2)}

    with pytest.raises(KeyboardInterrupt):
        api.run("trade-direct", predict, out, data=simulated_tree, limit=10)
    assert api.run("trade-direct", predict, out, data=simulated_tree, limit=10)["statuses"] == {"ok": 10}
    assert len(seen) == 4 + 3 + 7 and {example.answer for example in seen} == {None}


def test_probabilities_are_normalised_decide_the_label_and_are_otherwise_uniform(simulated_tree, tmp_path):
    examples = list(api.examples("trade-direct", data=simulated_tree, limit=5, labels=True))
    true = [example.answer["direction"] for example in examples]
    wrong = ["close" if label == "increase" else "increase" for label in true]
    given = [{true[0]: 3, wrong[0]: 1}, {true[1]: 0, wrong[1]: 1}, {true[2]: -1, wrong[2]: 2}, {true[3]: 0}, {}]
    with (tmp_path / "p.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["sample_id", "p_increase", "p_decrease", "p_close"])
        writer.writeheader()
        for example, shares in zip(examples, given, strict=True):
            cells = dict.fromkeys(writer.fieldnames[1:], 0) if shares else {}
            writer.writerow({"sample_id": example.id, **cells, **{f"p_{key}": p for key, p in shares.items()}})
    rows = [{"sample_id": one.id, "probabilities": shares} for one, shares in zip(examples, given, strict=True)]
    (tmp_path / "p.jsonl").write_bytes(trees.lines(*rows))
    for name in ("p.csv", "p.jsonl"):
        result = api.score("trade-direct", tmp_path / name, data=simulated_tree, limit=5)
        values = {metric: figure["value"] for metric, figure in result["metrics"].items()}
        assert (values["direction_accuracy"], result["failures"]) == (0.2, {"missing": 1, "unreadable": 2})
        assert values["direction_log_loss"] == pytest.approx(-math.log(0.75 * 1e-6 / 27) / 5)
        assert values["direction_brier"] == pytest.approx((0.125 + 2 + 3 * 2 / 3) / 5)


def test_a_market_with_unknown_outcomes_has_the_true_one_and_all_the_rest(reworded_tree, tmp_path):
    [example] = api.examples("belief-direct", data=reworded_tree, limit=1, labels=True)
    shares = {example.answer["choice"]: 0.6, "a": 0.2, "b": 0.2}
    (tmp_path / "p.jsonl").write_text(json.dumps({"sample_id": example.id, "probabilities": shares}))
    result = api.score("belief-direct", tmp_path / "p.jsonl", data=reworded_tree, limit=1)
    assert result["metrics"]["choice_brier"]["value"] == pytest.approx(2 * 0.4**2)


def test_the_scikit_learn_example(simulated_tree, tmp_path, monkeypatch, capsys):
    program = Path(__file__).parents[2] / "examples/scikit_learn.py"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(program), str(simulated_tree)])
    runpy.run_path(str(program), run_name="__main__")
    assert "| swapped |" in capsys.readouterr().out
    assert api.compare("logistic.jsonl", "logistic-swapped.jsonl")["metrics"]["choice_log_loss"]["better"] == "first"
