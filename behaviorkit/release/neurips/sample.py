"""A small tree for reviewers: every row of a few wallets, or of whatever the benchmark's unit is."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.base import output
from behaviorkit.base.errors import InputError
from behaviorkit.base.progress import Progress, silent
from behaviorkit.metadata import card, describe, texts
from behaviorkit.metadata.contents import MANIFEST, Contents
from behaviorkit.metadata.publication import Publication
from behaviorkit.release import stage, twins
from behaviorkit.repo import shipping
from behaviorkit.repo.layout import Found
from behaviorkit.repo.tree import BUILD_RECORD, Tree

LARGE_UNIT = 2_000
"""A unit with more rows than this in one split is drawn only if there are too few others."""
_OF_THE_WHOLE = (stage.RECORD, describe.SAMPLE, MANIFEST, f"{describe.ORIGINALS}/manifest.json")


@dataclass(frozen=True)
class Sample:
    contents: Contents
    units: int
    warnings: list[str]


def sample(
    source: Tree, out: Path, publication: Publication, count: int = 20, seed: int = 0, progress: Progress = silent
) -> Sample:
    """Draw `count` units from each split of each table, and keep all rows of those units in every table."""
    benchmark, unit = publication.benchmark, publication.unit or ""
    paths = stage.sound_paths(source, benchmark, progress)
    configs = source.require_configs(benchmark)
    schemas = {found.config.name: twins.common_schema(source, found) for found in configs}
    direct = [found for found in configs if unit in schemas[found.config.name].names]
    if not direct:
        raise InputError(f"{source.name}: no table has a column {unit or 'to group rows by'}, so it cannot be sampled.")
    chosen = _draw(source, direct, unit, count, seed, progress)
    notice = (
        f"This is a sample for reviewers, not the whole dataset: it has every row for {len(chosen):,} values "
        f"of {unit}, drawn by a seeded hash, preferring those with at most {LARGE_UNIT:,} rows in a split."
    )
    tables = {path for found in configs for files in (*found.parquet.values(), *found.jsonl.values()) for path in files}
    about = [
        path
        for path in paths
        if path not in (*tables, *_OF_THE_WHOLE) and path.split("/")[0] not in shipping.DATA_FOLDERS
    ]
    with stage.new_tree(source, out, describe.SAMPLE, {"notice": notice, "seed": seed}) as tree:
        stage.copy_files(source, tree, about, progress)
        # A table without the unit's column follows a key of the tables that have it, so those come first.
        kept: dict[str, set[str]] = defaultdict(set, {unit: chosen})
        files, warnings = [], []
        for done, found in enumerate([*direct, *(found for found in configs if found not in direct)], 1):
            schema = schemas[found.config.name]
            if (column := next((name for name in kept if name in schema.names), None)) is None:
                warnings.append(f"{found.config.name} was left out: nothing ties its rows to a {unit}.")
                continue
            for split in found.splits:
                files += twins.write_split(tree.root, found, split, schema, _rows(source, found, split, column, kept))
            progress("Writing the sample", done, len(configs))
        _say_so(tree, source, publication, files)
        stage.unlink_absent(tree, source, benchmark)
        description = describe.plan(Tree(tree.root, tree.name), publication, progress)
        describe.apply(description, tree.root)
    return Sample(description.contents, len(chosen), [*warnings, *description.warnings])


def _draw(source: Tree, configs: list[Found], unit: str, count: int, seed: int, progress: Progress) -> set[str]:
    """All tables rank the units alike, so tables about the same units draw the same ones."""
    splits: list[set[str]] = []
    large = set()
    for done, found in enumerate(configs, 1):
        for split in found.splits:
            rows: Counter[str] = Counter()
            for batch in source.batches(source.files(found, split), pa.schema([(unit, pa.string())]), 1 << 16):
                counts = pc.value_counts(batch[unit].drop_null())
                rows.update(dict(zip(counts.field(0).to_pylist(), counts.field(1).to_pylist(), strict=True)))
            splits.append(set(rows))
            large |= {name for name, size in rows.items() if size > LARGE_UNIT}
        progress("Drawing the sample", done, len(configs))
    rank = {name: (name in large, hashlib.sha256(f"{seed} {name}".encode()).digest()) for name in set().union(*splits)}
    return {name for names in splits for name in sorted(names, key=rank.__getitem__)[:count]}


def _rows(
    source: Tree, found: Found, split: str, column: str, kept: Mapping[str, set[str]]
) -> Iterator[pa.RecordBatch]:
    """The rows whose `column` has a kept value. Their keys are added to `kept`."""
    wanted = pa.array(kept[column], pa.string())
    key = found.config.table.key
    for batch in source.batches(source.files(found, split), twins.common_schema(source, found)):
        rows = batch.filter(pc.is_in(batch[column].cast(pa.string()), wanted))
        if len(key) == 1 and key[0] in rows.schema.names:
            kept[key[0]].update(rows[key[0]].cast(pa.string()).drop_null().to_pylist())
        yield rows


def _say_so(tree: Tree, source: Tree, publication: Publication, files: list[str]) -> None:
    """Make the build record count the sample's rows, and give the card the passage that will hold the notice."""
    if source.record:
        rows = {
            name: {split: sum(_count(tree, path) for path in paths) for split, paths in found.parquet.items()}
            for name, found in tree.configs(publication.benchmark).items()
        }
        output.write_json(tree.root / BUILD_RECORD, source.record | {"rows": rows, "files": files})
    if text := texts.read_text(tree, shipping.CARD):
        output.write_text(tree.root / shipping.CARD, card.with_passage(text, "origin"))


def _count(tree: Tree, path: str) -> int:
    with tree.parquet(path) as file:
        return file.metadata.num_rows
