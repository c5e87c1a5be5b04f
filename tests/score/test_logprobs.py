"""Probabilities from a chat model's log-probabilities."""

import json
import math

import pytest
from sklearn.metrics import log_loss

import behaviorbench as api
from behaviorkit.chat import Reply
from behaviorkit.polymarket.tasks import TASKS
from behaviorkit.score.logprobs import with_probabilities
from tests.chat_server import chat_server


def token(piece):
    """A piece is text or bytes that the model was sure of, or a dict of chances whose first key was drawn."""
    if isinstance(piece, bytes):
        return {"token": "\ufffd", "bytes": list(piece), "logprob": 0, "top_logprobs": []}
    chances = piece if isinstance(piece, dict) else {piece: 1}
    listed = [{"token": text, "bytes": None, "logprob": math.log(chance)} for text, chance in chances.items()]
    return {**listed[0], "top_logprobs": listed}


def text_of(pieces):
    return b"".join(bytes(one["bytes"] or one["token"].encode()) for one in map(token, pieces)).decode()


def weighed(pieces, outcomes=("yes", "no"), task="belief", text=None):
    return with_probabilities(TASKS[task].form, outcomes, Reply(text or text_of(pieces)), list(map(token, pieces)))


ANSWER = {"yes": 0.6, "no": 0.2, "maybe": 0.1}
DECOY = {" yes": 0.1, " no": 0.9}


@pytest.mark.parametrize(
    "pieces",
    [
        ['{"choice": "', ANSWER, '"}'],
        ['{"choice":', {' "Yes': 0.3, ' "yes': 0.2, " YES": 0.1, ' "No': 0.2}, '"}'],
        ['{"choice": "', {'yes"}': 0.6, 'no",': 0.2, "none": 0.2}],
        ['{"rationale": "It said', DECOY, ' before.", "choice": "', ANSWER, '", "why": "always', DECOY, '"}'],
        ["<think>Answer:", DECOY, "</think>\n", ANSWER],
        ["Choice:", DECOY, "\nLet me see.\nFinal answer: ", ANSWER],
        ["Choice: ", ANSWER, "\nChoice:", DECOY],
        ['{"why": "', "😀".encode()[:2], "😀".encode()[2:], '", "choice": "', ANSWER, '"}'],
    ],
)
def test_labels_are_read_where_the_answer_begins(pieces):
    assert weighed(pieces).probabilities == pytest.approx({"yes": 0.75, "no": 0.25})


def test_tokens_may_spell_out_more_than_the_reply():
    pieces = ["I think", DECOY, "\n", ANSWER, "<|im_end|>"]
    assert weighed(pieces, text="yes").probabilities == pytest.approx({"yes": 0.75, "no": 0.25})


def test_a_label_may_span_tokens_and_one_that_is_not_listed_gets_nothing():
    pieces = ['{"direction": "', {"Dec": 0.3, "de": 0.1, "incre": 0.4, "buy": 0.2}, {"rease": 0.5, "ide": 0.5}, '"}']
    assert weighed(pieces, None, "trade").probabilities == pytest.approx({"increase": 0.5, "decrease": 0.5, "close": 0})


def test_the_drawn_token_counts_although_it_is_not_among_the_likeliest():
    drawn = token({"no": 0.1, "yes": 0.3})
    del drawn["top_logprobs"][0]
    reply = with_probabilities(TASKS["belief"].form, None, Reply("no"), [drawn])
    assert reply.probabilities == pytest.approx({"yes": 0.75, "no": 0.25})


def test_a_rare_token_that_begins_both_labels_is_passed_over():
    reply = weighed([{"Trump": 0.6, "Texas": 0.2, "T": 0.001}], ["trump", "texas"])
    assert reply.probabilities == pytest.approx({"trump": 0.75, "texas": 0.25})


@pytest.mark.parametrize(
    ("pieces", "outcomes", "words"),
    [
        ([{"New": 0.9}, " York Mets"], ["new york mets", "new york yankees"], "same token"),
        ([{"Trump": 0.6, "Tr": 0.4}], ["trump", "trudeau"], "same token"),
        ([{"I": 0.5, "yes": 0.4}, " cannot say."], ["yes", "no"], "no token"),
    ],
)
def test_a_row_whose_labels_cannot_be_told_apart_has_no_probabilities(pieces, outcomes, words):
    reply = weighed(pieces, outcomes)
    assert reply.probabilities is None and words in reply.note


def completion(pieces):
    choice = {"message": {"role": "assistant", "content": text_of(pieces)}, "finish_reason": "stop"}
    return {"choices": [choice | {"logprobs": {"content": list(map(token, pieces))}}]}


def test_a_chat_model_gets_log_loss_and_its_rows_without_probabilities_are_counted(cli, simulated_tree, tmp_path):
    examples = list(api.examples("trade-direct", data=simulated_tree, limit=20, labels=True))
    silent = examples[0].messages

    def script(request):
        if request.body["messages"] == silent:
            return completion(["Who knows?"])
        return completion(['{"direction": "', {"close": 0.2, "in": 0.5, "de": 0.3}, '", "amount_usdc_est": 1}'])

    out = tmp_path / "run.jsonl"
    command = ["run", "trade-direct", "--data", simulated_tree, "--model", "m", "--limit", 20, "--out", out]
    with chat_server(script) as server:
        ran = cli(*command, "--base-url", server.url, "--probabilities", "--structured")
        assert "--fresh" in cli(*command, "--base-url", server.url, "--structured").err
    assert ran.code == 0 and "1 rows: no probabilities" in ran.err
    assert all(request.body["logprobs"] and request.body["top_logprobs"] == 20 for request in server.requests)
    assert "response_format" in server.requests[0].body and len(server.requests) == 20

    score = api.score("trade-direct", out)
    shares = [[1 / 3] * 3] + [[0.2, 0.3, 0.5]] * 19
    true = [example.answer["direction"] for example in examples]
    expected = log_loss(true, shares, labels=["close", "decrease", "increase"])
    assert score["metrics"]["direction_log_loss"]["value"] == pytest.approx(expected)
    assert score["metrics"]["direction_accuracy"]["value"] == true[1:].count("close") / 20
    assert score["missing_numbers"]["probabilities"] == 1 and score["calibration"]


def test_belief_reads_each_rows_own_outcomes(simulated_tree, tmp_path):
    outcomes = {json.dumps(row.messages): row.outcomes for row in api.examples("belief-direct", data=simulated_tree)}

    def script(request):
        first, second = outcomes[json.dumps(request.body["messages"])]
        return completion([{first: 0.6, second: 0.2}])

    with chat_server(script) as server:
        method = api.Method("m", base_url=server.url, probabilities=True)
        api.run("belief-direct", method, tmp_path / "run.jsonl", data=simulated_tree)
    _, *lines = map(json.loads, (tmp_path / "run.jsonl").read_text().splitlines())
    assert {tuple(line["probabilities"]) for line in lines} == set(map(tuple, outcomes.values())) > {("yes", "no")}


@pytest.mark.parametrize("logprobs", [None, {"content": [{"token": "yes", "logprob": 0, "top_logprobs": []}]}])
def test_a_server_that_sends_none_stops_the_run(logprobs, simulated_tree, tmp_path):
    body = completion(["yes"])
    body["choices"][0]["logprobs"] = logprobs
    with chat_server(lambda request: body) as server, pytest.raises(api.BehaviorBenchError, match="no log-prob"):
        method = api.Method("m", base_url=server.url, probabilities=True, concurrency=1)
        api.run("belief-direct", method, tmp_path / "run.jsonl", data=simulated_tree)
    assert len(server.requests) == 1 and not list(tmp_path.iterdir())
