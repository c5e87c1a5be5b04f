"""Stage a tree for the Hub, and let it through only if it is sound and reads back."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from behaviorkit.base import output
from behaviorkit.base.differences import DiffResult
from behaviorkit.base.errors import InputError
from behaviorkit.base.progress import Progress, silent
from behaviorkit.base.results import CheckResult
from behaviorkit.base.wording import counted
from behaviorkit.checks import Check, Finding, Report, runner
from behaviorkit.checks.manifest import changed_since_manifest
from behaviorkit.checks.report import make_report
from behaviorkit.metadata import croissant, versions
from behaviorkit.metadata.publication import Publication
from behaviorkit.release import diff, readback, stage, succession
from behaviorkit.repo import card
from behaviorkit.repo.shipping import STAGED_RECORD
from behaviorkit.repo.survey import Survey, take_survey, with_changes
from behaviorkit.repo.tree import Tree

_MENDED_BY_STAGING = ("folder-excluded", "file-excluded", "column-index")


class GateError(InputError):
    """The release has errors, and was discarded. `report` is what `check` would return, with every finding."""

    def __init__(self, report: CheckResult, out: Path) -> None:
        first = report["findings"][0]
        super().__init__(
            f"The release did not pass its checks, and {out} was not changed. {counted(report['errors'], 'error')}"
            f"{'; the first' if report['errors'] > 1 else ''}: {first['file']}: {first['message']} [{first['code']}]. "
            f"{first['mend']}"
        )
        self.report = report


@dataclass(frozen=True)
class Staged:
    folder: Path
    copy: stage.Copy
    report: Report
    streamed: list[str]
    """The configs that were too large to load whole. Each of their files gave its first row."""
    record_sets: int
    changes: DiffResult | None
    warnings: list[str]


@dataclass(frozen=True)
class Destination:
    """Where a release is to go, under which version, and what it follows."""

    repo_url: str | None = None
    version: str | None = None
    earlier: diff.Side | None = None
    must_compare: bool = False
    """The user named `earlier`, so it is an error if it cannot be read, or has a higher version."""


def stage_checked(
    source: Tree,
    out: Path,
    publication: Publication,
    checks: Sequence[Check],
    destination: Destination,
    progress: Progress = silent,
) -> Staged:
    """Stage `source` in `out`. Nothing is sent, and on any error `out` stays as it was.

    The rows are checked in the source, so that a finding names a file that the user can mend. The metadata is checked
    in the copy, where it has just been written.
    """
    of_data = [one for one in checks if not one.of_metadata and one.code not in _MENDED_BY_STAGING]
    with stage.new_tree(source, out, STAGED_RECORD) as new, output.scratch_folder() as scratch:
        survey = take_survey(source, publication.benchmark, progress, scratch)
        outcomes = runner.run(survey, [*of_data, changed_since_manifest], scratch, progress)
        if not _can_be_staged(survey, outcomes):
            raise GateError(make_report(survey, outcomes).as_json(), out)
        copy = stage.fill(new, survey, publication, progress, destination.repo_url, destination.version)
        copy, changes, warnings = _follow(copy, destination, progress)
        outcomes += runner.run(copy.survey, [one for one in checks if one.of_metadata], scratch, progress)
        _require_no_errors(make_report(survey, outcomes), out)
        streamed, failures = _load_configs(copy, progress)
        record_sets, findings = _read_record_sets(copy.survey, progress)
        report = _require_no_errors(make_report(survey, [*outcomes, *failures, *findings]), out)
        new.save_record(waived=[asdict(waiver) for waiver in dict.fromkeys(waiver for _, waiver in report.waived)])
    return Staged(out, copy, report, streamed, record_sets, changes, warnings)


def _follow(
    copy: stage.Copy, destination: Destination, progress: Progress
) -> tuple[stage.Copy, DiffResult | None, list[str]]:
    """Compare the copy with the release before it, and draft the changelog's entry from that."""
    earlier, survey, version = destination.earlier, copy.survey, copy.description.version
    if earlier is None:
        return copy, None, []
    highest = earlier.revision["version"]
    if highest and versions.is_lower(version, highest):
        if destination.must_compare:
            raise InputError(versions.lower_refusal(version, highest, earlier.tree.name))
        return copy, None, []  # the plan refuses it
    try:
        if not earlier.configs:
            return copy, None, []
        hashes = {path: file.sha256 for path, file in survey.files.items()}
        changes = diff.diff(earlier, diff.Side(survey.tree, survey.benchmark, hashes), progress)
        if succession.draft_changelog(survey.tree, earlier.tree, changes, version):
            copy = replace(copy, survey=with_changes(survey, [succession.CHANGELOG]))
    except InputError as error:
        if destination.must_compare:
            raise
        # A push may be what mends a broken repo.
        return copy, None, [f"What changed since the last release is not known. {error}"]
    return copy, changes, list(succession.version_warnings(changes, version))


def _can_be_staged(survey: Survey, outcomes: runner.Results) -> bool:
    lacks_shards = any(one.code == "shard-missing" and isinstance(one, Finding) for one in outcomes)
    files = survey.files.values()
    return any(file.rows for file in files) and not any(file.fault for file in files) and not lacks_shards


def _require_no_errors(report: Report, out: Path) -> Report:
    if report.errors:
        raise GateError(report.as_json(), out)
    return report


def _load_configs(copy: stage.Copy, progress: Progress) -> tuple[list[str], list[Finding]]:
    mend = "Give the config's files one schema, of types that `datasets` reads, or exclude them."
    failure = Finding(card.PATH, "", severity="error", code="config-unloadable", mend=mend, waivable=False)
    configs = copy.description.contents.configs
    streamed, findings = [], []
    with readback.loadable_folder(copy.survey.tree) as folder:
        for done, config in enumerate(configs, 1):
            try:
                if readback.load_config(folder, config):
                    streamed.append(config.name)
            except InputError as error:
                paths = [file.path for files in config.files.values() for file in files]
                misnamed = [path for path in paths if "::" in path or not path.endswith(".parquet")]
                for path in misnamed:
                    message = "load_dataset cannot read a file with :: in its name, or an ending in capitals"
                    findings.append(replace(failure, file=path, message=message, mend="Rename the source's file."))
                findings += [] if misnamed else [replace(failure, message=str(error))]
            progress("Loading configs", done, len(configs))
    return streamed, findings


def _read_record_sets(survey: Survey, progress: Progress) -> tuple[int, list[Finding]]:
    tree = survey.tree
    hashes = {tree.local(path): file.sha256 for path, file in survey.files.items()}
    mend = "Mend what it names, in metadata/release.yaml, metadata/rai.yaml or the data file."
    error = Finding(croissant.PATH, "", severity="error", code="croissant-unreadable", mend=mend)
    document = tree.json(croissant.PATH)
    try:
        reader = readback.CroissantReader(document)
    except InputError as refusal:
        return 0, [replace(error, message=str(refusal))]
    warning = replace(error, severity="warning", code="croissant-warning")
    uncited = replace(
        warning, message="there is no citation", mend="Set `citation` in the source's metadata/release.yaml."
    )
    # A missing licence is a finding of its own.
    texts = [text for text in reader.warnings if "schema.org/license" not in text]
    findings = [uncited if "/citeAs" in text else replace(warning, message=text.rstrip(".")) for text in texts]
    local = {file["@id"]: tree.local(file["name"]) for file in document["distribution"]}
    for done, record_set in enumerate(reader.record_sets, 1):
        try:
            reader.first_record(record_set, local, sha256=hashes.get)
        except InputError as refusal:
            findings.append(replace(error, message=str(refusal)))
        progress("Reading RecordSets", done, len(reader.record_sets))
    return len(reader.record_sets), findings
