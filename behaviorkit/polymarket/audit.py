"""What a dataset's rows are like, and how much of a score on its test splits could be hindsight."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import TypedDict

import numpy as np

from behaviorkit import __version__
from behaviorkit.base.errors import InputError, NotShownError
from behaviorkit.base.results import Origin
from behaviorkit.base.work import Progress, silent
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.polymarket.history import Earlier
from behaviorkit.polymarket.inventory import RoleUse, inventory
from behaviorkit.polymarket.running_totals import Flags, Integers
from behaviorkit.polymarket.schema import BENCHMARK, HISTORY_LIMIT, RESTING, STAKE, UNBACKED
from behaviorkit.polymarket.tasks import TASKS, baselines
from behaviorkit.polymarket.tasks.belief_and_trade import BELIEF
from behaviorkit.polymarket.tasks.outcomes import Outcomes
from behaviorkit.polymarket.tasks.rows import Support
from behaviorkit.polymarket.tasks.timeline import Timeline
from behaviorkit.run.examples import Example
from behaviorkit.run.results import Estimate
from behaviorkit.run.split import Data
from behaviorkit.run.task import Task
from behaviorkit.score import matching, metrics

FORMAT_VERSION = 1
_LABELS = 5


class Settling(TypedDict):
    """A baseline's accuracy under each kind of history, and the paired change."""

    rolling: float
    settled: float
    change: Estimate


class Quartiles(TypedDict):
    lower: float
    median: float
    upper: float


class SplitSummary(TypedDict):
    """A line of a paper's table of the data. None stands for what the data cannot give."""

    rows: int
    wallets: int
    markets: int | None
    wallets_with_half_the_rows: int
    history_length: Quartiles | None
    """All of the wallet's earlier rows, of which a prompt lists only the latest."""
    amount: Quartiles | None
    """In USDC: a trade's amount, or what a stance cost."""


class TaskAudit(TypedDict):
    """Each share is of the test rows, and is None where the data cannot give it."""

    rows: int
    wallets: int
    history: str | None
    answer_in_other_prompt: float | None
    all_prompts_accuracy: float | None
    open_position: float | None
    same_event: float | None
    later_train_rows: float | None
    small_stake: float | None
    resting: float | None
    unbacked: float | None
    same_block_support: float | None
    splits: dict[str, SplitSummary]
    labels: dict[str, dict[str, float]]
    baselines: dict[str, Settling] | None
    warnings: list[str]


class AuditResult(TypedDict):
    origin: Origin
    roles: dict[str, list[RoleUse]]
    """For each task, what the data has and what it lacks."""
    tasks: dict[str, TaskAudit]
    """A task that lacks its wallets, its answers or its train split is left out."""
    version: str
    format_version: int


def audit(dataset: Dataset, progress: Progress = silent) -> AuditResult:
    roles, tasks = {}, {}
    for name, task in TASKS.items():
        tables = (dataset.declared(spec.name) for spec in BENCHMARK.configs if spec.task == name)
        if found := next((table for table in tables if table and "test" in table.splits), None):
            progress(f"auditing {task.name}", 0, None)
            data = Data(found, "test")
            timeline = Timeline.of(task.kind, data)
            roles[name] = inventory(timeline)
            with suppress(NotShownError):
                tasks[name] = _audit_task(task, timeline)
    if not roles:
        raise InputError(
            f"{dataset.name} has no test split of {BENCHMARK.name}. Give a dataset with splits, as `build` makes."
        )
    return AuditResult(origin=data.origin, roles=roles, tasks=tasks, version=__version__, format_version=FORMAT_VERSION)


def _audit_task(task: Task, line: Timeline) -> TaskAudit:
    line.require_splits("The audit")
    line.require("The audit", "wallet")
    test = line.in_split("test")
    labels = {split: Counter(line.texts("label").at(line.in_split(split))) for split in line.splits}
    result = TaskAudit(
        rows=len(test),
        wallets=len(np.unique(line.wallet[test])),
        history=None,
        answer_in_other_prompt=None,
        all_prompts_accuracy=None,
        open_position=None,
        same_event=None,
        later_train_rows=_later_train_rows(line, test),
        small_stake=float((line.numbers(STAKE.name)[test] < 1).mean()) if line.has(STAKE.name) else None,
        resting=_share(line, RESTING.name, test),
        unbacked=_share(line, UNBACKED.name, test),
        same_block_support=None if line.kind is BELIEF else _same_block_support(line, test),
        splits={split: _summary(line, line.in_split(split)) for split in line.splits},
        labels={split: _balance(counts) for split, counts in labels.items()},
        baselines=None,
        warnings=list(filter(None, [matching.lopsided_warning(labels["test"], f"{task.name}'s test rows")])),
    )
    try:
        _add_hindsight(result, task, line, test)
    except NotShownError as error:
        result["warnings"].append(str(error))
    return result


def _add_hindsight(result: TaskAudit, task: Task, line: Timeline, test: Integers) -> None:
    """The figures that need the histories."""
    line.require_history("A history")
    assert line.blocks
    listed, counts = line.earlier.latest(test)
    owners = np.repeat(np.arange(len(test)), counts)

    def share_listing(flags: Flags) -> float:
        """The share of test rows whose history holds a row with this flag."""
        return len(np.unique(owners[flags])) / len(test)

    is_revealed = np.isin(test, listed)
    [is_right] = _are_right(task, line, line.earlier, test, ["last"])
    result["answer_in_other_prompt"] = float(is_revealed.mean())
    result["all_prompts_accuracy"] = float((is_revealed | is_right).mean())
    if line.has("event"):
        events = line.ranks("event")
        result["same_event"] = share_listing(events[listed] == events[test][owners])
    if line.kind is BELIEF:
        result["history"] = "settled" if line.is_settled else "rolling"
        result["open_position"] = share_listing(line.blocks[1][listed] >= line.blocks[0][test][owners])
        result["baselines"] = _settling(task, line, test)


def _summary(line: Timeline, rows: Integers) -> SplitSummary:
    busiest_first = np.sort(np.unique_counts(line.wallet[rows]).counts)[::-1]
    amount = STAKE.name if line.kind is BELIEF else "number"
    return SplitSummary(
        rows=len(rows),
        wallets=len(busiest_first),
        markets=len(np.unique(line.ranks("market")[rows])) if line.has("market") else None,
        wallets_with_half_the_rows=int(np.searchsorted(busiest_first.cumsum(), len(rows) / 2)) + bool(len(rows)),
        history_length=_quartiles(line.earlier.count[rows]) if line.blocks else None,
        amount=_quartiles(line.numbers(amount)[rows]) if line.has(amount) else None,
    )


def _quartiles(values: np.ndarray) -> Quartiles | None:
    if np.isnan(values).all():
        return None
    lower, median, upper = np.nanquantile(values, [0.25, 0.5, 0.75]).tolist()
    return Quartiles(lower=lower, median=median, upper=upper)


def _same_block_support(line: Timeline, test: Integers) -> float | None:
    """The share of test trades with a support row of their own block and amount, which is often their other side."""
    if not line.blocks:
        return None
    try:
        support = Support.of(line.kind, line.dataset, "The audit")
    except NotShownError:
        return None
    blocks, amounts = line.numbers("clock")[test], line.numbers("number")[test]
    their_blocks, their_amounts = support.times, support.numbers("number")
    near = np.isin(their_blocks, blocks)
    theirs = set(zip(their_blocks[near].tolist(), their_amounts[near].tolist(), strict=True))
    return sum(pair in theirs for pair in zip(blocks.tolist(), amounts.tolist(), strict=True)) / len(test)


def _share(line: Timeline, flag: str, rows: Integers) -> float | None:
    """The share of these rows that have a flag, among those of which it is known."""
    if not line.has(flag) or np.isnan(line.numbers(flag)[rows]).all():
        return None
    return float(np.nanmean(line.numbers(flag)[rows]))


def _later_train_rows(line: Timeline, test: Integers) -> float | None:
    if not (line.blocks and line.has("market")):
        return None
    market, first, train = line.ranks("market"), line.blocks[0], line.in_split("train")
    latest = np.full(market.max() + 1, -1)
    np.maximum.at(latest, market[train], first[train])
    return float((latest[market[test]] > first[test]).mean())


def _balance(labels: Counter[str]) -> dict[str, float]:
    counts = dict(labels.most_common(_LABELS))
    if rest := labels.total() - sum(counts.values()):
        counts["(other)"] = rest
    return {label: count / labels.total() for label, count in counts.items()}


def _are_right(task: Task, line: Timeline, earlier: Earlier, rows: Integers, rules: Sequence[str]) -> list[Flags]:
    """For each baseline, whether it gives each row's label when `earlier` decides the histories."""
    prior, histories = baselines.Prior(line), line.histories([earlier.of(row, HISTORY_LIMIT) for row in rows])
    offers = Outcomes(line).of(rows) if task.form.label.open else [None] * len(rows)
    examples = [
        Example("", [], outcomes=offer, history=history) for offer, history in zip(offers, histories, strict=True)
    ]
    answers = ([baselines.RULES[rule](prior, example)[task.form.label.name] for example in examples] for rule in rules)
    return [line.texts("label").at(rows) == np.array(labels, object) for labels in answers]


def _settling(task: Task, line: Timeline, test: Integers) -> dict[str, Settling]:
    assert line.blocks
    rules = ("majority", "last", "frequency")
    kinds = Earlier.in_order(line.wallet), Earlier.ended(line.wallet, *line.blocks)
    truth = {"label": np.ones(len(test), bool), "cluster": np.array(line.values("wallet", test), object)}
    accuracy, results = metrics.accuracy("accuracy", "label"), {}
    for rule, *are_right in zip(rules, *(_are_right(task, line, kind, test, rules) for kind in kinds), strict=True):
        measured = metrics.measure([accuracy], truth, [{"label": is_right} for is_right in are_right])
        rolling, settled = (draws[accuracy.name] for draws in measured)
        results[rule] = Settling(rolling=rolling.value, settled=settled.value, change=(settled - rolling).estimate())
    return results
