"""What decides a build's rows (`Options`), and what decides only how it runs (`Resources`)."""

import os
import re
from dataclasses import dataclass

from behaviorkit.base.errors import InputError, unknown_name

TASKS = ("belief", "trade")
DEFAULT_MEMORY = "4GiB"

_GIB = 1 << 30
_BASE_MEMORY = _GIB // 4
"""The interpreter and its libraries."""
_TASK_MEMORY = 5 * _GIB // 4
"""The most that one task was seen to hold, with room to spare."""


@dataclass(frozen=True)
class Options:
    wallets: int | None
    seed: int
    min_beliefs: int
    min_trades: int
    history: str
    split_by: str
    tables_only: bool
    jsonl: tuple[str, ...]
    profile_model: str | None
    min_stake: float

    def __post_init__(self) -> None:
        choices = [
            ("history rule", self.history, ("rolling", "settled")),
            ("split mode", self.split_by, ("wallet", "time")),
        ]
        for kind, value, valid in [*choices, *(("task", task, TASKS) for task in self.jsonl)]:
            if value not in valid:
                raise unknown_name(kind, value, valid)
        for name in ("wallets", "min_beliefs", "min_trades"):
            if (count := getattr(self, name)) is not None and count < 1:
                raise InputError(f"{name} is {count}. Give 1 or more.")
        if not 0 <= self.min_stake <= 1e9:
            raise InputError(f"--min-stake is {self.min_stake}. Give an amount of USDC from 0 to a billion.")

    def minimum(self, task: str) -> int:
        return self.min_beliefs if task == "belief" else self.min_trades


@dataclass(frozen=True)
class Resources:
    """A machine's caps, shared out among the tasks that run at once."""

    threads: int
    memory: int

    @classmethod
    def of(cls, threads: int | None, memory: str) -> "Resources":
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        if threads is not None and threads < 1:
            raise InputError(f"threads is {threads}. Give 1 or more.")
        size = re.fullmatch(r"(\d+(?:\.\d+)?) ?([mgt])(i?b)?", memory.strip().lower())
        if not size:
            raise InputError(f'--memory is "{memory}", which is not a size. Write it like 4GiB or 1500MB.')
        count = int(float(size[1]) * (1000 if size[3] == "b" else 1024) ** ("mgt".index(size[2]) + 2))
        if count < _BASE_MEMORY:
            raise InputError(f"--memory is {memory}, and even a small build needs 256MiB. Give at least that.")
        return cls(threads or cores, count)

    @property
    def warnings(self) -> list[str]:
        tight = self.memory < _BASE_MEMORY + _TASK_MEMORY
        return ["--memory is under 1.5GiB. A large build can use up to that, whatever the cap."] if tight else []

    @property
    def sql_memory(self) -> int:
        """DuckDB's part. The rest is for Arrow, NumPy and mapped files, which it does not count."""
        return max(self.memory * 2 // 5, _BASE_MEMORY)

    @property
    def workers(self) -> int:
        return max(1, min(self.threads, (self.memory - _BASE_MEMORY) // _TASK_MEMORY))

    def share(self, tasks: int) -> "Resources":
        """What each of so many tasks may use."""
        at_once = max(1, min(self.workers, tasks))
        return Resources(self.threads // at_once, (self.memory - _BASE_MEMORY) // at_once)
