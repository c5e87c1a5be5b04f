"""The benchmarks that the kit knows, and which of them a config or a tree belongs to.

Each is a package with three modules: `spec` (BENCHMARK), `checks` and `tasks`.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from behaviorkit.base.errors import InputError, unknown_name
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import ANY_DATASET, Benchmark
from behaviorkit.dataset.tree import Source, open_tree

if TYPE_CHECKING:
    from behaviorkit.checks.findings import Check

PACKAGES = ("behaviorkit.polymarket", "behaviorkit.respan")


def benchmarks() -> list[Benchmark]:
    return [importlib.import_module(f"{package}.schema").BENCHMARK for package in PACKAGES]


def module(benchmark: Benchmark, name: str) -> ModuleType:
    """One of a benchmark's modules. They are imported on demand, so that loading data stays light."""
    names = [known.name for known in benchmarks()]
    package = PACKAGES[names.index(benchmark.name)]
    return importlib.import_module(f"{package}.{name}")


def checks(benchmark: Benchmark) -> list["Check"]:
    """The generic checks and a benchmark's own. One of its own replaces a generic one with the same code."""
    from behaviorkit.checks import GENERIC, checks_in

    return list((GENERIC | checks_in(module(benchmark, "checks")) if benchmark.is_known else GENERIC).values())


def owner(config: str) -> Benchmark | None:
    for benchmark in benchmarks():
        if any(declared.name == config for declared in benchmark.configs):
            return benchmark
    return None


def for_config(name: str) -> Benchmark:
    if benchmark := owner(name):
        return benchmark
    raise unknown_name("config", name, (config.name for benchmark in benchmarks() for config in benchmark.configs))


def open_dataset(
    source: Source, revision: str | None = None, encoding: str | None = None, benchmark: Benchmark | None = None
) -> Dataset:
    """A folder or a Hub repo: as this `benchmark`, or else as whichever it turns out to hold."""
    return Dataset(open_tree(source, revision), [benchmark] if benchmark else [*benchmarks(), ANY_DATASET], encoding)


def open_whole(source: Source, encoding: str | None = None) -> Dataset:
    """A dataset of which every file can be had."""
    dataset = open_dataset(source, encoding=encoding)
    if dataset.tree.snapshot and dataset.tree.snapshot.offline:
        raise InputError(
            f"{source}: the Hub cannot be reached, and the cached copy may be out of date. "
            "Check the connection and HF_HUB_OFFLINE, or give the folder of a whole copy."
        )
    return dataset
