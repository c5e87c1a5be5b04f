"""`build --profile-model`, against a scripted server."""

import hashlib
import json

import pytest

from tests.chat_server import Fail, Say, chat_server
from tests.trees import rows


def digest(text):
    return hashlib.md5(text.encode()).hexdigest()


@pytest.fixture
def build_with(cli, raw, tmp_path):
    def run(server, model="writer-1"):
        options = ["--profile-model", model, "--base-url", server.url, "--profile-cache", tmp_path / "cache"]
        return cli(*raw.arguments, "--out", tmp_path / "tree", "--wallets", 1, *options)

    return run


def test_the_model_sees_the_earlier_rows_and_nothing_of_the_target(build_with, tmp_path):
    with chat_server(lambda request: f"<think>hm</think>\nProfile\n1. {digest(request.text)}") as server:
        assert build_with(server).code == 0
    asked = {digest(request.text): request.text for request in server.requests}
    assert len(asked) == len(server.requests)
    for task in ("belief", "trade"):
        pairs = list(
            zip(rows(tmp_path / "tree", f"{task}-direct"), rows(tmp_path / "tree", f"{task}-profile"), strict=True)
        )
        for direct, profile in pairs:
            listed = [line for line in direct["input_text"].splitlines() if line[:1].isdigit()]
            text = profile["input_text"].split("Profile of the wallet:\n")[1].splitlines()[0]
            if listed:
                request = asked[text.removeprefix("Profile 1. ")]
                assert request.split("oldest first:\n")[1].splitlines() == listed
                assert "Target" not in request
            else:
                assert "has no earlier" in text
    for path in ("README.md", "metadata/rai.yaml", "croissant.json"):
        assert "writer-1" in (tmp_path / "tree" / path).read_text()


def written_profiles(tmp_path):
    profiles = {row["profile"] for task in ("belief", "trade") for row in rows(tmp_path / "tree", f"{task}-profile")}
    return {profile for profile in profiles if not profile.startswith("The wallet has")}


def test_reasoning_is_no_part_of_a_profile(build_with, tmp_path):
    replies = ["[THINK]Hm.[/THINK]Steady.", "<|channel>thought Hm.<channel|>Steady.", "Hm.</think>Steady.", "<think>Hm"]
    with chat_server(lambda request: replies[len(request.text) % len(replies)]) as server:
        assert build_with(server).code == 0
    assert {len(request.text) % len(replies) for request in server.requests} == {0, 1, 2, 3}
    assert written_profiles(tmp_path) == {"Steady."}


def test_replies_are_paid_for_once_for_each_model(build_with, tmp_path):
    with chat_server(lambda request: Fail(401) if len(server.requests) > 12 else "A steady buyer.") as server:
        assert build_with(server).code == 1
        assert not (tmp_path / "tree").exists()
        server.script, server.requests = lambda request: "A steady buyer.", []
        assert build_with(server).code == 0
        resumed = len(server.requests)
        assert build_with(server).code == 0
        assert len(server.requests) == resumed
        assert build_with(server, "writer-2").code == 0
        assert len(server.requests) - resumed > resumed > 0


def test_a_model_of_the_same_name_on_another_server_writes_its_own(build_with, tmp_path):
    with chat_server(lambda request: "Bold.") as first, chat_server(lambda request: "Shy.") as second:
        for server, profile in ((first, "Bold."), (second, "Shy."), (first, "Bold.")):
            assert build_with(server).code == 0
            assert written_profiles(tmp_path) == {profile}
    assert len(first.requests) == len(second.requests)
    for log in (tmp_path / "cache").iterdir():
        assert "127.0.0.1" not in log.name + log.read_text()


def test_the_cache_of_an_earlier_release_serves_the_first_server_that_is_asked(build_with, tmp_path):
    with chat_server(lambda request: "Bold.") as earlier:
        assert build_with(earlier).code == 0
    [log] = (tmp_path / "cache").iterdir()
    log.rename(log.with_name("ea1893f34400710e9d15e7530174c4d4.jsonl"))  # what 0.3.0 called it
    with chat_server(lambda request: "Shy.") as first, chat_server(lambda request: "Shy.") as second:
        for server, profile in ((first, "Bold."), (second, "Shy."), (first, "Bold.")):
            assert build_with(server).code == 0
            assert written_profiles(tmp_path) == {profile}
    assert not first.requests


def test_a_cut_off_profile_gives_way_to_the_computed_one_and_is_counted(build_with, tmp_path):
    with chat_server(
        lambda request: "Whole." if "\n3. " in request.text else Say("Half", finish_reason="length")
    ) as server:
        ran = build_with(server)
    counts = json.loads((tmp_path / "tree/metadata/build.json").read_text())["profiles"]
    prompts = [row["input_text"] for task in ("belief", "trade") for row in rows(tmp_path / "tree", f"{task}-profile")]
    assert counts == {
        "computed": sum("The wallet has" in text.split("\n")[3] and " no earlier" not in text for text in prompts),
        "written": sum("Whole." in text for text in prompts),
    }
    assert f"{counts['computed']} samples have the computed profile" in ran.err
