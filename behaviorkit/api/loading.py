"""Loading a config by its name."""

from collections.abc import Iterator
from typing import Literal, overload

import datasets
import pyarrow as pa

from behaviorkit import catalog
from behaviorkit.polymarket.spec import BENCHMARK
from behaviorkit.repo import loading
from behaviorkit.repo.inventory import Inventory
from behaviorkit.repo.tree import HubTree, Source, open_tree

CONFIGS = {config.name: config.description for config in BENCHMARK.configs}
"""The builder's configs."""


@overload
def load(
    config: str, split: str, source: Source = ..., revision: str | None = ..., streaming: Literal[False] = ...
) -> datasets.Dataset: ...
@overload
def load(
    config: str, split: None = ..., source: Source = ..., revision: str | None = ..., streaming: Literal[False] = ...
) -> datasets.DatasetDict: ...
@overload
def load(
    config: str, split: str | None = ..., source: Source = ..., revision: str | None = ..., streaming: bool = ...
) -> loading.Loaded: ...
def load(
    config: str,
    split: str | None = None,
    source: Source = BENCHMARK.repo_id,
    revision: str | None = None,
    streaming: bool = False,
) -> loading.Loaded:
    """One split of a config, or a dict of all its splits, from a folder or a Hub repo id.

    Only the files of the split asked for are read. The config `respan` comes from its own repo by default.
    """
    owner = catalog.owner(config)
    tree = open_tree(owner.repo_id if owner and source == BENCHMARK.repo_id else source, revision)
    if isinstance(tree, HubTree):
        tree.streaming = streaming
    return loading.load(Inventory(tree, owner or catalog.for_tree(tree)).find(config), split, streaming)


class ConfigReader:
    """One config of BehaviorBench, as the `datasets` builder in behaviorbench.py needs it."""

    def __init__(self, config: str, source: Source, revision: str | None) -> None:
        self._found = found = Inventory(open_tree(source, revision), BENCHMARK).find(BENCHMARK.config(config).name)
        self.files = {split: list(found.whole_files(split)) for split in found.splits}
        self.info: datasets.DatasetInfo = loading.info_of(found, loading.features_of(found, found.read_paths))
        self.content_key = loading.content_key(found.tree, found.read_paths, self.info.features)

    def tables(self, paths: list[str]) -> Iterator[tuple[int, pa.Table]]:
        return loading.tables(self._found.tree, paths, self.info.features.arrow_schema)
