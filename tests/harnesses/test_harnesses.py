"""lm-eval and Inspect, run through their own commands, against `run` and `score`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import behaviorbench as api
from behaviorkit import catalog
from behaviorkit.harnesses import LM_EVAL_FOLDER
from tests.chat_server import chat_server
from tests.reworded import SYSTEM
from tests.score.replies import scripted

CONFIGS = ("belief-direct", "trade-direct")
LIMIT = 25
SYSTEM_MESSAGE = {"role": "system", "content": SYSTEM}
LM_EVAL = """
# The `lm_eval` command, without the 14,000 tasks of its own that it would read first.
from functools import partialmethod
from lm_eval.__main__ import cli_evaluate
from lm_eval.tasks import TaskManager

TaskManager.__init__ = partialmethod(TaskManager.__init__, include_defaults=False)
cli_evaluate()
"""


@pytest.fixture
def served(reworded_tree, tmp_path):
    """The server, each config's score, and the messages that `run` sent."""
    with chat_server(scripted) as server:
        scores = {}
        for config in CONFIGS:
            api.run(config, "m", tmp_path / config, data=reworded_tree, limit=LIMIT, base_url=server.url)
            scores[config] = api.score(config, tmp_path / config)
            assert all(request.body["messages"][0] == SYSTEM_MESSAGE for request in server.requests)
            assert 0 < scores[config]["answered"] < LIMIT
        sent = sorted(json.dumps(request.body["messages"], sort_keys=True) for request in server.requests)
        server.requests.clear()
        yield server, scores, sent


def command(name, *arguments, cwd, **environment):
    program = Path(sys.executable).with_name(name)
    ran = subprocess.run(
        [program, *map(str, arguments)], cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_lm_eval_gives_the_figures_of_score(served, reworded_tree, tmp_path, cli):
    server, scores, sent = served
    names = {config: f"behaviorbench_{config.replace('-', '_')}" for config in CONFIGS}
    options = {
        "--include_path": cli("lm-eval-path").out.strip(),
        "--tasks": ",".join(names.values()),
        "--model": "local-chat-completions",
        "--model_args": f"model=m,base_url={server.url}/chat/completions",
        "--metadata": json.dumps({"data": str(reworded_tree), "limit": LIMIT}),
        "--output_path": tmp_path / "out",
    }
    words = [word for pair in options.items() for word in pair]
    command("python", "-c", LM_EVAL, "--apply_chat_template", *words, cwd=tmp_path)
    results = json.loads(next((tmp_path / "out").rglob("results*.json")).read_text())["results"]
    assert sorted(json.dumps(request.body["messages"], sort_keys=True) for request in server.requests) == sent
    for config, score in scores.items():
        assert results[names[config]]["answered,none"] == score["answered"] / LIMIT
        for name, figure in score["metrics"].items():
            assert results[names[config]][f"{name},none"] == pytest.approx(figure["value"], abs=1e-9)


def test_inspect_gives_the_figures_and_intervals_of_score(served, reworded_tree, tmp_path):
    server, scores, sent = served
    command(
        "inspect",
        "eval",
        *(f"behaviorbench/{config.replace('-', '_')}" for config in CONFIGS),
        *("--model", "openai-api/local/m", "-T", f"data={reworded_tree}", "-T", f"limit={LIMIT}"),
        *("--log-format", "json", "--display", "none"),
        cwd=tmp_path,
        LOCAL_BASE_URL=server.url,
        LOCAL_API_KEY="none",
        XDG_DATA_HOME=str(tmp_path),
    )
    logs = [json.loads(path.read_text()) for path in (tmp_path / "logs").glob("2*.json")]
    results = {log["eval"]["dataset"]["name"]: log["results"]["scores"][0]["metrics"] for log in logs}
    assert sorted(json.dumps(request.body["messages"], sort_keys=True) for request in server.requests) == sent
    for config, score in scores.items():
        for name, figure in score["metrics"].items():
            theirs = [results[config][name + end]["value"] for end in ("", "_low", "_high")]
            assert theirs == pytest.approx(list(figure.values()), abs=1e-9)


def test_lm_eval_has_a_file_for_every_config_with_prompts():
    configs = {config.name for benchmark in catalog.benchmarks() for config in benchmark.configs if config.interface}
    assert {path.stem for path in LM_EVAL_FOLDER.iterdir()} == configs
    assert all(f"dataset_name: {path.stem}\n" in path.read_text() for path in LM_EVAL_FOLDER.iterdir())
