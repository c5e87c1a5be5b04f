"""What a check is, what it finds, and the report of all findings with the owners' waivers applied."""

import glob
import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Literal

from behaviorkit.base.results import CheckResult
from behaviorkit.base.secrets import redact
from behaviorkit.base.wording import grouped
from behaviorkit.dataset import layout, settings
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import ConfigSpec
from behaviorkit.dataset.file import File
from behaviorkit.dataset.roles import Role, is_breach_an_error
from behaviorkit.dataset.settings import Waiver

Severity = Literal["error", "warning", "own rule"]
"""A rule of this project's own is an error for the rows that it made, and a warning for anyone else's."""
PLACES = 5
"""How many places a finding lists. It counts the rest."""
DESCRIBE = "If the data files are as they should be, run `behaviorbench describe`. If not, restore them."
RESTORE = "Restore the file, or remove it and run `behaviorbench describe`."
ABSENT = "the file is not there"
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
    reason: str = "the file cannot be read"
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


metadata_check = partial(dataset_check, of_metadata=True)


def severity_if_unlisted(dataset: Dataset, path: str) -> Severity:
    """How grave it is that a file is in the tree and not in its metadata, or the other way round.

    It is an error for the files that a benchmark is made of, and for those of any other dataset. It is a warning
    for a benchmark's side tables and CSV or JSON copies, and for a file that is there and does not ship.
    """
    if (file := dataset.files_and_parts.get(path)) is None:
        return "warning" if dataset.tree.has(path) else "error"
    is_core = file.is_table and file.config.is_declared and layout.is_benchmark_format(path)
    return "error" if is_core or not dataset.benchmark.is_known else "warning"


def severity_of(roles: Collection[Role], is_stated: bool) -> Severity:
    """How grave it is to break a rule about these columns. `is_stated` if the benchmark's card states the rule."""
    return "error" if is_breach_an_error(roles, is_stated) else "warning"


def report(dataset: Dataset, outcomes: Sequence[Outcome]) -> CheckResult:
    waivers = dataset.settings.waive
    standing, waived, used = [], [], set()
    for finding in _folded(outcome for outcome in outcomes if isinstance(outcome, Finding)):
        matching = [waiver for waiver in waivers if is_waived_by(waiver, finding.code, finding.file)]
        if not finding.waivable:
            standing.append(finding)
        elif matching:
            waived.append(_as_json(replace(finding, paste="")) | {"reason": redact(matching[0].reason)})
            used.update(matching)
        else:
            standing.append(replace(finding, paste=finding.paste or waiver_lines(finding.code, finding.file)))
    for waiver in waivers:
        if waiver not in used:
            about = f"the waiver of {waiver.code}{waiver.path and ' in '}{waiver.path}"
            message = f"{about} matches nothing that can be waived"
            standing.append(_about_waiver("waiver-unused", message, "Correct its code and path, or remove it."))
        if waiver.reason == _NO_REASON:
            mend = "Write the reason: it is published with the release."
            standing.append(_about_waiver("waiver-reason", "a waiver's reason is still the placeholder", mend))
    skips = [outcome for outcome in outcomes if isinstance(outcome, Skipped)]
    skipped = grouped(dict.fromkeys(((skip.code, skip.file, skip.reason), skip.column) for skip in skips))
    findings = list(map(_as_json, _folded(standing)))
    errors = sum(finding["severity"] == "error" for finding in findings)
    return {
        "format_version": 1,
        "ok": not errors,
        "errors": errors,
        "warnings": len(findings) - errors,
        "findings": findings,
        "waived": waived,
        "skipped": [
            {"file": redact(file), "reason": redact(f"{reason} {', '.join(columns)}".strip()), "code": code}
            for (code, file, reason), columns in sorted(skipped.items())
        ],
        "files": len(dataset.files),
        "rows": sum(file.rows for file in dataset.files_and_parts.values()),
    }


def as_glob(path: str) -> str:
    """A path as it must be written in dataset.yaml."""
    return json.dumps(glob.escape(path), ensure_ascii=False)


def waiver_lines(code: str, file: str = "") -> str:
    path = f" path: {as_glob(file)}," if file else ""
    return f'waive:\n  - {{code: {code},{path} reason: "{_NO_REASON}"}}'


def _folded(findings: Iterable[Finding]) -> list[Finding]:
    """Fold findings that differ only in place into one, with their count and the first places. Errors come first."""
    folded = []
    for kind, group in grouped((replace(finding, place="", count=0), finding) for finding in findings).items():
        places = list(dict.fromkeys(finding.place for finding in group if finding.place))[:PLACES]
        folded.append(replace(kind, place="; ".join(places), count=sum(finding.count for finding in group)))
    return sorted(folded, key=lambda finding: (finding.severity != "error", finding.code, finding.file))


def is_waived_by(waiver: Waiver, code: str, file: str) -> bool:
    """A waiver of a table's file also holds for the file's copies in other formats."""
    if waiver.code != code or not waiver.path:
        return waiver.code == code
    is_copy = layout.is_table(file) and fnmatchcase(layout.copy_key(file), layout.copy_key(waiver.path))
    return is_copy or fnmatchcase(file, waiver.path) or settings.covers([waiver.path], file)


def _about_waiver(code: str, message: str, mend: str) -> Finding:
    return Finding(settings.PATH, message, severity="warning", code=code, mend=mend, waivable=False)


def _as_json(finding: Finding) -> Any:
    return {key: redact(value) if isinstance(value, str) else value for key, value in asdict(finding).items()}
