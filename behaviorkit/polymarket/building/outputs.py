"""What the stages of a build return. These are saved as JSON, so that a stopped build can resume."""

from typing import TypedDict


class ShardPlan(TypedDict):
    wallets_file: str
    markets_file: str
    shards: list[tuple[int, int]]
    """The first wallet of each, and the one after its last."""


class FillCounts(TypedDict):
    fills: int
    splits_and_merges: int
    equal_rows: int
    first_block: int | None
    last_block: int | None


class LabelledShard(FillCounts):
    files: dict[str, str]
    """By task, as are `rows` and `unnamed`."""
    usable_file: str
    """Each wallet's number of rows that can be samples."""
    rows: dict[str, int]
    unnamed: dict[str, int]
    """Rows in markets with an unknown outcome."""
    small_stakes: int
    wallets: int
    dropped: dict[str, int]
    no_stance: int
    sells: int
    unbacked: int


class TaskDraw(TypedDict):
    wallets: list[int]
    cuts: list[int] | None
    samples: list[int]
    """By shard."""


class Draw(TypedDict):
    tasks: dict[str, TaskDraw]
    warnings: list[str]


class WrittenFile(TypedDict):
    config: str
    split: str
    rows: int
    paths: dict[str, str]
    """By ending."""
