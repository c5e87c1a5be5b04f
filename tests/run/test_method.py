"""`Method`: fitting, batches, repeats, and saved answers."""

import csv
import dataclasses
import json
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import behaviorbench as api
from behaviorbench import Method
from tests.chat_server import chat_server

YES = {"choice": "yes", "confidence": 1}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def run(simulated_tree, out):
    return partial(api.run, "belief-direct", out=out, data=simulated_tree, limit=30)


def header(path):
    return json.loads(path.read_text().partition("\n")[0])["behaviorbench"]


class Weighted:
    def __init__(self, weight):
        self.weight = weight

    def __call__(self, example):
        return {"choice": "yes", "confidence": self.weight}


def weighted(example, weight):
    return {"choice": "yes", "confidence": weight}


@pytest.mark.parametrize(
    "method",
    [
        Weighted,
        lambda weight: partial(weighted, weight=weight),
        lambda weight: Method(fit=lambda train, validation, seed: Weighted(weight)),
    ],
)
def test_a_retrained_model_never_gets_the_old_models_score(run, out, method):
    run(method(0.9))
    before = out.read_bytes()
    assert [run(method(0.2), resume=True)[key] for key in ("reused", "asked")] == [30, 0]
    result = run(method(0.2))
    assert (result["reused"], result["asked"], Path(result["kept"]).read_bytes()) == (0, 30, before)
    assert out.read_text().count("0.2") >= 30 and list(out.parent.glob("*.jsonl")) == [out]


def test_fresh_does_not_touch_a_file_that_is_no_run(run, out):
    out.write_text("my notes\n")
    with pytest.raises(api.BehaviorBenchError, match="not a file of replies"):
        run(Weighted(1), fresh=True)
    assert out.read_text() == "my notes\n"


def test_fit_gets_labelled_examples_as_the_method_sees_them(run, out, simulated_tree):
    calls = []

    def prepare(example, known):
        assert example.answer is None
        return dataclasses.replace(example, profile=f"{len(known.past)} rows")

    def fit(train, validation, seed):
        calls.append((list(train), list(validation), seed))
        assert len(train) == len(calls[-1][0]) == len(list(train))
        return lambda examples: [YES | {"confidence": len(examples) / 100} for _ in examples]

    method = Method(fit=fit, prepare=prepare, batch_size=8, name="Ours")
    assert run(method, control="last:2", repeat=7)["name"] == "Ours"
    [(train, validation, seed)] = calls
    shown = partial(api.examples, "belief-direct", data=simulated_tree, control="last:2", labels=True, prepare=prepare)
    assert (train, validation, seed) == (list(shown("train")), list(shown("validation")), 7)
    assert "0.08" in out.read_text() and "0.09" not in out.read_text()
    assert (header(out)["name"], header(out)["repeat"], header(out)["prepare"]) == ("Ours", 7, "test_method.py:prepare")
    run(method, split="validation", fresh=True)
    with pytest.warns(match="fitted on the train split"):
        run(method, split="train", fresh=True)
    assert [(bool(validation), seed) for _, validation, seed in calls[1:]] == [(False, 0), (True, 0)]


def test_a_batch_of_the_wrong_length_fails_its_rows(run):
    with pytest.warns(match="returned 1 answers for 8 examples"):
        assert run(lambda examples: [YES], batch_size=8)["statuses"] == {"failed": 30}


def test_a_concurrency_that_is_given_applies_to_a_function(run):
    together, threads = threading.Barrier(3, timeout=60), set()
    assert run(lambda example: YES | {"confidence": together.wait() / 2}, concurrency=3)["statuses"] == {"ok": 30}
    run(lambda example: threads.add(threading.current_thread()), fresh=True)
    assert threads == {threading.current_thread()}


def test_a_repeat_seeds_requests_and_swaps_and_keeps_the_rows(run):
    with chat_server(lambda request: "yes") as server:
        for repeat in (None, *np.arange(2)):
            run("m", base_url=server.url, control="swapped", repeat=repeat, fresh=True, limit=5, concurrency=1)
    assert [request.body.get("seed", "none") for request in server.requests[::5]] == ["none", 0, 1]
    texts = [[request.text for request in server.requests[start : start + 5]] for start in (0, 5, 10)]
    targets = [[text.partition("Target market")[2] for text in some] for some in texts]
    assert texts[0] == texts[1] != texts[2] and targets[1] == targets[2]


def test_a_resume_prepares_every_saved_row_again_and_refuses_other_prompts(run, out):
    prepared, words = [], ["Bold."]

    def prepare(example, known):
        prepared.append(example.id)
        return dataclasses.replace(example, profile=words[0])

    with chat_server(lambda request: "yes") as server:
        method = Method("m", base_url=server.url, prepare=prepare)
        assert run(method, dry_run=True)["prompt_tokens"] > 30 * 100
        assert (run(method)["asked"], run(method, limit=32)["asked"]) == (30, 2)
        assert (len(prepared), len(server.requests)) == (10 + 30 + 30 + 2, 32)
        before, words[0] = out.read_bytes(), "Shy."
        with pytest.raises(api.BehaviorBenchError, match="another prompt"):
            run(method, limit=32)
    assert out.read_bytes() == before


def test_an_option_that_cannot_apply_gets_a_note(cli, simulated_tree, out):
    command = ["run", "belief-direct", "--model", "baseline:last", "--data", simulated_tree, "--out", out]
    assert "warning" not in cli(*command).err
    ran = cli(*command, "--timeout", "300", "--structured")
    assert (ran.code, "does not use --structured, --timeout" in ran.err, "structured" in header(out)) == (
        0,
        True,
        False,
    )


MINE = """
import os, sys
print("loading")
seen = []

def prepare(example, known):
    seen.append(example.id)
    return example

def predict(example):
    os.write(1, b"from a library")
    return {"choice": "yes"} if example.id in seen else sys.exit(0)
"""


def test_prints_leave_the_json_whole_and_an_exit_fails_the_run(simulated_tree, out, tmp_path, cli, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    command = ["run", "belief-direct", "--predictor", "mine.py:predict", "--data", simulated_tree, "--out", out]
    ran = cli(*command)
    assert (ran.code, "called sys.exit()" in ran.err) == (1, True)
    whole = [sys.executable, "-m", "behaviorkit", *command, "--prepare", "mine.py:prepare", "--limit", "3", "--json"]
    assert json.loads(subprocess.run(whole, capture_output=True, check=True).stdout)["statuses"] == {"ok": 3}


def test_show_prints_a_rows_prompt_and_answer(cli, simulated_tree):
    example = list(api.examples("trade-profile", data=simulated_tree, labels=True))[3]
    printed = cli("show", "trade-profile", "--data", simulated_tree, "--id", example.id).out
    assert example.messages[0]["content"] in printed and json.loads(printed.splitlines()[-1]) == example.answer
    assert cli("show", "trade-profile", "--data", simulated_tree, "--id", "nothing").code == 1


@pytest.mark.parametrize(("model", "key"), [("o4-mini", 1), ("gpt-5.1", 1), ("gpt-4o", 0), ("gpt-oss-20b", 0)])
def test_a_batch_names_its_limit_as_the_model_needs(simulated_tree, out, model, key):
    api.export("belief-direct", out, format="batch", data=simulated_tree, limit=1, model=model, max_tokens=9)
    limits = {name: value for name, value in json.loads(out.read_text())["body"].items() if "tokens" in name}
    assert limits == {["max_tokens", "max_completion_tokens"][key]: 9}


@pytest.mark.parametrize("body", [{"n": 4}, {"logprobs": True, "top_logprobs": 5}])
def test_what_is_paid_for_and_not_used_gets_a_warning(run, body):
    with pytest.warns(match="paid for"):
        run("m", extra_body=body, dry_run=True)


def test_dir_shows_the_api():
    assert {"Method", "run", "score", "BehaviorBench"} <= set(dir(api))


def test_a_baseline_with_a_retriever_is_no_reference_and_leaves_the_baseline_in(simulated_tree, out, tmp_path):
    method = Method("baseline:last", name="Ours", prepare=lambda example, known: example)
    api.run("belief-direct", method, out, data=simulated_tree)
    table = api.report([out], tmp_path / "table.csv", layout="paper")
    gains = {row["method"]: row["gain"] for row in csv.DictReader(table.open()) if row["metric"] == "choice_accuracy"}
    assert gains["Ours"] and "baseline:last" in gains
    with pytest.raises(api.BehaviorBenchError, match="in memory"):
        api.compare([{"sample_id": "a"}], out)
