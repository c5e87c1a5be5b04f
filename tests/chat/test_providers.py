"""What providers send besides answers, from a stand-in on loopback."""

import json

import pytest

import behaviorbench as api
from tests.chat_server import Fail, Say, Trickle, chat_server

ANSWER = '{"direction": "increase", "amount_usdc_est": 5}'
SECRET = "sk-made-up-0123456789"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def run(cli, simulated_tree, out):
    def run(server, *more):
        options = ("--data", simulated_tree, "--out", out, "--limit", 6, "--concurrency", 1, "--base-url", server.url)
        return cli("run", "trade-direct", "--model", "m", *options, *more)

    return run


def first_then_answers(step):
    steps = [step]
    return lambda request: steps.pop() if steps else ANSWER


@pytest.mark.parametrize(
    "step",
    [
        Fail(403, "Your input was turned away.", fields={"code": 403, "metadata": {"reasons": ["violence"]}}),
        Fail(400, "The prompt was filtered.", fields={"code": "content_filter"}),
        Say(None, "content_filter"),
    ],
)
def test_a_filter_refuses_one_row_and_the_run_goes_on(run, out, step):
    with chat_server(first_then_answers(step)) as server:
        assert (run(server).code, run(server).code, len(server.requests)) == (0, 0, 6)
    assert api.score("trade-direct", out)["failures"] == {"refused": 1}


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (Say(ANSWER, "error"), "finish_reason is error"),
        (Say(ANSWER, "abort"), "finish_reason is abort"),
        (Say(ANSWER, "aborted"), "finish_reason is aborted"),
        (Say(ANSWER, "insufficient_system_resource"), "insufficient_system_resource"),
        (Say("", "overloaded"), "finish_reason is overloaded"),
        ({"error": {"code": 503, "message": "the moderation service is down"}}, "is down"),
        ({"error": {"message": "Provider returned error", "metadata": {"raw": "no GPU left"}}}, "no GPU left"),
        ({"error": {"code": 502, "message": "upstream fell over"}}, "upstream fell over"),
        ({"choices": [{"message": {"content": ANSWER}, "error": {"message": "lost the GPU"}}]}, "lost the GPU"),
    ],
)
def test_an_error_inside_a_200_fails_its_row_and_is_asked_again(run, out, step, words):
    with chat_server(first_then_answers(step)) as server:
        ran = run(server, "--retries", 0)
        assert ran.code == 1 and words in ran.err and words in out.read_text()
        assert api.score("trade-direct", out)["failures"] == {"failed": 1}
        assert (run(server).code, len(server.requests)) == (0, 7)
    assert api.score("trade-direct", out)["failures"] == {}


def test_an_exhausted_quota_stops_the_run_with_no_retry(run, out):
    steps = [ANSWER, ANSWER]
    with chat_server(lambda _: steps.pop() if steps else Fail(429, fields={"type": "insufficient_quota"})) as server:
        ran = run(server)
    assert (ran.code, "quota" in ran.err, len(server.requests)) == (1, True, 3)
    assert api.score("trade-direct", out)["answered"] == 2


def test_a_query_in_the_address_and_the_newer_name_of_the_token_limit(run):
    refusal = Fail(400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
    with chat_server(lambda request: refusal if "max_tokens" in request.body else ANSWER) as server:
        assert run(server, "--base-url", server.url + "?api-version=2025-01-01", "--max-tokens", 9).code == 0
    assert {request.query for request in server.requests} == {"api-version=2025-01-01"}
    assert [request.body.get("max_completion_tokens") for request in server.requests] == [None, *[9] * 6]


def test_too_few_prompt_tokens_are_a_warning_in_the_run_and_in_its_score(run, out):
    completion = {"choices": [{"message": {"content": ANSWER}}], "usage": {"prompt_tokens": 40}}
    with chat_server(lambda request: completion) as server:
        assert run(server).err.count("may be cutting prompts") == 1
        assert "may have cut the prompt" in api.score("trade-direct", out)["notes"][0]
        out.unlink()
        server.script = lambda request: ANSWER
        assert "cutting" not in run(server).err


def test_the_time_limit_covers_a_reply_that_trickles_in(run, out):
    with chat_server(first_then_answers(Trickle())) as server:
        assert "timed out" in run(server, "--timeout", 2, "--retries", 0).err
    assert api.score("trade-direct", out)["failures"] == {"failed": 1}


def test_a_key_in_the_wrong_place_or_in_a_header_is_never_shown(run, out):
    with chat_server(lambda request: Fail(401, f"bad key {SECRET}")) as server:
        ran = run(server, "--api-key-env", SECRET)
        assert ran.code == 1 and SECRET not in ran.out + ran.err and "variable's name" in ran.err
        server.script = first_then_answers(Fail(400, f"bad header {SECRET}"))
        ran = run(server, "--header", f"X-Key: {SECRET}")
    assert server.requests[-1].headers["x-key"] == SECRET
    assert SECRET not in ran.out + ran.err + out.read_text() + json.dumps(api.score("trade-direct", out))


@pytest.mark.parametrize(
    "step",
    [Say("", "aborted"), {"error": {"code": 502, "message": "down"}}, Fail(402, headers={"retry-after": "0.01"})],
)
def test_an_error_that_passes_is_tried_again_within_the_run(run, out, step):
    with chat_server(first_then_answers(step)) as server:
        assert (run(server).code, len(server.requests)) == (0, 7)
    assert api.score("trade-direct", out)["failures"] == {}


@pytest.mark.parametrize(
    ("status", "words"), [(400, "Your credit balance is too low"), (403, "Country not supported"), (402, "Pay up")]
)
def test_an_error_that_lasts_stops_the_run_in_the_providers_words(run, out, status, words):
    with chat_server(lambda request: Fail(status, words, headers={})) as server:
        ran = run(server, "--concurrency", 1)
    assert (ran.code, words in ran.err, len(server.requests), out.exists()) == (1, True, 1, False)


def test_a_refusal_that_quotes_the_ends_of_the_key_is_shown_without_them(run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-0123456789wxyz")
    with chat_server(
        lambda request: Fail(401, "Incorrect API key provided: sk-made-****wxyz. See our page.")
    ) as server:
        ran = run(server)
    assert "Incorrect API key" in ran.err and "wxyz" not in ran.err and "sk-made" not in ran.err


def test_geminis_filter_is_a_refusal(run, out):
    with chat_server(first_then_answers(Say(None, "content_filter: PROHIBITED_CONTENT"))) as server:
        assert run(server).code == 0
    assert api.score("trade-direct", out)["failures"] == {"refused": 1}


def test_a_server_that_rejects_the_seed_and_bounds_gets_neither(run, out):
    def script(request):
        if "seed" in request.body:
            return Fail(400, 'Invalid JSON payload received. Unknown name "seed": Cannot find field.')
        if "minimum" in str(request.body["response_format"]):
            return Fail(400, "For 'number' type, property 'minimum' is not supported")
        return ANSWER

    with chat_server(script) as server:
        assert run(server, "--structured", "--repeat", 1).code == 0
    result = api.score("trade-direct", out)
    assert result["answered"] == 6 and "6 rows: the server takes no seed" in result["notes"]
    assert "enum" in str(server.requests[-1].body["response_format"])
