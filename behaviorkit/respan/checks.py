"""The checks that a Respan tree needs beyond those that follow from its declaration."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.base.log_values import is_json, value_at
from behaviorkit.base.secrets import shown
from behaviorkit.checks import GENERIC
from behaviorkit.checks.card import readable_card
from behaviorkit.checks.findings import Finding, config_check, dataset_check, file_check, row_check
from behaviorkit.checks.repeats import Places, as_filed, hashes
from behaviorkit.checks.rows import Rows
from behaviorkit.dataset.card import CARD
from behaviorkit.dataset.dataset import Config, Dataset, File
from behaviorkit.dataset.declarations import BUILD_RECORD, ConfigSpec
from behaviorkit.files.documents import as_list
from behaviorkit.files.values import kind_of
from behaviorkit.respan.detectors import CREDENTIALS, SIGNED_URLS
from behaviorkit.respan.scanning import is_our_scan
from behaviorkit.respan.schema import CONFIG, STATS


def _is_cells(spec: ConfigSpec) -> bool:
    return spec == CONFIG


cell_check = partial(row_check, applies=_is_cells, is_stated=True)


@cell_check("suite-not-split", "Move the row to its suite's file.", roles=("suite",))
def suite_is_split(rows: Rows) -> Iterator[Finding]:
    is_misplaced = pc.not_equal(rows["suite"].values, rows.file.split.name)
    yield from rows.flag(is_misplaced, "suite is not the split", rows["suite"])


@cell_check(
    "row-license",
    "Give each row its source's licence; `respan import` takes it as --license.",
    roles=("source_license",),
)
def licensed(rows: Rows) -> Iterator[Finding]:
    blank = pc.equal(pc.utf8_trim_whitespace(rows["source_license"].values), "").fill_null(True)
    yield from rows.flag(blank, "source_license is empty")


@cell_check(
    "arguments-not-json",
    "Keep the arguments as JSON text; `respan import` makes others a JSON string.",
    roles=("input", "output"),
)
def arguments_parse(rows: Rows) -> Iterator[Finding]:
    for role, suffix in (("input", "[].tool_calls[].arguments"), ("output", ".tool_calls[].arguments")):
        # A split in which no message calls a tool may have no type for the calls' fields.
        cells = rows.inside(role).get(suffix)
        if cells and kind_of(cells.stored.type) == "string":
            values = cells.values
            bad = [text for text in values.unique().drop_null().to_pylist() if not is_json(text)]
            yield from rows.flag(
                pc.is_in(values, pa.array(bad, values.type)), f"{cells.name} is not JSON", cells, False
            )


@config_check("several-traces", "Give each trace a task_id of its own.", applies=_is_cells)
def one_trace_each(config: Config) -> Iterator[Finding]:
    cells = as_filed(config, "task_id", "input", "output")
    _, firsts, group = np.unique(cells.ranks("task_id"), return_index=True, return_inverse=True)
    trace = list(filter(cells.has, ("input", "output", "metadata")))
    traces = hashes(chain.from_iterable(part.batches(trace, 1024) for part in cells.parts), is_key=False)
    differing = np.flatnonzero(traces != traces[firsts[group]])
    message = "an earlier row of this task_id has another trace"
    return Places(config.read_files).findings(differing, message, [cells.role("task_id").stored])


@config_check(
    "card-languages", "Add the codes to `language` in the card's YAML.", "warning", _is_cells, CARD, of_metadata=True
)
def card_has_languages(config: Config) -> Iterator[Finding]:
    listed = as_list(readable_card(config.dataset).keys.get("language"))
    used = as_filed(config, "language").texts("language").values
    missing = sorted(language for language in used if language and language not in listed)
    if missing:
        yield Finding(CARD, f"the rows have languages that the card does not list: {shown(missing)}")


@file_check("labelled-without-record", f"Restore {BUILD_RECORD}, or run `respan label` again.", waivable=False)
def has_build_record(file: File) -> Iterator[Finding]:
    if not file.dataset.has_record and {"label_method", "label_votes"} <= set(file.schema.names):
        yield Finding(file.path, f"`respan label` made these rows, and only {BUILD_RECORD} says which models did it")


@dataset_check(
    "scan",
    "Run `behaviorbench respan scan` on the tree, and read the traces that it lists.",
    "warning",
    of_metadata=True,
)
def scanned(dataset: Dataset) -> Iterator[Finding]:
    if STATS not in dataset.files:
        yield Finding(STATS, "the rows have not been scanned for personal data, credentials and signed URLs")
        return
    stats: Any = None if dataset.files[STATS].fault else dataset.json(STATS)
    if not is_our_scan(stats):
        return
    hashed: dict[str, str] = {}
    for config in dataset.configs.values():
        if config.is_declared:
            hashed |= {file.path: file.sha256 for file in config.read_files if not file.fault}
    if stats.get("files") != hashed:
        yield Finding(STATS, "this scan was of other rows than the tree now has")
    for category in (CREDENTIALS, SIGNED_URLS):
        if traces := value_at(stats, f"scan.{category}.traces"):
            yield Finding(STATS, f"the scan found {category.replace('_', ' ')} in {traces} traces")


# The publishers state all their columns and their key, and say that strings like tokens may remain in rows.
published_column = replace(GENERIC["published-column"], severity="error")
splits_overlap = replace(GENERIC["splits-overlap"], severity="error")
secret_in_rows = replace(GENERIC["secret-in-rows"], severity="warning")
