"""What `describe`, `check` and `release` return, which is also what their commands print with `--json`."""

from typing import Literal, TypedDict

from behaviorkit.base.differences import DiffResult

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
