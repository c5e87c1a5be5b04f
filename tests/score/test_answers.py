import json
import random
import subprocess
import sys

import pytest

from behaviorkit.polymarket.tasks import TASKS
from behaviorkit.run.form import FAILURES, Answer
from behaviorkit.score.replies import MAX_REPLY, read

BELIEF, TRADE = TASKS["belief"].form, TASKS["trade"].form
OFFERED = ("yes", "no")
GOOD = '{"choice": "yes", "confidence": 0.85}'
OTHER = '{"choice": "no", "confidence": 0.1}'
READABLE = [
    GOOD,
    f"```json\n{GOOD}\n```",
    f"Here's my answer: {GOOD}. It isn't certain :-}}",
    f"The set {{a, b is open. {GOOD}",
    f"<think>Perhaps {OTHER}</think>\n{GOOD}",
    f"Perhaps {OTHER}</think>{GOOD}",
    f"Perhaps {OTHER}AssistantFinal{GOOD}",
    f"{GOOD}\nOnce more: {GOOD}",
    f"[{GOOD}]",
    f'{{"answer": {GOOD}}}',
    json.dumps(GOOD),
    '{"choice": "yes", "confidence": 0.85,}',
    "{'choice': 'yes', 'rationale': 'it's the wallet's way', 'confidence': .85}",
    '{"Choice": " YES ", "CONFIDENCE": "0.85"}',
    '{"choice": "Yes.", "confidence": "85%"}',
    "{choice: yes, confidence: 85 %}",
    '{"choice": "ｙｅｓ", "confidence": "８５％"}',
    "{“choice”: “yes”, “confidence”: “0,85”}",
    '{\r\n "choice": "y\\u0065s", // as before\r\n "confidence": 8.5e-1 // high\r\n}',
    json.dumps({"rationale": f"Not {OTHER}, nor choice: no }}", "choice": "yes", "confidence": 0.85}),
    '{"rationale": "a 5" line\nand more", "choice": "yes", "confidence": 0.85}',
    f'The format is {{"choice": "<one of the outcomes>", "confidence": <number from 0 to 1>}}, so: {GOOD}',
    "Outcomes: yes | no\n\nAnswer: yes\nConfidence: 0.85",
    "**Choice:** Yes\n- **Confidence**: 85%\nRationale: habit",
    f'{GOOD} and again {{"choice": "ye',
]


@pytest.mark.parametrize("reply", READABLE)
def test_an_answer_is_read_however_it_is_written(reply):
    assert read(BELIEF, reply, OFFERED) == Answer("yes", {"confidence": 0.85})


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (f"{GOOD} or {OTHER}", "conflicting"),
        ('{"choice": "yes", "choice": "no"}', "conflicting"),
        (f'{GOOD} No, wait: {{"choice": "no", "conf', "conflicting"),
        ("Choice: yes\nChoice: no", "conflicting"),
        ('{"choice": "yes", "confidence": 0.', "cut_off"),
        (f"<think>Perhaps {GOOD}", "cut_off"),
        ('{"choice": "maybe"}', "not_an_outcome"),
        ('{"choice": "yes or no"}', "not_an_outcome"),
        ('{"choice": true}', "not_an_outcome"),
        ('{"choice": null, "confidence": 1}', "unreadable"),
        ('{"choice": "<one of the outcomes>"}', "unreadable"),
        ("Yes, or perhaps no.", "unreadable"),
        ("1. Question: Q | Event: e | Choice: yes | Confidence: 0.87", "unreadable"),
        (GOOD + " " * MAX_REPLY, "unreadable"),
        (" \n", "empty"),
    ],
    ids=lambda value: value[:40],
)
def test_a_failure_has_its_reason(reply, failure):
    answer = read(BELIEF, reply, OFFERED)
    assert (answer.label, answer.failure) == (None, failure)


@pytest.mark.parametrize(
    ("written", "amount"),
    [
        *((text, 1200) for text in ('"$1,200"', "1,200", '"1 200 USDC"', '"1.2k"', "1.2e3", '"1.200,00"', '"~$1200"')),
        ("1.200", 1.2),
        ('"0,125"', 0.125),
        ('"1,234,567.5"', 1234567.5),
        *(
            (text, None)
            for text in ("-5", "NaN", "1e999", '"10-20"', '"10 20"', '"50%"', "true", '"1,2,3"', "[5]", "100/2")
        ),
    ],
)
def test_amounts(written, amount):
    answer = read(TRADE, f'{{"amount_usdc_est": {written}, "direction": "Close"}}')
    assert (answer.label, answer.numbers.get("amount_usdc_est")) == ("close", amount)


def test_a_doubtful_number_is_dropped_and_the_label_stands():
    assert read(BELIEF, '{"choice": "yes", "confidence": 85}', OFFERED) == Answer("yes")
    assert read(BELIEF, GOOD + '{"choice": "yes", "confidence": 1}', OFFERED) == Answer("yes")


def test_labels_are_the_rows_own():
    assert read(BELIEF, "**Over 2.5**", ("over 2.5", "under 2.5")).label == "over 2.5"
    assert read(BELIEF, '{"choice": "None"}', ("none", "some")).label == "none"
    assert read(BELIEF, '{"choice": "Ávila Jr."}', ("ávila jr.", "b")).label == "ávila jr."
    assert read(BELIEF, GOOD, ("up", "down")).failure == "not_an_outcome"
    assert read(BELIEF, '{"choice": "Up"}', None).label == "up"
    assert read(BELIEF, "I cannot say", None).failure == "unreadable"


PIECES = [
    *"{}[]\"'\\:,=\n %$.-<>“”’\0\ud800é",
    "<think>",
    "</think>",
    '"choice"',
    "confidence",
    "yes",
    "1e9",
    "\\u",
    "//",
]


def fuzz(cases):
    draw = random.Random(0)
    for _ in range(cases):
        reply = draw.choice(READABLE)
        for _ in range(draw.randrange(1, 6)):
            at = draw.randrange(len(reply) + 1)
            reply = (
                reply[:at] + draw.choice(PIECES) * draw.choice([0, 1, 1, 1, 3, 50]) + reply[at + draw.randrange(4) :]
            )
        offered = draw.choice([OFFERED, None])
        answer = read(BELIEF, reply, offered)
        assert (answer.label is None) == (answer.failure in FAILURES), reply
        assert offered is None or answer.label in (None, *offered), reply
        assert all(0 <= value <= 1 for value in answer.numbers.values()), reply
    # Each of these would take minutes if any step were quadratic.
    for unit in [*PIECES, "a:'", 'a:"', "a:“", "a ", "a:", "' ", "1,", "{a:1", "choice:a,", "\n*"]:
        for start in ("", '{"choice": ', "{a: '"):
            assert read(BELIEF, start + unit * (100_000 // len(unit)), OFFERED).label in (None, "yes")


def test_fuzzed_replies_give_no_traceback_and_no_hang():
    """In a child, under a cap on CPU time and on the memory that it may add."""
    pytest.importorskip("resource")
    code = (
        "import psutil, resource; from tests.score.test_answers import fuzz;"
        "resource.setrlimit(resource.RLIMIT_CPU, (60, 60));"
        "resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (256 << 20), -1)); fuzz(10_000)"
    )
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
