import json
import shutil
import subprocess
import sys
import threading
import time

import pytest

import behaviorbench as api
from tests.chat_server import Fail, Say, chat_server
from tests.score.replies import scripted
from tests.trees import rewrite

ANSWER = '{"direction": "increase", "amount_usdc_est": 5}'


def ids(path):
    return sorted(json.loads(line)["sample_id"] for line in path.read_text().splitlines()[1:])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def arguments(simulated_tree, out):
    return ["run", "trade-direct", "--model", "m", "--data", simulated_tree, "--out", out, "--limit", "20"]


def test_a_killed_run_resumes_without_paying_twice(arguments, out, cli):
    killed, allowance = threading.Event(), threading.Semaphore(7)

    def script(request):
        if request.attempt < 2:
            return Fail([429, 500][request.attempt])
        if not allowance.acquire(blocking=False):
            killed.wait(120)
        return ANSWER

    with chat_server(script) as server:
        command = [*arguments, "--base-url", server.url]
        with subprocess.Popen([sys.executable, "-m", "behaviorkit", *command]) as child:
            while child.poll() is None and not (out.exists() and out.read_bytes().count(b"\n") == 8):
                time.sleep(0.02)
            child.kill()
        killed.set()
    saved = ids(out)
    with pytest.warns(match="unfinished"):
        partial = api.score("trade-direct", out)
    assert (partial["rows"], partial["answered"], partial["failures"]) == (20, 7, {"missing": 13})
    assert "unfinished" in partial["notes"][0]
    assert json.loads(cli(*arguments, "--dry-run", "--json", "--resume").out)["to_ask"] == 13
    with chat_server(lambda request: ANSWER) as server:
        assert cli(*arguments, "--base-url", server.url, "--resume").code == 0
    assert len(server.requests) == 13
    assert len(set(ids(out))) == 20 and set(saved) < set(ids(out))
    assert cli(*arguments, "--resume").code == 0, "a finished run needs no server"


def test_what_went_wrong_reaches_the_score_and_only_failed_requests_are_sent_again(arguments, out, cli):
    steps = [Say(None), Say(None, refusal="No."), Say(None, "length"), Fail(400, "too long"), Say(ANSWER, delay=3)]
    with chat_server(lambda request: steps.pop() if steps else ANSWER) as server:
        command = [*arguments, "--base-url", server.url, "--max-tokens", "9", "--temperature", "0", "--retries", "0"]
        ran = cli(*command, "--timeout", "1.5")
        assert ran.code == 1 and all(words in ran.err for words in ("timed out", "too long", "--max-tokens"))
        assert api.score("trade-direct", out)["failures"] == {"cut_off": 1, "empty": 1, "refused": 1, "failed": 2}
        summary = json.loads(cli(*command, "--json").out)
    assert len(server.requests) == 22
    assert (server.requests[0].body["max_tokens"], server.requests[0].body["temperature"]) == (9, 0)
    result = api.score("trade-direct", out)
    assert (result["answered"], result["model"], result["settings"]["max_tokens"]) == (17, "m", 9)
    assert result["tokens"]["prompt"] == summary["prompt_tokens"] > 0


@pytest.mark.parametrize(
    "change",
    [("--model", "other"), ("--model", "baseline:last"), ("--split", "train"), ("--seed", "1"), ("--temperature", "1")],
)
def test_a_run_does_not_resume_under_other_settings(arguments, out, cli, change):
    with chat_server(scripted) as server:
        cli(*arguments, "--base-url", server.url)
        before = out.read_bytes()
        ran = cli(*arguments, "--base-url", server.url, *change)
    assert (ran.code, "another file" in ran.err, out.read_bytes(), len(server.requests)) == (1, True, before, 20)


def test_a_run_does_not_resume_under_another_prompt(arguments, simulated_tree, tmp_path, cli):
    tree = shutil.copytree(simulated_tree, tmp_path / "tree")
    rewrite(tree / "benchmark/Trade/direct/test.parquet", input_text="new")
    with chat_server(scripted) as server:
        cli(*arguments, "--base-url", server.url)
        assert "another prompt" in cli(*arguments, "--base-url", server.url, "--data", tree).err


def test_raising_the_limit_asks_only_for_the_new_rows(arguments, out, cli):
    with chat_server(lambda request: ANSWER) as server:
        for limit in (20, 30):
            assert cli(*arguments, "--base-url", server.url, "--limit", limit).code == 0
        assert len(server.requests) == len(set(ids(out))) == api.score("trade-direct", out)["answered"] == 30
        assert "score --limit 20" in cli(*arguments, "--base-url", server.url).err
        assert api.score("trade-direct", out, limit=20)["answered"] == 20
        assert cli(*arguments[:-2], "--base-url", server.url).code == 0
    assert len(server.requests) == api.score("trade-direct", out)["rows"] > 30


def test_a_run_moves_with_its_data_and_shows_no_absolute_path(simulated_tree, tmp_path, monkeypatch):
    tree = shutil.copytree(simulated_tree, tmp_path / "mine/tree")
    api.run("belief-direct", "baseline:last", tmp_path / "mine/runs/last.jsonl", data=tree)
    assert str(tmp_path) not in (tmp_path / "mine/runs/last.jsonl").read_text()
    (tmp_path / "mine").rename(tmp_path / "theirs")
    monkeypatch.chdir(tmp_path)
    assert api.score("belief-direct", "theirs/runs/last.jsonl")["data"]["name"] == "theirs/tree"


def test_a_sample_is_the_same_in_every_interface_and_follows_the_seed(simulated_tree, out):
    def drawn(config, **options):
        api.run(config, "baseline:majority", out, data=simulated_tree, limit=10, **options)
        return ids(out)

    assert (
        drawn("belief-direct") == drawn("belief-profile") == drawn("belief-nohistory") != drawn("belief-direct", seed=1)
    )
    assert api.score("belief-direct", out)["rows"] == 10


def test_a_dry_run_estimates_and_writes_nothing(arguments, out, cli):
    estimate = json.loads(cli(*arguments, "--dry-run", "--max-tokens", "50", "--json").out)
    assert "20 requests to send" in cli(*arguments, "--dry-run").out
    assert not list(out.parent.iterdir())
    with chat_server(scripted) as server:
        cli(*arguments, "--base-url", server.url)
    assert estimate["prompt_tokens"] == sum(len(request.text) for request in server.requests) // 4
    assert estimate["completion_tokens"] == 1000


def test_a_wrong_address_leaves_nothing_in_the_way(arguments, out, cli):
    with chat_server(scripted) as server:
        ran = cli(*arguments, "--base-url", server.url.removesuffix("/v1"))
    assert (ran.code, "/v1" in ran.err, out.exists()) == (1, True, False)


def test_a_key_in_the_extra_body_is_sent_and_reaches_no_file(old_tree, tmp_path):
    body = {"api_key": "swordfish-1", "metadata": {"note": "hf" + "_" + "aBcD1" * 7}, "stop_token": "END", "top_k": 5}
    options = {"data": old_tree, "extra_body": body}
    with chat_server(lambda request: "yes") as server:
        api.run("belief-direct", "m", out := tmp_path / "run.jsonl", limit=1, base_url=server.url, **options)
        assert "swordfish" not in out.read_text() and "aBcD1" not in out.read_text() and "END" in out.read_text()
        out.write_text(out.read_text().replace("[secret]", "swordfish-0", 1))  # as an earlier release wrote it
        api.run("belief-direct", "m", out, limit=2, base_url=server.url, **options)
    assert [request.body["api_key"] for request in server.requests] == ["swordfish-1"] * 2
    assert "swordfish" not in out.read_text()
    with pytest.raises(api.BehaviorBenchError, match="--extra-body holds a key"):
        api.export("belief-direct", tmp_path / "batch.jsonl", format="batch", **options)
