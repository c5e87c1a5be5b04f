"""One schema for several table files."""

from collections import defaultdict
from collections.abc import Iterable

import pyarrow as pa

from behaviorkit.files import values
from behaviorkit.files.tables.csv_columns import merged
from behaviorkit.files.tables.scans import Scan


def common_schema(scans: Iterable[Scan], declared: pa.Schema) -> pa.Schema:
    """One schema that holds every value of these files. A column of CSV that is `declared` as text stays text."""
    wanted = _types(declared)
    kinds: dict[str, list[pa.DataType]] = defaultdict(list)
    decimals: dict[str, list[pa.Array]] = defaultdict(list)
    in_parquet: set[str] = set()
    in_text: set[str] = set()
    large: list[str] = []
    for scan in scans:
        names = in_parquet if scan.format == "parquet" else in_text
        names.update(scan.schema.names)
        large += scan.large
        for field in scan.schema:
            kinds[field.name].append(field.type)
        if scan.format in ("csv", "tsv"):
            for column in scan.columns:
                decimals[column.name].append(column.decimals)
    common = {}
    for name in kinds:
        kind = values.common_type(kinds[name])
        if name in in_text:
            kind = _settled(kind, None if name in in_parquet else wanted.get(name))
        inner = values.kinds([pa.field(name, kind)])
        would_round = any(inner.get(column) == "float64" for column in large)
        samples = decimals[name]
        stays_text = samples and (wanted.get(name) == pa.string() or merged(pa.concat_arrays(samples)))
        common[name] = pa.string() if would_round or stays_text else kind
    return pa.schema(common)


def _types(fields: Iterable[pa.Field]) -> dict[str, pa.DataType]:
    return {field.name: field.type for field in fields}


def _settled(kind: pa.DataType, declared: pa.DataType | None) -> pa.DataType:
    """Choose a text column's final type.

    `declared` decides only what a text file leaves open: the type of nulls, and whether 1 is 1.0.
    """
    if pa.types.is_null(kind):
        return pa.string() if declared in (None, kind) else declared
    if kind == pa.int64() and declared == pa.float64():
        return declared
    if pa.types.is_list(kind):
        return pa.list_(_settled(kind.value_type, getattr(declared, "value_type", None)))
    if pa.types.is_struct(kind):
        known = _types(getattr(declared, "fields", ()))
        return pa.struct({field.name: _settled(field.type, known.get(field.name)) for field in kind})
    return kind
