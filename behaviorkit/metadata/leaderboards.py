"""eval.yaml, which registers a dataset's leaderboards on the Hub."""

from collections.abc import Mapping
from typing import Any

from behaviorkit.dataset import settings
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.files.writing import yaml_text
from behaviorkit.metadata import readme, texts

EVAL = "eval.yaml"


def eval_yaml(dataset: Dataset, release: Mapping[str, Any]) -> str | None:
    """The file's text, if there is to be one. The Hub refuses it without a framework from its own list."""
    tasks = []
    for config in readme.loadable(dataset):
        for split, name in config.spec.leaderboards.items():
            if split in config.splits:
                tasks.append({"id": name, "config": config.name, "split": split})
    framework = release.get("evaluation_framework")
    if not (tasks and framework) or settings.covers(dataset.settings.exclude, EVAL):
        return None
    # A built tree's leaderboard goes by its own name, so that it is not taken for the published benchmark's.
    name = dataset.benchmark.name if dataset.is_published else release["name"]
    description = f"{name}, scored with `behaviorbench score`. Each result's notes name its metric."
    text = yaml_text({"name": name, "description": description, "evaluation_framework": framework, "tasks": tasks})
    return f"# {texts.MARK}. Remove this line to keep your own edits.\n{text}"
