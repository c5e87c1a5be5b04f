"""The benchmarks that the kit knows, and which of them a config or a tree belongs to.

Each is a package with four modules: `spec` (BENCHMARK), `publishing` (PUBLICATION), `checks` (CHECKS) and `tasks`.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from behaviorkit.base.errors import unknown_name
from behaviorkit.repo.inventory import Inventory
from behaviorkit.repo.spec import ANY_DATASET, Benchmark
from behaviorkit.repo.tree import Tree

if TYPE_CHECKING:
    from behaviorkit.checks import Check
    from behaviorkit.metadata.publication import Publication

PACKAGES = ("behaviorkit.polymarket", "behaviorkit.respan")


def benchmarks() -> list[Benchmark]:
    return [importlib.import_module(f"{package}.spec").BENCHMARK for package in PACKAGES]


def module(benchmark: Benchmark, name: str) -> ModuleType:
    """One of a benchmark's modules. They are imported on demand, so that loading data stays light."""
    package = PACKAGES[[one.name for one in benchmarks()].index(benchmark.name)]
    return importlib.import_module(f"{package}.{name}")


def publication(benchmark: Benchmark) -> "Publication":
    from behaviorkit.metadata.publication import FOR_ANY_DATASET

    return module(benchmark, "publishing").PUBLICATION if benchmark.is_known else FOR_ANY_DATASET


def checks(benchmark: Benchmark) -> list["Check"]:
    from behaviorkit.checks import with_generic

    return with_generic(module(benchmark, "checks").CHECKS if benchmark.is_known else ())


def owner(config: str) -> Benchmark | None:
    return next((one for one in benchmarks() if any(declared.name == config for declared in one.configs)), None)


def for_config(name: str) -> Benchmark:
    if benchmark := owner(name):
        return benchmark
    raise unknown_name("config", name, (config.name for benchmark in benchmarks() for config in benchmark.configs))


def for_tree(tree: Tree) -> Benchmark:
    return next((one for one in benchmarks() if Inventory(tree, one).holds_benchmark()), ANY_DATASET)
