"""Small trees for describing and staging. mlcroissant and `datasets` take time for each config, so these have few."""

import shutil

import pytest

from behaviorkit.base import output
from behaviorkit.catalog import open_dataset
from behaviorkit.dataset.declarations import BUILD_RECORD
from behaviorkit.dataset.tree import Tree
from tests.trees import describe

FEW = {"belief-direct": "benchmark/Belief/direct", "belief-support": "dataset/Belief/support_set"}


@pytest.fixture
def undescribed(simulated_tree, tmp_path):
    """Two configs of the simulated tree, and its build record."""
    folder = tmp_path / "tree"
    for path in FEW.values():
        shutil.copytree(simulated_tree / path, folder / path, ignore=shutil.ignore_patterns("*.gz"))
    record = open_dataset(simulated_tree).record
    own = {"rows": {name: record["rows"][name] for name in FEW}, "files": Tree(folder).paths()}
    output.write_json(folder / BUILD_RECORD, record | own | {"options": record["options"] | {"jsonl": []}})
    return folder


@pytest.fixture
def described(undescribed):
    describe(undescribed)
    return undescribed


@pytest.fixture
def theirs(published_tree, tmp_path):
    """The published-shape tree with only its direct interfaces: Belief as .jsonl.gz, Trade as Parquet."""
    others = shutil.ignore_patterns("dataset", "profile", "retrieval")
    return shutil.copytree(published_tree, tmp_path / "theirs", ignore=others)
