"""The JSON documents in a zip archive, such as one of Inspect's .eval logs."""

import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from behaviorkit.base.errors import FileError
from behaviorkit.files.documents import MAX_DOCUMENT, parse_json
from behaviorkit.files.opening import File

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile


def json_members(file: File, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, Any]]:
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
