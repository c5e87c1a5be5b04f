import asyncio
import json
import threading

import pytest

from behaviorkit.base.errors import InputError, OutputError
from behaviorkit.chat import Endpoint, EndpointError, Prompt, ask, log
from tests.chat_server import Fail, Say, Trickle, chat_server


def prompts(*texts):
    return [Prompt(text, [{"role": "user", "content": text}]) for text in texts]


def numbered(count):
    return prompts(*map(str, range(count)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "replies.jsonl"


def test_each_kind_of_reply_is_recorded_as_such(path):
    script = {
        "ok": "fine",
        "parts": Say([{"type": "text", "text": "a"}, {"type": "thinking"}, {"type": "text", "text": "b"}]),
        "empty": Say(None),
        "refused": Say(None, refusal="no"),
        "filtered": Say("", "content_filter"),
        "cut_off": Say(None, "length"),
        "failed": Fail(400, "too long"),
        "odd": {"choices": None},
    }
    with chat_server(lambda request: script[request.text]) as server:
        replies = ask(Endpoint("m", server.url), prompts(*script), path)
    statuses = ["ok", "ok", "empty", "refused", "refused", "cut_off", "failed", "failed"]
    assert [reply.status for reply in replies.values()] == statuses
    assert (replies["parts"].response, replies["failed"].detail) == ("ab", "HTTP 400: too long")
    assert (replies["ok"].prompt_tokens, replies["ok"].served_by) == (1, "m")
    assert [entry.name for entry in path.parent.iterdir()] == [path.name]


def test_429_500_and_a_time_out_are_retried_and_retry_after_is_honoured(path):
    steps = [Fail(429, headers={"Retry-After": "1"}), Fail(500), Say("late", delay=2), "done"]
    with chat_server(lambda request: steps[request.attempt]) as server:
        replies = ask(Endpoint("m", server.url, timeout=1), prompts("a"), path)
    assert replies["a"].response == "done"
    assert server.requests[1].time - server.requests[0].time >= 1


def test_a_trickling_reply_is_timed_out_and_tried_again_inside_a_running_event_loop(path):
    async def cell_of_a_notebook(url):
        return ask(Endpoint("m", url, timeout=1, retries=1), prompts("a"), path)

    with chat_server(lambda request: [Trickle(), "done"][request.attempt]) as server:
        assert asyncio.run(cell_of_a_notebook(server.url))["a"].response == "done"


def test_an_interrupted_run_saves_the_replies_that_are_under_way(path):
    def interrupted():
        yield from numbered(3)
        raise KeyboardInterrupt

    with chat_server(lambda request: Say("fine", delay=0.3)) as server:
        with pytest.raises(KeyboardInterrupt):
            ask(Endpoint("m", server.url), interrupted(), path)
        ask(Endpoint("m", server.url), numbered(3), path)
    assert len(server.requests) == 3


def test_requests_overlap_up_to_the_concurrency(path):
    together = threading.Barrier(4, timeout=20)
    with chat_server(lambda request: str(together.wait())) as server:
        replies = ask(Endpoint("m", server.url, concurrency=4, retries=0), numbered(8), path)
    assert sorted(reply.response for reply in replies.values()) == list("00112233")


@pytest.mark.parametrize(("cut", "again"), [(0, 0), (1, 0), (9, 1)])
def test_resuming_asks_only_for_what_is_not_whole_on_disk(path, cut, again):
    with chat_server(lambda request: request.text) as server:
        ask(Endpoint("m", server.url), numbered(5), path)
        path.write_bytes(path.read_bytes()[: -cut or None])
        replies = ask(Endpoint("m", server.url), numbered(6), path)
    assert len(server.requests) == 6 + again
    assert [reply.response for reply in replies.values()] == list("012345")
    assert len([json.loads(line) for line in path.read_text().splitlines()]) == 7


def test_a_log_is_refused_to_another_model_prompt_or_command(path):
    with chat_server(lambda request: "fine") as server:
        endpoint = Endpoint("m", server.url)
        ask(endpoint, prompts("a"), path)
        before = path.read_bytes()
        with pytest.raises(OutputError, match='model "m", and this run has "other"'):
            ask(Endpoint("other", server.url), prompts("a"), path)
        with pytest.raises(OutputError, match="another prompt"):
            ask(endpoint, [Prompt("a", [{"role": "user", "content": "b"}])], path)
        with log.locked(path), pytest.raises(OutputError, match="another command"):
            ask(endpoint, prompts("a"), path)
        assert path.read_bytes() == before
        path.write_text("my notes")
        with pytest.raises(OutputError, match="not a file of replies"):
            ask(endpoint, prompts("a"), path)
    assert path.read_text() == "my notes"


def test_a_dead_server_stops_the_run_and_failed_rows_are_asked_again(path):
    with chat_server(lambda request: Fail(503)) as server:
        with pytest.raises(EndpointError, match="in a row failed"):
            ask(Endpoint("m", server.url, retries=0), numbered(100), path)
        assert len(server.requests) < 20
        server.script = lambda request: "fine"
        assert {reply.status for reply in ask(Endpoint("m", server.url), numbered(30), path).values()} == {"ok"}


def test_rejected_prompts_do_not_block_later_ones(path):
    with chat_server(lambda request: "fine" if request.text in ("0", "19") else Fail(400)) as server:
        assert ask(Endpoint("m", server.url, concurrency=1), numbered(20), path)["19"].status == "ok"


def test_the_key_reaches_the_server_and_nothing_else(path, monkeypatch):
    key = "sk-" + "a1" * 12
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with chat_server(lambda request: Fail(int(request.text), f"bad {key}")) as server:
        with pytest.raises(EndpointError, match="Check OPENAI_API_KEY") as refused:
            ask(Endpoint("m", server.url), prompts("401"), path)
        assert not path.exists()
        ask(Endpoint("m", server.url), prompts("400"), path)
    assert key in str(server.requests[0].headers)
    assert key not in str(refused.value) + path.read_text()


def test_a_missing_or_malformed_address_is_named(path):
    with pytest.raises(EndpointError, match="--base-url"):
        ask(Endpoint("m"), prompts("a"), path)
    with pytest.raises(InputError, match="not a URL"):
        ask(Endpoint("m", "localhost/v1"), prompts("a"), path)
