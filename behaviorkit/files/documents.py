"""Files that are read whole: text, one JSON value, a YAML mapping, or a zip archive of JSON."""

import json
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import yaml

from behaviorkit.base.errors import FileError
from behaviorkit.files.opening import InputFile, with_line_feeds

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

MAX_DOCUMENT = 512 << 20
"""Bytes."""
MAX_DEPTH = 200
FIX_JSON = "Fix the file, or get it again."
_PLAIN = re.compile(r"(?i:true|false)|\d{4}-\d\d-\d\d|-?(0|[1-9]\d*)(\.(0|\d*[1-9]))?(e[-+]\d+)?")


class YamlLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Text stays text. PyYAML's own rules would make `No` false, `007` seven, and `1.10` the same as `1.1`."""

    def resolve(self, kind: type, value: str, implicit: Any) -> str:
        tag = super().resolve(kind, value, implicit)
        is_guess = tag.endswith((":bool", ":int", ":float", ":timestamp", ":value")) and not _PLAIN.fullmatch(value)
        return self.DEFAULT_SCALAR_TAG if is_guess else tag


def read_text(file: InputFile, limit: int = MAX_DOCUMENT, keep_ends: bool = False) -> str:
    """The whole text. Every kind of line end becomes a line feed, unless `keep_ends`."""
    content = bytearray()
    for piece in file.pieces():
        content += piece
        if len(content) > limit:
            raise FileError(file, f"over the limit of {limit >> 20} MiB", "Check that this is the right file.")
    return content.decode() if keep_ends else with_line_feeds(content.decode())


def read_json(file: InputFile) -> Any:
    return parse_json(read_text(file), str(file))


def parse_json(text: str, name: str) -> Any:
    try:
        value = json.loads(text)
        require_shallow(value)
    except (ValueError, RecursionError) as error:
        raise FileError(name, json_fault(error), FIX_JSON, f"line {getattr(error, 'lineno', 1)}") from None
    return value


def parse_object(text: str, name: str) -> dict[str, Any]:
    value = parse_json(text, name)
    if not isinstance(value, dict):
        raise FileError(name, "not a JSON object", "Restore the file.")
    return value


def json_fault(error: ValueError | RecursionError) -> str:
    """Why the text cannot be read as JSON, in a user's words."""
    if isinstance(error, RecursionError):
        return f"nested over {MAX_DEPTH} levels deep, which is the limit"
    if not isinstance(error, json.JSONDecodeError):
        return f"a number is over the limit of {sys.get_int_max_str_digits():,} digits"
    rest = error.doc[error.pos : error.pos + 64]
    if error.msg.startswith("Unterminated string") or re.fullmatch(r"[\w.+\\-]*\s*", rest):
        return "the JSON is cut short"
    return f"not JSON ({error.msg.removesuffix(' at')})"


def require_shallow(value: Any, depth: int = 1) -> None:
    """Raise RecursionError, as Python's own parser does at a greater depth, if a value is nested past the limit."""
    if depth > MAX_DEPTH:
        raise RecursionError
    for item in _inside(value):
        if isinstance(item, list | dict):
            require_shallow(item, depth + 1)


def _inside(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()


def objects_in(value: Any) -> Iterator[dict[str, Any]]:
    """Every object in a JSON value, outermost first."""
    if isinstance(value, dict):
        yield value
    for item in _inside(value):
        yield from objects_in(item)


def as_list(value: Any) -> list[Any]:
    """JSON-LD and cards let one item stand for a list of one."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def as_objects(value: Any) -> list[dict[str, Any]]:
    """The objects among what `as_list` gives."""
    return [item for item in as_list(value) if isinstance(item, dict)]


def parse_yaml(text: str, name: str, first_line: int = 1, loader: Any = YamlLoader) -> Any:
    try:
        return yaml.load(text, loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        reason = str(getattr(error, "problem", None) or error).splitlines()[0]
        mend = "Fix it; text with a colon in it, or with a * at its start, needs quotes."
        raise FileError(name, f"not YAML ({reason})", mend, f"line {mark.line + first_line}" if mark else "") from None


def parse_mapping(text: str, name: str, first_line: int = 1, loader: Any = YamlLoader) -> dict[str, Any]:
    value = parse_yaml(text, name, first_line, loader) or {}
    if not isinstance(value, dict):
        raise FileError(name, "the YAML is not a mapping", "Write it as `key: value` lines.")
    return value


def json_members(file: InputFile, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, Any]]:
    """The name and the value of each wanted member. Of members with one name, the last stands."""
    try:
        with file.open_stored() as stored, zipfile.ZipFile(stored) as archive:
            members = {member.filename: member for member in archive.infolist() if is_wanted(member.filename)}
            file.require_modest(sum(member.file_size for member in members.values()), file.path.stat().st_size)
            for name, member in members.items():
                if member.file_size > MAX_DOCUMENT:
                    raise FileError(file, f"over the limit of {MAX_DOCUMENT >> 20} MiB", "Leave that part out.", name)
                yield name, parse_json(archive.read(member).decode(), f"{file}, {name}")
    except (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, RuntimeError, UnicodeDecodeError) as error:
        raise FileError(file, f"not a whole zip archive of JSON ({error})", "Copy or write it again.") from None
