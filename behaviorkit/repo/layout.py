"""Which files of a tree belong to which config and split.

The published release's file names are not all known, so files are found by folder and by the words in their names.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from behaviorkit.base.errors import InputError
from behaviorkit.repo.spec import Config, Table

_ENDING = re.compile(r"\.(parquet|jsonl(\.gz)?)$", re.IGNORECASE)
_SHARD = re.compile(r"-(\d{5})-of-(\d{5})$")
_OTHER_NAMES = {"validation": ("val", "valid", "dev")}


@dataclass(frozen=True)
class Found:
    """A config's files in one tree, by split. A split may have both kinds: they are twins."""

    config: Config
    parquet: Mapping[str, tuple[str, ...]]
    jsonl: Mapping[str, tuple[str, ...]]

    @property
    def splits(self) -> list[str]:
        return [split for split in self.config.stems if split in self.parquet or split in self.jsonl]

    def files(self, split: str) -> tuple[str, ...]:
        """The files to read, in order: Parquet where there is any."""
        return self.parquet.get(split) or self.jsonl[split]


def is_data(path: str) -> bool:
    return bool(_ENDING.search(path))


def is_parquet(path: str) -> bool:
    return path.lower().endswith(".parquet")


def shard_name(stem: str, index: int, count: int) -> str:
    return stem if count == 1 else f"{stem}-{index:05d}-of-{count:05d}"


def require_whole(paths: Iterable[str]) -> None:
    """Refuse one split's files if a shard is missing, or if files of two shardings are mixed."""
    paths = list(paths)
    shards = [_SHARD.search(_ENDING.sub("", path)) for path in paths]
    counts = {int(shard[2]) for shard in shards if shard}
    if counts and not (all(shards) and counts == {len(paths)}):
        raise InputError(
            f"{paths[0]}: the names promise {max(counts)} shards, and the split has {len(paths)} files. "
            "Fetch the missing shards, or remove the files of another version."
        )


def find(configs: Iterable[Config], folder: str, paths: Iterable[str]) -> list[Found]:
    """Share out one folder's files among the configs declared there. Each name left over becomes a config."""
    configs = list(configs)
    groups: dict[str, list[str]] = defaultdict(list)
    data = set(filter(is_data, paths))
    for path in sorted(path for path in data if f"{path}.gz" not in data):  # an unpacked copy is not more rows
        name = path.removeprefix(f"{folder}/").split("/")[0]
        groups[_SHARD.sub("", _ENDING.sub("", name))].append(path)

    wanted = [(config.name, split, stem) for config in configs for split, stem in config.stems.items()]
    taken = {(name, split): groups.pop(stem) for name, split, stem in wanted if stem in groups}
    for name, split, stem in wanted:
        near = [other for other in groups if len(wanted) == 1 or _mentions(other, stem)]
        if (name, split) not in taken and len(near) == 1 and folder:
            taken[name, split] = groups.pop(near[0])

    found = [_found(c, {split: taken[c.name, split] for split in c.stems if (c.name, split) in taken}) for c in configs]
    if folder:
        found += [_found(_undeclared(folder, stem), {"train": files}) for stem, files in groups.items()]
    return [one for one in found if one.splits]


def _words(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", text.lower()))


def _mentions(name: str, stem: str) -> bool:
    return any(f"-{_words(word)}-" in f"-{_words(name)}-" for word in (stem, *_OTHER_NAMES.get(stem, ())))


def _found(config: Config, files: Mapping[str, list[str]]) -> Found:
    def only(parquet: bool) -> dict[str, tuple[str, ...]]:
        kept = {split: tuple(p for p in paths if is_parquet(p) == parquet) for split, paths in files.items()}
        return {split: paths for split, paths in kept.items() if paths}

    return Found(config, only(True), only(False))


def _undeclared(folder: str, stem: str) -> Config:
    name = _words(f"{folder.partition('/')[2]} {stem}")
    description = f"The rows of {folder}/{stem}, a table that this project does not declare."
    return Config(name, description, Table(name.replace("-", "_"), description, ()), folder, {"train": stem})
