"""`evaluate`: the whole experiment in one command."""

import csv
import json
import sys
from collections import Counter

import pytest

import behaviorbench as api
from behaviorkit import catalog
from behaviorkit.run import answer_key
from tests.chat_server import Fail, chat_server

MINE = """
def fit(train, validation, seed):
    label = sorted({example.answer["choice"] for example in train} & {"yes", "no"})[seed % 2]
    return lambda examples: [{"choice": label, "confidence": 1} for _ in examples]
"""
YES = '{"choice": "yes", "confidence": 1}'


@pytest.mark.usefixtures("without_charts")
def test_a_stopped_experiment_resumes_and_gives_the_table(cli, simulated_tree, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(MINE)
    command = ["evaluate", "--data", simulated_tree, "--out", "runs", "--config", "belief-direct", "--limit", 6]
    command += ["--fit", "mine.py:fit", "--batch-size", 4, "--name", "Ours", "--model", "org/m", "--repeats", 2]
    command += ["--config", "belief-nohistory", "--control", "swapped", "--control", "other-markets"]
    planned = json.loads(cli(*command, "--dry-run", "--json").out)["runs"]
    assert sum(run["to_ask"] for run in planned if run["name"] == "org/m") == 4 * 2 * 6
    assert not (tmp_path / "runs").exists()

    answered = []
    with chat_server(lambda request: Fail(401) if len(answered) >= 20 else answered.append(request) or YES) as server:
        stopped = cli(*command, "--base-url", server.url, "--concurrency", 1)
        assert stopped.code == 1 and "belief-nohistory" in stopped.err
        assert [stopped.err.count(words) for words in ("org/m has no score", "refused access", "Run 1")] == [1, 1, 0]
        server.script = lambda request: answered.append(request) or YES
        ran = cli(*command, "--base-url", server.url, "--json")
    assert (ran.code, "does not use" in ran.err) == (0, False), ran.err
    assert Counter(request.body["seed"] for request in answered) == {0: 24, 1: 24}

    table = [row for row in json.loads(ran.out)["table"] if row["metric"] == "choice_accuracy"]
    cells = {(row["method"], row["config"], row["control"]): row for row in table}
    assert {key[0] for key in cells} == {
        "Ours",
        "org/m",
        *(f"baseline:{n}" for n in ("majority", "last", "frequency", "boosted")),
    }
    assert len([key for key in cells if key[0] == "Ours"]) == 4
    scores = [api.score("belief-direct", f"runs/Ours.belief-direct.repeat-{n}.jsonl")["metrics"] for n in (0, 1)]
    mean = sum(score["choice_accuracy"]["value"] for score in scores) / 2
    assert cells["Ours", "belief-direct", None]["value"] == pytest.approx(mean)
    assert cells["org/m", "belief-direct", "swapped"]["sd"] == 0
    tokens = {row["metric"]: row for row in json.loads(ran.out)["table"] if row["config"] == "belief-nohistory"}
    _, *lines = map(json.loads, (tmp_path / "runs/org-m.belief-nohistory.repeat-0.jsonl").read_text().splitlines())
    for name in ("prompt_tokens", "completion_tokens"):
        assert tokens[name]["method"] == "org/m"
        assert tokens[name]["value"] == pytest.approx(sum(line[name] for line in lines) / 6)
    assert "Ours" in {row["method"] for row in csv.DictReader((tmp_path / "runs/table.csv").open())}
    assert all((tmp_path / "runs" / name).stat().st_size for name in ("table.tex", "figure.pdf", "report.html"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.usefixtures("without_charts")
def test_a_cell_that_cannot_be_run_leaves_a_gap_and_the_data_is_opened_once(reworded_tree, tmp_path, monkeypatch):
    opened, open_dataset = [], catalog.open_dataset
    monkeypatch.setattr(catalog, "open_dataset", lambda *a, **k: opened.append(a) or open_dataset(*a, **k))
    monkeypatch.setattr("behaviorkit.api.experiments.find_spec", lambda name: None)
    method = api.Method(lambda example: {"direction": example.history[-1].label}, name="Ours")
    configs = ["trade-direct", "trade-profile", "belief-nohistory"]
    result = api.evaluate([method], tmp_path, reworded_tree, configs, ["swapped"], limit=5)
    gaps = {(gap["config"], gap["control"]): gap["reason"] for gap in result["gaps"] if gap["method"] == "Ours"}
    assert "block_number" in gaps["trade-direct", "swapped"] and "TypeError" in gaps["belief-nohistory", None]
    assert (len(gaps), len(opened)) == (4, 1) and "block_number" in (tmp_path / "report.html").read_text()
    assert "block_number" in gaps["trade-direct", None] and "Ours" not in {row["method"] for row in result["table"]}


@pytest.mark.usefixtures("without_charts")
def test_a_configs_answer_key_is_read_once_for_all_its_runs(simulated_tree, tmp_path, monkeypatch):
    read, truth = [], answer_key._truth
    monkeypatch.setattr(answer_key, "_truth", lambda task, data: read.append(data.split) or truth(task, data))
    monkeypatch.setattr("behaviorkit.api.experiments.find_spec", lambda name: None)
    result = api.evaluate([lambda example: "yes"], tmp_path, simulated_tree, ["belief-direct"], ["none"], 2, limit=5)
    assert (len(result["runs"]), read) == (7, ["test"])


@pytest.mark.filterwarnings("ignore:Ours has no score")
def test_a_cell_that_lacks_a_repeat_is_empty_and_its_traceback_stays_out_of_the_table(
    simulated_tree, tmp_path, monkeypatch
):
    def fit(train, validation, seed):
        label = ["yes"][seed]
        return lambda example: label

    monkeypatch.setattr("behaviorkit.api.experiments.find_spec", lambda name: None)
    method = api.Method(fit=fit, name="Ours")
    result = api.evaluate([method], tmp_path, simulated_tree, ["belief-nohistory"], repeats=2, limit=5)
    assert {row["method"] for row in result["table"]} == {"baseline:majority"}
    assert "IndexError" in result["gaps"][0]["reason"]
    assert "Ours" in (table := (tmp_path / "table.tex").read_text()) and "Traceback" not in table


@pytest.mark.usefixtures("without_charts")
def test_methods_whose_file_names_would_be_the_same_each_keep_their_own(simulated_tree, tmp_path, monkeypatch):
    monkeypatch.setattr("behaviorkit.api.experiments.find_spec", lambda name: None)
    methods = [api.Method(lambda example: "yes", name="a/b"), api.Method(lambda example: "no", name="a b")]
    files = []
    for order in (methods, methods[::-1]):
        runs = api.evaluate(order, tmp_path, simulated_tree, ["belief-nohistory"], limit=5, resume=True)["runs"]
        files.append({run["name"]: run["out"] for run in runs})
    assert files[0] == files[1] and len(set(files[0].values())) == 3


def test_a_retriever_that_no_method_would_get_is_refused(cli, simulated_tree, tmp_path):
    method = ["--model", "baseline:crowd", "--prepare", "mine.py:retrieve", "--name", "Ours"]
    refused = cli("evaluate", "--data", simulated_tree, "--out", tmp_path, *method)
    assert refused.code == 2 and "--prepare" in refused.err and not list(tmp_path.iterdir())


def test_a_run_on_another_split_is_refused_for_its_split(simulated_tree, tmp_path):
    out = tmp_path / "run.jsonl"
    api.run("belief-direct", lambda example: "yes", out, data=simulated_tree, split="validation")
    with pytest.raises(api.BehaviorBenchError, match='split "validation"'):
        api.run("belief-direct", lambda example: "yes", out, data=simulated_tree, resume=True)


@pytest.mark.parametrize(
    ("methods", "options", "words"),
    [
        (["m", "m"], {}, "its own name"),
        (["m"], {"seed": 1}, "--repeat"),
        (["m"], {"against": "baseline:lsat"}, "baseline:last"),
        (["m"], {"controls": ["swaped"]}, "swapped"),
        (["m"], {"controls": ["none"], "configs": ["belief-profile"]}, "direct"),
        (["m"], {"configs": ["belief-source"]}, "no prompts"),
        (["m"], {"metrics": ["choice_acuracy"]}, "choice_accuracy"),
        (["m"], {"limit": 0}, "limit"),
        (["m"], {"configs": "belief-direct"}, "lists"),
        (["m"], {"controls": "swapped"}, "lists"),
    ],
)
@pytest.mark.filterwarnings("ignore:.* has no score")
def test_a_mistake_is_refused_before_anything_is_run(simulated_tree, tmp_path, methods, options, words):
    with pytest.raises(api.BehaviorBenchError, match=words):
        api.evaluate(methods, tmp_path / "runs", simulated_tree, **options)
    assert not list(tmp_path.iterdir())
