"""Which files in a known benchmark's folder are which of its tables.

The published file names are not all known. So a file is recognised by the words in its name and, where those leave a
doubt, by its columns.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, get_args

from behaviorkit.dataset import layout
from behaviorkit.dataset.declarations import ConfigSpec
from behaviorkit.dataset.file import File
from behaviorkit.dataset.layout import Placement, slug, split_named_by, split_word, table_name

if TYPE_CHECKING:
    from behaviorkit.dataset.dataset import Dataset

Clue = Literal["same", "mention", "none"]
"""Whether a file has a table's declared name, has that name among other words, or does not have it."""


def own_tables(dataset: "Dataset", specs: Sequence[ConfigSpec], paths: Sequence[str]) -> dict[str, Placement]:
    """Share out the files of one folder among the configs that a benchmark declares there."""
    groups = _tables_in(specs[0].folder, [path for path in paths if _is_candidate(specs, dataset.file(path))])
    families = Counter(split_word(name)[1] for name in groups)
    # Tables that go by name choose first, so that semantic_trades is not taken for the trades.
    in_turn = sorted(specs, key=lambda spec: bool(spec.table.required))
    placements: dict[str, Placement] = defaultdict(dict)
    for clue, spec in itertools.product(get_args(Clue), in_turn):
        has_splits = len(spec.stems) > 1
        for split, stem in spec.stems.items():
            if split in placements[spec.name] or (has_splits and clue == "none"):
                continue
            named = [name for name in groups if _clue(name, stem) == clue]
            if (has_splits and len(families) == 1) or (clue == "same" and (has_splits or dataset.has_record)):
                fits = dict.fromkeys(named, 1)
            else:
                fits = {name: _fit(spec, dataset.file(layout.by_format(groups[name])[0][0]), clue) for name in named}
            if has_splits and not any(fits.values()):  # then it is the one that is there in every split
                fits = {name: families[split_word(name)[1]] == len(spec.stems) for name in named}
            best = [name for name, fit in fits.items() if fit and fit == max(fits.values())]
            if len(best) == 1:
                placements[spec.name][split] = groups.pop(best[0])
    return placements


def _is_candidate(specs: Sequence[ConfigSpec], file: File) -> bool:
    """A repo's root may hold anything, so a file there needs a table's name. CSV or JSON needs its columns."""
    clues = {_clue(table_name(file.path), stem) for spec in specs for stem in spec.stems.values()}
    if not specs[0].folder and clues == {"none"}:
        return False
    if layout.is_benchmark_format(file.path):
        return True
    return not file.outline.is_unusual and bool(file.columns) and any(_fit(spec, file, "mention") for spec in specs)


def _fit(spec: ConfigSpec, file: File, clue: Clue) -> int:
    """How well a file fits the table: 0 for not at all, and more with each of its columns that the file has."""
    if file.columns is None:
        return clue != "none"
    have = {file.dataset.settings.of(spec.name).rename.get(name, name) for name in file.columns}
    if present := spec.table.required_in(have):
        fits = any(present) if clue == "same" else all(present)
    else:
        fits = bool(have) and clue != "none"
    return 1 + len(have & set(spec.table.schema.names)) if fits else 0


def side_tables(folder: str, paths: Iterable[str]) -> dict[str, Placement]:
    """Each other table in a benchmark's folder, named after the folder and the file."""
    inside = _tables_in(folder, [path for path in paths if path.startswith(f"{folder}/")])
    return {slug(f"{folder.partition('/')[2]} {name}"): {"train": files} for name, files in inside.items()}


def _tables_in(folder: str, paths: Iterable[str]) -> dict[str, list[str]]:
    """The tables in a benchmark's folder, by name. The files of a subfolder are one table, unless they name splits."""
    groups: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        name = table_name(path.removeprefix(f"{folder}/"))
        first, _, deeper = name.partition("/")
        if split_named_by(first) or not split_named_by(deeper):
            name = "" if re.match(r"(?!split=)\w+=", first) else first
        groups[name].append(path)
    return groups


def _clue(name: str, declared: str) -> Clue:
    if name == declared:
        return "same"
    if declared in layout.SPLIT_WORDS:
        return "mention" if split_named_by(name) == declared else "none"
    return "mention" if f"-{slug(declared)}-" in f"-{slug(name)}-" else "none"
