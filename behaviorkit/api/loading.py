"""Loading a config by its name."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, overload

import datasets
import pyarrow as pa

from behaviorkit import catalog
from behaviorkit.dataset import loading
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.tree import Source
from behaviorkit.polymarket.schema import BENCHMARK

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
    if owner and source == BENCHMARK.repo_id:
        source = owner.repo_id
    dataset = catalog.open_dataset(source, revision, benchmark=owner)
    if owner and owner.config(config).is_derivable and not dataset.declared(config):
        return _derived(config, dataset, split, streaming)
    dataset.streaming = streaming
    return loading.load(dataset.config(config), split)


def _derived(config: str, dataset: Dataset, split: str | None, streaming: bool) -> loading.Loaded:
    """A config that the tree lacks, with the prompts that `run` would send. It has no other column of the tree's."""
    from behaviorkit.api.opening import open_data
    from behaviorkit.run.questions import Questions

    def rows_of(name: str) -> datasets.Dataset | datasets.IterableDataset:
        questions = Questions(*open_data(config, dataset, name))
        table = questions.data.found.spec.table
        columns = defaultdict(list)
        for example, answer in zip(questions.examples(questions.ids), questions.answers(), strict=True):
            *system, user = [message["content"] for message in example.messages]
            row = {"id": example.id, "market": example.market_id, "question": example.question, "prompt": user}
            if system:
                [row["system_prompt"]] = system
            row["label"], row["number"] = answer.values()
            for role, value in row.items():
                columns[table.name_of(role)].append(value)
        rows = datasets.Dataset.from_dict(columns, split=datasets.NamedSplit(name))
        return rows.to_iterable_dataset() if streaming else rows

    if split is not None:
        return rows_of(str(split))
    by_split = {name: rows_of(name) for name in open_data(config, dataset, "all")[1].splits}
    return datasets.IterableDatasetDict(by_split) if streaming else datasets.DatasetDict(by_split)


class ConfigReader:
    """One config of BehaviorBench, as the `datasets` builder in behaviorbench.py needs it."""

    def __init__(self, config: str, source: Source, revision: str | None) -> None:
        self._dataset = catalog.open_dataset(source, revision, benchmark=BENCHMARK)
        chosen = self._dataset.config(BENCHMARK.config(config).name)
        self.files = {name: [file.path for file in chosen.split(name).files] for name in chosen.splits}
        schema = chosen.schema_of(chosen.read_files)
        self.info: datasets.DatasetInfo = loading.info_of(chosen, chosen.read_files, schema)
        self.content_key = loading.content_key(chosen.read_files, schema)

    def tables(self, paths: list[str]) -> Iterator[tuple[int, pa.Table]]:
        return loading.numbered_batches(
            [self._dataset.file(path).table for path in paths], self.info.features.arrow_schema
        )
