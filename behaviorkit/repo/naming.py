"""Configs and splits for tables that nobody has declared, from file and folder names as people write them."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from behaviorkit.files import tables
from behaviorkit.repo import names
from behaviorkit.repo.layout import Found, by_format, columns_of, undeclared
from behaviorkit.repo.tree import Tree

DEFAULT = "default"


def family_of(path: str) -> str:
    """What the paths of a table's splits have in common."""
    return names.split_word(names.table_name(path))[1]


def same_columns(tree: Tree, path: str, other: str) -> bool:
    """JSON leaves out a key that has no value, so a JSON file may lack some of the other's columns."""
    first, second = columns_of(tree, path), columns_of(tree, other)
    if not first or not second:
        return True
    return first == second or (tables.is_json(path) and first < second) or (tables.is_json(other) and second < first)


@dataclass
class _Group:
    """Files of one family that have the same columns."""

    family: str
    files: dict[str | None, list[str]] = field(default_factory=dict)
    """By the word that names their split."""

    @property
    def first(self) -> str:
        return next(iter(self.files.values()))[0]

    def splits(self) -> dict[str, list[str]]:
        splits: dict[str, list[str]] = {}
        for word, split in names.SPLIT_WORDS.items():
            if word in self.files:
                splits[word if split in splits else split] = self.files[word]
        return splits or {"train": self.files[None]}


def _groups(tree: Tree, paths: Iterable[str]) -> Iterator[_Group]:
    families: dict[tuple[str, bool], dict[str | None, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path in paths:
        word, family = names.split_word(names.table_name(path))
        families[family, word is None][word].append(path)
    for (family, _), by_word in sorted(families.items()):
        groups: list[_Group] = []
        for word in sorted(by_word, key=[None, *names.SPLIT_WORDS].index):
            for form in by_format(by_word[word]):
                # The parts of a split stay together, whatever their columns. Numbered tables of no split need not.
                for files in [form] if word else [[path] for path in form]:
                    group = next((one for one in groups if same_columns(tree, one.first, files[0])), None)
                    if group is None:
                        groups.append(group := _Group(family))
                    group.files.setdefault(word, []).extend(files)
        yield from groups


def configs_by_name(tree: Tree, paths: Iterable[str], taken: Sequence[str], keep_path: bool) -> list[Found]:
    """A config for each table among `paths`. It is named by what tells it apart or, with `keep_path`, by its path."""
    groups = list(_groups(tree, paths))
    parts = [group.family.split("/") for group in groups]
    if keep_path:
        parts = [one[1:] or one for one in parts]
    elif not taken:
        start = _common_length(parts)
        end = _common_length([one[start:][::-1] for one in parts])
        parts = [one[start : len(one) - end] for one in parts]
    used, found = {name.lower() for name in taken}, []
    for group, own in zip(groups, parts, strict=True):
        name = names.words("-".join(own)) if keep_path else _as_name("-".join(own))
        first = _as_name(names.stem(group.first.rpartition("/")[2]))
        name = unique(
            name or ("other" if taken else DEFAULT), used, f"{name}-{first}".lstrip("-") if first != name else ""
        )
        found.append(Found.of(tree, undeclared(name), group.splits()))
    return found


def _common_length(lists: Sequence[Sequence[str]]) -> int:
    """How many items all the lists share at their start."""
    return sum(1 for _ in itertools.takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False)))


def _as_name(text: str) -> str:
    return re.sub(r"[^\w.]+", "-", text).strip("-.")


def unique(name: str, used: set[str], otherwise: str = "") -> str:
    """The name if it is free, else `otherwise`, else the name with a number. It is then added to `used`."""
    numbered = (f"{name}-{number}" for number in range(2, len(used) + 3))
    name = next(one for one in (name, otherwise, *numbered) if one and one.lower() not in used)
    used.add(name.lower())
    return name
