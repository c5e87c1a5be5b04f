"""Which config and split a file belongs to: by globs, by a known benchmark's folders, or by its name alone.

`Dataset.configs` says in which order these are asked. They read nothing of a file but the names of its columns.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal

from behaviorkit.base.errors import FileError
from behaviorkit.dataset.card import Card
from behaviorkit.dataset.declarations import ConfigSpec
from behaviorkit.dataset.settings import Settings, matching
from behaviorkit.files import tables

Placement = dict[str, list[str]]
"""The paths of each split of one config, in any format."""
ColumnsOf = Callable[[str], frozenset[str] | None]
"""Gives a file's columns, or None if it cannot be read."""
Clue = Literal["same", "mention", "none"]
"""Whether a file has a table's declared name, has that name among other words, or does not have it."""

DEFAULT = "default"
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
"""The split that each word stands for. Where a table uses two words for one split, the first here gets it."""

_CLUES: tuple[Clue, ...] = ("same", "mention", "none")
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

    A folder or a file that is called nothing else wins over a word in a longer name.
    """
    found = list(re.finditer(_SPLIT, name, re.IGNORECASE))
    if not found:
        return None, name
    parts = name.split("/")
    best = max(found, key=lambda match: (match[0] in parts, name.count("/", 0, match.start()), -match.start()))
    word = best[1].lower()
    rest = re.sub(rf"(?i)(split=)?{_SPLIT}", lambda match: "-" if match[2].lower() == word else match[0], name)
    return word, "/".join(filter(None, (re.sub(r"^[\W_]+|[\W_]+$", "", part) for part in rest.split("/"))))


def split_named_by(name: str) -> str | None:
    """For my_dev_rows, that is validation."""
    return SPLIT_WORDS.get(split_word(name)[0] or "")


def by_format(paths: Iterable[str]) -> list[list[str]]:
    """The paths of each format, the one that is read first. Part 2 comes before part 10."""
    in_order = sorted(set(paths), key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), path), path))
    groups = ([path for path in in_order if tables.format_of(path) == kind] for kind in tables.FORMATS)
    return [group for group in groups if group]


def found_by_datasets(paths: Iterable[str]) -> set[str]:
    """The tables that `datasets` reads where a card lists none: those that name a split, in the first format."""
    everything = list(filter(is_table, paths))
    named = [path for path in everything if split_named_by(table_name(path))]
    return set(next(iter(by_format(named or everything)), ()))


def shard_faults(paths: Iterable[str]) -> Iterator[FileError]:
    """Faults of one split's files: a shard is missing, or files of two shardings are mixed."""
    groups: dict[str, list[tuple[str, int | None]]] = defaultdict(list)
    for path in paths:
        shard = re.search(rf"{_SHARD}$", stem(path))
        groups[stem(path)[: shard.start()] if shard else stem(path)].append((path, int(shard[2]) if shard else None))
    for group in groups.values():
        counts = {count for _, count in group}
        if counts not in ({None}, {len(group)}):
            reason = f"the names promise {max(filter(None, counts))} shards, and there are {len(group)} files"
            yield FileError(group[0][0], reason, "Fetch the missing shards, or remove the files of another version.")


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", text.lower()))


def _family(path: str) -> str:
    """What the paths of a table's splits have in common."""
    return split_word(table_name(path))[1]


def _same_columns(path: str, other: str, columns_of: ColumnsOf) -> bool:
    """JSON leaves out a key that has no value, and test rows may come without their labels."""
    first, second = columns_of(path), columns_of(other)
    if not first or not second or first == second:
        return True
    narrow, wide = (path, other) if first < second else (other, path)
    is_unlabelled = split_named_by(table_name(narrow)) == "test" != split_named_by(table_name(wide))
    return (first < second or second < first) and (tables.is_json(narrow) or is_unlabelled)


def unique(name: str, taken: Iterable[str], otherwise: str = "") -> str:
    """The name if it is free in any case of letters, else `otherwise`, else the name with a number."""
    used = {one.lower() for one in taken}
    numbered = (f"{name}-{number}" for number in itertools.count(2))
    return next(one for one in itertools.chain([name, otherwise], numbered) if one and one.lower() not in used)


# By globs.


def by_globs(patterns: Mapping[str, list[str]], paths: Sequence[str], columns_of: ColumnsOf) -> Placement:
    """The files that each split's globs match, and their copies in other formats."""
    placement = {}
    for split, globs in patterns.items():
        matched = [path for glob in globs for path in ([glob] if glob in paths else matching(glob, paths))]
        formats = set(map(tables.format_of, matched))
        placement[split] = matched + [
            copy
            for path, key in zip(matched, map(copy_key, matched), strict=True)
            for copy in paths
            if (copy.startswith(key) or "#" in copy) and copy_key(copy) == key
            if tables.format_of(copy) not in formats and _same_columns(path, copy, columns_of)
        ]
    return placement


def by_card(card: Card, names: Iterable[str], paths: Sequence[str], columns_of: ColumnsOf) -> dict[str, Placement]:
    """These configs of the card. One that `describe` listed also takes up the files that were added to it since."""
    placements = {}
    for name in names:
        patterns, folder = card.patterns(name), card.configs[name].get("data_dir")
        if folder and not patterns:
            patterns = _by_split(matching(f"{folder}/**".replace("//", "/"), paths))
        placements[name] = by_globs(patterns, paths, columns_of)
    return _with_added_files(placements, [name for name in placements if card.content_hash(name)], paths, columns_of)


def by_earlier(earlier: Mapping[str, Placement], paths: Sequence[str], columns_of: ColumnsOf) -> dict[str, Placement]:
    """The configs of an earlier release, with the files that they still have and those that were added to them."""
    present = set(paths)
    placements = {}
    for name, placement in earlier.items():
        kept = {split: [path for path in some if path in present] for split, some in placement.items()}
        placements[name] = by_globs(kept, paths, columns_of)
    return _with_added_files(placements, placements, paths, columns_of)


def _with_added_files(
    placements: dict[str, Placement], growing: Iterable[str], paths: Sequence[str], columns_of: ColumnsOf
) -> dict[str, Placement]:
    """The configs that have files. The `growing` ones take up any other file of their family and columns."""
    spare = sorted(set(paths) - paths_in(placements.values()))
    for placement in (placements[name] for name in growing):
        if first := next(itertools.chain(*placement.values()), None):
            added = [
                path for path in spare if _family(path) == _family(first) and _same_columns(first, path, columns_of)
            ]
            spare = [path for path in spare if path not in added]
            own = next(split for split in placement if placement[split])
            for split, some in _by_split(added, "train" if split_named_by(table_name(first)) else own).items():
                placement.setdefault(split, []).extend(some)
    return {name: placement for name, placement in placements.items() if any(placement.values())}


def _by_split(paths: Iterable[str], unnamed: str = "train") -> Placement:
    placement: Placement = {}
    for path in paths:
        placement.setdefault(split_named_by(table_name(path)) or unnamed, []).append(path)
    return placement


def names_no_split(placement: Placement) -> bool:
    """Whether a table is all in train, although none of its files is called so."""
    is_all_train = [split for split, paths in placement.items() if paths] == ["train"]
    return is_all_train and not any(split_named_by(table_name(path)) for path in placement["train"])


def paths_in(placements: Iterable[Placement]) -> set[str]:
    return {path for placement in placements for paths in placement.values() for path in paths}


# By a known benchmark's folders. The published file names are not all known, so a file in a table's folder is
# recognised by the words in its name and, where those leave a doubt, by its columns.


def by_benchmark(
    specs: Sequence[ConfigSpec], paths: Sequence[str], columns_of: ColumnsOf, settings: Settings, has_our_names: bool
) -> dict[str, Placement]:
    """Share out the files of one folder among the configs that a benchmark declares there."""

    def fit(spec: ConfigSpec, path: str, clue: Clue) -> int:
        """How well a file fits the table: 0 for not at all, and more with each of its columns that the file has."""
        stored = columns_of(path)
        if stored is None:
            return int(clue != "none")
        have = {settings.of(spec.name).rename.get(name, name) for name in stored}
        if present := spec.table.required_in(have):
            fits = any(present) if clue == "same" else all(present)
        else:
            fits = bool(have) and clue != "none"
        return 1 + len(have & set(spec.table.schema.names)) if fits else 0

    def is_candidate(path: str) -> bool:
        """A repo's root may hold anything, so a file there needs a table's name. CSV or JSON needs its columns."""
        clues = {_clue(table_name(path), name) for spec in specs for name in spec.stems.values()}
        if not specs[0].folder and clues == {"none"}:
            return False
        return is_benchmark_format(path) or bool(columns_of(path) and any(fit(one, path, "mention") for one in specs))

    groups = _tables_in(specs[0].folder, filter(is_candidate, paths))
    families = Counter(split_word(name)[1] for name in groups)
    # Tables that go by name choose first, so that semantic_trades is not taken for the trades.
    wanted = [(one, split) for one in sorted(specs, key=lambda one: bool(one.table.required)) for split in one.stems]
    placements: dict[str, Placement] = {}
    for clue, (spec, split) in itertools.product(_CLUES, wanted):
        has_splits = len(spec.stems) > 1
        if split in placements.get(spec.name, ()) or (has_splits and clue == "none"):
            continue
        named = [name for name in groups if _clue(name, spec.stems[split]) == clue]
        if (has_splits and len(families) == 1) or (clue == "same" and (has_splits or has_our_names)):
            fits = dict.fromkeys(named, 1)
        else:
            fits = {name: fit(spec, by_format(groups[name])[0][0], clue) for name in named}
        if has_splits and not any(fits.values()):  # then it is the one that is there in every split
            fits = {name: families[split_word(name)[1]] == len(spec.stems) for name in named}
        best = [name for name in fits if fits[name] and fits[name] == max(fits.values())]
        if len(best) == 1:
            placements.setdefault(spec.name, {})[split] = groups.pop(best[0])
    return placements


def side_tables(folder: str, paths: Iterable[str]) -> dict[str, Placement]:
    """Each other table in a benchmark's folder, named after the folder and the file."""
    inside = _tables_in(folder, (path for path in paths if path.startswith(f"{folder}/")))
    return {_slug(f"{folder.partition('/')[2]} {name}"): {"train": files} for name, files in inside.items()}


def _tables_in(folder: str, paths: Iterable[str]) -> dict[str, list[str]]:
    """The tables in a benchmark's folder, by name. The files of a subfolder are one table, unless they name splits."""
    groups: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        name = table_name(path[len(folder) :].lstrip("/"))
        first, _, deeper = name.partition("/")
        if split_named_by(first) or not split_named_by(deeper):
            name = "" if re.match(r"(?!split=)\w+=", first) else first
        groups[name].append(path)
    return groups


def _clue(name: str, declared: str) -> Clue:
    if name == declared:
        return "same"
    if declared in SPLIT_WORDS:
        return "mention" if split_named_by(name) == declared else "none"
    return "mention" if f"-{_slug(declared)}-" in f"-{_slug(name)}-" else "none"


# By names alone, as people write them.


def by_names(
    paths: Iterable[str], taken: Sequence[str], keep_path: bool, columns_of: ColumnsOf
) -> dict[str, Placement]:
    """A config for each table among `paths`. It is named by what tells it apart or, with `keep_path`, by its path."""
    found = list(_tables_by_name(paths, columns_of))
    parts = [family.split("/") for family, _ in found]
    if keep_path:
        parts = [one[1:] or one for one in parts]
    elif not taken:
        start = _common_length(parts)
        end = _common_length([one[start:][::-1] for one in parts])
        parts = [one[start : len(one) - end] for one in parts]
    placements: dict[str, Placement] = {}
    for (_, by_word), own in zip(found, parts, strict=True):
        name = _slug("-".join(own)) if keep_path else _as_name("-".join(own))
        first_file = _as_name(stem(_first(by_word).rpartition("/")[2]))
        longer = "" if first_file == name else f"{name}-{first_file}".lstrip("-")
        placement = placements[unique(name or ("other" if taken else DEFAULT), [*taken, *placements], longer)] = {}
        for word, files in by_word.items():
            split = SPLIT_WORDS.get(word, "train")
            placement[word if split in placement else split] = files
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
                    group = next((one for one in groups if _same_columns(_first(one), files[0], columns_of)), None)
                    if group is None:
                        groups.append(group := {})
                    group.setdefault(word, []).extend(files)
        yield from ((family, group) for group in groups)


def _first(by_word: Mapping[str, list[str]]) -> str:
    return next(iter(by_word.values()))[0]


def _common_length(lists: Sequence[Sequence[str]]) -> int:
    """How many items all the lists share at their start."""
    return sum(1 for _ in itertools.takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False)))


def _as_name(text: str) -> str:
    return re.sub(r"[^\w.]+", "-", text).strip("-.")
