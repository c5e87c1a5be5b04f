"""What a check is, and what it reports."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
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
    paste: str = ""
    """Lines for metadata/dataset.yaml that would map or waive it."""
    waivable: bool = True


@dataclass(frozen=True)
class Skipped:
    """A check that could not look at a file. It has neither passed nor failed there."""

    file: str
    reason: str
    columns: tuple[str, ...] = ()
    """The columns that the reason is about, to be listed after it."""
    code: str = ""


class CannotCheck(Exception):
    """Lists the running check as skipped for a file."""

    def __init__(self, file: str, reason: str, columns: tuple[str, ...] = ()) -> None:
        super().__init__(file, reason)
        self.skipped = Skipped(file, reason, columns)


Scope = Literal["tree", "config", "rows"]


@dataclass(frozen=True)
class Check:
    """A function that yields findings, under a stable code. Make one with a decorator below."""

    code: str
    mend: str
    severity: Severity
    scope: Scope
    run: Callable[..., Iterable[Finding | Skipped]]
    applies: Callable[[Config], object]
    waivable: bool
    of_metadata: bool = False
    """A release runs such a check on the staged copy, whose metadata it has written, and any other on the source."""


def _decorator(scope: Scope) -> Callable[..., Callable[[Callable[..., Any]], Check]]:
    def declare(
        code: str,
        mend: str,
        severity: Severity = "error",
        applies: Callable[[Config], object] = lambda config: True,
        waivable: bool = True,
    ) -> Callable[[Callable[..., Any]], Check]:
        return lambda run: Check(code, mend, severity, scope, run, applies, waivable)

    return declare


tree_check = _decorator("tree")
"""The function is called once, with the `CheckContext`."""
config_check = _decorator("config")
"""The function is called with the `CheckContext` and a `Found`, for each config that `applies` picks."""
row_check = _decorator("rows")
"""The function is called with each batch of `Rows` of each config that `applies` picks, on several threads."""


def of_metadata(*checks: Check) -> tuple[Check, ...]:
    return tuple(replace(check, of_metadata=True) for check in checks)


def summarise(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Fold findings that differ only in place into one, with their count and the first places. Errors come first."""
    groups: dict[Finding, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(replace(finding, place="", count=0), []).append(finding)
    folded = []
    for kind, group in groups.items():
        places = list(dict.fromkeys(finding.place for finding in group if finding.place))[:PLACES]
        folded.append(replace(kind, place="; ".join(places), count=sum(finding.count for finding in group)))
    return tuple(sorted(folded, key=lambda finding: (finding.severity != "error", finding.code, finding.file)))


def merge(skipped: Iterable[Skipped]) -> tuple[Skipped, ...]:
    """Each one once, with all the columns that a check lacks in a file in one reason."""
    groups: dict[tuple[str, str, str], dict[str, None]] = {}
    for skip in skipped:
        groups.setdefault((skip.code, skip.file, skip.reason), {}).update(dict.fromkeys(skip.columns))
    return tuple(
        Skipped(file, f"{reason} {', '.join(columns)}".strip(), code=code)
        for (code, file, reason), columns in sorted(groups.items())
    )
