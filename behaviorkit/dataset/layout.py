"""Which config and split a file belongs to: by globs, or by its name alone.

placing.py says in which order these are asked. They read nothing of a file but the names of its columns.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from behaviorkit.base.errors import FileError
from behaviorkit.base.wording import grouped
from behaviorkit.dataset.card import Card
from behaviorkit.dataset.settings import matching
from behaviorkit.files import tables

Placement = dict[str, list[str]]
"""The paths of each split of one config, in any format."""
ColumnsOf = Callable[[str], frozenset[str] | None]
"""Gives a file's columns, or None if it cannot be read."""

DEFAULT = "default"
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
"""The split that each word stands for. Where a table uses two words for one split, the first here gets it."""

_SPLIT = rf"(?<![a-z])({'|'.join(sorted(SPLIT_WORDS, key=len, reverse=True))})(?:[_-]?set)?(?![a-z])"
_SHARD = r"[-_.](\d+)[-_]of[-_](\d+)(?:-[0-9a-f]{16})?"
_PART = rf"(?:{_SHARD}|(?:^|[-_. ])(?:(?:part|shard|chunk)[-_. ]?\d+(?:-[0-9a-f-]{{36,}}.*)?|0\d\d+)|^\d+)+$"
_COMPRESSION = r"\.(snappy|zstd|gzip|gz|lz4)$"
_METADATA = r"(metadata|docs)/.*|(croissant|release_stats|dataset_infos?)\.json"


# What a path says.


def is_table(path: str) -> bool:
    """Whether the name is that of a table. JSON among the metadata and the docs is not."""
    kind = tables.format_of(path)
    return kind is not None and not (kind == "json" and re.fullmatch(_METADATA, path))


def is_benchmark_format(path: str) -> bool:
    """Benchmarks keep their rows in Parquet and JSON Lines. CSV or JSON beside them is more often an extract."""
    return tables.format_of(path) in ("parquet", "jsonl")


def stem(path: str) -> str:
    """The path without its ending. The table data.json#train goes by data/train, as a file of that name would."""
    part = tables.PART.fullmatch(path)
    return f"{part['stem']}/{part['key']}" if part else tables.ENDING.sub("", path)


def table_name(path: str) -> str:
    """The path without its ending, and without the number that makes the file one part of a table."""
    folder, slash, name = stem(stem(path)).rpartition("/")
    name = re.sub(_PART, "", re.sub(_COMPRESSION, "", name), flags=re.IGNORECASE)
    name = re.sub(rf"({_SPLIT})[-_. ]?\d+$", r"\1", name, flags=re.IGNORECASE)
    return folder + slash + name if name else folder


def copy_key(path: str) -> str:
    """Equal for a file and for its copies in other formats, be they whole or in shards."""
    return re.sub(rf"({_SHARD})+$", "", stem(stem(path)))


def split_word(name: str) -> tuple[str | None, str]:
    """The word in a `table_name` that names a split, and the name without it.

    A folder or a file that is called nothing else wins over a word in a longer name. Then the deepest wins.
    """
    found = list(re.finditer(_SPLIT, name, re.IGNORECASE))
    if not found:
        return None, name

    def claim(match: re.Match[str]) -> tuple[bool, int, int]:
        depth = name.count("/", 0, match.start())
        return match[0] in name.split("/"), depth, -match.start()

    word = max(found, key=claim)[1].lower()
    rest = re.sub(rf"(?i)(split=)?{_SPLIT}", lambda match: "-" if match[2].lower() == word else match[0], name)
    trimmed = [re.sub(r"^[\W_]+|[\W_]+$", "", part) for part in rest.split("/")]
    return word, "/".join(filter(None, trimmed))


def split_named_by(name: str) -> str | None:
    """For my_dev_rows, that is validation."""
    return SPLIT_WORDS.get(split_word(name)[0] or "")


def split_of(path: str) -> str | None:
    return split_named_by(table_name(path))


def by_format(paths: Iterable[str]) -> list[list[str]]:
    """The paths of each format, the one that is read first. Part 2 comes before part 10."""
    in_order = sorted(set(paths), key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), path), path))
    groups = grouped((tables.format_of(path), path) for path in in_order)
    return [groups[kind] for kind in tables.FORMATS if kind in groups]


def found_by_datasets(paths: Iterable[str]) -> set[str]:
    """The tables that `datasets` reads where a card lists none: those that name a split, in the first format."""
    everything = list(filter(is_table, paths))
    formats = by_format(list(filter(split_of, everything)) or everything)
    return set(formats[0] if formats else ())


def shard_faults(paths: Iterable[str]) -> Iterator[FileError]:
    """Faults of one split's files: a shard is missing, or files of two shardings are mixed."""
    for group in grouped((re.sub(rf"{_SHARD}$", "", stem(path)), path) for path in paths).values():
        counts = set()
        for path in group:
            shard = re.search(rf"{_SHARD}$", stem(path))
            counts.add(int(shard[2]) if shard else 0)
        if counts not in ({0}, {len(group)}):
            reason = f"the names promise {max(counts)} shards, and there are {len(group)} files"
            yield FileError(group[0], reason, "Fetch the missing shards, or remove the files of another version.")


def slug(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", text.lower()))


def _family(path: str) -> str:
    """What the paths of a table's splits have in common."""
    return split_word(table_name(path))[1]


def _same_columns(path: str, other: str, columns_of: ColumnsOf) -> bool:
    """JSON leaves out a key that has no value, and test rows may come without their labels."""
    first = columns_of(path)
    second = columns_of(other)
    if not first or not second or first == second:
        return True
    narrow, wide = (path, other) if first < second else (other, path)
    is_unlabelled = split_of(narrow) == "test" and split_of(wide) != "test"
    return (first < second or second < first) and (tables.is_json(narrow) or is_unlabelled)


def unique(name: str, taken: Iterable[str], otherwise: str = "") -> str:
    """The name if it is free in any case of letters, else `otherwise`, else the name with a number."""
    used = set(map(str.lower, taken))
    numbered = (f"{name}-{number}" for number in itertools.count(2))
    candidates = filter(None, itertools.chain([name, otherwise], numbered))
    return next(candidate for candidate in candidates if candidate.lower() not in used)


# By globs.


def by_globs(globs: Iterable[str], paths: Sequence[str], columns_of: ColumnsOf) -> list[str]:
    """The files that these globs match, and their copies in other formats."""
    matched = []
    for glob in globs:
        matched += [glob] if glob in paths else matching(glob, paths)
    formats = set(map(tables.format_of, matched))
    copies = []
    for path in matched:
        key = copy_key(path)
        for other in paths:
            is_copy = (other.startswith(key) or "#" in other) and copy_key(other) == key
            if is_copy and tables.format_of(other) not in formats and _same_columns(path, other, columns_of):
                copies.append(other)
    return matched + copies


def by_card(card: Card, names: Iterable[str], paths: Sequence[str], columns_of: ColumnsOf) -> dict[str, Placement]:
    """These configs of the card. One that `describe` listed also takes up the files that were added to it since."""
    listed = {}
    for name in names:
        listed[name] = card.patterns(name)
        if not listed[name] and (folder := card.configs[name].get("data_dir")):
            inside = matching(f"{folder}/**".replace("//", "/"), paths)
            listed[name] = grouped((split_of(path) or "train", path) for path in inside)
    return by_listing(listed, list(filter(card.content_hash, listed)), paths, columns_of)


def by_listing(
    listed: Mapping[str, Placement], growing: Iterable[str], paths: Sequence[str], columns_of: ColumnsOf
) -> dict[str, Placement]:
    """The `listed` configs that have files. The `growing` ones take up any other file of their family and columns."""
    placements = {}
    for name, patterns in listed.items():
        placement = {split: by_globs(globs, paths, columns_of) for split, globs in patterns.items()}
        if any(placement.values()):
            placements[name] = {split: found for split, found in placement.items() if found}
    spare = sorted(set(paths) - paths_in(placements.values()))
    for name in growing:
        if name not in placements:
            continue
        own_split, [first, *_] = next(iter(placements[name].items()))
        unnamed = "train" if split_of(first) else own_split
        for path in spare.copy():
            if _family(path) == _family(first) and _same_columns(first, path, columns_of):
                placements[name].setdefault(split_of(path) or unnamed, []).append(path)
                spare.remove(path)
    return placements


def names_no_split(placement: Placement) -> bool:
    """Whether a table is all in train, although none of its files is called so."""
    return list(placement) == ["train"] and not any(map(split_of, placement["train"]))


def paths_in(placements: Iterable[Placement]) -> set[str]:
    return {path for placement in placements for paths in placement.values() for path in paths}


# By names alone, as people write them.


def by_names(
    paths: Iterable[str], taken: Sequence[str], keep_path: bool, columns_of: ColumnsOf
) -> dict[str, Placement]:
    """A config for each table among `paths`. It is named by what tells it apart or, with `keep_path`, by its path."""
    found = list(_tables_by_name(paths, columns_of))
    words = [family.split("/") for family, _ in found]
    if keep_path:
        words = [own[1:] or own for own in words]
    elif not taken:
        start = common_length(words)
        end = common_length([own[start:][::-1] for own in words])
        words = [own[start : len(own) - end] for own in words]
    placements: dict[str, Placement] = {}
    for (_, by_word), own in zip(found, words, strict=True):
        name = slug("-".join(own)) if keep_path else _as_name("-".join(own))
        first_file = _as_name(stem(_first(by_word).rpartition("/")[2]))
        longer = "" if first_file == name else f"{name}-{first_file}".lstrip("-")
        placement: Placement = {}
        for word, files in by_word.items():
            split = SPLIT_WORDS.get(word, "train")
            placement[word if split in placement else split] = files
        placements[unique(name or ("other" if taken else DEFAULT), [*taken, *placements], longer)] = placement
    return placements


def _tables_by_name(paths: Iterable[str], columns_of: ColumnsOf) -> Iterator[tuple[str, dict[str, list[str]]]]:
    """Each group of files of one family and the same columns, by the word that names their split, or "" for none."""
    families: dict[tuple[str, bool], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path in paths:
        word, family = split_word(table_name(path))
        families[family, word is None][word or ""].append(path)
    for (family, _), by_word in sorted(families.items()):
        groups: list[dict[str, list[str]]] = []
        for word in sorted(by_word, key=["", *SPLIT_WORDS].index):
            for form in by_format(by_word[word]):
                # The parts of a split stay together, whatever their columns. Numbered tables of no split need not.
                for files in [form] if word else [[path] for path in form]:
                    alike = [group for group in groups if _same_columns(_first(group), files[0], columns_of)]
                    if alike:
                        alike[0].setdefault(word, []).extend(files)
                    else:
                        groups.append({word: files})
        yield from ((family, group) for group in groups)


def _first(by_word: Mapping[str, list[str]]) -> str:
    return next(iter(by_word.values()))[0]


def common_length(lists: Iterable[Sequence[str]]) -> int:
    """How many items all the lists share at their start."""
    return len(list(itertools.takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))))


def _as_name(text: str) -> str:
    return re.sub(r"[^\w.]+", "-", text).strip("-.")
