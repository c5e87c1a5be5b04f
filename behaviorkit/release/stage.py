"""Copy what ships into a folder of its own, with Parquet for every config, and describe it there.

A release also checks the copy and reads it back. The source is only read.
"""

import math
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from behaviorkit.base import output
from behaviorkit.base.errors import FileError, InputError, OutputError, first_cause
from behaviorkit.base.results import CheckResult, DiffResult
from behaviorkit.base.wording import counted
from behaviorkit.base.work import Progress, in_threads, silent
from behaviorkit.checks import metadata, runner
from behaviorkit.checks.files import is_extract, is_in_use
from behaviorkit.checks.findings import Check, Finding, Outcome, is_waived_by, report
from behaviorkit.dataset import layout, links, settings, shipping, versions
from behaviorkit.dataset.card import CARD, Card, join_front
from behaviorkit.dataset.dataset import Config, Dataset, File
from behaviorkit.dataset.declarations import ANY_DATASET, CROISSANT, GENERATOR, STAGED_RECORD, mark
from behaviorkit.dataset.tree import Tree, folders_above
from behaviorkit.files import tables
from behaviorkit.files.documents import as_list
from behaviorkit.files.opening import sha256, with_line_feeds
from behaviorkit.files.writing import write_shards
from behaviorkit.metadata import statements, texts
from behaviorkit.metadata.describe import Description, describe
from behaviorkit.release import changelog, readback
from behaviorkit.release.diff import diff

_CITATION = "CITATION.cff"


@dataclass(frozen=True)
class Draft:
    """An output folder while it is being filled. Its record says which command made it, and lists its files."""

    root: Path
    earlier: Dataset | None
    """What the output folder holds from the last run."""
    record_path: str
    record: dict[str, Any]

    def save_record(self, **more: Any) -> None:
        self.record.update({key: value for key, value in more.items() if value})
        output.write_json(self.root / self.record_path, self.record)


@dataclass(frozen=True)
class Copy:
    dataset: Dataset
    description: Description
    added: list[str]
    """The Parquet copies of text files."""
    rewritten: list[str]
    """The Parquet files that were written again without a pandas index."""


def stage(source: Dataset, out: Path, progress: Progress = silent) -> Copy:
    """A described copy with relative URLs. Nothing is checked: for that there is `release`."""
    with drafting(source, out, STAGED_RECORD) as draft, output.scratch_folder() as scratch:
        for file in source.read_all(progress, scratch).files.values():
            if file.rows and file in file.split.files and not is_extract(file):
                file.require_no_doubt()
        copy = fill(draft, source, progress)
    return replace(copy, dataset=copy.dataset.copied_to(out, [STAGED_RECORD]))


@contextmanager
def drafting(source: Dataset, out: Path, record_path: str) -> Iterator[Draft]:
    """An empty folder that becomes `out` if the block ends well."""
    if source.tree.snapshot is None:
        root, target = source.tree.root.resolve(), out.resolve()
        if root.is_relative_to(target) or any(target.is_relative_to(root / folder) for folder in shipping.FOLDERS):
            raise OutputError(
                f"{out} overlaps the source, {source.name}, which is never changed. Choose another --out."
            )
    with output.replacing(out, record_path) as replacement:
        earlier = _earlier_output(out, record_path)
        draft = Draft(replacement.new, earlier, record_path, {"format_version": 1, "generator": GENERATOR})
        draft.save_record()
        yield draft
        draft.save_record(files=Tree(draft.root).paths())
        replacement.commit(earlier.tree.paths() if earlier else ())


def _earlier_output(out: Path, record_path: str) -> Dataset | None:
    """The last run's output. Any other file there would be taken for a part of this one, and is not ours to remove."""
    if not (out / record_path).is_file():
        return None
    earlier = Dataset(Tree(out), [ANY_DATASET])
    listed = as_list(earlier.json(record_path).get("files"))
    if others := [f"\n  {path}" for path in earlier.tree.paths() if path not in listed]:
        raise OutputError(
            f"{out} holds files that this command did not put there:{''.join(others[:20])}\n"
            "Move them into the source or elsewhere, or choose another --out."
        )
    return earlier


def fill(
    draft: Draft, source: Dataset, progress: Progress, repo_url: str | None = None, version: str | None = None
) -> Copy:
    source.require_readable()
    indexed = [file for file in source.files.values() if file.rows and _has_pandas_index(file)]
    rewritten = [file.path for file in indexed]
    edits = without_dead_links(source, source.shipped)
    edits |= _with_hub_licence_id(Card(edits[CARD]) if CARD in edits else source.card)
    if version:
        edits |= _with_version(source, edits, version)
    changed = {STAGED_RECORD, *rewritten, *edits}
    copy_files([file for file in source.files.values() if file.path not in changed], draft.root, progress)
    if STAGED_RECORD in source.files and not source.staged:
        edits[texts.original_of(STAGED_RECORD)] = source.files[STAGED_RECORD].text
    for path, text in edits.items():
        output.write_text(draft.root / path, text)
    for file in indexed:
        _write_without_index(file, draft.root)
    added = _add_parquet_copies(source, draft.root, progress)
    # A release of a release must come out the same, so it goes on saying what was done for the first.
    draft.save_record(
        rewritten=sorted({*rewritten, *source.staged.get("rewritten", ())}),
        excluded=[pattern for pattern in source.settings.exclude if is_in_use(source, pattern)],
        reading={path: file.card_options for path, file in source.files.items() if file.rows and file.card_options},
        encoding=source.file(CARD).encoding or "utf-8",
        widened=source.staged.get("widened", {}) | _widened(source),
    )
    copy = source.copied_to(draft.root, changed)
    copy.earlier = source
    _require_same_configs(source, copy.read_all(progress))
    date = None
    with suppress(InputError):  # a source without a date would otherwise stage to other bytes each day
        if draft.earlier:
            date = statements.as_date(statements.read(draft.earlier, statements.RELEASE).get("date"))
    description = describe(copy, silent, repo_url, date, version)
    return Copy(copy.copied_to(draft.root, description.changed), description, added, rewritten)


def copy_files(files: Iterable[File], root: Path, progress: Progress) -> None:
    """Copy files, and make sure that each copy has the bytes that were checked."""

    def copy(file: File) -> None:
        with output.whole_file(root / file.path) as scratch:
            shutil.copyfile(file.local, scratch)
            if sha256(scratch) != file.sha256:
                raise InputError(f"{file.open()} changed while it was being staged. Run the command again.")

    in_threads(copy, list(files), "Copying", progress)


def without_dead_links(source: Dataset, kept: Iterable[str]) -> dict[str, str]:
    """The pages that link to what the source has and a copy of the `kept` paths lacks, with those links made text.

    A link that was dead already stays, for `check` to find.
    """
    present = {place.rstrip("/") for path in kept for place in (".", path, *folders_above(path))}

    def is_gone(path: str) -> bool:
        is_inside = path.split("/")[0] != ".."
        return is_inside and path not in present and (source.benchmark.excludes(f"{path}/") or source.tree.has(path))

    edits = {}
    for page in filter(links.is_page, present & source.files.keys()):
        with suppress(InputError):  # a page that cannot be read ships as it is
            if (reduced := links.unlink(source.files[page].text, page, is_gone)) != source.files[page].text:
                edits[page] = reduced
    return edits


def _with_version(source: Dataset, edited: Mapping[str, str], version: str) -> dict[str, str]:
    """The files in which people state the version by hand, where it must change. `describe` does the rest.

    `edited` has the texts that staging has changed already.
    """
    earlier, changed = versions.stated_in(source), {}
    in_bibtex = re.compile(rf"(\bversion\s*=\s*[{{\"]v?){re.escape(earlier or version)}(?=[}}\"])", re.IGNORECASE)
    for path in source.files.keys() & {CARD, _CITATION, "CITATION.bib", versions.RELEASE}:
        original = with_line_feeds(edited.get(path) or source.files[path].text)
        text = in_bibtex.sub(lambda found: found[1] + version, original)
        with suppress(FileError):  # `describe` and the checks report YAML that cannot be read
            if path == CARD and "version" in (card := Card(text)).keys:
                text = join_front(texts.set_keys(card.front, {"version": version}), card.prose)
            elif path == _CITATION and "version" in source.yaml(path):
                text = texts.set_keys(text, {"version": version})
        if text != original:
            changed[path] = text
    return changed


def _with_hub_licence_id(card: Card) -> dict[str, str]:
    """The card with its licence spelled as the Hub's list has it, if that is a change."""
    stated = card.keys.get("license")
    ids = ["-".join(str(name).lower().split()) for name in as_list(stated)]
    if ids == as_list(stated):
        return {}
    front = texts.set_keys(card.front, {"license": ids if isinstance(stated, list) else ids[0]})
    return {CARD: join_front(front, card.prose)}


def _require_same_configs(source: Dataset, copy: Dataset) -> None:
    for config in source.configs.values():
        paths = {file.path for file in config.read_files}
        if not any(
            paths <= {file.path for file in one.files} and one.rows == config.rows for one in copy.configs.values()
        ):
            raise InputError(
                f"{config.files[0].open()}: the files of the config {config.name} cannot be told from others "
                "once they have Parquet copies. List them under `configs` in metadata/dataset.yaml."
            )


def _widened(source: Dataset) -> dict[str, list[str]]:
    """The text files that lack some of their config's columns, with the columns that their Parquet copies have."""
    return {
        file.path: [name for name in config.schema.names if not tables.is_index_name(name)]
        for config in source.configs.values()
        for file in config.read_files
        if file.rows and not tables.is_parquet(file.path)
        if set(without_index(config, config.schema).names) - set(file.schema.names)
    }


def _has_pandas_index(file: File) -> bool:
    """Whether the file is Parquet with row numbers, or with columns that mlcroissant would not see."""
    if not tables.is_parquet(file.path):
        return False
    return bool(set(file.config.index_columns) & set(file.schema.names) or tables.hidden_by_pandas(file.schema))


def without_index(config: Config, schema: pa.Schema) -> pa.Schema:
    """An index that has a name, or holds more than row numbers, stays as an ordinary column."""
    fields = [field for field in schema if field.name not in config.index_columns] or list(schema)
    return pa.schema(fields, {key: value for key, value in (schema.metadata or {}).items() if key != b"pandas"})


def _write_without_index(file: File, root: Path) -> None:
    schema, footer = without_index(file.config, file.schema), mark(file.dataset.origin)
    batches = file.table.batches(schema)
    [written] = write_shards(root, layout.stem(file.path), schema, batches, shard_bytes=math.inf, footer=footer)
    (root / written).rename(root / file.path)


def _add_parquet_copies(source: Dataset, root: Path, progress: Progress) -> list[str]:
    """Write a Parquet copy beside each text file that a split is read from, under one schema for each config."""
    written: list[str] = []
    for done, config in enumerate(source.configs.values()):
        text_files = [
            one for one in config.read_files if one.rows and one.config is config and not tables.is_parquet(one.path)
        ]
        wide = without_index(config, config.schema)
        schema = _with_stored_widths(config, text_files, wide)
        for file in text_files:
            if file.classes:
                schema = schema.with_metadata(file.table.scan.schema.metadata)
            progress("Writing Parquet copies", done, len(source.configs))
            batches = (batch.cast(schema) for batch in file.batches(wide))
            distinct, footer = config.spec.table.distinct, mark(source.origin)
            written += write_shards(root, _free_stem(file, root), schema, batches, distinct, footer=footer)
    return written


def _free_stem(file: File, root: Path) -> str:
    """The copy of a.csv is a.parquet or, if that is another table or is excluded, a.csv.parquet."""
    for stem in (layout.stem(file.path), file.path):
        is_excluded = settings.covers(file.dataset.settings.exclude, f"{stem}.parquet")
        if not is_excluded and not (root / f"{stem}.parquet").exists():
            return stem
    reason = f"it would also exclude the Parquet copy of {file.path}"
    raise FileError(file.dataset.tree.where(settings.PATH), reason, "Name the files to exclude one by one.", "exclude")


def _with_stored_widths(config: Config, text_files: list[File], wide: pa.Schema) -> pa.Schema:
    """Text has no narrow numbers. Where other splits are Parquet, take their widths if every value fits exactly."""
    stored = [
        field for file in config.read_files if file.rows and tables.is_parquet(file.path) for field in file.schema
    ]
    numbers = [one for one in stored if pa.types.is_integer(one.type) or pa.types.is_floating(one.type)]
    narrow = {one.name: one for one in numbers if one.name in wide.names}
    narrow = {name: one for name, one in narrow.items() if wide.field(name).type not in (one.type, pa.string())}
    for file in text_files if narrow else ():
        for batch in file.batches(pa.schema(map(wide.field, narrow))):
            for name, field in list(narrow.items()):
                if not batch[name].cast(field.type, safe=False).cast(batch[name].type, safe=False).equals(batch[name]):
                    del narrow[name]
    return pa.schema(narrow.get(field.name, field) for field in wide)


# The gate: a staged copy takes its place only if it is sound and reads back.

_MENDED_BY_STAGING = ("folder-excluded", "file-excluded")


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
    copy: Copy
    report: CheckResult
    record_sets: int
    changes: DiffResult | None
    warnings: list[str]


def stage_checked(
    source: Dataset,
    out: Path,
    checks: Sequence[Check],
    repo_url: str | None,
    version: str | None,
    must_compare: bool,
    progress: Progress,
) -> Staged:
    """Stage `source` in `out`. Nothing is sent, and on any error `out` stays as it was.

    The rows are checked in the source, so that a finding names a file that the user can mend. The metadata is checked
    in the copy, where it has just been written. `must_compare` says that the user named `source.earlier`, so that
    it is an error if that cannot be read, or has a higher version.
    """

    def passed(outcomes: list[Outcome], may_go_on: bool = False) -> CheckResult:
        result = report(source, outcomes)
        if result["errors"] and not may_go_on:
            raise GateError(result, out)
        return result

    of_data = [one for one in checks if not one.of_metadata and one.code not in _MENDED_BY_STAGING]
    with drafting(source, out, STAGED_RECORD) as draft, output.scratch_folder() as scratch:
        outcomes = runner.run(source.read_all(progress, scratch), [*of_data, *metadata.SOURCE_CHECKS], progress)
        outcomes = list(map(_as_staged, outcomes))
        passed(outcomes, may_go_on=_can_be_staged(source, outcomes))
        copy = fill(draft, source, progress, repo_url, version)
        changes, warnings = _changes_since(source.earlier, copy, must_compare, progress)
        staged = copy.dataset.copied_to(draft.root, [changelog.CHANGELOG]).read_all(progress)
        outcomes += runner.run(staged, [one for one in checks if one.of_metadata], progress)
        passed(outcomes)
        document = staged.json(CROISSANT)
        result = passed([*outcomes, *_unloadable(staged, progress), *_unreadable(staged, document, progress)])
        used = [
            one
            for one in source.settings.waive
            if any(is_waived_by(one, found["code"], found["file"]) for found in result["waived"])
        ]
        draft.save_record(waived=[waiver.model_dump() for waiver in dict.fromkeys(used)])
    final = staged.copied_to(out, [STAGED_RECORD])
    return Staged(replace(copy, dataset=final), result, len(document["recordSet"]), changes, warnings)


def _as_staged(outcome: Outcome) -> Outcome:
    """Staging leaves an index out, so it stops nothing."""
    if isinstance(outcome, Finding) and outcome.code == "column-index":
        return replace(outcome, severity="warning", mend="It was left out. To keep it, give the column a name.")
    return outcome


def _can_be_staged(source: Dataset, outcomes: list[Outcome]) -> bool:
    lacks_shards = any(one.code == "shard-missing" and isinstance(one, Finding) for one in outcomes)
    files = source.files_and_parts.values()
    return any(file.rows for file in files) and not any(file.fault for file in files) and not lacks_shards


def _changes_since(
    earlier: Dataset | None, copy: Copy, must_compare: bool, progress: Progress
) -> tuple[DiffResult | None, list[str]]:
    """Compare the copy with the release before it, and draft the changelog's entry from that."""
    version = copy.description.version
    try:
        highest = earlier and versions.stated_in(earlier)
        if earlier and highest and versions.is_lower(version, highest):
            if must_compare:
                raise InputError(versions.lower_refusal(version, highest, earlier.name))
            return None, []  # the plan refuses it
        if earlier is None or not earlier.configs:
            return None, []
        changes = diff(earlier, copy.dataset, progress)
        changelog.draft_changelog(copy.dataset, earlier, changes, version)
    except InputError as error:
        if must_compare:
            raise
        # A push may be what mends a broken repo.
        return None, [f"What changed since the last release is not known. {error}"]
    return changes, list(changelog.version_warnings(changes, version))


def _unloadable(dataset: Dataset, progress: Progress) -> Iterator[Finding]:
    mend = "Give the config's files one schema, of types that `datasets` reads, or exclude them."
    failure = Finding(CARD, "", severity="error", code="config-unloadable", mend=mend, waivable=False)
    for done, config in enumerate(dataset.configs.values()):
        progress("Loading configs", done, len(dataset.configs))
        try:
            if config.rows:
                readback.load_config(config, str(dataset.tree.root))
        except Exception as error:
            if isinstance(error, OutputError):
                raise
            paths = [file.path for file in config.read_files if file.rows]
            if misnamed := [path for path in paths if "::" in path or not path.endswith(".parquet")]:
                message = "load_dataset cannot read a file with :: in its name, or an ending in capitals"
                yield replace(failure, file=misnamed[0], message=message, mend="Rename the source's file.")
            else:
                yield replace(failure, message=f"load_dataset cannot load {config.name}: {first_cause(error)}")


def _unreadable(dataset: Dataset, document: dict[str, Any], progress: Progress) -> list[Finding]:
    mend = "Mend what it names, in metadata/release.yaml, metadata/rai.yaml or the data file."
    error = Finding(CROISSANT, "", severity="error", code="croissant-unreadable", mend=mend)
    warning = replace(error, severity="warning", code="croissant-warning")
    files = {node["@id"]: dataset.files[node["name"]] for node in document["distribution"]}
    local, hashes = {id: file.local for id, file in files.items()}, {file.local: file.sha256 for file in files.values()}
    findings: list[Finding] = []
    warnings: dict[str, None] = {}
    try:
        for reader in readback.readers(document, progress):
            warnings |= dict.fromkeys(reader.warnings)
            for name in reader.record_sets:
                reader.first_record(name, local, sha256=hashes.get)
    except InputError as refusal:
        findings.append(replace(error, message=str(refusal)))
    for text in warnings:
        if "/citeAs" in text:
            mend = "Put a BibTeX entry in the card, or set `citation` in the source's metadata/release.yaml."
            findings.append(replace(warning, message="there is no citation", mend=mend))
        elif "schema.org/license" not in text:  # a missing licence is a finding of its own
            findings.append(replace(warning, message=text.rstrip(".")))
    return findings
