"""How much of a score on a tree's test splits could be hindsight. A share that the data cannot give is None."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from behaviorkit import __version__
from behaviorkit.base.errors import InputError
from behaviorkit.base.progress import Progress, silent
from behaviorkit.evaluate import bootstrap
from behaviorkit.evaluate.data import Columns, Data, objects, take
from behaviorkit.evaluate.task import Task
from behaviorkit.polymarket.spec import BENCHMARK
from behaviorkit.polymarket.tasks import TASKS, baselines
from behaviorkit.polymarket.tasks.shown import Line
from behaviorkit.polymarket.tasks.timeline import Timeline
from behaviorkit.repo.inventory import Inventory
from behaviorkit.repo.tree import Tree

FORMAT_VERSION = 1
_LABELS = 5
_RULES: dict[str, Callable[..., Line]] = {
    "majority": lambda lines, offered, otherwise: otherwise,
    "last": baselines.last,
    "frequency": baselines.commonest,
}


def audit(tree: Tree, progress: Progress = silent) -> dict[str, Any]:
    configs = Inventory(tree, BENCHMARK).declared.values()
    tasks = {}
    for name, task in TASKS.items():
        if found := next((one for one in configs if one.config.task == name and "test" in one.splits), None):
            progress(f"auditing {task.name}", 0, None)
            tasks[name] = _audit_task(task, Data(tree, BENCHMARK, found, "test", task.id_column))
    if not tasks:
        raise InputError(
            f"{tree.name} has no test split of {BENCHMARK.name}. Give a tree with splits, as `build` makes."
        )
    return {"origin": tree.origin, "tasks": tasks, "version": __version__, "format_version": FORMAT_VERSION}


def _audit_task(task: Task, data: Data) -> dict[str, Any]:
    line = Timeline(data)
    truth = take(task.truth(line.data), line.order)
    test = np.flatnonzero(line.split == "test")
    histories = [(row, line.shown(row, line.settled)) for row in test.tolist()]
    stances = line.has_clock and not line.is_trade
    event = line.event
    return {
        "rows": len(test),
        "wallets": len(set(line.wallet[test])),
        "history": None if line.is_trade else "settled" if line.settled else "rolling",
        "open_position": _share([(line.last[shown] >= line.first[row]).any() for row, shown in histories])
        if stances
        else None,
        "same_event": None if event is None else _share([event[row] in event[shown] for row, shown in histories]),
        "later_train_rows": _later_train_rows(line, test),
        "labels": {split: _balance(truth[task.form.label.name][line.split == split]) for split in line.data.splits},
        "baselines": _settling(task, line, truth, test) if stances else None,
    }


def _share(flags: Any) -> float:
    return float(np.mean(flags))


def _later_train_rows(line: Timeline, test: np.ndarray) -> float | None:
    if line.market is None or not line.has_clock:
        return None
    train = line.split == "train"
    latest = np.full(line.market.max() + 1, np.iinfo(np.int64).min)
    np.maximum.at(latest, line.market[train], line.first[train])
    return _share(latest[line.market[test]] > line.first[test])


def _balance(labels: np.ndarray) -> dict[str, float]:
    counts = dict(Counter(labels).most_common(_LABELS))
    if rest := len(labels) - sum(counts.values()):
        counts["(other)"] = rest
    return {label: count / len(labels) for label, count in counts.items()}


def _settling(task: Task, line: Timeline, truth: Columns, test: np.ndarray) -> dict[str, Any]:
    """Each rule's accuracy under either history, and the paired change."""
    label = task.form.label.name
    prior = baselines.Prior(task, line.data)
    lines = objects([Line(one, 0) for one in truth[label]])
    tested = take(truth, test)
    offers = tested.get("offered", [None] * len(test))
    clusters, accuracy = bootstrap.Clusters(tested["cluster"]), task.metrics(["test"])[0]
    fallbacks = [prior.guess(offered) for offered in offers]

    def answers(rule: Callable[..., Line], settled: bool) -> Columns:
        histories = (list(lines[line.shown(row, settled)]) for row in test)
        return {label: objects([guess.label for guess in map(rule, histories, offers, fallbacks)])}

    results = {}
    for name, rule in _RULES.items():
        rolling, settled = answers(rule, False), answers(rule, True)
        change = bootstrap.difference(*(accuracy.statistic(tested, said, clusters) for said in (settled, rolling)))
        results[name] = {
            "rolling": accuracy.value(tested, rolling),
            "settled": accuracy.value(tested, settled),
            "change": bootstrap.estimate([change], clusters)[0],
        }
    return results
