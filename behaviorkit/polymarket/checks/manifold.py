"""The check for rows of the Manifold extension, which is no part of the benchmark.

A Polymarket market may well be about Manifold, so words that people wrote (a question, an outcome) are no sign.
"""

import re
from collections.abc import Iterator
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc
from ahocorasick_rs import BytesAhoCorasick, MatchKind

from behaviorkit.checks import Finding, Rows, row_check
from behaviorkit.checks.rows import text_bytes

_WORD = BytesAhoCorasick([b"manifold", b"Manifold", b"MANIFOLD"], MatchKind.LeftmostFirst)
_ORIGIN = "platform|source|venue|exchange|site|provider|origin|dataset|domain"
_WRITTEN = re.compile(
    r"question|title|slug|event|ticker|outcome|choice|answer|label|text|prompt|profile|desc|tag|categor|resol|name"
)
_AS_NAME = r"^\s*manifold(?:[ ._-]?markets?)?\s*$"
_AS_PREFIX = r"^\s*manifold(?:[ :/._-]|$)"
_AS_URL = r"^(?:https?://)?(?:\w+\.)?manifold\.markets/\S*$"
_IN_JSON = rf'^\s*\{{.*"(?:{_ORIGIN})"\s*:\s*"manifold'


@cache
def _signs(column: str) -> str | None:
    name = column.lower().rpartition(".")[2].removesuffix("[]")
    if (
        "resol" not in name
        and re.search(rf"(?:{_ORIGIN})(?:_name)?$|(?:^|_)id$|^wallet$", name)
        and "event" not in name
    ):
        return f"{_AS_PREFIX}|{_AS_URL}"
    return None if _WRITTEN.search(name) else f"(?s){_AS_NAME}|{_AS_URL}|{_IN_JSON}"


@row_check("manifold-rows", "Make the table again without these rows.", waivable=False)
def manifold_rows(rows: Rows) -> Iterator[Finding]:
    for cells in rows.texts():
        if signs := _signs(cells.name):
            marked = cells.where(partial(_shows, signs))
            yield from rows.flag(marked, f"{cells.name} marks a row as Manifold's", cells.name)


def _shows(signs: str, values: pa.Array) -> pa.Array | None:
    mentioned = _WORD.find_matches_as_indexes(text_bytes(values)[0].data)
    return pc.match_substring_regex(values, signs, ignore_case=True) if mentioned else None


CHECKS = (manifold_rows,)
