"""What a run file's header says of the run: where its data is, and whether another run may take the file up."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from behaviorkit.base.errors import InputError, OutputError
from behaviorkit.chat import log
from behaviorkit.dataset import versions
from behaviorkit.files import InputFile, read_records
from behaviorkit.run.controls import SWAPPED
from behaviorkit.run.questions import SYSTEM_COLUMN
from behaviorkit.run.split import Data

_HEADER_TYPES: dict[str, Any] = {
    "config": str,
    "split": str,
    "model": str,
    "data": str,
    "source": dict,
    "limit": int | None,
    "seed": int,
    "max_chars": int | None,
    "control": str | None,
    "template": str | None,
    "system": str | None,
    "name": str | None,
    "prepare": str | None,
    "repeat": int | None,
}


class DataSource(TypedDict):
    name: str
    """A repo id, or a folder's path from the run file's folder. Release 0.1.0 wrote an absolute path."""
    revision: str | None
    """The repo's commit, or None for a folder."""
    version: NotRequired[str | None]
    """The dataset's own, where it states one."""


def source_of(data: Data, run_file: Path) -> DataSource:
    dataset = data.dataset
    name = dataset.name if dataset.commit else _relative(dataset.tree.root, run_file.resolve().parent)
    return DataSource(name=name, revision=dataset.commit, version=versions.stated_in(dataset))


def made_on(source: Mapping[str, Any], run_file: Path) -> tuple[str, str]:
    """The revision that a run was made on, in words, and how to reach it."""
    name = _name_from_here(source, run_file)
    revision = source.get("revision")
    version = source.get("version")
    at_version = f" (version {version})" if version else ""
    if revision:
        return f"{name} at revision {revision}{at_version}", f"pass --data {name}@{revision}"
    pushed = f", or REPO@{versions.tag(str(version))} if that version was pushed" if version else ""
    return f"the folder {name}{at_version}", f"give --data a copy of the folder as it was then{pushed}"


def is_other_revision(source: Mapping[str, Any], data: Data) -> bool:
    revision = source.get("revision")
    version = source.get("version")
    if revision and data.revision:
        return revision != data.revision
    return bool(version) and versions.stated_in(data.dataset) not in (None, version)


def locate(source: Mapping[str, Any], run_file: Path) -> str:
    """Where a run's data is, as seen from the working directory."""
    name = _name_from_here(source, run_file)
    if not (source.get("revision") or Path(name).is_dir()):
        raise InputError(f"{run_file}: the run's data is not in {name}. Pass --data with its new place.")
    return name


def _name_from_here(source: Mapping[str, Any], run_file: Path) -> str:
    name = str(source.get("name"))
    return name if source.get("revision") else _relative(run_file.resolve().parent / name, Path.cwd())


def _relative(path: Path, start: Path) -> str:
    path = path.resolve()
    return Path(os.path.relpath(path, start)).as_posix() if path.drive == start.drive else str(path)


def is_untouched(path: Path) -> bool:
    """Whether the file begins as `run` wrote it, and so may end in half a line."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(64).startswith(f'{{"{log.HEADER}"'.encode())


def read_header(file: InputFile) -> dict[str, Any] | None:
    """What `run` recorded, or None for a plain predictions file."""
    if file.kind() == "text":
        return None
    rows = log.lines(file.path) if is_untouched(file.path) else read_records(file)
    first = next((row[1] for row in rows), {})
    if log.HEADER not in first:
        return None
    header = log.check_header(first[log.HEADER], file.path)
    for key, kind in _HEADER_TYPES.items():
        if not isinstance(header.get(key), kind):
            raise InputError(f"{file}, line 1: no usable {key}. Give a file that `behaviorbench run` wrote, unchanged.")
    return header


def lacks_system_prompt(header: Mapping[str, Any]) -> bool:
    """Whether a chat model's run sent neither the rows' system prompts nor one of the user's."""
    return "max_tokens" in header and SYSTEM_COLUMN not in header and "system" not in header


def may_change(path: Path, earlier: Mapping[str, Any], header: Mapping[str, Any]) -> list[str]:
    """The keys in which a run's header may differ from the `earlier` one: a larger sample holds a smaller one."""
    if all(earlier.get(key) == header[key] for key in ("config", "split")):
        source = earlier.get("source")
        if earlier.get("data") != header["data"] and isinstance(source, dict):
            revision, way = made_on(source, path)
            raise OutputError(
                f"{path} holds replies for other data: it was made on {revision}. To resume it there, {way}. "
                "For this data, pass --fresh or write to another file."
            )
        if SYSTEM_COLUMN in header and lacks_system_prompt(earlier):
            raise OutputError(
                f"{path} was made without the rows' {SYSTEM_COLUMN}, which is now sent, so its replies are to other "
                "prompts. It can still be scored. Pass --fresh, or write to another file."
            )
    keys = ["source", "name", "code", "prepare_code", "prompt", "address"]  # the last two are compared apart
    before = earlier.get("limit")
    now = header["limit"]
    if not isinstance(before, int):
        return keys
    if now and now < before:
        raise OutputError(
            f"{path} holds a sample of {before:,} rows. Keep or raise --limit, or write to another file. "
            f"`score --limit {now}` scores a part of it."
        )
    if now is None and header.get("control") != SWAPPED:
        keys.append("seed")
    return [*keys, "limit"]


def refuse_to_replace(path: Path) -> None:
    """Raise if the path is a run file, so that a slip in the arguments cannot write over replies that were paid for."""
    if is_untouched(path):
        raise OutputError(f"{path} is a run file, and is not written over. Choose another name.")
