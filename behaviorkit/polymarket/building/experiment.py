"""Which wallets are in each task's experiment, and which split each of their rows is in."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.base.errors import InputError, unknown_name
from behaviorkit.base.wording import first_few
from behaviorkit.polymarket.building import scratch, text
from behaviorkit.polymarket.building.labels import NOUNS, LabelledShard
from behaviorkit.polymarket.building.runner import Attempt
from behaviorkit.polymarket.building.scratch import Frame, Names
from behaviorkit.polymarket.history import Earlier
from behaviorkit.polymarket.schema import DIRECTIONS, SPLITS
from behaviorkit.run.split import sample
from behaviorkit.score.matching import lopsided_warning

TASKS = ("belief", "trade")
MOST_WALLETS = 2000
CUTS_PERCENT = (70, 85)


@dataclass(frozen=True)
class BuildOptions:
    """What decides a build's rows."""

    wallets: int | None
    seed: int
    min_beliefs: int
    min_trades: int
    history: str
    split_by: str
    tables_only: bool
    jsonl: list[str]
    profile_model: str | None
    min_stake: float

    def __post_init__(self) -> None:
        choices = [
            ("history rule", self.history, ("rolling", "settled")),
            ("split mode", self.split_by, ("wallet", "time")),
            *(("task", task, TASKS) for task in self.jsonl),
        ]
        for what, chosen, allowed in choices:
            if chosen not in allowed:
                raise unknown_name(what, chosen, allowed)
        for name in ("wallets", "min_beliefs", "min_trades"):
            if (count := getattr(self, name)) is not None and count < 1:
                raise InputError(f"{name} is {count}. Give 1 or more.")
        if not 0 <= self.min_stake <= 1e9:
            raise InputError(f"--min-stake is {self.min_stake}. Give an amount of USDC from 0 to a billion.")

    def minimum(self, task: str) -> int:
        return self.min_beliefs if task == "belief" else self.min_trades


@dataclass
class Experiment:
    task: str
    wallets: list[int]
    sizes: list[int]
    """The number of samples in each shard."""
    cuts: list[int] | None = None
    """With `--split-by time`, the last block of train and of validation."""

    def holds(self, rows: Frame) -> np.ndarray:
        return np.isin(rows["wallet"], self.wallets)

    def samples(self, shard_file: str) -> Frame:
        rows = scratch.read(shard_file)
        return rows.where(self.holds(rows) & rows["usable"])

    def splits(self, samples: Frame) -> dict[str, np.ndarray]:
        """The places of each split's rows among these samples."""
        if self.cuts is None:
            wallet = samples["wallet"]
            # A block's trades all go where its first one does, which moves a cut forward to the block's end.
            earlier = Earlier.by_block(wallet, samples["clock"]) if self.task == "trade" else Earlier.in_order(wallet)
            size = np.bincount(wallet)[wallet]
            cuts_passed = np.sum([earlier.count >= size * percent // 100 for percent in CUTS_PERCENT], axis=0)
        else:
            cuts_passed = np.searchsorted(self.cuts, samples["clock"])
        return {split: np.flatnonzero(cuts_passed == number) for number, split in enumerate(SPLITS)}


def draw(
    attempt: Attempt, names: Names, shards: Sequence[LabelledShard], options: BuildOptions, listed: list[str] | None
) -> tuple[list[dict[str, Any]], list[str]]:
    """Draw each task's wallets. Gives the fields of each `Experiment`, and the warnings."""
    warnings = []
    if listed is not None:
        is_listed = np.asarray(pc.is_in(names.wallets, pa.array(listed, pa.string())))
        found = set(names.wallets.filter(is_listed).to_pylist())
        if absent := [wallet for wallet in listed if wallet not in found]:
            warnings.append(f"Listed wallets that are not in the input: {first_few(absent)}.")

    experiments = []
    for task in TASKS:
        files = [shard["files"][task] for shard in shards]
        usable = np.zeros(len(names.wallets), int)
        for rows in map(scratch.read, files):
            np.add.at(usable, rows["wallet"], rows["usable"])
        enough = usable >= options.minimum(task)
        if listed is None:
            chosen = _at_random(names, task, np.flatnonzero(enough), options)
        else:
            chosen = np.flatnonzero(enough & is_listed)
            if not len(chosen):
                raise _too_few(task, options, "no wallet in --wallet-list has", "List others")
            if few := names.wallets.filter(is_listed & ~enough):
                warnings.append(
                    f"Listed wallets with under {options.minimum(task)} {NOUNS[task]}, "
                    f"left in the {task.title()} support set: {first_few(few.to_pylist())}."
                )
        experiment = Experiment(task, chosen.tolist(), sizes=[])
        clocks = [experiment.samples(file)["clock"].copy() for file in files]
        experiment.sizes = list(map(len, clocks))
        if options.split_by == "time":
            experiment.cuts = _time_cuts(np.concatenate(clocks))
        experiments.append(asdict(experiment))
        if warning := lopsided_warning(_test_labels(experiment, names, files), f"{task.title()}'s test rows"):
            warnings.append(f"{warning} Try other options, or more data.")
    return experiments, warnings


def _test_labels(experiment: Experiment, names: Names, files: Sequence[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for rows in map(experiment.samples, files):
        if experiment.task == "trade":
            labels = pa.array(DIRECTIONS).take(rows["direction"])
        else:
            labels = names.outcome("choices", rows)
        counts.update(labels.take(experiment.splits(rows)["test"]).to_pylist())
    return counts


def _at_random(names: Names, task: str, eligible: np.ndarray, options: BuildOptions) -> np.ndarray:
    count = options.wallets or min(MOST_WALLETS, len(eligible) // 2)
    if not 0 < count <= len(eligible):
        found = f"the draw needs {options.wallets or 2:,}, and only {len(eligible):,} of {len(names.wallets):,} have"
        raise _too_few(task, options, found, "Lower --wallets" if options.wallets else "Add more wallets' fills")
    ids = np.asarray(text.join(f"{task}:", names.wallets.take(eligible)))
    return eligible[sample(ids, count, options.seed)]


def _time_cuts(clocks: np.ndarray) -> list[int]:
    clocks = np.sort(clocks)
    return [int(clocks[max(len(clocks) * percent // 100 - 1, 0)]) for percent in CUTS_PERCENT]


def _too_few(task: str, options: BuildOptions, have: str, mend: str) -> InputError:
    flag = "--min-beliefs" if task == "belief" else "--min-trades"
    if task == "belief" and options.min_stake:
        flag += " or --min-stake"
    return InputError(
        f"Too few wallets for {task.title()}: {have} {options.minimum(task)} or more {NOUNS[task]} that can be "
        f"samples. {mend}, lower {flag}, or pass --tables-only, which counts what is left out."
    )
