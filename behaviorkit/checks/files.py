"""Checks of files as files."""

from collections.abc import Iterator

from behaviorkit.base.errors import GzipError, LfsPointerError, UnreadableError
from behaviorkit.checks.context import CheckContext
from behaviorkit.checks.findings import Check, Finding, Skipped, of_metadata, tree_check
from behaviorkit.files import tables
from behaviorkit.metadata import croissant
from behaviorkit.metadata.contents import MANIFEST
from behaviorkit.repo import card, names, shipping
from behaviorkit.repo.survey import FileFacts, LinkOutsideError
from behaviorkit.repo.tree import BUILD_RECORD

DESCRIBE = "If the data files are as they should be, run `behaviorbench describe`. If not, restore them."
_CODES = {
    LfsPointerError: "lfs-pointer",
    UnreadableError: "file-unreadable",
    GzipError: "gzip-broken",
    LinkOutsideError: "link-outside",
}


def _code(file: FileFacts) -> str:
    if code := _CODES.get(type(file.fault)):  # type: ignore[arg-type]
        return code
    if file.path == BUILD_RECORD:
        return "record-invalid"
    return (
        "parquet-broken"
        if tables.is_parquet(file.path)
        else "jsonl-broken"
        if tables.is_json(file.path)
        else "csv-broken"
    )


def _faults(context: CheckContext, code: str) -> Iterator[Finding]:
    for file in context.files.values():
        if file.fault and _code(file) == code:
            yield Finding(file.path, file.fault.reason, file.fault.place, mend=file.fault.mend)


def _fault(code: str) -> Check:
    """The check that reports one of the reasons why a file could not be read."""
    return tree_check(code, "", waivable=False)(lambda context: _faults(context, code))


def _would_ship(context: CheckContext, path: str) -> bool:
    """Whether the path lies where a release takes all that it finds."""
    return not context.benchmark.is_known or path.split("/")[0] in shipping.FOLDERS


@tree_check("folder-excluded", "Remove the folder. `behaviorbench release` stages the tree without it.", waivable=False)
def folder_excluded(context: CheckContext) -> Iterator[Finding]:
    benchmark, listing = context.benchmark, context.survey.inventory.listing
    for folder in listing.folders:
        parent, _, name = folder.rpartition("/")
        if benchmark.excludes(f"{folder}/") and not benchmark.excludes(f"{parent}/"):
            has_data = any(path.startswith(f"{folder}/") and names.is_table(path) for path in listing.files)
            if name.lower() in benchmark.excluded or (has_data and _would_ship(context, folder)):
                yield Finding(folder, f"this folder is no part of {benchmark.name}")
            elif has_data:
                yield Finding(folder, f"this folder is no part of {benchmark.name}", severity="warning")


@tree_check("file-excluded", "Remove the file, or rename it if it does belong.", waivable=False)
def file_excluded(context: CheckContext) -> Iterator[Finding]:
    benchmark = context.benchmark
    for path in filter(names.is_table, context.survey.inventory.listing.files):
        if _would_ship(context, path) and benchmark.excludes(path) and not benchmark.excludes(path.rpartition("/")[0]):
            yield Finding(path, f"its name marks it as no part of {benchmark.name}")


@tree_check("link-outside", "Put a copy of what it leads to in the link's place, or remove the link.", waivable=False)
def link_outside(context: CheckContext) -> Iterator[Finding]:
    yield from _faults(context, "link-outside")
    inventory = context.survey.inventory
    for folder in inventory.listing.linked_folders:
        is_left_out = inventory.shipment.left_out.get(f"{folder}/") != shipping.LINKED
        if _would_ship(context, folder) and context.tree.leads_out(folder) and not is_left_out:
            yield Finding(folder, "is a link to a folder outside the tree")


@tree_check("file-assumed", "Make sure that the file was read as it was meant, or save it as plain UTF-8.", "warning")
def file_assumed(context: CheckContext) -> Iterator[Finding]:
    for path, notes in context.survey.notes.items():
        yield from (Finding(path, note.rstrip(".")) for note in notes)


@tree_check("metadata-missing", "Run `behaviorbench describe`.")
def metadata_missing(context: CheckContext) -> Iterator[Finding | Skipped]:
    for path in (card.PATH, croissant.PATH, MANIFEST):
        if path in context.files:
            continue
        if context.tables_only or (context.is_theirs and path == MANIFEST):
            yield Skipped(path, "the file is not there")
        else:
            yield Finding(path, "is not there", severity=context.own_rule)


_FAULTS = ("lfs-pointer", "file-unreadable", "parquet-broken", "gzip-broken", "jsonl-broken", "csv-broken")
CHECKS = (
    *map(_fault, (*_FAULTS, "record-invalid")),
    link_outside,
    folder_excluded,
    file_excluded,
    file_assumed,
    *of_metadata(metadata_missing),
)
