"""What a check is, what it finds, and the report of all findings with the owners' waivers applied."""

import glob
import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

from behaviorkit.base.results import CheckResult
from behaviorkit.base.secrets import redact
from behaviorkit.base.wording import grouped
from behaviorkit.dataset import layout, settings
from behaviorkit.dataset.dataset import Dataset, File
from behaviorkit.dataset.declarations import ConfigSpec
from behaviorkit.dataset.roles import Role, is_breach_an_error
from behaviorkit.dataset.settings import Waiver

Severity = Literal["error", "warning", "own rule"]
"""A rule of this project's own is an error for the rows that it made, and a warning for anyone else's."""
PLACES = 5
"""How many places a finding lists. It counts the rest."""
DESCRIBE = "If the data files are as they should be, run `behaviorbench describe`. If not, restore them."
_NO_REASON = "WHY THIS IS ACCEPTABLE"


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
    """Lines for metadata/dataset.yaml that would map or waive it, or both if there are two ways to settle it."""
    waivable: bool = True


@dataclass
class Skipped(Exception):
    """A check lacks a file or a column, and has neither passed nor failed there. It may yield this, or raise it."""

    file: str
    reason: str
    column: str = ""
    """The column that is not there."""
    code: str = ""

    @classmethod
    def without(cls, file: File, role: str) -> "Skipped":
        return cls(file.path, "it has no column", file.config.spec.table.name_of(role))


Outcome = Finding | Skipped


@dataclass(frozen=True)
class Check:
    """A function that yields findings, under a stable code. Make one with a decorator below."""

    run: Callable[[Any], Iterable[Outcome]]
    scope: Literal["dataset", "config", "file", "rows"]
    code: str
    mend: str
    severity: Severity = "error"
    applies: Callable[[ConfigSpec], object] = lambda spec: True
    """Picks the configs that it is for."""
    needs: str = ""
    """A file without which it is skipped."""
    roles: tuple[str, ...] = ()
    """Those that a check of rows needs. It is skipped without them, and how they were found sets its severity."""
    is_stated: bool = False
    """The benchmark's card states the rule."""
    waivable: bool = True
    of_metadata: bool = False
    """A release runs such a check on the staged copy, whose metadata it has written, and any other on the source."""


def _decorator(scope: Any) -> Callable[..., Callable[[Callable[..., Any]], Check]]:
    return lambda *fields, **more: lambda run: Check(run, scope, *fields, **more)


dataset_check = _decorator("dataset")
"""The function is called once, with the `Dataset`."""
config_check = _decorator("config")
"""The function is called with each `Config` whose files can all be read."""
file_check = _decorator("file")
"""The function is called with each `File` of a config that can be read."""
row_check = _decorator("rows")
"""The function is called with each batch of `Rows`, on several threads."""


def severity_of(roles: Collection[Role], is_stated: bool) -> Severity:
    """How grave it is to break a rule about these columns. `is_stated` if the benchmark's card states the rule."""
    return "error" if is_breach_an_error(roles, is_stated) else "warning"


def report(dataset: Dataset, outcomes: Iterable[Outcome]) -> CheckResult:
    outcomes, waivers = list(outcomes), dataset.settings.waive
    standing, waived = [], {}
    for finding in _folded(one for one in outcomes if isinstance(one, Finding)):
        if not finding.waivable:
            standing.append(finding)
        elif waiver := next((one for one in waivers if is_waived_by(one, finding.code, finding.file)), None):
            waived[replace(finding, paste="")] = waiver
        else:
            standing.append(replace(finding, paste=finding.paste or waiver_lines(finding.code, finding.file)))
    standing += [
        _unused(one, standing)
        for one in waivers
        if not any(is_waived_by(one, finding.code, finding.file) for finding in waived)
    ]
    if any(waiver.reason == _NO_REASON for waiver in waivers):
        mend = "Write the reason: it is published with the release."
        standing.append(_about_waiver("waiver-reason", "a waiver's reason is still the placeholder", mend))
    skips = [one for one in outcomes if isinstance(one, Skipped)]
    skipped = grouped(dict.fromkeys(((one.code, one.file, one.reason), one.column) for one in skips))
    errors = sum(finding.severity == "error" for finding in standing)
    return {
        "format_version": 1,
        "ok": not errors,
        "errors": errors,
        "warnings": len(standing) - errors,
        "findings": [_as_json(finding) for finding in _folded(standing)],
        "waived": [_as_json(finding) | {"reason": redact(waiver.reason)} for finding, waiver in waived.items()],
        "skipped": [
            {"file": redact(file), "reason": redact(f"{reason} {', '.join(columns)}".strip()), "code": code}
            for (code, file, reason), columns in sorted(skipped.items())
        ],
        "files": len(dataset.files),
        "rows": sum(file.rows for file in dataset.files_and_parts.values()),
    }


def waiver_lines(code: str, file: str = "") -> str:
    path = f" path: {json.dumps(glob.escape(file), ensure_ascii=False)}," if file else ""
    return f'waive:\n  - {{code: {code},{path} reason: "{_NO_REASON}"}}'


def _folded(findings: Iterable[Finding]) -> list[Finding]:
    """Fold findings that differ only in place into one, with their count and the first places. Errors come first."""
    folded = []
    for kind, group in grouped((replace(one, place="", count=0), one) for one in findings).items():
        places = list(dict.fromkeys(finding.place for finding in group if finding.place))[:PLACES]
        folded.append(replace(kind, place="; ".join(places), count=sum(finding.count for finding in group)))
    return sorted(folded, key=lambda finding: (finding.severity != "error", finding.code, finding.file))


def is_waived_by(waiver: Waiver, code: str, file: str) -> bool:
    """A waiver of a table's file also holds for the file's copies in other formats."""
    if waiver.code != code or not waiver.path:
        return waiver.code == code
    is_copy = layout.is_table(file) and fnmatchcase(layout.copy_key(file), layout.copy_key(waiver.path))
    return is_copy or fnmatchcase(file, waiver.path) or settings.covers([waiver.path], file)


def _unused(waiver: Waiver, standing: list[Finding]) -> Finding:
    has_match = any(is_waived_by(waiver, one.code, one.file) for one in standing)
    what = "is of a finding that cannot be waived" if has_match else "matches nothing"
    message = f"the waiver of {waiver.code}{waiver.path and ' in '}{waiver.path} {what}"
    return _about_waiver("waiver-unused", message, "Correct its code and path, or remove it.")


def _about_waiver(code: str, message: str, mend: str) -> Finding:
    return Finding(settings.PATH, message, severity="warning", code=code, mend=mend, waivable=False)


def _as_json(finding: Finding) -> Any:
    return {key: redact(value) if isinstance(value, str) else value for key, value in asdict(finding).items()}
