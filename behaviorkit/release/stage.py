"""Copy what ships into a folder of its own, with Parquet for every config, and describe it there."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from behaviorkit.base import output
from behaviorkit.base.errors import FileError, InputError, OutputError
from behaviorkit.base.work import Progress, in_threads, silent
from behaviorkit.checks.settings import is_in_use
from behaviorkit.dataset import links, shipping, versions
from behaviorkit.dataset.card import CARD, Card, join_front
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import GENERATOR, STAGED_RECORD
from behaviorkit.dataset.file import File
from behaviorkit.dataset.tree import Tree, folders_above
from behaviorkit.files.documents import as_list, parse_mapping, parse_object, read_text
from behaviorkit.files.opening import InputFile, sha256, with_line_feeds
from behaviorkit.metadata import statements, texts
from behaviorkit.metadata.describe import Description, describe
from behaviorkit.release import parquet_copies

_CITATION = "CITATION.cff"


@dataclass(frozen=True)
class Draft:
    """An output folder while it is being filled. Its record says which command made it, and lists its files."""

    source: Dataset
    root: Path
    out: Path
    """The folder whose place it will take."""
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
    with staging(source, out, progress) as draft:
        for file in source.files.values():
            if file.rows and file in file.split.files and not file.is_extract:
                file.require_no_doubt()
        copy = fill(draft, progress)
    copy.dataset.refresh(out, [STAGED_RECORD])
    return copy


@contextmanager
def staging(source: Dataset, out: Path, progress: Progress) -> Iterator[Draft]:
    """The draft of a release, with all of its source read."""
    with drafting(source, out, STAGED_RECORD) as draft, output.scratch_folder() as scratch:
        source.read_all(progress, scratch)
        yield draft


@contextmanager
def drafting(source: Dataset, out: Path, record_path: str) -> Iterator[Draft]:
    """An empty folder that becomes `out` if the block ends well."""
    if source.tree.snapshot is None:
        root = source.tree.root.resolve()
        target = out.resolve()
        if root.is_relative_to(target) or any(target.is_relative_to(root / folder) for folder in shipping.FOLDERS):
            raise OutputError(
                f"{out} overlaps the source, {source.name}, which is never changed. Choose another --out."
            )
    with output.replacing(out, record_path) as replacement:
        earlier = _earlier_output(out, out / record_path)
        draft = Draft(source, replacement.new, out, record_path, {"format_version": 1, "generator": GENERATOR})
        draft.save_record()
        yield draft
        draft.save_record(files=Tree(draft.root).paths())
        replacement.commit(earlier)


def _earlier_output(out: Path, record: Path) -> list[str]:
    """The last run's files. Any other there would be taken for a part of this one, and is not ours to remove."""
    if not record.is_file():
        return []
    paths = Tree(out).paths()
    listed = as_list(parse_object(read_text(InputFile(record)), str(record)).get("files"))
    if others := [f"\n  {path}" for path in paths if path not in listed]:
        raise OutputError(
            f"{out} holds files that this command did not put there:{''.join(others[:20])}\n"
            "Move them into the source or elsewhere, or choose another --out."
        )
    return paths


def fill(draft: Draft, progress: Progress, repo_url: str | None = None, version: str | None = None) -> Copy:
    source = draft.source
    source.require_readable()
    edits = _edited_texts(source, version)
    rewritten = [path for path, file in source.files.items() if parquet_copies.has_pandas_index(file)]
    changed = {STAGED_RECORD, *rewritten, *edits}
    copy_files([file for file in source.files.values() if file.path not in changed], draft.root, progress)
    for path, text in edits.items():
        output.write_text(draft.root / path, text)
    for path in rewritten:
        parquet_copies.write_without_index(source.file(path), draft.root)
    text_tables = list(filter(parquet_copies.needs_copy, map(source.file, source.places)))
    added = []
    for done, file in enumerate(text_tables):
        progress("Writing Parquet copies", done, len(text_tables))
        added += parquet_copies.write_copy(file, draft.root)
    # A release of a release must come out the same, so it goes on saying what was done for the first.
    draft.save_record(
        rewritten=sorted({*rewritten, *source.staged.get("rewritten", ())}),
        excluded=[pattern for pattern in source.settings.exclude if is_in_use(source, pattern)],
        reading={path: file.card_options for path, file in source.files.items() if file.rows and file.card_options},
        encoding=source.file(CARD).encoding or "utf-8",
        widened=source.staged.get("widened", {}) | parquet_copies.widened(text_tables),
    )
    copy = source.copied_to(draft.root, changed)
    _require_same_configs(source, copy.read_all(progress))
    date = None
    with suppress(InputError):  # a source without a date would otherwise stage to other bytes each day
        date = statements.as_date(parse_mapping(read_text(InputFile(draft.out / versions.RELEASE)), "").get("date"))
    description = describe(copy, silent, repo_url, date, version)
    copy.refresh(draft.root, description.changed)
    return Copy(copy, description, added, rewritten)


def copy_files(files: Iterable[File], root: Path, progress: Progress) -> None:
    """Copy files, and make sure that each copy has the bytes that were checked."""

    def copy(file: File) -> None:
        with output.whole_file(root / file.path) as scratch:
            shutil.copyfile(file.local, scratch)
            if sha256(scratch) != file.sha256:
                raise InputError(f"{file.open()} changed while it was being staged. Run the command again.")

    in_threads(copy, list(files), "Copying", progress)


def _edited_texts(source: Dataset, version: str | None) -> dict[str, str]:
    """The text files that the copy has in another form, before `describe` does its part."""
    edits = without_dead_links(source, source.shipped)
    card = Card(edits[CARD]) if CARD in edits else source.card
    stated = card.keys.get("license")
    hub_ids = ["-".join(str(name).lower().split()) for name in as_list(stated)]
    if hub_ids != as_list(stated):
        front = texts.set_keys(card.front, {"license": hub_ids if isinstance(stated, list) else hub_ids[0]})
        edits[CARD] = join_front(front, card.prose)
    for path in (CARD, _CITATION, "CITATION.bib", versions.RELEASE):
        if version and path in source.files:
            text = with_line_feeds(edits.get(path) or source.files[path].text)
            with_version = _with_version(source, path, text, version)
            if with_version != text:
                edits[path] = with_version
    if STAGED_RECORD in source.files and not source.staged:
        edits[texts.original_of(STAGED_RECORD)] = source.files[STAGED_RECORD].text
    return edits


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


def _with_version(source: Dataset, path: str, text: str, version: str) -> str:
    """A file in which people state the version by hand, with the new one."""
    earlier = re.escape(versions.stated_in(source) or version)
    text = re.sub(rf"(?i)(\bversion\s*=\s*[{{\"]v?){earlier}(?=[}}\"])", rf"\g<1>{version}", text)
    with suppress(FileError):  # `describe` and the checks report YAML that cannot be read
        if path == CARD and "version" in (card := Card(text)).keys:
            return join_front(texts.set_keys(card.front, {"version": version}), card.prose)
        if path == _CITATION and "version" in source.yaml(path):
            return texts.set_keys(text, {"version": version})
    return text


def _require_same_configs(source: Dataset, copy: Dataset) -> None:
    for config in source.configs.values():
        paths = {file.path for file in config.read_files}
        alike = [other for other in copy.configs.values() if other.rows == config.rows]
        if not any(paths <= {file.path for file in other.files} for other in alike):
            raise InputError(
                f"{config.files[0].open()}: the files of the config {config.name} cannot be told from others "
                "once they have Parquet copies. List them under `configs` in metadata/dataset.yaml."
            )
