"""Changing a part of a file that people edit: YAML keys, a card's encoding, and links."""

import random

import pytest
import yaml

from behaviorkit.dataset import links
from behaviorkit.dataset.card import Card
from behaviorkit.metadata import texts
from tests.trees import describe, put

SPELLINGS = [
    "{}: plain  # a remark\n",
    "# A heading.\n{}:\n  - one\n  - two\n\n",
    "{}:\n- {{a: 1}}\n",
    "{}: |\n  text\n  # not a comment\n\n  more\n",
    "'{}': [a,\n  b]\n",
]


@pytest.mark.parametrize("seed", range(30))
def test_setting_keys_leaves_the_text_of_the_others(seed):
    rng = random.Random(seed)
    parts = {key: rng.choice(SPELLINGS).format(key) for key in rng.sample("abcde", rng.randint(0, 5))}
    choices = [
        "007",
        "yes",
        "a: b # c " * 20,
        texts.OnePerLine([{"x": "no"}]),
        texts.OnePerLine(),
        {"k": ["line\nbreak"]},
    ]
    values = {key: rng.choice(choices) for key in rng.sample("abcdef", 2)}
    text = texts.set_keys("".join(parts.values()), values)
    assert yaml.safe_load(text) == (yaml.safe_load("".join(parts.values())) or {}) | values
    assert all(part in text for key, part in parts.items() if key not in values)
    assert texts.set_keys(text, values) == text


@pytest.mark.parametrize("text", ["{a: 1, b: 1}\n", "  a: 1\n  b: 1\n", "a: &one 1\nb: *one\n", "a: 1\nb: 1\n...\n"])
def test_yaml_that_cannot_be_cut_by_lines_keeps_its_values(text):
    assert yaml.safe_load(texts.set_keys(text, {"a": 2, "c": 3})) == {"a": 2, "b": 1, "c": 3}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_card_keeps_its_prose_however_it_was_saved(undescribed, encoding, newline):
    prose = "# Données\n\nUne carte écrite à la main, déjà révisée.  \n\n---\n\nkey: not YAML\n".replace("\n", newline)
    (undescribed / "README.md").write_bytes(f"---{newline}license: mit{newline}---{newline}{prose}".encode(encoding))
    describe(undescribed)
    text = (undescribed / "README.md").read_bytes().decode()
    assert text.startswith(f"---{newline}license: mit{newline}") and text.endswith(f"---{newline}{prose}")
    assert Card(text).keys["configs"] and not describe(undescribed).changed


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("See [the `code`](../gone.py#L3).", "See the `code`."),
        ('[a](<../gone.py> "title") and [b](kept.md)', "a and [b](kept.md)"),
        ("[![badge](../gone.py)](https://example.org)", "[badge](https://example.org)"),
        ("A [long\nname](/gone.py) here\r\n", "A long\nname here\r\n"),
        ("| x |\n|---|\n| [a](../gone.py) |\n", "| x |\n|---|\n| a |\n"),
        ("[a][ref], [ref] and [other]\n\n[ref]: ../gone.py\n", "a, ref and [other]\n\n"),
        ('<p><a href="../gone.py">a</a><img src="../gone.py"></p>', "<p>a</p>"),
        ("`[a](../gone.py)`\n\n```\n[a](../gone.py)\n```\n", None),
        ("[a](https://example.org/gone.py) [b](#gone.py) [c](gone.py)", None),
    ],
)
def test_links_to_what_is_gone_become_text(before, after):
    reduced = links.unlink(before, "docs/page.md", lambda path: path == "gone.py")
    assert reduced == (after or before) and "gone.py" not in [
        links.resolve(url, "docs/page.md") for url in links.urls(reduced)
    ]


@pytest.mark.parametrize("name", ["08", "09", "1e3", "0o7", "n"])
def test_a_name_that_other_yaml_readers_would_not_take_for_text_is_quoted(tmp_path, name):
    describe(put(tmp_path, {f"{name}/test.parquet": {name: [1]}, "other/test.parquet": {"a": [1]}}))
    card = (tmp_path / "README.md").read_text()
    assert f"config_name: '{name}'" in card and f"{{name: '{name}'" in card and f"name: {name}," not in card
