"""A dataset works out each fact once."""

import os
from collections import Counter
from pathlib import Path

import behaviorbench
from behaviorkit.dataset import card
from behaviorkit.files.tables import csv_rows
from tests.trees import put


def test_releasing_two_csv_files_lists_the_source_once_and_reads_its_card_for_it_and_for_the_copy(
    tmp_path, monkeypatch
):
    files = {"train.csv": "a;b\n1;2\n", "test.csv": "a;b\n3;4\n", "README.md": "---\nlicense: mit\n---\n# Birds\n"}
    source, calls = put(tmp_path / "source", files), Counter()

    def count(owner, name, counts):
        original = getattr(owner, name)

        def counted(*arguments, **options):
            calls[name] += counts(*arguments)
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)

    count(os, "walk", lambda folder: Path(folder) == source)
    count(card, "split_front", lambda text: text == files["README.md"])
    count(csv_rows, "delimiter_of", lambda sample: True)
    assert behaviorbench.release(source, tmp_path / "out")["configs"] == {"default": {"train": 1, "test": 1}}
    assert calls == {"walk": 1, "split_front": 2, "delimiter_of": 2}
