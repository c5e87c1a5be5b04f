import pytest

import behaviorbench as api
from tests.histories import write

A, B = "{config_name: a, data_files: a.csv", "{config_name: b, data_files: b.csv"


def viewer_findings(tree):
    return [one["message"] for one in api.check(tree)["findings"] if one["code"].startswith("viewer")]


@pytest.mark.parametrize(
    ("front", "words"),
    [
        (f"configs: [{A}, default: true}}, {B}}}]", None),
        ("license: mit", "lists no configs"),
        (f"configs: [{A}}}, {B}}}]", "no config as the default"),
        (f"viewer: false\nconfigs: [{A}}}]", "viewer off"),
        ("configs: [{config_name: no, data_files: a.csv}]", "not text"),
        ("configs: [{config_name: a/b, data_files: a.csv}]", "config's name has a character"),
        ("configs: [{config_name: a, data_files: [{split: test-hard, path: a.csv}]}]", "split has a name"),
    ],
)
def test_a_card_that_the_viewer_would_misread(tmp_path, front, words):
    write(tmp_path / "a.csv", [{"x": 1}])
    write(tmp_path / "b.csv", [{"y": 1}])
    (tmp_path / "README.md").write_text(f"---\n{front}\n---\n")
    assert [words in message for message in viewer_findings(tmp_path)] == [True] * bool(words)


def test_a_table_that_is_too_wide(tmp_path):
    write(tmp_path / "train.csv", [{f"c{at}": at for at in range(1001)}])
    assert ["1,000 columns" in message for message in viewer_findings(tmp_path)] == [True]


def test_a_side_table_as_the_default(tree):
    write(tree / "dataset/outcomes.parquet", [{"market_id": "0x1", "outcome": "yes"}])
    tree.write(
        "README.md", "---\nconfigs:\n- {config_name: outcomes, default: true}\n- {config_name: belief-direct}\n---\n"
    )
    tree.names("viewer-table", "README.md", "side table outcomes", severity="warning")
