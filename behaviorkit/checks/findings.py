"""What a check is, and what it reports."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from behaviorkit.repo.spec import Config

Severity = Literal["error", "warning"]
PLACES = 5
"""How many places a finding lists. It counts the rest."""


@dataclass(frozen=True)
class Finding:
    """One fault. A check gives the first three fields; those that it leaves empty are filled in from its `Check`."""

    file: str
    message: str
    place: str = ""
    count: int = 1
    severity: Severity | None = None
    code: str = ""
    mend: str = ""


@dataclass(frozen=True)
class Skipped:
    """A check that could not look at a file. It has neither passed nor failed there."""

    file: str
    reason: str
    code: str = ""


class CannotCheck(Exception):
    """Raised with a file and a reason, to list the running check as skipped there."""


@dataclass(frozen=True)
class Check:
    """A function that yields findings, under a stable code. Make one with a decorator below."""

    code: str
    mend: str
    severity: Severity
    scope: Literal["tree", "config", "rows"]
    run: Callable[..., Iterable[Finding | Skipped]]
    applies: Callable[[Config], object]


def _decorator(scope: Literal["tree", "config", "rows"]) -> Callable[..., Callable[[Callable[..., Any]], Check]]:
    def declare(
        code: str, mend: str, severity: Severity = "error", applies: Callable[[Config], object] = lambda config: True
    ) -> Callable[[Callable[..., Any]], Check]:
        return lambda run: Check(code, mend, severity, scope, run, applies)

    return declare


tree_check = _decorator("tree")
"""The function is called once, with the `Subject`."""
config_check = _decorator("config")
"""The function is called with the `Subject` and a `Found`, for each config that `applies` picks."""
row_check = _decorator("rows")
"""The function is called with each batch of `Rows` of each config that `applies` picks, on several threads."""


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...]
    skipped: tuple[Skipped, ...]
    files: int
    rows: int

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "warning"]

    def as_json(self) -> dict[str, Any]:
        counts = {"errors": len(self.errors), "warnings": len(self.warnings)}
        return {"format_version": 1, "ok": not self.errors, **counts, **asdict(self)}


def summarise(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Fold findings that differ only in place into one, with their count and the first places. Errors come first."""
    groups: dict[Finding, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(replace(finding, place="", count=0), []).append(finding)
    folded = []
    for kind, group in groups.items():
        places = list(dict.fromkeys(one.place for one in group if one.place))[:PLACES]
        folded.append(replace(kind, place="; ".join(places), count=sum(one.count for one in group)))
    return tuple(sorted(folded, key=lambda one: (one.severity != "error", one.code, one.file)))


def merge(skipped: Iterable[Skipped]) -> tuple[Skipped, ...]:
    """Each one once, with all the columns that a check lacks in a file in one reason."""
    lead = "it has no column "
    groups: dict[tuple[str, str, str], dict[str, None]] = {}
    for one in skipped:
        reason = lead if one.reason.startswith(lead) else one.reason
        groups.setdefault((one.code, one.file, reason), {})[one.reason.removeprefix(reason)] = None
    return tuple(
        Skipped(file, reason + ", ".join(names), code) for (code, file, reason), names in sorted(groups.items())
    )
