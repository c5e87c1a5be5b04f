"""A dataset has configs, a config has splits, and a split has files. Every command opens a `Dataset`, and asks it.

Each fact, such as a hash, a schema or a count of rows, is worked out when it is first asked for, and only once. So
loading one split of a Hub repo fetches only that split. `Dataset.read_all` works out everything at once, in threads.
"""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.base.errors import FileError, InputError, LfsPointerError, unknown_name, warn
from behaviorkit.base.results import Origin
from behaviorkit.base.wording import first_few, grouped
from behaviorkit.base.work import Progress, cached, in_threads, silent
from behaviorkit.dataset import checksums, layout, roles, settings, shipping
from behaviorkit.dataset.by_datasets import ReadByDatasets
from behaviorkit.dataset.card import BY_DATASETS, CARD, Card
from behaviorkit.dataset.declarations import (
    BUILD_RECORD,
    FORMAT_VERSION,
    GENERATOR,
    STAGED_RECORD,
    Benchmark,
    ConfigSpec,
    marked_origin,
    undeclared,
)
from behaviorkit.dataset.hub import HubUnreachableError
from behaviorkit.dataset.layout import Placement
from behaviorkit.dataset.tree import Tree
from behaviorkit.files import documents, opening, tables
from behaviorkit.files.opening import InputFile
from behaviorkit.files.rows import Note

MAX_TEXT = 32 << 20
"""Characters in a card, a page or a file of metadata."""
_OTHER_DATA = re.compile(
    r"\.(xlsx?|ods|arrow|feather|orc|avro|pkl|pickle|np[yz]|h5|hdf5|sqlite|db|duckdb|sav|dta|rds|xml|conllu?"
    r"|zip|tar|tgz|gz|zst|bz2|xz|7z|data?)$",
    re.IGNORECASE,
)
SAVED_TO_DISK = (
    "written by save_to_disk, which load_dataset does not read; save each split as Parquet, "
    "with datasets.load_from_disk(FOLDER)[SPLIT].to_parquet(FILE)"
)
NOT_LISTED = f"JSON that may be a table; to make it one, list it under `configs` in {settings.PATH}"
_FACTS_OF_THE_BYTES = ("sha256", "table", "columns", "notes", "text")
T = TypeVar("T")


class LinkError(FileError):
    """A file is reached through a symbolic link that leaves the tree, or leads to what must not ship."""


class Dataset:
    def __init__(self, tree: Tree, benchmarks: Sequence[Benchmark], encoding: str | None = None) -> None:
        """Open a tree as the first of `benchmarks` that it holds, or else as the last."""
        self.tree, self.name, self.encoding = tree, tree.name, opening.require_encoding(encoding)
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
        self.assumed_train: list[str] = []
        """The configs whose split is train only because nothing names another. `configs` fills it."""
        self._files: dict[str, File] = {}
        self._remembered: dict[Hashable, Any] = {}
        self.benchmark = benchmarks[-1]
        self.benchmark = next(filter(self._holds, benchmarks[:-1]), self.benchmark)

    # Its configs.

    @cached
    def configs(self) -> dict[str, "Config"]:
        """Every config, by the name that `load_dataset` takes. The default one is first.

        A table belongs to the first of these that claims it:
        1. `configs` in metadata/dataset.yaml;
        2. the folders of a known benchmark: its own tables, and then any side table there;
        3. `configs` in the card;
        4. the earlier release;
        5. its own name, such as en/train.csv.
        """
        configs, is_known = dict(self._claimed), self.benchmark.is_known
        reserved = [name for spec in self.benchmark.configs for name in (spec.name, *spec.aliases, layout.DEFAULT)]
        usual = [path for path in self._tables(self.shipped) if path not in self._not_rows]
        unusual = [self.file(path) for path, reason in self._not_rows.items() if reason == NOT_LISTED]

        def spare(also: Iterable[File] = ()) -> list[str]:
            placed = {path for config in configs.values() for file in config.files for path in (file.path, file.stored)}
            paths = [*usual, *(path for file in also for path in file.parts or [file.path])]
            return [path for path in paths if path not in placed]

        def add(placements: dict[str, Placement], folder: str = "") -> None:
            for name, placement in placements.items():
                name = layout.unique(name, [*configs, *reserved], f"{name}-other") if folder else name
                if self.settings.default_split and layout.names_no_split(placement):
                    placement = {self.settings.default_split: placement["train"]}
                configs[name] = Config(self, undeclared(name, folder), placement)

        for folder in dict.fromkeys(spec.folder for spec in self.benchmark.configs if spec.folder):
            add(layout.side_tables(folder, spare()), folder)
        in_card = [name for name in self.card.configs if name not in (*reserved, *configs)]
        add(layout.by_card(self.card, in_card, spare(unusual), self._columns_of))
        earlier = {name: one for name, one in self._earlier_placements().items() if name not in (*reserved, *configs)}
        add(layout.by_earlier(earlier, spare(unusual), self._columns_of))
        # JSON of an unusual layout counts if there is no other table, or if one of its parts has been placed.
        in_use = {file.stored for config in configs.values() for file in config.files}
        wanted = [file for file in unusual if file.path in in_use or not (usual or is_known)]
        by_names = layout.by_names(spare(wanted), [*configs, *reserved], is_known, self._columns_of)
        add(by_names)
        if not (is_known or self.settings.default_split):
            self.assumed_train = [name for name, placement in by_names.items() if layout.names_no_split(placement)]

        # `datasets` takes a config that is called default for the default, and refuses a second one.
        marked = [name for name, entry in self.card.configs.items() if entry.get("default") is True]
        defaults = [name for name in (layout.DEFAULT, *marked) if name in configs and not is_known]
        return {name: configs[name] for name in defaults[:1]} | configs

    def _earlier_placements(self) -> dict[str, Placement]:
        with suppress(InputError):  # a push may be what mends a broken repo
            return {name: one.placement for name, one in self.earlier.configs.items()} if self.earlier else {}
        return {}

    def config(self, name: str) -> "Config":
        """A config that a user names."""
        if config := self.declared(name):
            return config
        self.card.readable()
        if config := self.require_configs().get(name):
            return config
        raise unknown_name("config", name, (config.spec.name for config in self.configs.values()), self.name)

    def declared(self, name: str) -> "Config | None":
        """One of the benchmark's own tables, if it is here. Only its own folder is looked into."""
        spec = self.benchmark.spec(name)
        return self._declared_in(self.benchmark, spec.folder).get(spec.name) if spec else None

    def require_configs(self) -> dict[str, "Config"]:
        if not self.configs:
            paths = grouped((why, path) for path, why in (self.not_tables | self.left_out).items())
            passed = [f"{first_few(some)} ({why})" for why, some in paths.items()]
            raise InputError(
                f"{self.name} holds no tables. Give a folder with Parquet, JSON Lines, JSON, CSV or TSV files."
                + (f" Passed over: {first_few(passed, 5)}." if passed else "")
            )
        return self.configs

    def _holds(self, benchmark: Benchmark) -> bool:
        """Whether the tree has tables in the benchmark's folders or, for one that has none, its columns."""
        for spec in benchmark.configs:
            if spec.name in self.settings.configs or (
                spec.folder and any(map(layout.is_table, self.tree.paths(spec.folder)))
            ):
                return True
            if not spec.folder and (config := self._declared_in(benchmark, "").get(spec.name)):
                columns = config.files[0].columns
                return columns is None or any(spec.table.required_in(columns))
        return False

    @cached
    def _claimed(self) -> dict[str, "Config"]:
        """The configs of the first two sources, whose files ship even if Git ignores them."""
        declared = filter(None, (self.declared(spec.name) for spec in self.benchmark.configs))
        listed = {name: one for name, one in self._listed(self.benchmark).items() if not self.benchmark.spec(name)}
        return {config.name: config for config in declared} | {
            name: Config(self, undeclared(name), placement) for name, placement in listed.items()
        }

    def _listed(self, benchmark: Benchmark) -> dict[str, Placement]:
        """The files that dataset.yaml lists for each config."""
        listed = {name: stated.data_files for name, stated in self.settings.configs.items() if stated.data_files}
        unignored = [path for path in self.tree.paths() if path not in self.tree.ignored] if listed else []
        paths = self._tables(unignored, benchmark)
        for name, patterns in listed.items():
            for split, pattern in ((split, pattern) for split, some in patterns.items() for pattern in some):
                if pattern not in paths and not settings.matching(pattern, paths):
                    reason, place = f'"{pattern}" matches no table that ships', f"configs, {name}, {split}"
                    raise FileError(self.tree.where(settings.PATH), reason, "Correct the path.", place)
        placements = {name: layout.by_globs(patterns, paths, self._columns_of) for name, patterns in listed.items()}
        # The keys of an object of splits are placed by their own names, wherever the file is listed.
        for name, placement in list(placements.items()):
            parts = [part for path in sorted(layout.paths_in([placement])) for part in self.file(path).parts]
            for some in placement.values():
                some[:] = [path for path in some if not self.file(path).parts]
            for own, by_split in layout.by_names(parts, [], False, self._columns_of).items():
                target = placements.setdefault(name if own == layout.DEFAULT else f"{name}-{own}", {})
                for split, some in layout.by_globs(by_split, [*paths, *parts], self._columns_of).items():
                    target.setdefault(split, []).extend(some)
        return {name: placement for name, placement in placements.items() if any(placement.values())}

    def _declared_in(self, benchmark: Benchmark, folder: str) -> dict[str, "Config"]:
        def usual_columns(path: str) -> frozenset[str] | None:
            return frozenset() if self.file(path).outline.is_unusual else self.file(path).columns

        def recognise() -> dict[str, Config]:
            specs, listed = [spec for spec in benchmark.configs if spec.folder == folder], self._listed(benchmark)
            here = [path for path in self.tree.paths(folder) if folder or "/" not in path]
            paths = sorted(set(self._tables(here, benchmark)) - layout.paths_in(listed.values()))
            found = layout.by_benchmark(specs, paths, usual_columns, self.settings, self.has_record)
            for name, placement in listed.items():
                if (spec := benchmark.spec(name)) in specs:
                    found[spec.name] = found.get(spec.name, {}) | placement
            return {spec.name: Config(self, spec, found[spec.name]) for spec in specs if spec.name in found}

        return self.remembered((benchmark.name, folder), recognise)

    def _tables(self, paths: Collection[str], benchmark: Benchmark | None = None) -> list[str]:
        """The tables among these paths that are not excluded. An unpacked copy of a .gz file is not more rows."""
        present, excludes = set(paths), (benchmark or self.benchmark).excludes
        return [
            path
            for path in paths
            if layout.is_table(path) and f"{path}.gz" not in present
            if not excludes(path) and not settings.covers(self.settings.exclude, path)
        ]

    @cached
    def found_by_datasets(self) -> set[str]:
        return layout.found_by_datasets(self.tree.paths())

    def _columns_of(self, path: str) -> frozenset[str] | None:
        """A text file that got further columns in its Parquet copy counts as having them, to stay with that copy."""
        widened = None if tables.is_parquet(path) else self.staged.get("widened", {}).get(path)
        return frozenset(widened) if widened else self.file(path).columns

    # Its files.

    def file(self, path: str) -> "File":
        return self._files.get(path) or self._files.setdefault(path, File(self, path))

    @cached
    def reasons(self) -> dict[str, str | None]:
        """Why each file stays behind in a release. None stands for a file that ships."""
        claimed = {file.stored for config in self._claimed.values() for file in config.files}
        return shipping.reasons(self.tree, self.benchmark, self.settings, self.card.text, claimed, self.has_record)

    @cached
    def shipped(self) -> list[str]:
        """The paths that a release ships."""
        return [path for path, reason in self.reasons.items() if reason is None]

    @cached
    def left_out(self) -> dict[str, str]:
        """The reason for each other path. A folder ends in a slash, and stands for all that it holds."""
        return shipping.by_folder(self.reasons)

    @cached
    def files(self) -> dict[str, "File"]:
        """The files that ship, by path."""
        return {path: self.file(path) for path in self.shipped}

    @cached
    def files_and_parts(self) -> dict[str, "File"]:
        """The files that ship, and each table that is one key of a JSON file."""
        return self.files | {path: self.file(path) for path in self.places}

    @cached
    def places(self) -> dict[str, "Split"]:
        """The split of each file that is in a config. Of several, it is the first."""
        splits = [split for config in reversed(self.configs.values()) for split in config.splits.values()]
        return {file.path: split for split in splits for form in split.forms for file in form}

    @cached
    def checksum_lists(self) -> list[str]:
        """The publishers' own lists of hashes."""
        paths = filter(checksums.may_be_list, self.shipped if self.benchmark.is_known else ())
        return [path for path in paths if checksums.is_list(self.file(path).table)]

    @cached
    def _not_rows(self) -> dict[str, str]:
        """The files that are named like tables and are none. Beside a benchmark's tables, any text may be such."""
        claimed = {file.stored for config in self._claimed.values() for file in config.files}
        reasons, is_known = {}, self.benchmark.is_known
        for path in (path for path in self._tables(self.shipped) if path not in claimed):
            file = self.file(path)
            is_doubtful = not layout.is_benchmark_format(path) if is_known else tables.format_of(path) == "json"
            try:
                if path in self.checksum_lists:
                    reasons[path] = "a list of checksums"
                elif self._is_saved_to_disk(path):
                    reasons[path] = SAVED_TO_DISK
                elif file.parts or file.outline.is_unusual:
                    reasons[path] = NOT_LISTED
                elif is_doubtful and (not file.start.columns or (is_known and not file.table.scan.rows)):
                    reasons[path] = "has no rows"
            except FileError as error:
                if is_known or isinstance(error, tables.NotATableError):
                    reasons[path] = f"{error.place}: {error.reason}".removeprefix(": ")
        return reasons

    def _is_saved_to_disk(self, path: str) -> bool:
        folder, slash, name = path.rpartition("/")
        if name in ("state.json", "dataset_info.json") or name.endswith(".arrow"):
            return all(self.tree.exists(folder + slash + one) for one in ("state.json", "dataset_info.json"))
        return name == "dataset_dict.json"

    @cached
    def stored_tables(self) -> set[str]:
        """The paths of the files that hold the configs' rows."""
        return {self.file(path).stored for path in self.places}

    @cached
    def not_tables(self) -> dict[str, str]:
        """The data files that ship and are in no config, each with the reason."""
        reasons = {}
        for path in (path for path in self.shipped if path not in self.stored_tables):
            if self._is_saved_to_disk(path):
                reasons[path] = SAVED_TO_DISK
            elif layout.is_table(path):
                reasons[path] = self._not_rows.get(path, "an unpacked copy of a .gz file")
            elif _OTHER_DATA.search(path) or (path.endswith(".txt") and layout.split_named_by(path)):
                reasons[path] = "not Parquet, JSON Lines, JSON, CSV or TSV"
        return reasons

    def read_all(self, progress: Progress = silent, scratch: Path | None = None) -> "Dataset":
        """Hash every file and scan every table. A file that cannot be read gets a `fault`, and stops nothing.

        With a `scratch` folder, every text table is read whole and copied there as Parquet, as the checks need.
        """
        self.warns, self.scratch = False, scratch
        self.require_configs()
        steps = {"Hashing files": File.verify, "Reading tables": File.scan, "Converting text tables": File.convert}
        files = list(self.files_and_parts.values())
        for stage, step in steps.items():
            in_threads(lambda file, step=step: file.attempt(step), files, stage, progress)  # type: ignore[misc]
        if BUILD_RECORD in self.files and self.benchmark.is_known:
            self.files[BUILD_RECORD].attempt(lambda file: self.record)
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

    def copied_to(self, folder: Path, changed: Collection[str] = ()) -> "Dataset":
        """The dataset in a folder that has its files, or its own folder after an edit.

        What is known of each file carries over, unless it is among the `changed` ones.
        """
        copy = Dataset(Tree(folder, like=self.tree), [self.benchmark], self.encoding)
        copy.warns = False
        if "card" in vars(self) and CARD not in changed and folder.joinpath(CARD).exists():
            copy.card = self.card
        for path, file in list(self._files.items()):
            if file.stored in self.files and path not in changed:
                known = {name: fact for name, fact in vars(file).items() if name in _FACTS_OF_THE_BYTES}
                vars(copy.file(path)).update(known)
        return copy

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
            card = Card()
            card.fault = error
            return card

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
        record, where = self.own_record(BUILD_RECORD), self.tree.where(BUILD_RECORD)
        if not isinstance(version := record["format_version"], int):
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

    def origin_of(self, files: Iterable["File"]) -> Origin:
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


class Config:
    """A table with its splits."""

    def __init__(self, dataset: Dataset, spec: ConfigSpec, placement: Placement) -> None:
        self.dataset, self.spec, self.placement = dataset, spec, placement
        self.name = spec.aliases[0] if spec.aliases else spec.name
        """The name that `load_dataset` takes."""
        self.is_declared = bool(spec.table.columns)
        """Whether it is one of a known benchmark's own tables."""
        self.settings = dataset.settings.of(spec.name, *spec.aliases)
        names = [name for name in (*spec.stems, *placement) if placement.get(name)]
        self.splits = {name: Split(self, name, placement[name]) for name in names}
        self.files = [file for split in self.splits.values() for form in split.forms for file in form]
        """Every file, in every format."""

    def split(self, name: str) -> "Split":
        """A split that a user names. One that is not there, or lacks a shard, is refused."""
        if name not in self.splits:
            raise unknown_name("split", name, self.splits, f"{self.dataset.name}, {self.spec.name}")
        for fault in layout.shard_faults(self.dataset.tree.where(file.path) for file in self.splits[name].files):
            raise fault
        return self.splits[name]

    @property
    def read_files(self) -> list["File"]:
        """The files that the splits are read from, each once."""
        return list(dict.fromkeys(file for split in self.splits.values() for file in split.files))

    @property
    def filled(self) -> dict[str, list["File"]]:
        """The files that each split is read from, without the files and the splits that have no rows."""
        files = {name: [file for file in split.files if file.rows] for name, split in self.splits.items()}
        return {name: some for name, some in files.items() if some}

    @property
    def rows(self) -> dict[str, int]:
        return {name: split.rows for name, split in self.splits.items() if split.rows}

    @cached
    def schema(self) -> pa.Schema:
        """One schema for all the splits."""
        return self.schema_of([file for file in self.read_files if file.rows])

    @cached
    def index_columns(self) -> list[str]:
        """The columns that are only row numbers, which a release leaves out."""
        return tables.index_columns([file.table for file in self.read_files if file.rows])

    def schema_of(self, files: Iterable["File"]) -> pa.Schema:
        """One schema that holds every value in these files. The benchmark's types settle what text leaves open."""
        return tables.common_schema((file.table.scan for file in files), self.declared_schema)

    @property
    def declared_schema(self) -> pa.Schema:
        """The benchmark's type for each column that may have a role."""
        types: dict[str, pa.DataType] = {}
        for _, role in self.possible_roles(self.dataset.has_record):
            if not role.field:
                types.setdefault(role.stored, role.column.arrow)
            elif self.dataset.has_record and (answer := self.spec.table.column(role.stored)):
                types.setdefault(role.stored, answer.arrow)
        return pa.schema(types)

    def possible_roles(self, is_ours: bool) -> list[tuple[str, roles.Role]]:
        return roles.candidates(self.spec.table, self.settings.rename, is_ours)

    def roles_in(self, schema: pa.Schema) -> dict[str, roles.Role]:
        """The roles that its files have under this schema."""
        return roles.assign(self.possible_roles(not self.dataset.is_published), schema)

    def key_roles(self, schema: pa.Schema) -> list[roles.Role]:
        """The benchmark's key, if these columns have all of it."""
        found = self.roles_in(schema)
        wanted = [column.role for column in self.spec.table.columns if column.name in self.spec.table.key]
        return [found[name] for name in wanted] if found.keys() >= set(wanted) else []

    def key(self, schema: pa.Schema) -> tuple[str, ...]:
        """The columns that tell rows apart, as this schema names them.

        A key is never guessed: the owners name it in dataset.yaml, or else the benchmark declares it.
        """
        return self.settings.key or tuple(role.stored for role in self.key_roles(schema))

    @property
    def is_key_stated(self) -> bool:
        """Whether the makers of these rows vouch for the key. Otherwise it is only this project's rule."""
        key = self.key_roles(self.schema)
        is_published = all(role.column.published for role in key)
        return bool(self.settings.key) or roles.is_breach_an_error(key, is_published)

    @property
    def description(self) -> str:
        if self.settings.description:
            return self.settings.description
        if self.is_declared:
            return self.spec.stated if self.dataset.is_published else self.spec.description
        in_card = str(self.dataset.card.configs.get(self.name, {}).get("description") or "")
        return re.sub(r"(The rows are \w+\. )?Content: [0-9a-f]{12}\.$", "", in_card).strip()

    @property
    def content_hash(self) -> str:
        hashes = [f"{split} {file.sha256}" for split, files in self.filled.items() for file in files]
        return hashlib.sha256("\n".join(hashes).encode()).hexdigest()[:12]


class Split:
    def __init__(self, config: Config, name: str, paths: Iterable[str]) -> None:
        self.config, self.name = config, name
        self.forms = [list(map(config.dataset.file, form)) for form in layout.by_format(paths)]
        """Its files, once for each format that it is there in."""
        self.files = self.forms[0]
        """The files that it is read from."""

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    @cached
    def schema(self) -> pa.Schema:
        return self.config.schema_of(self.files)

    def batches(self, schema: pa.Schema, rows: int = 4096) -> Iterator[pa.RecordBatch]:
        return (batch for file in self.files for batch in file.table.batches(schema, rows))


class File:
    """Any file of a dataset, or a table that is one key of a JSON file. Facts raise FileError if it is unreadable."""

    def __init__(self, dataset: Dataset, path: str) -> None:
        self.dataset, self.path = dataset, path
        part = None if dataset.tree.exists(path) else tables.PART.fullmatch(path)
        self.stored, self.key = part.group("file", "key") if part else (path, "")
        """The path of its bytes. For data.json#train that is data.json, and the key is train."""
        self.listed = dataset.tree.snapshot.files.get(self.stored) if dataset.tree.snapshot else None
        """What the Hub says of a repo's file."""
        self.notes: list[Note] = []
        """What had to be assumed in order to read it."""
        self.fault: FileError | None = None
        """Why `Dataset.read_all` could not read it."""
        self.parquet: Path | None = None
        """Where `Dataset.read_all` left its rows as Parquet: the file itself, or a scratch copy of a text file."""

    @property
    def local(self) -> Path:
        return self.dataset.tree.local(self.stored)

    @property
    def size(self) -> int:
        return self.listed.size if self.listed else self.local.stat().st_size

    @cached
    def sha256(self) -> str:
        return (self.listed and self.listed.sha256) or opening.sha256(self.local)

    @property
    def is_hashed(self) -> bool:
        """Whether its bytes could be read, although its rows may be damaged."""
        return not self.fault or "sha256" in vars(self)

    def has_bytes_of(self, other: "File") -> bool:
        """Whether two files are the same. A repo's file is known by the hash that the Hub lists, and not fetched."""
        if self.size != other.size:
            return False
        if self.listed and other.listed:
            return self.listed.git_id == other.listed.git_id or self.sha256 == other.sha256
        if other.listed:
            return other.has_bytes_of(self)
        return self.listed.describes(other.local, other.sha256) if self.listed else self.sha256 == other.sha256

    def open(self, peek: bool = False) -> InputFile:
        return self.dataset.tree.open(self.stored, peek, encoding=self.encoding)

    @property
    def encoding(self) -> str | None:
        """That of its text, if this is not Unicode. A release records it, and one that does not had assumed cp1252."""
        dataset = self.dataset
        if dataset.encoding or self.path in (settings.PATH, STAGED_RECORD) or tables.is_parquet(self.path):
            return dataset.encoding
        return dataset.settings.encoding or (dataset.staged.get("encoding", "cp1252") if dataset.staged else None)

    def _note(self, file: InputFile, note: Note) -> None:
        if note not in self.notes:
            self.notes.append(note)
            if self.dataset.warns:
                warn(f"{file}: {note}")

    def require_no_doubt(self) -> None:
        """Refuse a table that was read in one of two ways which give other rows, unless its owners accept that."""
        waived = [waiver.code for waiver in self.dataset.settings.waive]
        for note in self.notes:
            if note.is_error and note.code not in waived:
                mend = "`behaviorbench check` prints the lines that settle it."
                raise FileError(self.table.file, note.message.rstrip("."), mend, note.place)

    @cached
    def text(self) -> str:
        return documents.read_text(self.open(), MAX_TEXT, keep_ends=True)

    # As a table.

    @property
    def is_table(self) -> bool:
        """Whether it is in a config. Only then does it have a `split`, a `config` and a `schema`."""
        return self.path in self.dataset.places

    @property
    def split(self) -> Split:
        return self.dataset.places[self.path]

    @property
    def config(self) -> Config:
        return self.split.config

    @cached
    def card_options(self) -> dict[str, Any]:
        """How the card says to read it. A release's card lists only Parquet, so its record keeps what was said."""
        is_benchmarks = self.dataset.benchmark.is_known and layout.is_benchmark_format(self.path)
        if not layout.is_table(self.path) or tables.is_parquet(self.path) or is_benchmarks or self.key:
            return {}
        stated = self.dataset.card.reading_options(self.path, self.dataset.found_by_datasets)
        if any(options != stated[0] for options in stated):
            reason = "the card's configs read it in different ways"
            raise FileError(self.open(peek=True), reason, "Save each table as a file of its own.")
        return stated[0] if stated else self.dataset.staged.get("reading", {}).get(self.path, {})

    def _table(self, peek: bool) -> tables.TableFile:
        stated, card = self.dataset.settings, self.card_options
        if BY_DATASETS in card:
            return ReadByDatasets.of(self.open(), card[BY_DATASETS])
        headers = [names for glob, names in stated.header.items() if settings.covers([glob], self.stored)]
        reading = tables.Reading(
            header=headers[0] if headers else tuple(map(str, documents.as_list(card.get("header")))),
            quoted=card.get("quoted", True) and not settings.covers(stated.unquoted, self.path),
            delimiter=card.get("delimiter", "").replace("\\t", "\t"),
            field=self.key or str(card.get("field", "")),
            decimal_mark=stated.decimal_mark,
            types=tuple((name, pa.type_for_alias(kind)) for name, kind in stated.types.items()),
        )
        return tables.TableFile(self.open(peek), reading, self._note)

    @cached
    def table(self) -> tables.TableFile:
        return self._table(peek=self.dataset.streaming)

    @property
    def start(self) -> tables.TableFile:
        """The table, for one who reads only its start or its footer. A repo's file is not downloaded for that."""
        return self._table(peek=True) if self.listed and "table" not in vars(self) else self.table

    @cached
    def outline(self) -> tables.Outline:
        """A file that cannot be read has the usual one. Whoever reads its rows will be told why."""
        with suppress(FileError, HubUnreachableError):
            return self.start.outline if tables.format_of(self.path) == "json" else tables.Outline()
        return tables.Outline()

    @property
    def parts(self) -> list[str]:
        """For a JSON object of splits, the path of the table under each key."""
        paths = [f"{self.path}#{key}" for key in self.outline.keys]
        splits = set(map(layout.split_named_by, self.outline.keys)) - {None}
        if len(paths) == 1:  # then the file is an ordinary table, unless its own name would put it in another split
            splits -= {layout.split_named_by(layout.table_name(self.path)) or "train"}
        return paths if splits and all(map(tables.PART.fullmatch, paths)) else []

    @property
    def changes(self) -> list[Note]:
        """How the table that is loaded differs from what a text file says, and where."""
        if tables.is_parquet(self.path) or not self.rows or self not in self.config.read_files:
            return []
        # The other keys of an object of splits are tables too, and an id that is declared as text was never a number.
        as_text = [f"column {one.name}" for one in self.config.declared_schema if one.type == pa.string()]
        return [
            note
            for note in self.table.scan.changes_under(self.schema)
            if not (self.key and note.message == tables.KEYS_LEFT)
            if tables.is_json(self.path) or note.place not in as_text
        ]

    @property
    def classes(self) -> dict[str, list[str]]:
        """The names of the classes in each column, as `datasets` saved them beside the rows."""
        found: dict[str, list[str]] = {}
        metadata = self.start.scan.schema.metadata if self.start.format == "parquet" else None
        stored = json.loads((metadata or {}).get(b"huggingface", "{}"))
        for column, feature in stored.get("info", {}).get("features", {}).items():
            for node in documents.objects_in(feature):
                if node.get("_type") == "ClassLabel":
                    found.setdefault(column, []).extend(node["names"])
        return found

    @cached
    def columns(self) -> frozenset[str] | None:
        """Its columns, but for a pandas index. None if it cannot be read, which whoever reads it will be told."""
        try:
            return frozenset(name for name in self.start.columns if not tables.is_index_name(name))
        except tables.NotATableError:
            return frozenset()
        except (FileError, HubUnreachableError):
            return None

    @property
    def marks(self) -> dict[bytes, bytes] | None:
        """What a Parquet file's footer says of it. A damaged one says nothing: whoever reads the rows reports that."""
        with suppress(FileError):
            return self.start.scan.footer.metadata if tables.is_parquet(self.path) and not self.fault else None
        return None

    @property
    def rows(self) -> int:
        """0 for a file with a `fault`, and for one that is in no config."""
        return self.table.rows if self.is_table and not self.fault else 0

    @cached
    def schema(self) -> pa.Schema:
        """Its own columns. Those of a text file that a split is read from have the types that the config needs."""
        if tables.is_parquet(self.path):
            return self.table.scan.schema
        wide = self.config.schema if self.rows and self in self.config.read_files else self.config.schema_of([self])
        return pa.schema(map(wide.field, self.table.scan.schema.names))

    def batches(self, schema: pa.Schema, rows: int = 4096) -> Iterator[pa.RecordBatch]:
        """Its rows. Those of a text file come from its scratch copy if there is one, which spares parsing it again."""
        has_copy = self.parquet and not tables.is_parquet(self.path)
        table = tables.TableFile(InputFile(self.parquet)) if self.parquet and has_copy else self.table
        return table.batches(schema, rows)

    # The steps of `Dataset.read_all`.

    def attempt(self, step: Callable[["File"], object]) -> None:
        try:
            if not self.fault:
                step(self)
        except FileError as error:
            self.fault = error

    def verify(self) -> str:
        """Make sure that the bytes are there and may ship, and return their hash."""
        target = self.dataset.tree.real_path(self.stored)
        if target is None or (target != self.stored and shipping.is_withheld(target, self.dataset.reasons)):
            reason = f"is a link to {target}, which must not ship" if target else "is a link that leads out of the tree"
            if target is None or self.local.exists():
                raise LinkError(self.dataset.tree.where(self.path), reason, "Put a copy in its place, or remove it.")
        file = self.open()
        file.is_gzipped()  # which refuses a Git LFS pointer
        if self.dataset.scratch and not self.is_table and self.path.lower().endswith(".gz"):
            file.require_promised_gzip()
            sum(map(len, file.blocks()))
        return self.sha256

    def scan(self) -> int:
        """Count the rows. A further copy of a split is parsed only for the checks."""
        if self.is_table and self.dataset.scratch and "json" in self.table.format:
            self.table.scan_and_save(self._scratch_writer)
        is_parsed = self.is_table and (self.dataset.scratch or self in self.split.files)
        return self.table.scan.rows if is_parsed else self.rows

    def convert(self) -> None:
        if self.is_table and tables.is_parquet(self.path):
            self.parquet = self.local
        elif self.is_table and self.dataset.scratch and not (self.parquet and self.table.scan.schema == self.schema):
            self.table.save(self._scratch_writer, self.schema)

    def _scratch_writer(self, schema: pa.Schema) -> pq.ParquetWriter:
        name = hashlib.sha256(self.path.encode(errors="replace")).hexdigest()
        self.parquet = Path(self.dataset.scratch or "", f"{name}.parquet")
        return pq.ParquetWriter(self.parquet, schema, compression="lz4", use_dictionary=False, write_statistics=False)
