"""From a config's name to its task and its rows."""

from behaviorkit import catalog
from behaviorkit.base.errors import InputError
from behaviorkit.evaluate.data import Data
from behaviorkit.evaluate.task import Task
from behaviorkit.repo.inventory import Inventory
from behaviorkit.repo.tree import Source, Tree, open_tree


def task_for(config: str) -> Task:
    benchmark = catalog.for_config(config)
    declared = benchmark.config(config)
    if declared.interface is None:
        others = ", ".join(one.name for one in benchmark.configs if one.interface)
        raise InputError(f"{config} is a table, with no prompts to answer. Choose from: {others}.")
    return catalog.module(benchmark, "tasks").TASKS[declared.task]


def open_data(config: str, data: Source | Tree | None, split: str | None) -> tuple[Task, Data]:
    """A config's task and one split of it. If the tree lacks a config that can be derived, another one's rows serve."""
    task, benchmark = task_for(config), catalog.for_config(config)
    inventory, declared = (
        Inventory(open_tree(benchmark.repo_id if data is None else data), benchmark),
        benchmark.config(config),
    )
    split = split or task.default_split
    if declared.interface in task.derived_interfaces and not inventory.table(config):
        siblings = (
            inventory.table(one.name) for one in benchmark.configs if one.task == declared.task and one.interface
        )
        if found := next(filter(None, siblings), None):
            return task, Data(found, benchmark, split, task.id_column, derived=declared)
    return task, Data(inventory.find(config), benchmark, split, task.id_column)
