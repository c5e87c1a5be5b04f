"""From a config's name to its task and its rows."""

from behaviorkit import catalog
from behaviorkit.base.errors import InputError
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.tree import Source
from behaviorkit.run.split import Data
from behaviorkit.run.task import Task


def task_for(config: str) -> Task:
    benchmark = catalog.for_config(config)
    declared = benchmark.config(config)
    if declared.interface is None:
        others = ", ".join(one.name for one in benchmark.configs if one.interface)
        raise InputError(f"{config} is a table, with no prompts to answer. Choose from: {others}.")
    return catalog.module(benchmark, "tasks").TASKS[declared.task]


def open_data(config: str, data: Source | Dataset | None, split: str | None) -> tuple[Task, Data]:
    """A config's task and one split of it. If the tree lacks a config that can be derived, another one's rows serve."""
    task, benchmark = task_for(config), catalog.for_config(config)
    dataset = (
        data if isinstance(data, Dataset) else catalog.open_dataset(data or benchmark.repo_id, benchmark=benchmark)
    )
    spec, split = benchmark.config(config), split or task.default_split
    if spec.is_derivable and not dataset.declared(config):
        siblings = (dataset.declared(one.name) for one in benchmark.configs if one.task == spec.task and one.interface)
        if found := next(filter(None, siblings), None):
            return task, Data(found, split, derived=spec)
    return task, Data(dataset.config(config), split)
