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
    with chat_server(lambda request: Fail(401) if len(first.requests) > 12 else "A steady buyer.") as first:
        assert build_with(first).code == 1
    assert not (tmp_path / "tree").exists()
    with chat_server(lambda request: "A steady buyer.") as server:
        assert build_with(server).code == 0
        resumed = len(server.requests)
        assert build_with(server).code == 0
        assert len(server.requests) == resumed
        assert build_with(server, "writer-2").code == 0
        assert len(server.requests) - resumed > resumed > 0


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
