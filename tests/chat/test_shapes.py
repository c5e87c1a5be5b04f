"""One exchange in the shape of each provider: a question, a call of a tool, its result, and the reply."""

import copy
import json
import random
from collections import Counter

import pytest

from behaviorkit.base.log_values import Unreadable
from behaviorkit.chat import shapes

ARGUMENTS = {"port": "Leith"}
FUNCTION = {"name": "tides", "arguments": json.dumps(ARGUMENTS)}
QUESTION = {"role": "user", "content": "When?"}


def part(type, **fields):
    return {"type": type, **fields}


def say(role, *parts, key="content", **fields):
    return {"role": role, key: list(parts), **fields}


def langchain(name, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", name], "kwargs": fields}


LANGCHAIN_REPLY = langchain("AIMessage", content="At four.", response_metadata={"finish_reason": "stop"})
REQUESTS = {
    "openai": {
        "messages": [
            {"role": "system", "content": "Be brief."},
            QUESTION,
            {"role": "assistant", "content": None, "tool_calls": [{"id": "c1", "function": FUNCTION}]},
            {"role": "tool", "tool_call_id": "c1", "content": "16:00"},
        ]
    },
    "responses": {
        "input": [
            say("user", part("input_text", text="When?")),
            part("function_call", id="fc_1", call_id="c1", **FUNCTION),
            part("function_call_output", call_id="c1", output="16:00"),
        ],
        "instructions": "Be brief.",
    },
    "anthropic": {
        "messages": [
            QUESTION,
            say("assistant", part("tool_use", id="c1", name="tides", input=ARGUMENTS)),
            say("user", part("tool_result", tool_use_id="c1", content=[part("text", text="16:00")])),
        ],
        "system": [part("text", text="Be brief.")],
    },
    "gemini": {
        "contents": [
            {"parts": [{"text": "When?", "function_call": None}]},
            say("model", {"functionCall": {"id": "c1", "name": "tides", "args": ARGUMENTS}}, key="parts"),
            say("user", {"functionResponse": {"id": "c1", "name": "tides", "response": "16:00"}}, key="parts"),
        ],
        "config": {"systemInstruction": say("user", {"text": "Be brief."}, key="parts")},
    },
    "opentelemetry": {
        "messages": [
            say("user", part("text", content="When?"), key="parts"),
            say("assistant", part("tool_call", id="c1", name="tides", arguments=ARGUMENTS), key="parts"),
            say("tool", part("tool_call_response", id="c1", response="16:00"), key="parts"),
        ],
        "system": [part("text", content="Be brief.")],
    },
    "langchain": {
        "messages": [
            part("system", content="Be brief."),
            langchain("HumanMessage", content="When?"),
            part(
                "ai",
                content=[part("tool_use", id="c1", name="tides", input=ARGUMENTS)],
                tool_calls=[part("tool_call", id="c1", name="tides", args=ARGUMENTS)],
            ),
            part("tool", data={"content": "16:00", "tool_call_id": "c1"}),
        ]
    },
    "vercel": {
        "messages": [
            QUESTION,
            say("assistant", part("tool-call", toolCallId="c1", toolName="tides", input=ARGUMENTS)),
            say("tool", part("tool-result", toolCallId="c1", toolName="tides", output=part("text", value="16:00"))),
        ],
        "system": "Be brief.",
    },
}
RESPONSES = {
    "openai": {"choices": [{"message": {"content": "At four.", "reasoning_content": "Five?"}}]},
    "responses": {
        "object": "response",
        "text": {"format": part("text")},
        "output": [
            part("reasoning", summary=[part("summary_text", text="Five?")]),
            say("assistant", part("output_text", text="Five?"), type="message", phase="commentary"),
            say("assistant", part("output_text", text="At four."), type="message", phase="final_answer"),
        ],
    },
    "anthropic": say("assistant", part("thinking", thinking="Five?"), part("text", text="At four."), type="message"),
    "gemini": {"candidates": [{"content": {"parts": [{"text": "Five?", "thought": True}, {"text": "At four."}]}}]},
    "opentelemetry": [
        say("assistant", part("reasoning", content="Five?"), part("text", content="At four."), key="parts")
    ],
    "langchain": {"generations": [[langchain("ChatGeneration", text="", message=LANGCHAIN_REPLY)]]},
    "vercel": {"text": "At four.", "finishReason": "stop", "toolCalls": []},
}


def read_request(request, notes):
    return shapes.read_request(request, next(iter(request)), notes)


@pytest.mark.parametrize("provider", REQUESTS)
def test_every_shape_gives_the_same_messages_and_the_same_reply(provider):
    notes = Counter()
    messages = [turn.as_message() for turn in read_request(REQUESTS[provider], notes)]
    assert [(message["role"], message["content"]) for message in messages] == [
        ("system", "Be brief."),
        ("user", "When?"),
        ("assistant", None),
        ("tool", "16:00"),
    ]
    assert (messages[2]["tool_calls"], messages[3]["tool_call_id"], notes) == ([{"id": "c1", **FUNCTION}], "c1", {})
    for response in (RESPONSES[provider], json.dumps(RESPONSES[provider])):
        reply = shapes.read_reply(response)
        assert (reply.response, reply.status) == ("At four.", "ok")


def test_the_items_of_one_turn_are_joined_and_results_are_parted():
    call = part("function_call", call_id="c1", **FUNCTION)
    results = say("user", *[part("tool_result", tool_use_id="c1", content="16:00")] * 2, part("text", text="So?"))
    listed = [QUESTION, part("reasoning", summary=[]), say("assistant", "Looking."), call, call, results]
    turns = shapes.read_conversation(listed, Counter())
    assert [turn.role for turn in turns] == ["user", "assistant", "tool", "tool", "user"]
    assert (turns[1].as_message()["content"], len(turns[1].tool_calls)) == ("[reasoning]\nLooking.", 2)


@pytest.mark.parametrize(
    ("response", "status"),
    [
        ({"object": "response", "output": [], "incomplete_details": {"reason": "max_output_tokens"}}, "cut_off"),
        (
            {"object": "response", "output": [say("assistant", part("refusal", refusal="No."), type="message")]},
            "refused",
        ),
        ({"object": "response", "output": [], "error": {"message": "down"}}, "failed"),
        (say("assistant", stop_reason="max_tokens"), "cut_off"),
        ({"candidates": [{"content": {"role": "model"}, "finishReason": "MAX_TOKENS"}]}, "cut_off"),
        ({"candidates": [{"finishReason": "SAFETY"}]}, "refused"),
        ({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}, "refused"),
        ({"role": "assistant", "reasoning_content": "Five?", "finish_reason": "stop"}, "empty"),
        ([say("assistant", "An example."), QUESTION], "failed"),
    ],
)
def test_a_response_without_an_answer_says_why(response, status):
    reply = shapes.read_reply(response)
    assert (reply.response, reply.status) == (None, status)


@pytest.mark.parametrize(
    ("response", "named"),
    [
        ({"role": "assistant", "blocks": ["At four."]}, "blocks"),
        ({"role": "oracle", "says": "At four."}, "says"),
        ({"parts": [{"words": "At four."}]}, "parts"),
        ({"candidates": [{"words": "At four."}]}, "words"),
        ({"candidates": ["At four."]}, "candidates"),
        ({"wrapped": {"role": "assistant", "content": "At four."}}, "wrapped"),
        ({"choices": [{"delta": {"content": "At"}}]}, "stream"),
    ],
)
def test_an_unknown_envelope_is_refused_by_name(response, named):
    with pytest.raises(Unreadable, match=named):
        shapes.read_response(response, Counter())


@pytest.mark.parametrize(
    "reply",
    [
        '{"tide":4}',
        '{"title": "Tides", "content": "At four."}',
        '{"text": "At four."}',
        '{"message": "At four.", "output": {"hour": 4}}',
        "[" * 900 + "]" * 900,
        '[{"type": "file", "path": "a"}, {"type": "folder", "path": "b"}]',
    ],
    ids=lambda reply: reply[:30],
)
def test_a_reply_that_is_itself_json_stays_as_it_is(reply):
    for response in (reply, {"role": "assistant", "content": reply}):
        assert shapes.read_response(response, Counter()).turn.as_message()["content"] == reply


def damaged(value, draw):
    """A copy in which one value, at any depth, is another."""
    value = holder = copy.deepcopy(value)
    while True:
        key = draw.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (holder[key] and isinstance(holder[key], dict | list)) or draw.random() < 0.3:
            holder[key] = draw.choice([None, 3, True, "", "text", [], [[]], [3], {}, {"a": []}, QUESTION])
            return value
        holder = holder[key]


def test_a_damaged_value_is_read_or_refused_and_never_a_crash():
    draw, outcomes = random.Random(0), Counter()
    for provider in draw.choices(list(REQUESTS), k=2000):
        try:
            shapes.read_reply(damaged(RESPONSES[provider], draw))
            read_request(damaged(REQUESTS[provider], draw), Counter())
            outcomes["read"] += 1
        except Unreadable:
            outcomes["refused"] += 1
    assert min(outcomes["read"], outcomes["refused"]) > 100
