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
        others = ", ".join(other.name for other in benchmark.configs if other.interface)
        raise InputError(f"{config} is a table, with no prompts to answer. Choose from: {others}.")
    return catalog.module(benchmark, "tasks").TASKS[declared.task]


def open_data(config: str, data: Source | Dataset | None, split: str | None) -> tuple[Task, Data]:
    """A config's task and one split of it. If the tree lacks a config that can be derived, another one's rows serve."""
    task = task_for(config)
    benchmark = catalog.for_config(config)
    if not isinstance(data, Dataset):
        data = catalog.open_dataset(data or benchmark.repo_id, benchmark=benchmark)
    spec = benchmark.config(config)
    split = split or task.default_split
    if spec.is_derivable and not data.declared(config):
        for sibling in benchmark.configs:
            if sibling.task == spec.task and sibling.interface and (found := data.declared(sibling.name)):
                return task, Data(found, split, derived=spec)
    return task, Data(data.config(config), split)
