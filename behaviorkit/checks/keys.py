"""Checks that rows are unique, and that two copies of the same rows agree.

Both first compare 64-bit hashes, which is quick. Only where those show a fault are the rows joined to place it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

import numpy as np

from behaviorkit.checks.findings import PLACES, CannotCheck, Finding, Severity, Skipped, config_check
from behaviorkit.checks.kinds import declared
from behaviorkit.checks.secrets import shown
from behaviorkit.checks.subject import Subject, all_files, quoted
from behaviorkit.repo.layout import Found
from behaviorkit.repo.spec import Config

HASHES_AT_ONCE = 1 << 25
"""A longer table is read again for each further share of its hashes, to bound memory."""

Paths = tuple[str, ...]


def located(
    subject: Subject, paths: Sequence[str], sql: str, message: str, severity: Severity | None = None
) -> Iterator[Finding]:
    """Findings for the rows that a query selects, as `_file`, `_row` and a `_value` to show."""
    first = f"min_by(_value, _row, {PLACES}), min(_row, {PLACES})"
    for file, count, values, rows in subject.query(
        f"SELECT _file, count(*), {first} FROM ({sql}) GROUP BY 1 ORDER BY 1"
    ):
        shows = [f" ({shown(value)})" for value in values] if len(values or ()) == len(rows) else [""] * len(rows)
        place = "; ".join(f"row {row}{value}" for row, value in zip(rows, shows, strict=True))
        yield Finding(paths[file], message, place, count, severity)


def _key_hashes(subject: Subject, paths: Paths, key: tuple[str, ...]) -> tuple[bool, int]:
    """Whether a hash of a key repeats, and the sum of the hashes."""
    shares = subject.count(paths) // HASHES_AT_ONCE + 1
    hashes = f"SELECT hash({', '.join(map(quoted, key))}) AS h FROM {subject.table(paths, *key)}"
    repeated, total = False, 0
    for share in range(shares):
        with subject.cursor() as cursor:
            some = cursor.execute(hashes + (f" WHERE h % {shares} = {share}" if shares > 1 else "")).fetchnumpy()["h"]
        some.sort()
        repeated, total = repeated or bool(np.any(some[1:] == some[:-1])), total + int(np.asarray(some).sum())
    return repeated, total % 2**64


def repeats(
    subject: Subject, found: Found, key: tuple[str, ...], across: bool, severity: Severity | None = None
) -> Iterator[Finding | Skipped]:
    """Rows with a key that an earlier row has: in the same split or, with `across`, in an earlier split."""
    yield from subject.broken(all_files(found))
    paths = tuple(path for path in all_files(found) if not subject.files[path].fault and subject.files[path].rows)
    if not paths or not subject.once(_key_hashes, paths, key)[0]:
        return
    names = ", ".join(map(quoted, key))
    splits = [found.splits.index(subject.files[path].split) for path in paths]
    keyed = " AND ".join(f"{quoted(name)} IS NOT NULL" for name in key)
    rows = f"SELECT *, {splits}[_file + 1] AS _split, concat_ws(', ', {names}) AS _value"
    rows += f" FROM {subject.table(paths, *key)} WHERE {keyed} QUALIFY"
    if across:
        again = f"_split > min(_split) OVER (PARTITION BY {names})"
    else:
        again = f"row_number() OVER (PARTITION BY _split, {names} ORDER BY _file, _row) > 1"
    message = f"{' with '.join(key)} {'is also in an earlier split' if across else 'repeats that of an earlier row'}"
    yield from located(subject, paths, f"{rows} {again}", message, severity)


def _key_severity(subject: Subject, config: Config) -> Severity:
    stated = all(column.published for column in config.table.columns if column.name in config.table.key)
    return "error" if stated else subject.own_rule


@config_check("key-repeated", "Keep one row for each key.", applies=lambda config: config.table.key)
def key_repeated(subject: Subject, found: Found) -> Iterator[Finding | Skipped]:
    yield from repeats(subject, found, found.config.table.key, False, _key_severity(subject, found.config))


@config_check("splits-overlap", "Keep each row in one split.", applies=lambda c: c.table.key and len(c.stems) > 1)
def splits_overlap(subject: Subject, found: Found) -> Iterator[Finding | Skipped]:
    yield from repeats(subject, found, found.config.table.key, True, _key_severity(subject, found.config))


def _numbered(subject: Subject, paths: Paths, key: tuple[str, ...], columns: Iterable[str]) -> str:
    """SQL for the rows, with their `_number` in the split, the key to show as `_value`, and its hash as `_key`."""
    starts = list(accumulate((subject.file(path).rows for path in paths), initial=0))
    names = ", ".join(map(quoted, key))
    added = f"{starts}[_file + 1]::BIGINT + _row AS _number, concat_ws(', ', {names}) AS _value, hash({names}) AS _key"
    return f"(SELECT *, {added} FROM {subject.table(paths, *key, *columns)})"


def _fingerprint(subject: Subject, paths: Paths, key: tuple[str, ...], columns: tuple[str, ...]) -> tuple[int, int]:
    """A hash of the rows in any order, and one of the rows in their order."""
    names = ", ".join(map(quoted, ("_key", *columns)))
    rows = f"SELECT hash({names}) AS h, _number FROM {_numbered(subject, paths, key, columns)}"
    [(bag, sequence)] = subject.query(f"SELECT sum(h), sum(hash(xor(h, _number::UBIGINT))) FROM ({rows})")
    return bag, sequence


def differences(
    subject: Subject, paths: Paths, model: Paths, key: tuple[str, ...], columns: Mapping[str, str], ordered: bool
) -> Iterator[Finding]:
    """How the rows of `paths` differ from those of `model`. `columns` maps a name in one to the name in the other."""
    if not (columns or ordered) and subject.once(_key_hashes, paths, key) == subject.once(_key_hashes, model, key):
        return
    ours = _fingerprint(subject, paths, key, tuple(columns))
    theirs = subject.once(_fingerprint, model, key, tuple(columns.values()))
    if ours == theirs or (ours[0] == theirs[0] and not ordered):
        return
    here, there = _numbered(subject, paths, key, columns), _numbered(subject, model, key, columns.values())
    select = "SELECT a._file, a._row, a._value FROM"
    if ours[0] == theirs[0]:
        moved = f"{select} {here} a JOIN {there} b USING (_number) WHERE a._key <> b._key"
        yield from located(subject, paths, moved, f"the rows are not in the order of {model[0]}")
        return
    extra = f"{select} {here} a ANTI JOIN {there} b USING (_key)"
    yield from located(subject, paths, extra, f"{' with '.join(key)} is not in {model[0]}")
    for absent in located(subject, model, f"{select} {there} a ANTI JOIN {here} b USING (_key)", ""):
        yield Finding(paths[0], f"lacks rows of {absent.file}", f"that file's {absent.place}", absent.count)
    if (rows := subject.count(paths)) != (wanted := subject.count(model)):
        yield Finding(paths[0], f"the split has {rows:,} rows; that of {model[0]}, {wanted:,}")
    for name, other in columns.items():
        kind = dict(declared(subject.files[paths[0]].config.table.columns))[name].type
        a = f"SELECT _key, _file, _row, _value, {_comparable(subject, kind, name)} AS v FROM {here}"
        # One row for each key, or a flood of repeats would square the join.
        b = f"SELECT _key, min({_comparable(subject, kind, other)}) AS v FROM {there} GROUP BY _key"
        unequal = "a.v IS DISTINCT FROM b.v"
        if subject.published and kind == "float64":
            unequal += f" AND NOT coalesce(abs(a.v - b.v) <= {subject.tolerance} + 1e-6 * abs(a.v), false)"
        sql = f"{select} ({a}) a JOIN ({b}) b USING (_key) WHERE {unequal}"
        yield from located(subject, paths, sql, f"{name} differs from that in {model[0]}")


def _comparable(subject: Subject, kind: str, column: str) -> str:
    """Text is hashed so that the join stays small. The publishers' files may spell a label in two cases."""
    if kind != "string":
        return quoted(column)
    return f"hash(lower(trim({quoted(column)})))" if subject.published else f"hash({quoted(column)})"


@config_check(
    "twins-differ", "Write both files from the same rows, or remove the stale one.", applies=lambda c: c.table.key
)
def twins_differ(subject: Subject, found: Found) -> Iterator[Finding | Skipped]:
    table = found.config.table
    plain = [n for n, c in declared(table.columns) if not (c.fields or c.is_list or "[" in n or n in table.key)]
    for split in found.splits:
        if split in found.parquet and split in found.jsonl:
            lines, parquet = found.jsonl[split], found.parquet[split]
            try:
                shared = {name: name for name in plain if subject.has((*lines, *parquet), name)}
                yield from differences(subject, lines, parquet, table.key, shared, ordered=not subject.published)
            except CannotCheck as reason:
                yield Skipped(*reason.args)


CHECKS = (key_repeated, splits_overlap, twins_differ)
