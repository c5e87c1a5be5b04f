"""Each way in which a default once gave a figure that was not the method's."""

import dataclasses
import json
import os
import signal
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path

import pytest

import behaviorbench as api
from behaviorkit.respan import runs
from behaviorkit.score import reports
from tests import trees
from tests.chat_server import chat_server

CASES = Path(__file__).parents[1] / "cases"
HABIT = Path(__file__).parents[2] / "examples/habit.py"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run.jsonl"


def save(path, rows):
    path.write_bytes(trees.lines(*rows))
    return path


def right_answers(tree, config):
    return [{"sample_id": row.id, **row.answer} for row in api.examples(config, data=tree, labels=True)]


# Saved answers.


def test_a_model_of_the_same_name_on_another_server_does_not_get_the_first_ones_replies(simulated_tree, out):
    def run(url, **options):
        return api.run("belief-direct", "m", out, data=simulated_tree, limit=5, base_url=url, **options)

    with chat_server(lambda request: "no") as first, chat_server(lambda request: "yes") as second:
        run(first.url.replace("//", "//me:hunter22@"))
        assert run(first.url + "/")["reused"] == 5
        with pytest.raises(api.BehaviorBenchError, match=r"--resume.*--fresh"):
            run(second.url)
        assert "127.0.0.1" not in out.read_text() and not second.requests
        assert (run(second.url, resume=True)["reused"], run(second.url, fresh=True)["asked"]) == (5, 5)


def test_a_prompt_that_changes_in_any_one_row_stops_the_run_before_it_sends(simulated_tree, out):
    ids, changed = [row.id for row in api.examples("belief-direct", data=simulated_tree, limit=40)], []

    def prepare(example, known):
        return dataclasses.replace(example, history=[]) if example.id in changed else example

    with chat_server(lambda request: "no") as server:
        method = api.Method("m", base_url=server.url, prepare=prepare)
        api.run("belief-direct", method, out, data=simulated_tree, limit=40)
        changed.append(ids[37])
        with pytest.raises(api.BehaviorBenchError, match="--fresh"):
            api.run("belief-direct", method, out, data=simulated_tree, limit=50, resume=True)
    assert len(server.requests) == 40


def test_an_interruption_names_resume_which_asks_only_the_rest(simulated_tree, tmp_path, out, cli):
    code = "asked = []\ndef predict(row):\n    asked.append(row)\n    {}\n    return 'yes'\n"
    command = ["run", "belief-direct", "--data", simulated_tree, "--limit", 9, "--out", out]
    command += ["--predictor", f"{tmp_path}/mine.py:predict"]
    (tmp_path / "mine.py").write_text(code.format("if len(asked) > 4: raise KeyboardInterrupt"))
    stopped = cli(*command)
    assert stopped.code == 128 + signal.SIGINT and "--resume" in stopped.err
    (tmp_path / "mine.py").write_text(code.format("pass"))
    assert "4 reused, 5 asked" in cli(*command, "--resume").out


def test_a_run_that_stops_before_its_first_answer_leaves_the_old_file_in_place(simulated_tree, out):
    api.run("belief-direct", lambda example: "yes", out, data=simulated_tree, limit=3)
    before = out.read_bytes()
    with pytest.raises(api.BehaviorBenchError):
        api.run("belief-direct", api.Method(fit=lambda *given: 1 / 0), out, data=simulated_tree, limit=3)
    assert (out.read_bytes(), os.listdir(out.parent)) == (before, [out.name])


# What a method sees.


@pytest.mark.parametrize("options", [{"batch_size": 16}, {"batch_size": 3, "concurrency": 4}, {"concurrency": 4}])
def test_no_call_shows_the_answer_of_a_row_that_is_still_to_be_answered(simulated_tree, out, options):
    times, under_way, faults = defaultdict(list), set(), []

    def predict(given):
        batch = given if isinstance(given, list) else [given]
        wallets = {example.wallet for example in batch}
        faults.extend([batch] if len(wallets) < len(batch) or wallets & under_way else [])
        under_way.update(wallets)
        for example in batch:
            times[example.wallet].append(example.time)
        time.sleep(0.001)
        under_way.difference_update(wallets)
        return ["increase"] * len(batch) if given is batch else "increase"

    result = api.run("trade-direct", predict, out, data=simulated_tree, **options)
    assert not faults and result["statuses"] == {"ok": sum(map(len, times.values()))}
    assert all(asked == sorted(asked) for asked in times.values())


def test_the_wallet_is_hidden_where_its_past_is(simulated_tree):
    def wallet(config, **options):
        return next(api.examples(config, data=simulated_tree, **options)).wallet

    assert [wallet("belief-nohistory"), *(wallet("trade-direct", control=name) for name in ("none", "swapped"))] == [
        None
    ] * 3
    assert wallet("belief-profile") and wallet("trade-direct", control="other-markets")


def test_a_seed_that_would_change_nothing_is_refused(simulated_tree, out):
    def run(**options):
        return api.run("belief-direct", "baseline:last", out, data=simulated_tree, seed=1, **options)

    for options in ({}, {"limit": 10**6}, {"control": "swapped", "repeat": 0}):
        with pytest.raises(api.BehaviorBenchError, match="--repeat"):
            run(**options)
    assert run(limit=5)["rows"] == 5 and run(control="swapped")["asked"]


# Reading predictions.


def score_case(name, **options):
    return api.score("belief-direct", CASES / "predictions" / name, data=CASES / "published", **options)


def test_only_the_documented_columns_have_a_meaning():
    with pytest.raises(api.BehaviorBenchError, match=r"answer, model_reply.*--answer-column"):
        score_case("gold_beside_replies.jsonl")
    metrics = score_case("stray_column.csv")["metrics"]
    assert metrics["choice_accuracy"]["value"] == 1 and "choice_log_loss" not in metrics


def test_the_datas_own_labels_beside_the_replies_are_not_taken_for_answers(simulated_tree):
    rows = [row | {"response": "yes"} for row in right_answers(simulated_tree, "belief-direct")]
    with pytest.raises(api.BehaviorBenchError, match="--answer-column"):
        api.score("belief-direct", rows, data=simulated_tree)
    result = api.score("belief-direct", rows, data=simulated_tree, answer_column="response")
    assert result["metrics"]["choice_accuracy"]["value"] == sum(row["choice"] == "yes" for row in rows) / len(rows)


def test_a_number_that_is_out_of_range_by_rounding_is_the_bound():
    assert score_case("rounding.csv")["metrics"]["confidence_mae"]["value"] == pytest.approx(0)


@pytest.mark.parametrize(("name", "column"), [("empty.csv", None), ("gold_beside_replies.jsonl", "model_reply")])
def test_a_file_without_one_usable_answer_has_no_score(name, column):
    with pytest.raises(api.BehaviorBenchError, match="no score"):
        score_case(name, answer_column=column)


# Figures.


def test_rows_that_are_left_out_count_as_wrong_unless_a_sample_is_declared(simulated_tree, tmp_path):
    where, right = {"config": "trade-direct", "data": simulated_tree}, right_answers(simulated_tree, "trade-direct")
    drawn = {row.id for row in api.examples(limit=30, seed=4, **where)}
    part = save(tmp_path / "part.jsonl", [row for row in right if row["sample_id"] in drawn])
    whole = api.compare(part, "baseline:last", **where)
    assert (whole["rows"], whole["metrics"]["direction_accuracy"]["first"]) == (len(right), 30 / len(right))
    sampled = api.compare(part, "baseline:last", limit=30, seed=4, **where)
    assert (sampled["rows"], sampled["metrics"]["direction_accuracy"]["first"]) == (30, 1)
    assert api.compare("baseline:majority", "baseline:last", limit=30, **where)["rows"] == 30
    with pytest.warns(match="count as wrong"):
        api.score(file=part, **where)


def test_declining_the_hard_rows_wins_in_no_metric(simulated_tree, tmp_path):
    other = {"increase": "close", "close": "decrease", "decrease": "increase"}
    answers = []
    for number, row in enumerate(right_answers(simulated_tree, "trade-direct")):
        label = other[row["direction"]] if number % 2 else row["direction"]
        shares = {name: 0.998 if name == label else 0.001 for name in other}
        answers.append(row | {"direction": label, "probabilities": shares, "amount_usdc_est": 1e6 * (number % 2)})
    files = save(tmp_path / "easy.jsonl", answers[::2]), save(tmp_path / "all.jsonl", answers)
    metrics = api.compare(*files, config="trade-direct", data=simulated_tree)["metrics"]
    assert {gap["better"] for gap in metrics.values()} == {None}
    assert metrics["direction_macro_f1"]["low"] > 0 > metrics["direction_log_loss"]["high"]
    assert metrics["direction_calibration_error"]["low"] is None


def test_calibration_is_that_of_the_rows_that_were_answered(simulated_tree):
    rows = [row for row in right_answers(simulated_tree, "belief-direct") if row["choice"] == "yes"][:5]
    answers = [{"sample_id": row["sample_id"], "p_yes": 0.8, "p_no": 0.2} for row in rows]
    result = api.score("belief-direct", answers, data=simulated_tree)
    assert result["metrics"]["choice_calibration_error"] == {"value": pytest.approx(0.2), "low": None, "high": None}
    assert [point["rows"] for point in result["calibration"]] == [5]


@pytest.mark.usefixtures("without_charts")
def test_seeds_that_differ_widen_the_interval_and_take_the_arrow_away(simulated_tree, tmp_path):
    right = {row.pop("sample_id"): row for row in right_answers(simulated_tree, "trade-direct")}
    wrong = {"increase": "close", "close": "decrease", "decrease": "increase"}

    def fit(train, validation, seed):
        missed = {id for number, id in enumerate(right) if number % 20 < [1, 9, 5][seed]}
        return lambda example: wrong[right[example.id]["direction"]] if example.id in missed else right[example.id]

    result = api.evaluate([api.Method(fit=fit, name="Ours")], tmp_path, simulated_tree, ["trade-profile"], repeats=3)
    [cell] = [row for row in result["table"] if (row["method"], row["metric"]) == ("Ours", "direction_accuracy")]
    assert cell["value"] == 0.75 and cell["low"] < 0.55 and cell["high"] > 0.9
    assert "↑" not in next(line for line in result["markdown"].splitlines() if line.startswith("| Ours"))


def test_calls_of_one_run_are_known_by_their_messages_in_any_order():
    def run(name):
        turns = [("system", "Be kind."), ("assistant", "Hello!"), ("user", name), ("assistant", "One."), ("tool", "")]
        messages = [{"role": role, "content": text} for role, text in [*turns, ("assistant", "Two.")]]
        return [(messages[:at], messages[at]) for at in (5, 3, 1)]

    last, first, greeting, other_last, other_first, _ = runs.of_traces([*run("Ann"), *run("Bo")])
    assert last == first and other_last == other_first and len({first, other_first, greeting}) == 3


# evaluate.


@pytest.mark.usefixtures("without_charts")
def test_a_method_that_answers_no_row_leaves_its_cell_empty_and_fails(simulated_tree, tmp_path, cli):
    command = ["evaluate", "--data", simulated_tree, "--predictor", f"{HABIT}:predict", "--name", "Habit", "--limit", 9]
    ran = cli(*command, "--config", "trade-profile", "--out", tmp_path, "--json")
    result = json.loads(ran.out)
    assert ran.code == 1 and "Habit" not in {row["method"] for row in result["table"]}
    assert [gap["method"] for gap in result["gaps"]] == ["Habit"]


@pytest.fixture
def evaluate(simulated_tree, tmp_path, without_charts, monkeypatch):
    monkeypatch.setattr("behaviorkit.api.experiments.find_spec", lambda name: None)
    return lambda *methods, **more: api.evaluate(
        methods, tmp_path, simulated_tree, ["belief-nohistory"], limit=9, **more
    )


def test_names_that_would_share_a_file_get_their_own_in_any_order(evaluate):
    methods = [api.Method(lambda row, label=label: label, name=name) for name, label in [("a/b", "yes"), ("a:b", "no")]]
    first, second = evaluate(*methods), evaluate(*reversed(methods), resume=True)
    files = [{run["name"]: run["out"] for run in result["runs"]} for result in (first, second)]
    assert files[0] == files[1] and len(set(files[0].values())) == 3
    assert sorted(first["table"], key=str) == sorted(second["table"], key=str)


def test_a_second_evaluate_in_one_folder_is_refused_at_once(evaluate):
    errors = []

    def start_another():
        try:
            evaluate("baseline:majority")
        except api.BehaviorBenchError as error:
            errors.append(str(error))

    def fit(train, validation, seed):
        other = threading.Thread(target=start_another)
        other.start()
        other.join()
        return lambda example: "yes"

    assert evaluate(api.Method(fit=fit))["failed"] == 0
    assert len(errors) == 1 and "another command" in errors[0]


def test_the_reports_appear_together_and_only_those_written_are_named(evaluate, tmp_path, monkeypatch):
    assert evaluate(lambda example: "yes")["files"] == [
        "table.md",
        "table.tex",
        "table.csv",
        "figure.pdf",
        "report.html",
    ]
    before = (tmp_path / "table.md").read_text()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(reports.charts, "main_figure_pdf", lambda main: 1 / 0)
        evaluate(lambda example: "no")
    assert (tmp_path / "table.md").read_text() == before

    monkeypatch.setitem(sys.modules, "vl_convert", None)
    with pytest.warns(match="figure.pdf was not written"):
        files = evaluate(lambda example: "no")["files"]
    assert "figure.pdf" not in files and not (tmp_path / "figure.pdf").exists()
