"""A dataset has configs, a config has splits, and a split has files. Every command opens a `Dataset`, and asks it.

Each fact, such as a hash, a schema or a count of rows, is worked out when it is first asked for, and only once. So
loading one split of a Hub repo fetches only that split. `Dataset.read_all` works out everything at once, in threads.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from behaviorkit.base.errors import FileError, InputError, LfsPointerError, unknown_name
from behaviorkit.base.results import Origin
from behaviorkit.base.wording import first_few, grouped
from behaviorkit.base.work import Progress, cached, in_threads, silent
from behaviorkit.dataset import checksums, settings, shipping
from behaviorkit.dataset.card import CARD, Card
from behaviorkit.dataset.config import Config, Split
from behaviorkit.dataset.declarations import (
    BUILD_RECORD,
    FORMAT_VERSION,
    GENERATOR,
    STAGED_RECORD,
    Benchmark,
    marked_origin,
)
from behaviorkit.dataset.file import File
from behaviorkit.dataset.placing import Placer
from behaviorkit.dataset.tree import Tree
from behaviorkit.files import documents, opening

_FACTS_OF_THE_BYTES = ("sha256", "table", "columns", "notes", "text")
_FACTS_OF_THE_LISTING = ("reasons", "shipped", "files", "files_and_parts", "card", "staged")
T = TypeVar("T")


class Dataset:
    def __init__(self, tree: Tree, benchmarks: Sequence[Benchmark], encoding: str | None = None) -> None:
        """Open a tree as the first of `benchmarks` that it holds, or else as the last."""
        self.tree = tree
        self.name = tree.name
        self.encoding = opening.require_encoding(encoding)
        self.commit = tree.snapshot.commit if tree.snapshot else None
        """A folder has none."""
        self.streaming = False
        """Read a Hub repo's tables by ranges, and keep none on disk."""
        self.scratch: Path | None = None
        """Where `read_all` put the Parquet copies of text tables."""
        self.warns = True
        """Whether what had to be assumed in reading a file is a warning, as well as one of the file's `notes`."""
        self.earlier: Dataset | None = None
        """The release that this one follows, whose names of configs and splits it keeps. Set it before `configs`."""
        self._files: dict[str, File] = {}
        self._remembered: dict[Hashable, Any] = {}
        for benchmark in benchmarks:
            self.benchmark: Benchmark = benchmark
            self.placer: Placer = Placer(self)
            if benchmark is benchmarks[-1] or self.placer.finds_benchmark():
                break

    # Its configs.

    @cached
    def configs(self) -> dict[str, Config]:
        """Every config, by the name that `load_dataset` takes. The default one is first."""
        return self.placer.place_all()

    def config(self, name: str) -> Config:
        """A config that a user names."""
        if config := self.declared(name):
            return config
        self.card.readable()
        if config := self.require_configs().get(name):
            return config
        raise unknown_name("config", name, (config.spec.name for config in self.configs.values()), self.name)

    def declared(self, name: str) -> Config | None:
        """One of the benchmark's own tables, if it is here. Only its own folder is looked into."""
        spec = self.benchmark.spec(name)
        return self.placer.declared_in(spec.folder).get(spec.name) if spec else None

    def require_configs(self) -> dict[str, Config]:
        if not self.configs:
            message = f"{self.name} holds no tables. Give a folder with Parquet, JSON Lines, JSON, CSV or TSV files."
            reasons = self.placer.not_tables | self.left_out
            for reason, paths in grouped((reason, path) for path, reason in reasons.items()).items():
                message += f" Passed over: {first_few(paths)} ({reason})."
            raise InputError(message)
        return self.configs

    # Its files.

    def file(self, path: str) -> File:
        return self._files.get(path) or self._files.setdefault(path, File(self, path))

    @cached
    def reasons(self) -> dict[str, str | None]:
        """Why each file stays behind in a release. None stands for a file that ships."""
        return shipping.reasons(self)

    @cached
    def shipped(self) -> list[str]:
        """The paths that a release ships."""
        return [path for path, reason in self.reasons.items() if reason is None]

    @property
    def left_out(self) -> dict[str, str]:
        """The reason for each other path. A folder ends in a slash, and stands for all that it holds."""
        return shipping.by_folder(self.reasons)

    @cached
    def files(self) -> dict[str, File]:
        """The files that ship, by path."""
        return {path: self.file(path) for path in self.shipped}

    @cached
    def files_and_parts(self) -> dict[str, File]:
        """The files that ship, and each table that is one key of a JSON file."""
        return {path: self.file(path) for path in (*self.shipped, *self.places)}

    @cached
    def places(self) -> dict[str, Split]:
        """The split of each file that is in a config. Of several, it is the first."""
        places: dict[str, Split] = {}
        for config in self.configs.values():
            for split in config.splits.values():
                for file in split.all_files:
                    places.setdefault(file.path, split)
        return places

    @cached
    def stored_tables(self) -> set[str]:
        """The paths of the files that hold the configs' rows."""
        return {self.file(path).stored for path in self.places}

    @cached
    def checksum_lists(self) -> list[str]:
        """The publishers' own lists of hashes."""
        if not self.benchmark.is_known:
            return []
        return [path for path in self.shipped if checksums.is_list(self.file(path))]

    def read_all(self, progress: Progress = silent, scratch: Path | None = None) -> "Dataset":
        """Hash every file and scan every table. A file that cannot be read gets a `fault`, and stops nothing.

        With a `scratch` folder, every text table is read whole and copied there as Parquet, as the checks need.
        """
        self.warns = False
        self.scratch = scratch
        self.require_configs()
        files = list(self.files_and_parts.values())
        in_threads(partial(File.attempt, step=File.read), files, "Reading files", progress)
        in_threads(partial(File.attempt, step=File.convert), files, "Converting text tables", progress)
        self.file(BUILD_RECORD).attempt(lambda file: self.record)
        return self

    def require_readable(self) -> None:
        """Refuse a dataset in which `read_all` met a fault. Git LFS pointers are named together."""
        faults = {path: file.fault for path, file in self.files_and_parts.items() if file.fault}
        pointers = [path for path, fault in faults.items() if isinstance(fault, LfsPointerError)]
        if len(pointers) > 1:
            mend = faults[pointers[0]].mend
            raise InputError(f"{self.name}: {first_few(pointers)} are Git LFS pointers, not the data. {mend}")
        for fault in faults.values():
            raise fault

    def copied_to(self, folder: Path, changed: Collection[str]) -> "Dataset":
        """The dataset in a folder that has its files. What is known of each carries over, unless it is `changed`."""
        copy = Dataset(Tree(folder, like=self.tree), [self.benchmark], self.encoding)
        copy.warns = False
        copy.earlier = self
        for path, file in self.files_and_parts.items():
            if path not in changed:
                known = {name: fact for name, fact in vars(file).items() if name in _FACTS_OF_THE_BYTES}
                vars(copy.file(path)).update(known)
        return copy

    def refresh(self, folder: Path, changed: Iterable[str]) -> None:
        """Take note that its folder is now this one, and that these files were written. Its configs stay."""
        self.tree = Tree(folder, like=self.tree)
        for name in _FACTS_OF_THE_LISTING:
            vars(self).pop(name, None)
        for path in changed:
            self._files.pop(path, None)

    # What it says of itself.

    def text(self, path: str) -> str | None:
        """A text file with its own line ends, or None if there is no such file."""
        return self.file(path).text if self.tree.exists(path) else None

    def json(self, path: str) -> dict[str, Any]:
        """A file that is one JSON object, or an empty one if there is no such file. The caller may change it."""
        text = self.text(path)
        return {} if text is None else documents.parse_object(text, self.tree.where(path))

    def yaml(self, path: str) -> dict[str, Any]:
        """A file that is one YAML mapping, or an empty one if there is no such file."""
        return documents.parse_mapping(self.text(path) or "", self.tree.where(path))

    @cached
    def settings(self) -> settings.Settings:
        return settings.parse(self.text(settings.PATH) or "", self.tree.where(settings.PATH))

    @cached
    def card(self) -> Card:
        """An empty one, if there is none that can be read. Whoever needs the card says what is wrong with it."""
        try:
            return Card(self.text(CARD) or "", self.tree.where(CARD))
        except FileError as error:
            return Card(fault=error)

    def own_record(self, path: str) -> dict[str, Any]:
        """A JSON record that this project wrote. It is empty if there is none, or if the file is someone else's."""
        text = self.text(path)
        record = None if text is None else documents.parse_json(text, self.tree.where(path))
        if not isinstance(record, dict) or "format_version" not in record:
            return {}
        return record if str(record.get("generator")).partition(" ")[0] == GENERATOR else {}

    @cached
    def has_record(self) -> bool:
        """Whether it has the record of a build. One that cannot be read still shows that the tree was built here."""
        try:
            return bool(self.own_record(BUILD_RECORD))
        except FileError:
            return True

    @cached
    def record(self) -> dict[str, Any]:
        """metadata/build.json, which only benchmarks that this project built have. It is empty for any other."""
        if not self.benchmark.is_known or not self.has_record or self.file(BUILD_RECORD).fault:
            return {}
        record = self.own_record(BUILD_RECORD)
        where = self.tree.where(BUILD_RECORD)
        version = record["format_version"]
        if not isinstance(version, int):
            raise FileError(where, "its format_version is not a number", "Restore it, or build again.")
        if version > FORMAT_VERSION:
            reason = f"format {version} is newer than this release reads ({FORMAT_VERSION})"
            raise FileError(where, reason, "Upgrade behaviorbench.")
        return record

    def recorded(self, *keys: str) -> dict[str, Any]:
        """A section of the build record, such as its options. It is empty if there is none."""
        section = self.record
        for key in keys:
            section = section[key] if isinstance(section.get(key), dict) else {}
        return section

    @cached
    def staged(self) -> dict[str, Any]:
        """The record that a release keeps of its staging. It is empty for any other dataset."""
        return self.own_record(STAGED_RECORD)

    def origin_of(self, files: Iterable[File]) -> Origin:
        """Who made these files' rows: what the build record says or, without one, the marks in the files."""
        if not self.benchmark.is_known:
            return "published"
        if self.has_record:
            return "simulated" if self.record.get("origin") == "simulated" else "rebuilt"
        return marked_origin(file.marks for file in files)

    @cached
    def origin(self) -> Origin:
        return self.origin_of(self.files.values())

    @property
    def is_published(self) -> bool:
        """Whether someone else made the rows, so that this project's own rules and descriptions do not bind them."""
        return self.origin == "published"

    def remembered(self, key: Hashable, work: Callable[[], T]) -> T:
        """What `work` gives, worked out once for this dataset."""
        if key not in self._remembered:
            self._remembered.setdefault(key, work())
        return self._remembered[key]
