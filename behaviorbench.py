"""Load, rebuild and score BehaviorBench and the Respan Behavior Benchmark.

On `datasets` 3.6 this file is also a loading script. It needs the project installed either way.
"""

import importlib
from collections.abc import Iterator
from typing import Any

import datasets
import pyarrow as pa

from behaviorkit import __version__, catalog
from behaviorkit.base.errors import BehaviorBenchError
from behaviorkit.polymarket.spec import BENCHMARK
from behaviorkit.repo import loading
from behaviorkit.repo.tree import Source, open_tree

_ON_DEMAND = {
    **dict.fromkeys(("build", "ReadOptions"), "behaviorkit.polymarket.building"),
    "Endpoint": "behaviorkit.chat",
    "simulate": "behaviorkit.polymarket.simulate",
    **dict.fromkeys(("run", "score", "compare", "report", "audit"), "behaviorkit.api"),
}
__all__ = ["BehaviorBench", "BehaviorBenchError", "__version__", "load", *_ON_DEMAND]


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_ON_DEMAND[name]), name)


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
    return loading.load(tree, tree.find(catalog.for_tree(tree), config), split, streaming)


class BehaviorBench(datasets.ArrowBasedBuilder):
    """The `datasets` builder: `BehaviorBench(config_name="trade-profile", data_dir=FOLDER_OR_REPO_ID)`.

    Without `data_dir` it reads the folder that a loading script lies in, or else the published repo.
    """

    BUILDER_CONFIGS = tuple(datasets.BuilderConfig(one.name, description=one.description) for one in BENCHMARK.configs)
    DEFAULT_CONFIG_NAME = BENCHMARK.configs[0].name

    def __init__(
        self,
        *,
        config_name: str | None = None,
        data_dir: Source | None = None,
        revision: str | None = None,
        **options: Any,
    ) -> None:
        name = BENCHMARK.config(config_name or self.DEFAULT_CONFIG_NAME).name
        tree = open_tree(data_dir or options.get("repo_id") or options.get("base_path") or BENCHMARK.repo_id, revision)
        self._tree, self._found = tree, tree.find(BENCHMARK, name)
        self._files = {split: list(tree.files(self._found, split)) for split in self._found.splits}
        paths = [path for files in self._files.values() for path in files]
        self._features = loading.features_of(tree, self._found, paths)
        # The card beside a script describes that folder's rows, which need not be these; and `hash` names the cache.
        options |= {"info": self._info(), "hash": loading.content_key(tree, paths, self._features)}
        super().__init__(config_name=name, **options)

    def _info(self) -> datasets.DatasetInfo:
        return loading.info_of(self._found, self._features)

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(split, {"paths": paths}) for split, paths in self._files.items()]

    def _generate_tables(self, paths: list[str]) -> Iterator[tuple[int, pa.Table]]:
        return loading.tables(self._tree, paths, self._features.arrow_schema)
