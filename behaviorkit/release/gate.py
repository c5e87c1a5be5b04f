"""Stage a tree for the Hub, and let it through only if it is sound and reads back."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from behaviorkit.base.errors import InputError
from behaviorkit.base.progress import Progress, silent
from behaviorkit.checks import Finding, Report, check
from behaviorkit.checks.manifest import entries
from behaviorkit.metadata import croissant, describe, texts
from behaviorkit.metadata.contents import GENERATOR, MANIFEST, Contents
from behaviorkit.metadata.publication import Publication
from behaviorkit.release import readback, stage
from behaviorkit.repo.shipping import CARD
from behaviorkit.repo.tree import Tree


class GateError(InputError):
    """The staged copy has errors, and was discarded. `report` has every finding."""

    def __init__(self, report: Report, out: Path) -> None:
        count, first = len(report.errors), report.errors[0]
        errors = f"{count:,} errors; the first" if count > 1 else "1 error"
        super().__init__(
            f"The release did not pass its checks, and {out} was not changed. "
            f"{errors}: {first.file}: {first.message.rstrip('.')} [{first.code}]. {first.mend}"
        )
        self.report = report


@dataclass(frozen=True)
class Staged:
    folder: Path
    origin: str
    version: str
    left_out: list[str]
    """The source's excluded folders."""
    twins: list[str]
    """The Parquet files that were added."""
    report: Report
    loaded: dict[str, dict[str, int]]
    """The rows of each config's splits."""
    streamed: list[str]
    """The configs that were too large to load whole. Each of their files gave its first row."""
    record_sets: int
    warnings: list[str]

    @property
    def tag(self) -> str:
        return describe.tag(self.version)


def release(source: Tree, out: Path, publication: Publication, repo_id: str, progress: Progress = silent) -> Staged:
    """Stage `source` in `out`, for the repo `repo_id`. Nothing is sent, and on any error `out` stays as it was."""
    with stage.new_tree(source, out, stage.RECORD) as tree:
        copy = stage.fill(tree, source, out, publication, progress, repo_url(repo_id))
        contents = copy.description.contents
        report = check(Tree(tree.root, tree.name), publication.benchmark, publication.checks, progress)
        report = replace(report, findings=(*_against_manifest(source, contents, publication), *report.findings))
        if report.errors:
            raise GateError(report, out)
        streamed, failures = _load_configs(tree, contents, progress)
        record_sets, findings = _read_record_sets(tree, progress)
        report = replace(report, findings=(*failures, *findings, *report.findings))
        if report.errors:
            raise GateError(report, out)
    loaded = {one.name: one.rows for one in contents.configs}
    version, warnings = copy.description.version, copy.description.warnings
    return Staged(
        out, contents.origin, version, copy.left_out, copy.twins, report, loaded, streamed, record_sets, warnings
    )


def repo_url(repo_id: str) -> str:
    from huggingface_hub import hf_hub_url

    try:
        return hf_hub_url(repo_id if "/" in repo_id else "", CARD, repo_type="dataset").rpartition("/resolve/")[0]
    except ValueError:
        raise InputError(f'"{repo_id}" is not a Hub repo id. Write it as owner/name.') from None


def _against_manifest(source: Tree, contents: Contents, publication: Publication) -> Iterator[Finding]:
    """The copy's new manifest would vouch for whatever has happened to a file since the source's was written."""
    try:
        manifest = texts.read_json(source, MANIFEST)
    except InputError:
        return
    mend = "Restore the file. If you meant the change, run `behaviorbench describe` on the source."
    for path, stated in dict(entries(manifest)).items():
        sha256 = re.fullmatch(r"(?:sha256:)?([0-9a-f]{64})", str(stated["sha256"]).lower())
        file = contents.files.get(path)
        # The publishers' manifest may list what they never uploaded.
        gone = file is None and manifest.get("generator") == GENERATOR and not publication.benchmark.excludes(path)
        if sha256 and (gone or (file and file.sha256 != sha256[1])):
            message = f"has {'gone' if gone else 'changed'} since the source's {MANIFEST} was written"
            yield Finding(path, message, severity="error", code="manifest-differs", mend=mend)


def _load_configs(tree: Tree, contents: Contents, progress: Progress) -> tuple[list[str], list[Finding]]:
    streamed, findings = [], []
    for done, one in enumerate(contents.configs, 1):
        try:
            if readback.load_config(tree.root, one):
                streamed.append(one.name)
        except InputError as error:
            mend = "Give the config's files one schema, of types that `datasets` reads."
            findings.append(Finding(CARD, str(error), severity="error", code="config-unloadable", mend=mend))
        progress("Loading configs", done, len(contents.configs))
    return streamed, findings


def _read_record_sets(tree: Tree, progress: Progress) -> tuple[int, list[Finding]]:
    mend = "Mend what it names, in metadata/release.yaml, metadata/rai.yaml or the data file."
    error = Finding(croissant.PATH, "", severity="error", code="croissant-unreadable", mend=mend)
    document = texts.read_json(tree, croissant.PATH)
    try:
        reader = readback.CroissantReader(document)
    except InputError as refusal:
        return 0, [replace(error, message=str(refusal))]
    findings = [replace(error, message=text, severity="warning", code="croissant-warning") for text in reader.warnings]
    local = {file["@id"]: tree.local(file["name"]) for file in document["distribution"]}
    for done, record_set in enumerate(reader.record_sets, 1):
        try:
            reader.first_record(record_set, local)
        except InputError as refusal:
            findings.append(replace(error, message=str(refusal)))
        progress("Reading RecordSets", done, len(reader.record_sets))
    return len(reader.record_sets), findings
