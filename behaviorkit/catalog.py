"""The benchmarks that the kit serves, and which of them a config or a tree belongs to.

Each is a package with three modules: `spec` (BENCHMARK), `publishing` (PUBLICATION) and `tasks`.
"""

import importlib
from types import ModuleType

from behaviorkit.base.errors import InputError, unknown_name
from behaviorkit.repo.spec import Benchmark
from behaviorkit.repo.tree import Tree

PACKAGES = ("behaviorkit.polymarket", "behaviorkit.respan")


def benchmarks() -> list[Benchmark]:
    return [importlib.import_module(f"{package}.spec").BENCHMARK for package in PACKAGES]


def module(benchmark: Benchmark, name: str) -> ModuleType:
    """A benchmark's `publishing` or `tasks`. They are imported on demand, so that loading data stays light."""
    package = PACKAGES[[one.name for one in benchmarks()].index(benchmark.name)]
    return importlib.import_module(f"{package}.{name}")


def owner(config: str) -> Benchmark | None:
    return next((one for one in benchmarks() if any(declared.name == config for declared in one.configs)), None)


def for_config(name: str) -> Benchmark:
    if benchmark := owner(name):
        return benchmark
    raise unknown_name("config", name, (config.name for benchmark in benchmarks() for config in benchmark.configs))


def for_tree(tree: Tree) -> Benchmark:
    for benchmark in benchmarks():
        if tree.configs(benchmark):
            return benchmark
    examples = " or ".join(one.configs[0].path(next(iter(one.configs[0].stems))) for one in benchmarks())
    raise InputError(f"{tree.name} holds no benchmark's data. Give the folder that has files such as {examples}.")
