"""The class behind each file in lm_eval_configs/. Its options come from lm-eval's `--metadata`."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from datasets import Dataset, DatasetDict
from lm_eval.api.task import ConfigurableTask

from behaviorkit import __version__
from behaviorkit.api.opening import task_for
from behaviorkit.harnesses import shared

_MAX_TOKENS = 1024


class BehaviorTask(ConfigurableTask):
    def __init__(self, config: dict[str, Any]) -> None:
        name = config["dataset_name"]
        options = config.get("metadata") or {}
        self._task = task_for(name)
        data, split, limit, seed, max_chars = map(options.get, ("data", "split", "limit", "seed", "max_chars"))
        docs = []
        truths = []
        for prompt, truth in shared.rows(name, data, split, limit, seed or 0, max_chars):
            *system, user = [message["content"] for message in prompt.messages]
            docs.append({"id": prompt.id, "system": "".join(system), "prompt": user, "truth": json.dumps(truth)})
            truths.append(truth)
        metrics = shared.metrics(self._task, shared.truth_of(self._task, truths))
        better = {metric.name: metric.higher_is_better for metric in metrics}
        super().__init__(
            config={
                "task": config["task"],
                "dataset_name": name,
                "custom_dataset": lambda **_: DatasetDict(test=Dataset.from_list(docs)),
                "test_split": "test",
                "output_type": "generate_until",
                "description": "system",
                "doc_to_text": "prompt",
                "doc_to_target": "truth",
                "num_fewshot": 0,
                # lm-eval's default stops at a blank line, which would cut off most replies.
                "generation_kwargs": {"until": [], "max_gen_toks": _MAX_TOKENS, "do_sample": False},
                "process_results": lambda doc, replies: dict.fromkeys(better, (doc["truth"], replies[0])),
                "metric_list": [
                    {"metric": metric, "aggregation": partial(self._value, metric), "higher_is_better": higher}
                    for metric, higher in better.items()
                ],
                "metadata": {"version": __version__},
            }
        )

    def _value(self, metric: str, replies: Sequence[tuple[str, str]]) -> float:
        # lm-eval's own --limit may leave no row of the split that a metric is about.
        figure = shared.figures(self._task, [shared.HarnessReply(*reply) for reply in replies]).get(metric)
        return figure["value"] if figure else float("nan")
