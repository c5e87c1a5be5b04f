import re

import pytest

from behaviorkit.base.errors import InputError
from behaviorkit.respan.behaviors import read_behaviors, read_rule

SORRY, TOOL = "The assistant says sorry, or excuses itself.", "It calls a tool."


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("b.txt", f"{SORRY}\r\n\r\n{TOOL}\r\n{TOOL}"),
        ("b.md", f"# Mine\n- {SORRY}\n2. {TOOL}\n"),
        ("b.csv", f'Behaviour\n"{SORRY}"\n{TOOL}\n'),
        ("b.csv", f"ID;Definition;Rule\n;{SORRY};\n; {TOOL} ;\n"),
        ("b.json", f'{{"behaviors": ["{SORRY}", {{"definition": "{TOOL}"}}]}}'),
        ("b.jsonl", f'{{"behavior_definition": "{SORRY}"}}\n{{"description": "{TOOL}"}}\n'),
        ("b.yaml", f"- {SORRY}\n- definition: {TOOL}\n"),
    ],
)
def test_any_form_of_the_file_gives_the_same_behaviours(tmp_path, name, text):
    (tmp_path / "plain.txt").write_text(f"{SORRY}\n{TOOL}\n")
    (tmp_path / name).write_text(text, encoding="utf-8-sig")
    behaviors = read_behaviors(tmp_path / name)
    assert behaviors == read_behaviors(tmp_path / "plain.txt")
    assert [one.behavior_definition for one in behaviors] == [SORRY, TOOL]


@pytest.mark.parametrize(
    ("rule", "label"),
    [
        ("latency_ms > 1500", "absent"),
        ("metadata.latency_ms>=1500", "present"),
        ("finish_reason == 'LENGTH'", "present"),
        ("finish_reason != length", "absent"),
        ("language in [es, pt-BR]", "present"),
        ("stream = TRUE", "absent"),
        ("cost_usd != 0.5", "not_observable"),
    ],
)
def test_a_rule_sets_the_label(rule, label):
    metadata = {"latency_ms": 1500.0, "finish_reason": "length", "stream": False, "cost_usd": None}
    assert read_rule(rule).label({"language": "pt", "metadata": metadata}) == label


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id;definition\na;One\na;Two\n", 'line 3: another behaviour has the id "a"'),
        ("id;definition\na;\n", "line 2: no definition"),
        ("definition;rule\nSlow;latency > 5\n", "Compare one of: language, model"),
        ("definition;rule\nSlow;latency_ms > 5,000\n", "has a comma"),
        ("definition;rule\nOdd;model > 5\n", "model is not a number"),
        ("definition;rule\nBoth;status = error or stream = true\n", "not one comparison"),
        ("definition;rule\n", "lists no behaviours"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "b.csv").write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        read_behaviors(tmp_path / "b.csv")
