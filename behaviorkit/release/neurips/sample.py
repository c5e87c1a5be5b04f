"""A small tree for reviewers: every row of a few wallets or traces, or else the first rows of each split."""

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
from behaviorkit.files.writing import write_shards
from behaviorkit.metadata import card, describe, texts
from behaviorkit.metadata.contents import MANIFEST, Contents, is_in_manifest
from behaviorkit.metadata.publication import Publication
from behaviorkit.release import copies, stage
from behaviorkit.repo import names, settings
from behaviorkit.repo.card import PATH as CARD
from behaviorkit.repo.layout import Found
from behaviorkit.repo.origin import mark
from behaviorkit.repo.shipping import SAMPLE_RECORD, STAGED_RECORD
from behaviorkit.repo.survey import Survey, take_survey
from behaviorkit.repo.tree import BUILD_RECORD, Tree

FIRST_ROWS = 1_000
"""Of each split, in a dataset whose rows have no known grouping."""
LARGE_UNIT = 2_000
"""A unit with more rows than this in one split is drawn only if there are too few others."""
_OF_THE_WHOLE = (STAGED_RECORD, SAMPLE_RECORD, MANIFEST, f"{describe.ORIGINALS}/manifest.json")


@dataclass(frozen=True)
class Sample:
    contents: Contents
    notice: str
    warnings: list[str]


def sample(
    source: Tree, out: Path, publication: Publication, count: int = 20, seed: int = 0, progress: Progress = silent
) -> Sample:
    """Draw `count` units from each split of each table, and keep all rows of those units in every table."""
    survey, unit = take_survey(source, publication.benchmark, progress), publication.unit
    survey.require_readable()
    configs = list(survey.configs.values())
    columns = {found.name: found.renamed(survey.schema(found)).names for found in configs}
    direct = [found for found in configs if unit in columns[found.name]]
    kept: dict[str, set[str]] = defaultdict(set)
    notice = (
        f"This is a sample for reviewers, not the whole dataset: it has the first {FIRST_ROWS:,} rows of each split."
    )
    if unit and not direct:
        raise InputError(f"{source.name}: no table has a column {unit}. Map one with `rename` in {settings.PATH}.")
    if unit:
        kept[unit] = _draw(survey, direct, unit, count, seed, progress)
        notice = (
            f"This is a sample for reviewers, not the whole dataset: it has every row for {len(kept[unit]):,} values "
            f"of {unit}, drawn by a seeded hash, preferring those with at most {LARGE_UNIT:,} rows in a split."
        )
    documents = [path for path, file in survey.files.items() if not is_in_manifest(file) and path not in _OF_THE_WHOLE]
    with stage.new_tree(source, out, SAMPLE_RECORD) as new:
        new.record.update(notice=notice, seed=seed)
        new.save_record()
        stage.copy_files(source, new.tree, documents, progress)
        written: dict[str, dict[str, list[str]]] = defaultdict(dict)
        warnings = []
        # A table without the unit's column follows a key of the tables that have it, so those come first.
        for done, found in enumerate([*direct, *(found for found in configs if found not in direct)], 1):
            column = next((name for name in kept if name in columns[found.name]), None)
            if unit and column is None:
                warnings.append(f"{found.name} was left out: nothing ties its rows to a {unit}.")
                continue
            schema = copies.without_index(survey.schema(found))
            for split in found.splits:
                rows = _rows(found, split, schema, column, kept) if column else _first_rows(found, split, schema)
                stem = names.copy_key(found.files(split)[0])
                stem += f"-{found.name}" * any(stem == names.copy_key(path) for path in _all(written))
                distinct, footer = found.config.table.distinct, mark(survey.origin)
                if paths := write_shards(new.tree.root, stem, schema, rows, distinct, footer=footer):
                    written[found.config.name][split] = paths
            progress("Writing the sample", done, len(configs))
        _say_so(new.tree, survey, written)
        stage.unlink_absent(new.tree, survey)
        description = describe.describe(Tree(new.tree.root, source.name), publication, progress)
    return Sample(description.contents, notice, [*warnings, *description.warnings])


def _all(written: Mapping[str, Mapping[str, list[str]]]) -> list[str]:
    return [path for splits in written.values() for paths in splits.values() for path in paths]


def _draw(survey: Survey, configs: list[Found], unit: str, count: int, seed: int, progress: Progress) -> set[str]:
    """All tables rank the units alike, so tables about the same units draw the same ones."""
    splits: list[set[str]] = []
    large = set()
    for done, found in enumerate(configs, 1):
        column = found.stored_name(unit, survey.schema(found))
        for split in found.splits:
            rows: Counter[str] = Counter()
            for batch in found.tree.batches(found.whole_files(split), pa.schema([(column, pa.string())]), 1 << 16):
                counts = pc.value_counts(batch[column].drop_null())
                rows.update(dict(zip(counts.field(0).to_pylist(), counts.field(1).to_pylist(), strict=True)))
            splits.append(set(rows))
            large |= {name for name, size in rows.items() if size > LARGE_UNIT}
        progress("Drawing the sample", done, len(configs))
    rank = {name: (name in large, hashlib.sha256(f"{seed} {name}".encode()).digest()) for name in set().union(*splits)}
    return {name for units in splits for name in sorted(units, key=rank.__getitem__)[:count]}


def _rows(
    found: Found, split: str, schema: pa.Schema, column: str, kept: Mapping[str, set[str]]
) -> Iterator[pa.RecordBatch]:
    """The rows whose `column` has a kept value. Their keys are added to `kept`."""
    wanted = pa.array(kept[column], pa.string())
    key = found.config.table.key
    for batch in found.tree.batches(found.whole_files(split), schema):
        rows = batch.filter(pc.is_in(batch[found.stored_name(column, schema)].cast(pa.string()), wanted))
        if len(key) == 1 and (stored := found.stored_name(key[0], schema)) in schema.names:
            kept[key[0]].update(rows[stored].cast(pa.string()).drop_null().to_pylist())
        yield rows


def _first_rows(found: Found, split: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    wanted = FIRST_ROWS
    for batch in found.tree.batches(found.whole_files(split), schema):
        yield batch.slice(0, wanted)
        if (wanted := wanted - batch.num_rows) <= 0:
            return


def _say_so(tree: Tree, source: Survey, written: Mapping[str, Mapping[str, list[str]]]) -> None:
    """Make the records name the sample's files and count its rows, and give the card a passage for the notice."""
    if source.record:
        rows = {
            name: {split: sum(tree.scan(path).rows for path in paths) for split, paths in splits.items()}
            for name, splits in written.items()
        }
        output.write_json(tree.root / BUILD_RECORD, {**source.record, "rows": rows, "files": _all(written)})
    if source.tree.settings.configs or not source.benchmark.is_known:
        values = settings.read_values(tree.text(settings.PATH) or "", settings.PATH)
        stated = values.get("configs") or {}
        values["configs"] = {name: (stated.get(name) or {}) | {"data_files": files} for name, files in written.items()}
        output.write_text(tree.root / settings.PATH, texts.set_keys("", values))
    if text := tree.text(CARD):
        output.write_text(tree.root / CARD, card.with_passage(text, "origin"))
