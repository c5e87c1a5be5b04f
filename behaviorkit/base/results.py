"""What `describe`, `check`, `diff` and `release` return, which is also what their commands print with `--json`."""

from typing import Any, Literal, TypedDict

Change = Literal["added", "removed", "changed"]


class Revision(TypedDict):
    name: str
    commit: str | None
    """None for a folder."""
    version: str | None


class RowExample(TypedDict):
    change: Change
    file: str
    row: int
    """From 1, in the new file; for a removed row, in the old one."""
    key: dict[str, Any]
    old: dict[str, Any]
    """A changed row has only the columns that changed. Long values are cut to the part that differs."""
    new: dict[str, Any]


class LabelShift(TypedDict):
    """How often each label occurs in the files that differ."""

    old: dict[str, int]
    new: dict[str, int]
    is_whole_split: bool
    """False if the split has other files too, which are the same on both sides and were not read."""


class RowCounts(TypedDict):
    added: int
    removed: int
    changed: int


class SplitDetails(TypedDict):
    columns: dict[str, int]
    """How many rows changed in each column."""
    labels: dict[str, LabelShift]
    examples: list[RowExample]


class Move(TypedDict):
    """Rows that went to another split. They also count as removed from the one and added to the other."""

    old_split: str
    new_split: str
    rows: int


class ConfigDetails(TypedDict):
    change: Change
    key: list[str]
    """The columns that rows were matched by. With none, they were matched by content."""
    added_columns: list[str]
    removed_columns: list[str]
    retyped_columns: dict[str, list[str]]
    """The old type and the new."""
    renamed_classes: list[str]
    """The columns whose classes have other names."""
    moved: list[Move]
    splits: dict[str, SplitDetails]


class DocumentChange(TypedDict):
    part: Literal["card", "licence", "rai"]
    name: str
    """A key, or a file."""
    old: str
    """What was taken out, cut to a few lines."""
    new: str


class Verdict(TypedDict):
    splits: list[str]
    """The splits that scores on the config rest on."""
    comparable: bool
    counts: bool
    """False for a known benchmark's tables that nothing is scored on."""
    doubts: list[str]
    """Why it cannot be told whether old scores hold, although the rows are the same. `comparable` is then false."""


class DiffResult(TypedDict):
    format_version: int
    old: Revision
    new: Revision
    configs: dict[str, dict[str, RowCounts]]
    """Every split of every config, on either side."""
    details: dict[str, ConfigDetails]
    """Only the configs that differ."""
    files: dict[Change, list[str]]
    documents: list[DocumentChange]
    verdicts: dict[str, Verdict]
    """For each config of the old revision."""
    comparable: bool
    """Whether old scores hold on every config that counts."""
    labels_changed: bool
    """Whether a row has another label, in any split."""
    verdict: str


Origin = Literal["simulated", "rebuilt", "published"]
"""Whether this project made the rows, from a simulator or from real input, or someone else did."""


class Finding(TypedDict):
    code: str
    severity: Literal["error", "warning"]
    file: str
    place: str
    count: int
    message: str
    mend: str
    waivable: bool
    paste: str
    """Lines for metadata/dataset.yaml that would map or waive it."""


class WaivedFinding(Finding):
    reason: str


class Skipped(TypedDict):
    code: str
    file: str
    reason: str


class CheckResult(TypedDict):
    format_version: int
    ok: bool
    errors: int
    warnings: int
    findings: list[Finding]
    waived: list[WaivedFinding]
    skipped: list[Skipped]
    files: int
    rows: int


class DatasetSummary(TypedDict):
    format_version: int
    source: str
    out: str
    benchmark: str | None
    """None for a dataset that is no known benchmark."""
    origin: Origin
    version: str
    configs: dict[str, dict[str, int]]
    """The rows of each config's splits."""
    left_out: dict[str, str]
    """The reason for each path that does not ship. A folder ends in a slash."""
    not_tables: dict[str, str]
    """The reason for each data file that ships and is in no config."""
    added: list[str]
    """The Parquet copies of text files."""
    rewritten: list[str]
    """The Parquet files that were written again without a pandas index."""
    assumed_train: list[str]
    """The configs whose split is train only because nothing names another."""
    warnings: list[str]


class DescribeResult(DatasetSummary):
    written: list[str]
    removed: list[str]


class PushPlan(TypedDict):
    repo: str
    user: str
    tag: str
    tag_exists: bool
    private: bool
    parent: str | None
    """The commit of the main branch; None if the repo is still to be created."""
    as_pull_request: bool
    added: dict[str, int]
    """Each file's size."""
    changed: dict[str, int]
    deleted: dict[str, str]
    """Each file's reason."""
    kept: list[str]
    unchanged: int
    refusals: list[str]


class PushResult(TypedDict):
    commit: str
    pull_request: str | None
    """The URL, if the release waits in one; it is then not tagged."""
    files: int
    configs: int
    record_sets: int | None
    """None where Croissant's URLs cannot work yet: in a pull request, or a private or gated repo."""


class ReleaseResult(DatasetSummary):
    ok: bool
    repo: str | None
    tag: str
    files: int
    bytes: int
    check: CheckResult
    streamed: list[str]
    """The configs that were too large to load whole. Each of their files gave its first row."""
    record_sets: int
    refusal: str | None
    """Why these rows could not be pushed to `repo`."""
    diff: DiffResult | None
    """Against `since`, or else the target of a push. None for a first release."""
    plan: PushPlan | None
    pushed: PushResult | None
