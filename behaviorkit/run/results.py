"""What `run`, `score`, `compare` and `export` return, which is also what their commands print with `--json`."""

from typing import Any, Literal, NotRequired, TypedDict

from behaviorkit.base.results import Origin


class Estimate(TypedDict):
    value: float
    low: float | None
    """The ends of the 95% interval. They are None for one cluster, and for the calibration error."""
    high: float | None


class RunResult(TypedDict):
    out: str
    config: str
    split: str
    model: str
    name: str
    rows: int
    reused: int
    """The rows whose answers the file already held."""
    asked: int
    kept: NotRequired[str]
    """Where the file's earlier answers now are, if the run started afresh."""
    prompt_tokens: int
    completion_tokens: int | None
    """In a dry run, the most that the replies can take, or None if they have no limit."""
    notes: dict[str, int]
    """The rows that each note is about."""
    statuses: NotRequired[dict[str, int]]
    errors: NotRequired[dict[str, int]]
    to_ask: NotRequired[int]
    """A dry run has this in place of `statuses` and `errors`."""


class ExportResult(TypedDict):
    files: list[str]
    config: str
    split: str
    format: str
    rows: int
    longest_tokens: int
    """An estimate for the longest row, at four characters a token."""
    notes: list[str]


class ShowResult(TypedDict):
    config: str
    id: str
    messages: list[dict[str, str]]
    answer: dict[str, Any]


class DataInfo(TypedDict):
    name: str
    revision: str | None
    origin: Origin
    fingerprint: str
    published_hashes: Literal["match", "differ", "unknown"] | None
    """Whether the files have the hashes that are known of the published ones. None for data that was built here."""


class Provenance(TypedDict):
    """What made a file's answers. None stands for what was not given."""

    model: str | None
    name: str | None
    """The method's name, if it was given one."""
    prompt: str | None
    control: str | None
    prepare: str | None
    """The user's function that prepared the examples."""
    repeat: int | None
    threshold: NotRequired[float | None]
    settings: dict[str, Any]
    data: DataInfo


class Bootstrap(TypedDict):
    by: str
    clusters: int
    resamples: int
    seed: int


class Resampled(TypedDict):
    bootstrap: Bootstrap
    version: str
    format_version: int


class Slice(TypedDict):
    rows: int
    metrics: dict[str, Estimate]


class CalibrationBin(TypedDict):
    rows: int
    probability: float
    """The mean probability of the likeliest label."""
    accuracy: float


class ScoreResult(Provenance, Resampled):
    config: str
    split: str
    rows: int
    answered: int
    metrics: dict[str, Estimate]
    per_cluster: dict[str, Estimate]
    best_constant: dict[str, float]
    failures: dict[str, int]
    missing_numbers: dict[str, int]
    calibration: list[CalibrationBin]
    slices: dict[str, dict[str, Slice]]
    confusion: dict[str, dict[str, int]]
    """The rows by true label and then by answer."""
    tokens: dict[str, int]
    notes: list[str]


class Difference(Estimate):
    first: float
    second: float
    p: float | None
    """Two-sided, and under 0.05 just where the interval leaves out 0. The least is 1e-9."""
    better: Literal["first", "second"] | None


class ComparedSlice(TypedDict):
    rows: int
    metrics: dict[str, Difference]


class ComparedRun(Provenance):
    file: str
    """For several repeats, their files with commas between."""
    repeats: int
    config: str
    answered: int
    """As a mean over the repeats. So are `wins` and `losses`."""


class CompareResult(Resampled):
    split: str
    rows: int
    metrics: dict[str, Difference]
    slices: dict[str, dict[str, ComparedSlice]]
    """The groups of `by`, if it was given."""
    wins: int
    """The rows on which the first has the right label and the second does not."""
    losses: int
    first: ComparedRun
    second: ComparedRun
    notes: list[str]


class Gap(TypedDict):
    """A cell of the main table that has no score."""

    method: str
    config: str
    control: str | None
    reason: str


class TableRow(TypedDict):
    """One metric of one cell of the main table."""

    method: str
    config: str
    control: str | None
    metric: str
    value: float
    """The mean over the repeats."""
    low: float | None
    high: float | None
    sd: float | None
    """The standard deviation of the repeats, or None for a single run."""
    gain: float | None
    """This value minus that of the metric's best baseline, or of `against`. For an error, a negative gain is good."""
    gain_low: float | None
    gain_high: float | None


class EvaluateResult(TypedDict):
    out: str
    table: list[TableRow]
    """It is empty in a dry run."""
    markdown: str
    """The main table with its caption."""
    files: list[str]
    """The names of the tables, the figure and the page that were written to `out`."""
    runs: list[RunResult]
    gaps: list[Gap]
    failed: int
    """The runs in which a method or its server failed, or that have no usable answer.

    A gap that the data cannot fill is not counted."""
