"""Replies that reason, draft and wrap their answers, and files that hold them in other ways than `response` text."""

import json
import random
from pathlib import Path

import pytest

import behaviorbench as api
from behaviorkit.api.opening import task_for
from behaviorkit.base.errors import InputError
from behaviorkit.score.matching import decide
from behaviorkit.score.replies import read
from tests import trees

CASE_FILES = (Path(__file__).with_suffix(".jsonl"), Path(__file__).parents[1] / "cases/replies.jsonl")
FORMS = {config: task_for(config).form for config in ("belief-direct", "trade-direct", "respan")}

ANSWERS = [
    '{{"{key}": "{label}"}}',
    '```json\n{{"{key}": "{label}"}}\n```',
    "**{key}:** {label}",
    "<{key}>{label}</{key}>",
    "| {key} |\n|---|\n| {label} |",
    "{label}",
    "{label} (as it mostly does)",
]
FINALS = ["Final answer: {}", "**Final Answer**\n{}", "<answer>{}</answer>", "<answer>\n{}\n</answer>"]
REASONING = [
    "<think>{}</think>",
    "<thinking>\n{}\n</thinking>\n",
    "{}</think>\n",
    "[THINK]{}[/THINK]",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
    "analysis{}assistantfinal",
    "<|channel>thought\n{}<channel|>",
    "<|START_THINKING|>{}<|END_THINKING|>",
    '<inner_monologue lang="en">{}</inner_monologue>',
    "<think><reason>Habit.</reason>{}</think>",
]


def written(draw, form, label):
    return draw.choice(ANSWERS).format(key=form.label.name, label=draw.choice([label, label.upper(), label.title()]))


def draft(draw, form, label):
    return f"Let me weigh this. A first guess:\n{written(draw, form, label)}\nThat ignores the latest rows.\n"


@pytest.mark.parametrize("config", FORMS)
def test_an_answer_is_read_through_any_mix_of_wrappings_and_a_draft_alone_never_is(config):
    form, draw = FORMS[config], random.Random(config)
    for _ in range(1500):
        label, other = draw.sample(form.label.values, 2)
        reply = written(draw, form, label)
        if draw.random() < 0.6:
            reply = draw.choice([draw.choice(FINALS).format(reply), f"So it is $\\boxed{{\\text{{{label}}}}}$."])
            reply = draw.choice(["", draft(draw, form, other)]) + reply
        if draw.random() < 0.6:
            reply = draw.choice(REASONING).format(draft(draw, form, other)) + reply
        assert read(form, reply, form.label.values).label == label, reply

        opening, _, closing = draw.choice(REASONING).partition("{}")
        alone = opening + draft(draw, form, other)
        assert read(form, alone, form.label.values, cut_off=True).label is None, alone
        assert read(form, alone + closing, form.label.values).label is None, alone + closing


@pytest.fixture(scope="module")
def yes_or_no(simulated_tree):
    rows = trees.rows(simulated_tree, "belief-splits")
    return [row["sample_id"] for row in rows if row["split"] == "test" and row["outcomes"] == ["yes", "no"]]


@pytest.fixture
def choices(simulated_tree, yes_or_no, tmp_path):
    """The choices that `score` reads from these rows."""

    def read_rows(rows, **options):
        file, out = tmp_path / "answers.jsonl", tmp_path / "rows.jsonl"
        file.write_bytes(trees.lines(*({"sample_id": id, **row} for id, row in zip(yes_or_no, rows, strict=False))))
        api.score("belief-direct", file, data=simulated_tree, rows=out, **options)
        found = {row["sample_id"]: row["choice"] for row in map(json.loads, out.read_text().splitlines())}
        return [found[id] for id in yes_or_no[: len(rows)]]

    return read_rows


@pytest.mark.parametrize("file", CASE_FILES, ids=lambda file: file.name)
def test_the_known_hard_replies(choices, file):
    cases = [json.loads(line) for line in file.read_text().splitlines()]
    given = [{key: case[key] for key in ("response", "finish_reason") if key in case} for case in cases]
    assert choices(given) == [case["right"] for case in cases]
    as_text = [row | {"response": json.dumps(row["response"])} for row in given if isinstance(row["response"], dict)]
    assert choices(as_text) == [case["right"] for case in cases if isinstance(case["response"], dict)]


def test_an_unknown_envelope_is_refused_but_a_models_own_json_is_not(choices):
    unknown = {"role": "assistant", "blocks": [{"choice": "no"}]}
    with pytest.raises(InputError, match=r"line 2: .*role, blocks"):
        choices([{"response": "yes"}, {"response": unknown}])
    own = {"role": "trader", "candidates": ["yes", "no"], "choice": "no"}
    from_a_run = {"response": json.dumps(unknown), "status": "ok", "prompt": "0" * 16}
    assert choices([{"response": own}, {"response": json.dumps(own)}, from_a_run]) == ["no"] * 3


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("It backs favourites. I think the answer is: yes", "yes"),
        ("Thus the answer is\n\n**No**\n", "no"),
        ("I doubt that the answer is yes.", None),
        ("I don't think the answer is yes.", None),
        ("So the answer is yes?", None),
        ("So the answer is yes or no.", None),
        ("So the answer is unclear.", None),
    ],
)
def test_a_reply_may_end_with_the_answer_in_prose(reply, label):
    assert read(FORMS["belief-direct"], reply).label == label
    assert read(FORMS["belief-direct"], reply, cut_off=True).label is None


def test_a_message_object_is_read(choices):
    message = {"role": "assistant", "content": "Choice: no", "reasoning_content": "Choice: yes"}
    parts = {"role": "assistant", "content": [{"type": "thinking", "text": "yes"}, {"type": "text", "text": "no"}]}
    chat = [{"role": "user", "content": "Choice: yes"}, message]
    responses = [message, json.dumps(message), parts, chat, {"choices": [{"message": message}]}]
    assert choices([{"response": one} for one in responses]) == ["no"] * len(responses)


def test_answers_in_an_unknown_column_are_never_counted_as_missing(choices):
    for rows in ([{"verdict": "yes"}], [{"answer": "no", "verdict": "yes", "prediction": "yes"}]):
        with pytest.raises(InputError, match=r"verdict.*--answer-column"):
            choices(rows)
        assert choices(rows, answer_column="verdict") == ["yes"]


@pytest.mark.parametrize(
    ("said", "offered", "label"),
    [
        ("Atletico", ("atlético", "real"), "atlético"),
        ("Atle\u0301tico", ("atlético", "real"), "atlético"),
        ("Pena", ("peña", "pena"), "pena"),
        ("Péna", ("peña", "pena"), None),
        ('"Yes" or "No"', ("yes", "no"), None),
        ('"Yes" or "No"', None, None),
    ],
)
def test_accents_may_differ_if_one_outcome_fits_and_two_outcomes_are_none(said, offered, label):
    form = FORMS["belief-direct"]
    for reply in (json.dumps({"choice": said}), f"Choice: {said}"):
        assert read(form, reply, offered).label == label


def test_a_respan_label_that_is_none_of_the_three_is_not_decided_by_its_probability():
    form = FORMS["respan"]
    answer, _ = decide(form, read(form, '{"label": "unclear", "p_present": 0.5}'))
    assert (answer.label, answer.failure) == (None, "not_an_outcome")
