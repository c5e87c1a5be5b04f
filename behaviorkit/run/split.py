"""One split of one config, and the arrays in which its rows are scored."""

import hashlib
import heapq
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from behaviorkit.base.errors import InputError, unknown_name
from behaviorkit.base.results import Origin
from behaviorkit.dataset.dataset import Config, Dataset
from behaviorkit.dataset.declarations import Benchmark, ConfigSpec
from behaviorkit.dataset.samples import Samples, samples

T = TypeVar("T")

ALL = "all"
"""Every split together."""

Columns = dict[str, np.ndarray]
"""Arrays of one length. Text is in object arrays, with None for a gap; a missing number is NaN."""


@dataclass(frozen=True)
class Data:
    found: Config
    split: str
    derived: ConfigSpec | None = None
    """The config that these rows stand for, if the tree lacks it and its prompts are rendered from their columns."""

    def __post_init__(self) -> None:
        names = [*self.found.splits, ALL]
        if self.split not in names:
            raise unknown_name("split", self.split, names, f"{self.dataset.name}, {self.config}")

    @property
    def dataset(self) -> Dataset:
        return self.found.dataset

    @property
    def benchmark(self) -> Benchmark:
        return self.dataset.benchmark

    @property
    def config(self) -> str:
        return (self.derived or self.found.spec).name

    @property
    def interface(self) -> str | None:
        return (self.derived or self.found.spec).interface

    @property
    def splits(self) -> list[str]:
        return list(self.found.splits) if self.split == ALL else [self.split]

    @property
    def where(self) -> str:
        return f"{self.dataset.name} ({self.config}, {self.split})"

    @property
    def revision(self) -> str | None:
        return self.dataset.commit

    @cached_property
    def origin(self) -> Origin:
        files = []
        for split in self.splits:
            files += self.found.splits[split].files
        return self.dataset.origin_of(files)

    @cached_property
    def samples(self) -> Samples:
        rows = self.remembered("samples", lambda: samples(self.found, self.splits))
        if not len(rows):
            raise InputError(f"{self.where} has no rows. Choose another split.")
        return rows

    def remembered(self, name: str, work: Callable[[], T]) -> T:
        """What `work` gives, worked out once for these rows however often they are opened."""
        return self.dataset.remembered((name, self.found, self.split), work)

    def with_split(self, split: str) -> "Data":
        return replace(self, split=split)

    def holds(self, id: str) -> bool:
        return self.samples.has("id") and id in self.samples.texts("id").values


def take(columns: Columns, rows: np.ndarray) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def sample(ids: np.ndarray, limit: int | None, seed: int) -> np.ndarray:
    """The positions of a seeded sample. It depends on the ids alone, so every interface draws the same rows."""
    if limit is None or limit >= len(ids):
        return np.arange(len(ids))
    if limit < 1:
        raise InputError(f"The limit is {limit}. Give 1 or more, or leave it out.")
    drawn = heapq.nsmallest(limit, range(len(ids)), key=lambda i: hashlib.sha256(f"{seed}:{ids[i]}".encode()).digest())
    return np.sort(drawn)
