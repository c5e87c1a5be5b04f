"""What is sent: the publishers' system prompts, a user's own prompt and request, and exports of them."""

import hashlib
import json
from dataclasses import replace

import pytest

import behaviorbench as api
from behaviorkit.api.opening import open_data
from behaviorkit.base.errors import InputError, OutputError
from behaviorkit.run import exporting
from behaviorkit.score import matching
from tests import trees
from tests.chat_server import chat_server
from tests.reworded import SYSTEM

ANSWER = '{"choice": "yes", "confidence": 1}'


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def server():
    with chat_server(lambda request: ANSWER) as server:
        yield server


@pytest.fixture
def run(cli, server, reworded_tree, out):
    options = ("--data", reworded_tree, "--out", out, "--limit", 5, "--concurrency", 1, "--base-url", server.url)
    return lambda *more: cli("run", "belief-direct", "--model", "m", *options, *more)


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_rows_system_prompt_and_text_are_sent_and_exported_unchanged(run, server, reworded_tree, tmp_path):
    assert run().code == 0
    api.export("belief-direct", tmp_path / "batch.jsonl", format="batch", data=reworded_tree, limit=5, model="m")
    requests = read_lines(tmp_path / "batch.jsonl")
    texts = {row["sample_id"]: row["input_text"] for row in trees.rows(reworded_tree, "belief-direct")}
    expected = [
        [{"role": "system", "content": SYSTEM}, {"role": "user", "content": texts[one["custom_id"]]}]
        for one in requests
    ]
    assert [request.body for request in server.requests] == [one["body"] for one in requests]
    assert [one["body"]["messages"] for one in requests] == expected


def test_a_run_that_lacked_the_system_prompt_scores_with_a_note_and_is_not_resumed(run, server, out):
    run()
    header, *replies = read_lines(out)
    del header["behaviorbench"]["system_prompt"]
    out.write_bytes(trees.lines(header, *replies[:3]))
    assert any("did not send the rows' system_prompt" in note for note in api.score("belief-direct", out)["notes"])
    assert "made without the rows' system_prompt" in run().err and len(server.requests) == 5


def test_nohistory_is_rendered_where_the_columns_allow(reworded_tree, server, out):
    api.run("belief-nohistory", "m", out, data=reworded_tree, limit=3, base_url=server.url)
    assert all(one.text.startswith(SYSTEM) and "Choice:" not in one.text for one in server.requests)
    assert any("in this project's wording" in note for note in api.score("belief-nohistory", out)["notes"])
    with pytest.raises(InputError, match="question, outcome"):
        next(api.examples("trade-nohistory", data=reworded_tree))


def test_a_result_says_whether_the_files_have_the_published_hashes(run, out, reworded_tree, simulated_tree, cli):
    run()
    assert "do not have the hashes of the published ones" in cli("score", "belief-direct", out).out
    _, data = open_data("belief-direct", reworded_tree, "test")
    [path] = reworded_tree.glob("benchmark/Belief/direct/*test*")
    known = {"test": hashlib.sha256(path.read_bytes()).hexdigest()}
    data.found.spec = replace(data.found.spec, published_sha256=known)
    others = [("trade-direct", reworded_tree), ("belief-direct", simulated_tree)]
    verdicts = [matching.published_hashes(one) for one in (data, *(open_data(*pair, "test")[1] for pair in others))]
    assert verdicts == ["match", "unknown", None]


def test_a_users_prompt_and_request_are_sent_recorded_and_guard_a_resume(run, server, out, reworded_tree, tmp_path):
    template = tmp_path / "mine.j2"
    template.write_text("{{ history | map(attribute='label') | join(',') }} <{{ question }}>")
    options = {
        "--template": template,
        "--system": "Be brief.",
        "--extra-body": '{"top_p": 0.5}',
        "--header": "X-Lab: a",
    }
    words = [word for pair in options.items() for word in pair]
    assert run(*words, "--structured").code == 0
    for example, request in zip(
        api.examples("belief-direct", data=reworded_tree, limit=5), server.requests, strict=True
    ):
        assert request.text == f"Be brief.\n{','.join(one.label for one in example.history)} <{example.question}>"
        schema = request.body["response_format"]["json_schema"]["schema"]
        assert schema["properties"]["choice"].get("enum") == example.outcomes
        assert (request.body["top_p"], request.headers["x-lab"]) == (0.5, "a")
    header = read_lines(out)[0]["behaviorbench"]
    assert (header["template"], header["headers"]) == (template.read_text(), ["x-lab"])
    for left_out in range(0, len(words), 2):
        assert "another file" in run(*words[:left_out], *words[left_out + 2 :], "--structured").err
    assert "another file" in run(*words).err
    assert (run(*words, "--structured").code, len(server.requests)) == (0, 5)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Hello\n{% for %}", "line 2"),
        ("\n\n{{ questoin }}", "line 3: 'questoin' is undefined"),
        ("{{ answer }}", "'answer' is undefined"),
        ("{{ question.__class__.__mro__ }}", "unsafe"),
        ("{# nothing #}", "empty prompt"),
    ],
)
def test_a_faulty_template_is_refused_before_anything_is_sent(run, server, out, tmp_path, text, words):
    (tmp_path / "mine.j2").write_text(text)
    ran = run("--template", tmp_path / "mine.j2")
    assert (ran.code, "mine.j2" in ran.err, words in ran.err) == (1, True, True), ran.err
    assert not server.requests and not out.exists()


@pytest.mark.parametrize("config", ["belief-direct", "trade-direct"])
def test_the_completions_of_a_fine_tuning_file_are_the_right_answers(reworded_tree, tmp_path, config):
    result = api.export(config, tmp_path / "sft.jsonl", format="sft", data=reworded_tree, limit=40)
    rows, examples = (
        read_lines(tmp_path / "sft.jsonl"),
        list(api.examples(config, "train", data=reworded_tree, limit=40)),
    )
    assert result["split"] == "train" and [row["prompt"] for row in rows] == [one.messages for one in examples]
    answers = [{"sample_id": one.id, "response": row["completion"]} for one, row in zip(examples, rows, strict=True)]
    (tmp_path / "answers.jsonl").write_bytes(trees.lines(*answers))
    score = api.score(config, tmp_path / "answers.jsonl", data=reworded_tree, split="train", limit=40)
    assert next(iter(score["metrics"].values()))["value"] == 1
    assert any("include the train split" in note for note in score["notes"])


def test_a_large_batch_is_split_and_its_output_is_scored(simulated_tree, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "BATCH_LINES", 4)
    options = {"data": simulated_tree, "limit": 10}
    files = api.export("trade-direct", tmp_path / "in.jsonl", format="batch", model="m", **options)["files"]
    assert [len(read_lines(tmp_path / name)) for name in files] == [4, 4, 2]
    lines = []
    for example in api.examples("trade-direct", labels=True, **options):
        body = {"model": "m-1", "choices": [{"message": {"content": json.dumps(example.answer)}}]}
        lines.insert(
            0, {"id": "r", "custom_id": example.id, "response": {"status_code": 200, "body": body}, "error": None}
        )
    lines[0] |= {"response": None, "error": {"code": "batch_expired", "message": "Too late."}}
    lines[1]["response"] = {"status_code": 400, "body": {"error": {"code": "content_filter", "message": "No."}}}
    (tmp_path / "out.jsonl").write_bytes(trees.lines(*lines))
    result = api.score("trade-direct", tmp_path / "out.jsonl", **options)
    assert (result["model"], result["failures"]) == ("m-1", {"refused": 1, "failed": 1})
    assert result["metrics"]["direction_accuracy"]["value"] == 0.8


def test_an_export_never_replaces_a_run(run, out, reworded_tree):
    run()
    with pytest.raises(OutputError, match="is a run file"):
        api.export("belief-direct", out, format="sft", data=reworded_tree)
