"""A sample for reviewers: every row of a few wallets or traces, or else the first rows of each split."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from behaviorkit.base import output
from behaviorkit.base.errors import InputError
from behaviorkit.base.work import Progress, silent
from behaviorkit.dataset import layout, settings
from behaviorkit.dataset.card import CARD
from behaviorkit.dataset.dataset import Config, Dataset
from behaviorkit.dataset.declarations import BUILD_RECORD, MANIFEST, SAMPLE_RECORD, STAGED_RECORD, mark
from behaviorkit.dataset.tree import Tree
from behaviorkit.files.writing import write_shards, yaml_text
from behaviorkit.metadata import readme, texts
from behaviorkit.metadata.describe import describe
from behaviorkit.metadata.manifest import is_in_manifest
from behaviorkit.release import stage
from behaviorkit.release.parquet_copies import without_index

FIRST_ROWS = 1_000
"""Of each split, in a dataset whose rows have no known grouping."""
LARGE_UNIT = 2_000
"""A unit with more rows than this in one split is drawn only if there are too few others."""
_Batches = Iterator[pa.RecordBatch]
_OF_THE_WHOLE = (STAGED_RECORD, SAMPLE_RECORD, MANIFEST, texts.original_of(MANIFEST))


@dataclass(frozen=True)
class Sample:
    dataset: Dataset
    notice: str
    warnings: list[str]


def sample(source: Dataset, out: Path, count: int = 20, seed: int = 0, progress: Progress = silent) -> Sample:
    """Draw `count` units from each split of each table, and keep all rows of those units in every table."""
    source.read_all(progress).require_readable()
    unit = source.benchmark.unit
    with_unit = [config for config in source.configs.values() if unit in _stored_names(config)]
    kept: dict[str, set[str]] = defaultdict(set)
    if not unit:
        what = f"the first {FIRST_ROWS:,} rows of each split"
    elif with_unit:
        kept[unit] = _draw(with_unit, unit, count, seed, progress)
        what = (
            f"every row for {len(kept[unit]):,} values of {unit}, drawn by a seeded hash, "
            f"preferring those with at most {LARGE_UNIT:,} rows in a split"
        )
    else:
        raise InputError(f"{source.name}: no table has a column {unit}. Map one with `rename` in {settings.PATH}.")
    notice = f"This is a sample for reviewers, not the whole dataset: it has {what}."
    left_behind = (*_OF_THE_WHOLE, *source.checksum_lists)
    documents = [file for file in source.files.values() if not is_in_manifest(file) and file.path not in left_behind]
    # A table without the unit's column follows a key of the tables that have it, so those come first.
    configs = dict.fromkeys([*with_unit, *source.configs.values()])
    written: dict[str, layout.Placement] = defaultdict(dict)
    warnings = []
    with stage.drafting(source, out, SAMPLE_RECORD) as draft:
        root = draft.root
        draft.record.update(notice=notice, seed=seed)
        draft.save_record()
        stage.copy_files(documents, root, progress)
        for done, config in enumerate(configs, 1):
            column = next((name for name in kept if name in _stored_names(config)), None)
            if unit and not column:
                warnings.append(f"{config.name} was left out: nothing ties its rows to a {unit}.")
                continue
            schema = without_index(config, config.schema)
            for split in map(config.split, config.splits):
                batches = split.batches(schema)
                rows = _kept_rows(batches, config, column, kept) if column else _first_rows(batches)
                stem = layout.copy_key(split.files[0].path)
                if stem in map(layout.copy_key, layout.paths_in(written.values())):
                    stem += f"-{config.name}"
                if paths := write_shards(
                    root, stem, schema, rows, config.spec.table.distinct, footer=mark(source.origin)
                ):
                    written[config.spec.name][split.name] = paths
            progress("Writing the sample", done, len(configs))
        _write_records(root, source, written)
        _write_pages(root, source)
        warnings += describe(Dataset(Tree(root, like=source.tree), [source.benchmark]), progress).warnings
    return Sample(Dataset(Tree(out), [source.benchmark]), notice, warnings)


def _stored_names(config: Config) -> dict[str, str]:
    """For each column that has a role, from the benchmark's name for it to its name in the files."""
    return {role.column.name: role.stored for role in config.roles_in(config.schema).values() if not role.field}


def _draw(configs: list[Config], unit: str, count: int, seed: int, progress: Progress) -> set[str]:
    """All tables rank the units alike, so tables about the same units draw the same ones."""
    splits: list[Counter[str]] = []
    for done, config in enumerate(configs, 1):
        schema = pa.schema({_stored_names(config)[unit]: pa.string()})
        for split in config.splits.values():
            rows: Counter[str] = Counter()
            for batch in split.batches(schema, 1 << 16):
                for found in batch[0].drop_null().value_counts().to_pylist():
                    rows[found["values"]] += found["counts"]
            splits.append(rows)
        progress("Drawing the sample", done, len(configs))
    large = {name for rows in splits for name, size in rows.items() if size > LARGE_UNIT}

    def rank(name: str) -> tuple[bool, bytes]:
        return name in large, hashlib.sha256(f"{seed} {name}".encode()).digest()

    return {name for rows in splits for name in sorted(rows, key=rank)[:count]}


def _kept_rows(batches: _Batches, config: Config, column: str, kept: Mapping[str, set[str]]) -> _Batches:
    """The rows whose `column` has a kept value. Their keys are added to `kept`."""
    wanted = pa.array(kept[column], "string")
    stored, key = _stored_names(config), config.spec.table.key
    for batch in batches:
        rows = batch.filter(pc.is_in(batch[stored[column]].cast("string"), wanted))
        if len(key) == 1 and key[0] in stored:
            kept[key[0]].update(rows[stored[key[0]]].cast("string").drop_null().to_pylist())
        yield rows


def _first_rows(batches: _Batches) -> _Batches:
    wanted = FIRST_ROWS
    for batch in batches:
        yield batch[:wanted]
        wanted -= len(batch)
        if wanted <= 0:
            return


def _write_records(root: Path, source: Dataset, written: Mapping[str, layout.Placement]) -> None:
    """Make the records name the sample's files and count its rows."""
    if source.record:
        rows: dict[str, dict[str, int]] = defaultdict(dict)
        for name, splits in written.items():
            for split, paths in splits.items():
                rows[name][split] = sum(pq.read_metadata(root / path).num_rows for path in paths)
        files = sorted(layout.paths_in(written.values()))
        output.write_json(root / BUILD_RECORD, source.record | {"rows": rows, "files": files})
    if source.settings.configs or not source.benchmark.is_known:
        values = settings.read_values(source.text(settings.PATH) or "", settings.PATH)
        stated = values.get("configs") or {}
        values["configs"] = {name: (stated.get(name) or {}) | {"data_files": files} for name, files in written.items()}
        output.write_text(root / settings.PATH, yaml_text(values))


def _write_pages(root: Path, source: Dataset) -> None:
    """Take out links to what the sample lacks, and give the card a passage for the notice."""
    pages = stage.without_dead_links(source, Tree(root).paths())
    if source.card.text:
        pages[CARD] = readme.with_passage(pages.get(CARD, source.card.text), "origin")
    for path, text in pages.items():
        output.write_text(root / path, text)
