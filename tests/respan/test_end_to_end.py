"""The guide as it is written, and 200 real agent runs through every command."""

import json

import pytest
from datasets import load_dataset
from sklearn.metrics import f1_score

from tests.chat_server import chat_server
from tests.respan.samples import TEACHERS, read_lines, verdict, write_lines
from tests.test_guides import follow, page  # noqa: F401

BEHAVIORS = [
    {"id": "tool", "type": "tools", "definition": "The assistant calls a tool."},
    {"id": "slow", "definition": "The call took over five seconds.", "rule": "latency_ms > 5000"},
]


def scripted(request):
    """Each model reads the output from the prompt. beta-1 overlooks one tool, and judge-1 takes questions for calls."""
    output = json.loads(request.text.partition("\nOutput message:\n")[2].splitlines()[0])
    tools = {call["name"] for call in output.get("tool_calls", ())}
    if request.model in ("beta-1", "judge-1"):
        tools.discard("get_user_details")
    asks = request.model == "judge-1" and output.get("content", "").endswith("?")
    return verdict("present" if tools or asks else "absent")


def test_the_guide(follow):  # noqa: F811
    with chat_server(lambda request: verdict("present" if "I am sorry" in request.text else "absent")) as server:
        printed = follow(page("docs/respan.md"), [("http://localhost:8000/v1", server.url)])
    assert all(words in printed for words in ("Wrote 2 traces", "email address", "4 model-labelled rows", "f1_core"))


@pytest.mark.usefixtures("without_charts")
def test_real_agent_runs_become_a_released_and_scored_benchmark(cli, real_data, tmp_path):
    def run(*arguments):
        ran = cli(*arguments)
        assert ran.code == 0, ran.out + ran.err
        return ran.out

    traces, tree, staged, replies = (tmp_path / name for name in ("traces.jsonl", "tree", "staged", "run.jsonl"))
    run("respan", "import", real_data / "traces", "--out", traces, "--license", "MIT", "--source", "tau-bench")
    runs = json.loads((real_data / "traces/tau_bench_airline.json").read_bytes())
    calls = [(index, one) for run_ in runs for index, one in enumerate(run_["traj"]) if one["role"] == "assistant"]
    imported = read_lines(traces)
    assert [(len(one["input"]), one["output"]["content"]) for one in imported] == [(n, m["content"]) for n, m in calls]
    assert len(runs) == 200 and len({one["task_id"] for one in imported}) == len(calls)

    # Asking about every call takes a minute. A run's last call holds the whole run, and its third often calls a tool.
    by_run = {}
    for trace in imported:
        by_run.setdefault(trace["span_id"].partition("-")[0], []).append(trace)
    thirds = [trace for one in list(by_run.values())[::3] for trace in one[2:3]]
    chosen = {trace["task_id"]: trace for trace in (*thirds, *(one[-1] for one in by_run.values()))}
    assert len(by_run) == 200
    write_lines(traces, chosen.values())

    behaviors = write_lines(tmp_path / "behaviors.jsonl", BEHAVIORS)
    with chat_server(scripted) as server:
        asking = ("--base-url", server.url, "--max-chars", 8000)
        run("respan", "label", traces, "--behaviors", behaviors, "--out", tree, *TEACHERS, *asking)
        assert "email address" in run("respan", "scan", tree)
        run("describe", tree)
        run("check", tree)
        run("release", "--source", tree, "--out", staged, "--repo", "someone/airline-behaviours")
        run("run", "respan", "--model", "judge-1", "--data", staged, "--out", replies, "--limit", 100, *asking)
    assert (staged / "release_stats.json").exists() and not (staged / "replies").exists()

    data = load_dataset(str(staged), split="core")
    assert len(data) == 2 * len(chosen)
    assert data[-1]["input"] == imported[-1]["input"]
    rows = {row["cell_id"]: row for row in data.remove_columns("input").to_list()}
    for row in rows.values():
        tools = [call["name"] for call in row["output"]["tool_calls"]]
        expected = (
            "present" if tools else "absent",
            "tie_broken" if tools == ["get_user_details"] else "teachers_agreed",
        )
        assert (row["label"], row["label_method"]) == (
            expected if row["def_id"] == "tool" else ("not_observable", "by_construction")
        )

    result = json.loads(run("score", "respan", replies, "--json"))
    answers = read_lines(replies)[1:]
    true = [rows[answer["cell_id"]]["label"] == "present" for answer in answers]
    expected = f1_score(true, [json.loads(answer["response"])["label"] == "present" for answer in answers])
    assert 0 < expected < 1 and result["metrics"]["f1_core"]["value"] == pytest.approx(expected)
    assert result["data"]["origin"] == "rebuilt"
    answered = [rows[answer["cell_id"]] for answer in answers]
    run_of_each = {row["span_id"].rpartition("-")[0] for row in answered}
    assert result["bootstrap"]["by"] == "run"
    assert 1 < result["bootstrap"]["clusters"] <= len(run_of_each) < len({row["task_id"] for row in answered})
    anonymous = write_lines(tmp_path / "plain.jsonl", answers)
    assert "Unfair to score" in cli("score", "respan", anonymous, "--data", staged, "--model", "gamma-1").out
    run("report", replies, "--out", tmp_path / "report.html")
    assert "judge-1" in (tmp_path / "report.html").read_text()
