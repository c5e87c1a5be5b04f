"""What `build` and `simulate` return, and save as metadata/build.json and simulation.json."""

from typing import Any, NotRequired, TypedDict

from behaviorkit.base.results import Origin


class RecordedFile(TypedDict):
    name: str
    role: str
    """fills or markets."""
    layout: str
    bytes: int
    sha256: str


class BuildCounts(TypedDict):
    rows_read: int
    """This equals `fills` + `splits_and_merges` + all that was dropped."""
    fills: int
    splits_and_merges: int
    equal_rows_kept: int
    trades: int
    sells: int
    unbacked_sells: int
    stances: int
    wallets: int
    markets: int
    events: int
    first_block: int | None
    last_block: int | None


class BuildRecord(TypedDict):
    format_version: int
    generator: str
    origin: Origin
    """simulated if any input came from the simulator, else rebuilt."""
    clock: str
    """block or seconds."""
    options: dict[str, Any]
    inputs: list[RecordedFile]
    counts: BuildCounts
    dropped: dict[str, int]
    """Rows of the input, by reason."""
    left_out: dict[str, int]
    """Positions that gave no stance, and rows that gave no sample, by reason."""
    experiment_wallets: dict[str, int]
    cuts: dict[str, list[int]]
    """For a split by time, each task's last block of train and of validation."""
    profiles: NotRequired[dict[str, int]]
    """How many profiles a model wrote, and how many were computed in their place."""
    rows: dict[str, dict[str, int]]
    """By config and split."""
    warnings: list[str]
    files: list[str]
    bad_rows_file: NotRequired[str]


class SimulationRecord(TypedDict):
    format_version: int
    generator: str
    origin: Origin
    options: dict[str, float]
    counts: dict[str, int]
    """Its markets and events include those that nobody traded."""
    files: list[str]
