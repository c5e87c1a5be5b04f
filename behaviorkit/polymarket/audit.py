"""What a dataset's rows are like, and how much of a score on its test splits could be hindsight."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from statistics import fmean
from typing import TypedDict

import numpy as np

from behaviorkit import __version__
from behaviorkit.base.errors import InputError, NotShownError
from behaviorkit.base.results import Origin
from behaviorkit.base.work import Progress, silent
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.samples import Samples
from behaviorkit.polymarket.history import Earlier
from behaviorkit.polymarket.inventory import RoleUse, inventory
from behaviorkit.polymarket.running_totals import Flags, Integers
from behaviorkit.polymarket.schema import BENCHMARK, HISTORY_LIMIT, RESTING, STAKE, UNBACKED
from behaviorkit.polymarket.tasks import baselines
from behaviorkit.polymarket.tasks.belief_and_trade import BELIEF, TRADE
from behaviorkit.polymarket.tasks.outcomes import outcomes_of
from behaviorkit.polymarket.tasks.rows import Support
from behaviorkit.polymarket.tasks.timeline import Timeline
from behaviorkit.run.examples import Example
from behaviorkit.run.results import Estimate
from behaviorkit.run.split import Data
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
    """A task that lacks its wallets, its answers, or rows in train or test is left out."""
    version: str
    format_version: int


def audit(dataset: Dataset, progress: Progress = silent) -> AuditResult:
    roles = {}
    tasks = {}
    for kind in (BELIEF, TRADE):
        tables = (dataset.declared(spec.name) for spec in BENCHMARK.configs if spec.task == kind.name)
        if found := next((table for table in tables if table and "test" in table.splits), None):
            progress(f"auditing {kind.name.title()}", 0, None)
            data = Data(found, "test")
            timeline = Timeline.of(kind, data)
            roles[kind.name] = inventory(timeline)
            with suppress(NotShownError):
                tasks[kind.name] = _audit_task(timeline)
    if not roles:
        raise InputError(
            f"{dataset.name} has no test split of {BENCHMARK.name}. Give a dataset with splits, as `build` makes."
        )
    return AuditResult(origin=data.origin, roles=roles, tasks=tasks, version=__version__, format_version=FORMAT_VERSION)


def _audit_task(line: Timeline) -> TaskAudit:
    line.require_splits("The audit", ["train", "test"])
    line.require("The audit", "wallet")
    test = line.in_split("test")
    labels = {split: Counter(line.values("label", line.in_split(split))) for split in line.splits}
    splits = {split: _summary(line, line.in_split(split)) for split in line.splits}
    lopsided = matching.lopsided_warning(labels["test"], f"{line.kind.name.title()}'s test rows")
    result = TaskAudit(
        rows=len(test),
        wallets=splits["test"]["wallets"],
        history=None,
        answer_in_other_prompt=None,
        all_prompts_accuracy=None,
        open_position=None,
        same_event=None,
        later_train_rows=_later_train_rows(line, test),
        small_stake=fmean(line.numbers(STAKE.name)[test] < 1) if line.has(STAKE.name) else None,
        resting=_share(line, RESTING.name, test),
        unbacked=_share(line, UNBACKED.name, test),
        same_block_support=None if line.kind is BELIEF else _same_block_support(line, test),
        splits=splits,
        labels={split: _balance(counts) for split, counts in labels.items()},
        baselines=None,
        warnings=[lopsided] if lopsided else [],
    )
    try:
        _add_hindsight(result, line, test)
    except NotShownError as error:
        result["warnings"].append(str(error))
    return result


def _add_hindsight(result: TaskAudit, line: Timeline, test: Integers) -> None:
    """The figures that need the histories."""
    line.require_history("A history")
    assert line.blocks
    histories = {row: line.earlier.of(row, HISTORY_LIMIT) for row in test}
    is_revealed = np.isin(test, np.concatenate(list(histories.values())))
    result["answer_in_other_prompt"] = fmean(is_revealed)
    is_right = _marker(line, line.earlier, test)
    result["all_prompts_accuracy"] = fmean(is_revealed | is_right(baselines.last))
    if line.has("event"):
        events = line.ranks("event")
        result["same_event"] = fmean(events[row] in events[listed] for row, listed in histories.items())
    if line.kind is BELIEF:
        first, last = line.blocks
        result["history"] = "settled" if line.is_settled else "rolling"
        result["open_position"] = fmean(any(last[listed] >= first[row]) for row, listed in histories.items())
        result["baselines"] = _settling(line, test)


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
    near = np.flatnonzero(np.isin(support.times, line.numbers("clock")[test]))
    theirs = set(_blocks_and_amounts(support, near))
    return fmean(pair in theirs for pair in _blocks_and_amounts(line, test))


def _blocks_and_amounts(trades: Samples, rows: Integers) -> Iterator[tuple[float, float]]:
    return zip(trades.values("clock", rows), trades.values("number", rows), strict=True)


def _share(line: Timeline, flag: str, rows: Integers) -> float | None:
    """The share of these rows that have a flag, among those of which it is known."""
    known = [value for value in line.values(flag, rows) if value is not None]
    return fmean(known) if known else None


def _later_train_rows(line: Timeline, test: Integers) -> float | None:
    if not (line.blocks and line.has("market")):
        return None
    market = line.ranks("market")
    first = line.blocks[0]
    train = line.in_split("train")
    latest = np.full(market.max() + 1, -1)
    np.maximum.at(latest, market[train], first[train])
    return fmean(latest[market[test]] > first[test])


def _balance(labels: Counter[str]) -> dict[str, float]:
    counts = dict(labels.most_common(_LABELS))
    if rest := labels.total() - sum(counts.values()):
        counts["(other)"] = rest
    return {label: count / labels.total() for label, count in counts.items()}


def _marker(line: Timeline, earlier: Earlier, rows: Integers) -> Callable[[baselines.Rule], Flags]:
    """A function that says whether a baseline gives each row's label, when `earlier` decides the histories."""
    prior = baselines.Prior(line)
    label = line.kind.form.label
    histories = line.histories([earlier.of(row, HISTORY_LIMIT) for row in rows])
    offers = outcomes_of(line, rows) if label.open else [None] * len(rows)
    examples = [
        Example("", [], outcomes=offer, history=history) for offer, history in zip(offers, histories, strict=True)
    ]
    return lambda rule: line.texts("label").at(rows) == [rule(prior, example)[label.name] for example in examples]


def _settling(line: Timeline, test: Integers) -> dict[str, Settling]:
    assert line.blocks
    kinds = Earlier.in_order(line.wallet), Earlier.ended(line.wallet, *line.blocks)
    markers = [_marker(line, earlier, test) for earlier in kinds]
    truth = {"label": np.ones(len(test), bool), "cluster": line.texts("wallet").at(test)}
    results = {}
    for rule in (baselines.majority, baselines.last, baselines.frequency):
        sides = [{"label": is_right(rule)} for is_right in markers]
        measured = metrics.measure([metrics.accuracy("accuracy", "label")], truth, sides)
        rolling, settled = (draws["accuracy"] for draws in measured)
        change = (settled - rolling).estimate()
        results[rule.__name__] = Settling(rolling=rolling.value, settled=settled.value, change=change)
    return results
