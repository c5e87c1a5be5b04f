"""How a dataset's files become configs. The rules that need only paths and columns are in layout.py."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from behaviorkit.base.errors import FileError, InputError
from behaviorkit.base.work import cached
from behaviorkit.dataset import layout, recognising, settings
from behaviorkit.dataset.config import Config
from behaviorkit.dataset.declarations import undeclared
from behaviorkit.dataset.layout import Placement
from behaviorkit.files import tables

if TYPE_CHECKING:
    from behaviorkit.dataset.dataset import Dataset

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


class Placer:
    def __init__(self, dataset: "Dataset") -> None:
        self._dataset = dataset
        self._benchmark = dataset.benchmark
        self._configs: dict[str, Config] = {}
        self.assumed_train: list[str] = []
        """The configs whose split is train only because nothing names another. `place_all` fills it."""

    def finds_benchmark(self) -> bool:
        """Whether the tree has tables in the benchmark's folders or, for one that has none, its columns."""
        for spec in self._benchmark.configs:
            if spec.name in self._dataset.settings.configs:
                return True
            if spec.folder:
                if any(map(layout.is_table, self._dataset.tree.paths(spec.folder))):
                    return True
            elif config := self._dataset.declared(spec.name):
                columns = config.files[0].columns
                return columns is None or any(spec.table.required_in(columns))
        return False

    def place_all(self) -> dict[str, Config]:
        """Give each table to the first of these that claims it.

        1. `configs` in metadata/dataset.yaml;
        2. the folders of a known benchmark: its own tables, and then any side table there;
        3. `configs` in the card;
        4. the earlier release;
        5. its own name, such as en/train.csv.
        """
        dataset = self._dataset
        is_known = self._benchmark.is_known
        configs = self._configs = dict(self._claimed)
        usual = [path for path in self._tables(dataset.shipped) if path not in self._not_rows]
        unusual = [path for path, reason in self._not_rows.items() if reason == NOT_LISTED]

        for folder in dict.fromkeys(spec.folder for spec in self._benchmark.configs if spec.folder):
            for name, placement in recognising.side_tables(folder, self._spare(usual)).items():
                self._add({layout.unique(name, self._taken, f"{name}-other"): placement}, folder)

        in_card = [name for name in dataset.card.configs if name not in self._taken]
        self._add(layout.by_card(dataset.card, in_card, self._spare(usual, unusual), self._columns_of))

        earlier = {}
        with suppress(InputError):  # a push may be what mends a broken repo
            if dataset.earlier:
                for name, old in dataset.earlier.configs.items():
                    if name not in self._taken:
                        earlier[name] = old.placement
        self._add(layout.by_listing(earlier, earlier, self._spare(usual, unusual), self._columns_of))

        # JSON of an unusual layout counts if there is no other table, or if one of its parts has been placed.
        if usual or is_known:
            unusual = [path for path in unusual if path in _paths_of(configs)]
        by_names = layout.by_names(self._spare(usual, unusual), self._taken, is_known, self._columns_of)
        self._add(by_names)
        if not (is_known or dataset.settings.default_split):
            self.assumed_train = [name for name, placement in by_names.items() if layout.names_no_split(placement)]

        # `datasets` takes a config that is called default for the default, and refuses a second one.
        for name in (layout.DEFAULT, *dataset.card.defaults):
            if name in configs and not is_known:
                return {name: configs[name]} | configs
        return configs

    @property
    def _taken(self) -> list[str]:
        """The names that no further config may have."""
        names = list(self._configs)
        for spec in self._benchmark.configs:
            names += [spec.name, *spec.aliases, layout.DEFAULT]
        return names

    def _spare(self, usual: list[str], unusual: Iterable[str] = ()) -> list[str]:
        """The tables in these files that are in no config yet."""
        paths = list(usual)
        for path in unusual:
            paths += self._dataset.file(path).parts or [path]
        placed = _paths_of(self._configs)
        return [path for path in paths if path not in placed]

    def _add(self, placements: dict[str, Placement], folder: str = "") -> None:
        default_split = self._dataset.settings.default_split
        for name, placement in placements.items():
            if default_split and layout.names_no_split(placement):
                placement = {default_split: placement["train"]}
            self._configs[name] = Config(self._dataset, undeclared(name, folder), placement)

    @cached
    def _claimed(self) -> dict[str, Config]:
        """The configs of the first two sources."""
        configs = {}
        for spec in self._benchmark.configs:
            if config := self._dataset.declared(spec.name):
                configs[config.name] = config
        for name, placement in self._listed.items():
            if not self._benchmark.spec(name):
                configs[name] = Config(self._dataset, undeclared(name), placement)
        return configs

    @cached
    def claimed_paths(self) -> set[str]:
        """A benchmark's own tables and those that dataset.yaml lists, which ship even if Git ignores them."""
        return _paths_of(self._claimed)

    @cached
    def _listed(self) -> dict[str, Placement]:
        """The files that dataset.yaml lists for each config."""
        dataset = self._dataset
        placements: dict[str, Placement] = {}
        for name, stated in dataset.settings.configs.items():
            for split, patterns in stated.data_files.items():
                for pattern in patterns:
                    if pattern not in self._listable and not settings.matching(pattern, self._listable):
                        reason = f'"{pattern}" matches no table that ships'
                        where = dataset.tree.where(settings.PATH)
                        raise FileError(where, reason, "Correct the path.", f"configs, {name}, {split}")
                for path in layout.by_globs(patterns, self._listable, self._columns_of):
                    for config, own_split, paths in self._tables_in_file(path, name, split):
                        placements.setdefault(config, {}).setdefault(own_split, []).extend(paths)
        return placements

    @cached
    def _listable(self) -> list[str]:
        tree = self._dataset.tree
        return self._tables([path for path in tree.paths() if path not in tree.ignored])

    def _tables_in_file(self, path: str, config: str, split: str) -> Iterator[tuple[str, str, list[str]]]:
        """The config, split and paths of each table in a file that is listed under this config and split.

        The keys of an object of splits are placed by their own names, wherever the file is listed.
        """
        parts = self._dataset.file(path).parts
        if not parts:
            yield config, split, [path]
        for name, placement in layout.by_names(parts, [], False, self._columns_of).items():
            name = config if name == layout.DEFAULT else f"{config}-{name}"
            for own_split, paths in placement.items():
                yield name, own_split, layout.by_globs(paths, self._listable + paths, self._columns_of)

    def declared_in(self, folder: str) -> dict[str, Config]:
        """The benchmark's own tables in one of its folders, by their declared names."""
        return self._dataset.remembered((self, folder), lambda: self._recognise(folder))

    def _recognise(self, folder: str) -> dict[str, Config]:
        dataset = self._dataset
        specs = [spec for spec in self._benchmark.configs if spec.folder == folder]
        here = [path for path in dataset.tree.paths(folder) if folder or "/" not in path]
        paths = sorted(set(self._tables(here)) - layout.paths_in(self._listed.values()))
        found = recognising.own_tables(dataset, specs, paths)
        configs = {}
        for spec in specs:
            placement = found.get(spec.name, {})
            for name in (spec.name, *spec.aliases):
                placement |= self._listed.get(name, {})
            if placement:
                configs[spec.name] = Config(dataset, spec, placement)
        return configs

    def _tables(self, paths: Collection[str]) -> list[str]:
        """The tables among these paths that are not excluded. An unpacked copy of a .gz file is not more rows."""
        present = set(paths)
        found = []
        for path in filter(layout.is_table, paths):
            is_excluded = self._benchmark.excludes(path) or settings.covers(self._dataset.settings.exclude, path)
            if not is_excluded and f"{path}.gz" not in present:
                found.append(path)
        return found

    def _columns_of(self, path: str) -> frozenset[str] | None:
        """A text file that got further columns in its Parquet copy counts as having them, to stay with that copy."""
        widened = None if tables.is_parquet(path) else self._dataset.staged.get("widened", {}).get(path)
        return frozenset(widened) if widened else self._dataset.file(path).columns

    @cached
    def _not_rows(self) -> dict[str, str]:
        """The files that are named like tables and are none. Beside a benchmark's tables, any text may be such."""
        reasons = {}
        is_known = self._benchmark.is_known
        for path in self._tables(self._dataset.shipped):
            if path in self.claimed_paths:
                continue
            file = self._dataset.file(path)
            is_doubtful = not layout.is_benchmark_format(path) if is_known else tables.format_of(path) == "json"
            try:
                if path in self._dataset.checksum_lists:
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
        marks = ("state.json", "dataset_info.json")
        if name in marks or name.endswith(".arrow"):
            return all(self._dataset.tree.exists(folder + slash + mark) for mark in marks)
        return name == "dataset_dict.json"

    @cached
    def not_tables(self) -> dict[str, str]:
        """The data files that ship and are in no config, each with the reason."""
        reasons = {}
        for path in self._dataset.shipped:
            if path in self._dataset.stored_tables:
                continue
            if self._is_saved_to_disk(path):
                reasons[path] = SAVED_TO_DISK
            elif layout.is_table(path):
                reasons[path] = self._not_rows.get(path, "an unpacked copy of a .gz file")
            elif _OTHER_DATA.search(path) or (path.endswith(".txt") and layout.split_named_by(path)):
                reasons[path] = "not Parquet, JSON Lines, JSON, CSV or TSV"
        return reasons


def _paths_of(configs: Mapping[str, Config]) -> set[str]:
    """The paths of their tables. For the table data.json#train, data.json is among them too."""
    paths = set()
    for config in configs.values():
        for file in config.files:
            paths |= {file.path, file.stored}
    return paths
