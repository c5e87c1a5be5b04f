"""Where a dataset's bytes are: in a folder, or in a Hub repo at one commit. What they mean is for `Dataset` to say."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import IO, Any

from pathspec import GitIgnoreSpec

from behaviorkit.base import output
from behaviorkit.base.errors import FileError, InputError
from behaviorkit.base.work import cached
from behaviorkit.dataset import hub
from behaviorkit.files.documents import read_text
from behaviorkit.files.opening import InputFile

Source = str | os.PathLike[str]
REPO_ID = r"\w[\w.-]*/\w[\w.-]*"
_TOOL_FOLDERS = ("site-packages", "node_modules", "__pycache__", "__MACOSX")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_BENCHMARK_FOLDER = re.compile(r"(dataset|benchmark)(/[^/]+){0,2}")


def open_tree(source: Source, revision: str | None = None) -> "Tree":
    """A folder if there is one of that name, as in `load_dataset`; else a repo id, or REPO@REVISION."""
    path = Path(source).expanduser()
    if path.is_dir():
        if revision is not None:
            raise InputError(f'{source} is a folder here, so it has no revision "{revision}". Leave the revision out.')
        return Tree(path)
    if path.is_file():
        raise InputError(f"{source} is a file. Give a dataset's folder; a single table needs a folder of its own.")
    repo = re.fullmatch(rf"({REPO_ID})(?:@(\S+))?", source) if isinstance(source, str) else None
    if not repo:
        raise InputError(f"{source}: no such folder. Give a dataset's folder, or a Hub repo id such as owner/name.")
    if repo[2] and revision not in (None, repo[2]):
        raise InputError(f'{source} names a revision, and "{revision}" is another. Give one of them.')
    return HubTree(repo[1], hub.list_repo(repo[1], repo[2] or revision or "main"))


class Tree:
    """A folder. Paths in and out are relative to it, with forward slashes."""

    snapshot: hub.Snapshot | None = None
    """The Hub's listing. A folder has none."""

    def __init__(self, root: Path, like: "Tree | None" = None) -> None:
        """Open a folder. One that is a copy of the tree `like` goes by that tree's name in messages and metadata."""
        output.require_settled(root)
        self.root = root.absolute()
        self.name: str = like.name if like else str(root)
        self.title: str = like.title if like else root.resolve().name
        self.unlisted: set[str] = set()
        """Those of `entries` that are folders whose contents could not be listed."""

    @cached
    def entries(self) -> list[str]:
        """Every file and folder, apart from what is hidden or belongs to a tool. A folder ends in a slash.

        A link to a folder is followed only where a benchmark keeps its tables, so that those can be loaded.
        """

        def note(error: OSError) -> None:
            self.unlisted.add(f"{Path(error.filename).relative_to(self.root).as_posix()}/")

        found = []
        for parent, folders, files in os.walk(self.root, onerror=note, followlinks=True):
            here = f"{Path(parent).relative_to(self.root).as_posix()}/".removeprefix("./")
            seen = [name for name in folders if not is_passed_over(Path(parent, name))]
            found += [f"{here}{name}/" for name in seen] + [here + name for name in files if name[0] != "."]
            folders[:] = [
                name for name in seen if _BENCHMARK_FOLDER.fullmatch(here + name) or not self.is_link(here + name)
            ]
        return sorted(found)

    def paths(self, folder: str = "") -> list[str]:
        """The files at any depth in a folder."""
        prefix = f"{folder}/" if folder else ""
        return [path for path in self.entries if path.startswith(prefix) and not path.endswith("/")]

    @cached
    def ignored(self) -> set[str]:
        """The entries that a .gitignore names, and all that is inside them."""
        rules = {"": self._ignore_rules("")}
        ignored = set()
        for path in self.entries:
            is_ignored = False
            folders = ["", *folders_above(path.rstrip("/"))]
            for folder in folders:  # the nearest .gitignore that names it has the last word
                verdict = rules[folder].check_file(path.removeprefix(folder)).include
                if verdict is not None:
                    is_ignored = verdict
            if is_ignored or folders[-1] in ignored:
                ignored.add(path)
            if path.endswith("/"):
                rules[path] = self._ignore_rules(path)
        return ignored

    def _ignore_rules(self, folder: str) -> GitIgnoreSpec:
        text = ""
        with suppress(FileError):
            text = read_text(InputFile(self.root / folder / ".gitignore", encoding="latin-1"))
        return GitIgnoreSpec.from_lines(filter(_is_ignore_rule, text.split("\n")))

    def exists(self, path: str) -> bool:
        return os.path.isfile(self.root / path)

    def has(self, path: str) -> bool:
        """Whether a file, or a folder with files, goes by this path, which may be any text from a link."""
        return self.exists(path) or bool(self.paths(path.rstrip("/")))

    def is_link(self, path: str) -> bool:
        return os.path.islink(self.root / path)

    def real_path(self, path: str) -> str | None:
        """Where a path leads once symbolic links are followed. None if that is outside the tree."""
        root = self.root.resolve()
        target = Path(os.path.realpath(root / path))
        # A snapshot in the Hub client's cache is made of links to the blobs beside it.
        if root.parent.name == "snapshots" and "blobs" in target.parts and target.is_relative_to(root.parents[2]):
            return path
        return target.relative_to(root).as_posix() if target.is_relative_to(root) else None

    def local(self, path: str) -> Path:
        """The file on this disk. A Hub repo's is downloaded first."""
        return self.root / path

    def where(self, path: str) -> str:
        """The path as a message should show it."""
        return path if self.name == "." else f"{self.name}/{path}"

    def open(self, path: str, peek: bool = False, **options: Any) -> InputFile:
        """The file, with the `options` of `InputFile`. With `peek`, a repo's file is not downloaded."""
        return InputFile(self.local(path), name=self.where(path), bounded=False, **options)


class HubTree(Tree):
    """A Hub repo. A file is fetched when it is first read."""

    snapshot: hub.Snapshot

    def __init__(self, repo_id: str, snapshot: hub.Snapshot) -> None:
        self.name = repo_id
        self.title = repo_id.partition("/")[2]
        self.snapshot = snapshot
        files = [path for path in snapshot.files if "/." not in f"/{path}"]
        self.entries = sorted({*files, *(folder for path in files for folder in folders_above(path))})
        self.ignored = set()
        self.unlisted = set()
        self._fetched: dict[str, Path] = {}

    def exists(self, path: str) -> bool:
        return path in self.snapshot.files

    def is_link(self, path: str) -> bool:
        return False

    def real_path(self, path: str) -> str | None:
        return path

    def local(self, path: str) -> Path:
        if path not in self._fetched:
            self._fetched[path] = hub.download(self.name, self.snapshot, path)
        return self._fetched[path]

    def open(self, path: str, peek: bool = False, **options: Any) -> InputFile:
        if not peek or self.snapshot.offline or path in self._fetched:
            return super().open(path, **options)
        return _StreamedFile(Path(path), name=self.where(path), bounded=False, tree=self, **options)


@dataclass(frozen=True, kw_only=True)
class _StreamedFile(InputFile):
    """A Hub repo's file, read by ranges."""

    tree: HubTree

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with hub.stream(self.tree.name, self.tree.snapshot, self.path.as_posix()) as file:
            yield file


def folders_above(path: str) -> list[str]:
    """For a/b/c.csv, they are a/ and a/b/."""
    return [path[: slash.end()] for slash in re.finditer("/", path)]


def input_files(folder: Path, is_left_out: Callable[[Path], bool]) -> Iterator[Path]:
    """The files in a folder of raw input. Unlike a `Tree`, this follows all links and stops at what it cannot read."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}. Check its permissions.")

    seen = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if os.path.realpath(parent) in seen:
            folders.clear()
            continue
        seen.add(os.path.realpath(parent))
        kept = []
        for name in sorted(folders):
            path = Path(parent, name)
            if not (is_passed_over(path) or is_left_out(path)):
                kept.append(name)
        folders[:] = kept
        yield from filterfalse(is_left_out, (Path(parent, name) for name in sorted(files)))


def is_passed_over(folder: Path) -> bool:
    """Whether a folder is hidden or belongs to a tool, such as a virtual environment."""
    marked = any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS)
    return folder.name[0] == "." or folder.name in _TOOL_FOLDERS or marked


def _is_ignore_rule(line: str) -> bool:
    """Git lets a malformed line match nothing, whereas pathspec refuses the whole file for it."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True
