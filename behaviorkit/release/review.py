"""Copies for reviewers: a small sample of the rows, and metadata that does not name its makers."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from behaviorkit.base import output
from behaviorkit.base.errors import InputError
from behaviorkit.base.work import Progress, silent
from behaviorkit.dataset import layout, settings
from behaviorkit.dataset.card import CARD, Card, join_front
from behaviorkit.dataset.dataset import Config, Dataset, Split
from behaviorkit.dataset.declarations import BUILD_RECORD, CROISSANT, MANIFEST, SAMPLE_RECORD, STAGED_RECORD, mark
from behaviorkit.dataset.layout import is_table
from behaviorkit.dataset.tree import Tree
from behaviorkit.files.documents import as_list, objects_in
from behaviorkit.files.writing import write_shards
from behaviorkit.metadata import croissant, readme, statements, texts
from behaviorkit.metadata.describe import describe, is_in_manifest
from behaviorkit.release import stage
from behaviorkit.release.plan import repo_url

# The sample: every row of a few wallets or traces, or else the first rows of each split.

FIRST_ROWS = 1_000
"""Of each split, in a dataset whose rows have no known grouping."""
LARGE_UNIT = 2_000
"""A unit with more rows than this in one split is drawn only if there are too few others."""
_OF_THE_WHOLE = (STAGED_RECORD, SAMPLE_RECORD, MANIFEST, texts.original_of(MANIFEST))


@dataclass(frozen=True)
class Sample:
    dataset: Dataset
    notice: str
    warnings: list[str]


def sample(source: Dataset, out: Path, count: int = 20, seed: int = 0, progress: Progress = silent) -> Sample:
    """Draw `count` units from each split of each table, and keep all rows of those units in every table."""
    source.read_all(progress).require_readable()
    unit = source.benchmark.unit
    columns = {config: _stored_names(config) for config in source.configs.values()}
    direct = [config for config in columns if unit in columns[config]]
    kept: dict[str, set[str]] = defaultdict(set)
    what = f"the first {FIRST_ROWS:,} rows of each split"
    if unit and not direct:
        raise InputError(f"{source.name}: no table has a column {unit}. Map one with `rename` in {settings.PATH}.")
    if unit:
        kept[unit] = _draw(direct, unit, count, seed, progress)
        what = (
            f"every row for {len(kept[unit]):,} values of {unit}, drawn by a seeded hash, "
            f"preferring those with at most {LARGE_UNIT:,} rows in a split"
        )
    notice = f"This is a sample for reviewers, not the whole dataset: it has {what}."
    left_behind = (*_OF_THE_WHOLE, *source.checksum_lists)
    documents = [file for file in source.files.values() if not is_in_manifest(file) and file.path not in left_behind]
    with stage.drafting(source, out, SAMPLE_RECORD) as draft:
        draft.record.update(notice=notice, seed=seed)
        draft.save_record()
        stage.copy_files(documents, draft.root, progress)
        written: dict[str, layout.Placement] = defaultdict(dict)
        warnings = []
        # A table without the unit's column follows a key of the tables that have it, so those come first.
        for done, config in enumerate(dict.fromkeys([*direct, *columns]), 1):
            column = next((name for name in kept if name in columns[config]), None)
            if unit and column is None:
                warnings.append(f"{config.name} was left out: nothing ties its rows to a {unit}.")
                continue
            schema, distinct = stage.without_index(config, config.schema), config.spec.table.distinct
            for split in map(config.split, config.splits):
                rows = _rows(split, schema, column, kept) if column else _first_rows(split, schema)
                stem = layout.copy_key(split.files[0].path)
                if stem in map(layout.copy_key, layout.paths_in(written.values())):
                    stem += f"-{config.name}"
                if paths := write_shards(draft.root, stem, schema, rows, distinct, footer=mark(source.origin)):
                    written[config.spec.name][split.name] = paths
            progress("Writing the sample", done, len(columns))
        _write_records(draft.root, source, written)
        description = describe(Dataset(Tree(draft.root, like=source.tree), [source.benchmark]), progress)
    return Sample(Dataset(Tree(out), [source.benchmark]), notice, [*warnings, *description.warnings])


def _stored_names(config: Config) -> dict[str, str]:
    """For each column that has a role, from the benchmark's name for it to its name in the files."""
    return {role.column.name: role.stored for role in config.roles_in(config.schema).values() if not role.field}


def _draw(configs: list[Config], unit: str, count: int, seed: int, progress: Progress) -> set[str]:
    """All tables rank the units alike, so tables about the same units draw the same ones."""
    splits: list[set[str]] = []
    large = set()
    for done, config in enumerate(configs, 1):
        column = _stored_names(config)[unit]
        for split in config.splits.values():
            rows: Counter[str] = Counter()
            for batch in split.batches(pa.schema([(column, pa.string())]), 1 << 16):
                counts = pc.value_counts(batch[column].drop_null())
                rows.update(dict(zip(counts.field(0).to_pylist(), counts.field(1).to_pylist(), strict=True)))
            splits.append(set(rows))
            large |= {name for name, size in rows.items() if size > LARGE_UNIT}
        progress("Drawing the sample", done, len(configs))
    rank = {name: (name in large, hashlib.sha256(f"{seed} {name}".encode()).digest()) for name in set().union(*splits)}
    return {name for units in splits for name in sorted(units, key=rank.__getitem__)[:count]}


def _rows(split: Split, schema: pa.Schema, column: str, kept: Mapping[str, set[str]]) -> Iterator[pa.RecordBatch]:
    """The rows whose `column` has a kept value. Their keys are added to `kept`."""
    wanted, key = pa.array(kept[column], pa.string()), split.config.spec.table.key
    stored = _stored_names(split.config)
    for batch in split.batches(schema):
        rows = batch.filter(pc.is_in(batch[stored[column]].cast(pa.string()), wanted))
        if len(key) == 1 and key[0] in stored:
            kept[key[0]].update(rows[stored[key[0]]].cast(pa.string()).drop_null().to_pylist())
        yield rows


def _first_rows(split: Split, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    wanted = FIRST_ROWS
    for batch in split.batches(schema):
        yield batch.slice(0, wanted)
        if (wanted := wanted - batch.num_rows) <= 0:
            return


def _write_records(root: Path, source: Dataset, written: Mapping[str, layout.Placement]) -> None:
    """Make the records name the sample's files and count its rows, and give the card a passage for the notice."""
    if source.record:
        rows = {
            name: {
                split: sum(pq.read_metadata(root / path).num_rows for path in paths) for split, paths in splits.items()
            }
            for name, splits in written.items()
        }
        output.write_json(
            root / BUILD_RECORD, source.record | {"rows": rows, "files": sorted(layout.paths_in(written.values()))}
        )
    if source.settings.configs or not source.benchmark.is_known:
        values = settings.read_values(source.text(settings.PATH) or "", settings.PATH)
        stated = values.get("configs") or {}
        values["configs"] = {name: (stated.get(name) or {}) | {"data_files": files} for name, files in written.items()}
        output.write_text(root / settings.PATH, texts.set_keys("", values))
    pages = stage.without_dead_links(source, Tree(root).paths())
    if source.card.text:
        pages[CARD] = readme.with_passage(pages.get(CARD, source.card.text), "origin")
    for path, text in pages.items():
        output.write_text(root / path, text)


# The card and the Croissant file for a blind review.

RECORD = "anonymous.json"
NOBODY = "Anonymous"
_GONE = "WITHHELD"
_PEOPLE = re.compile(r"creator|author|publisher|maintainer|contact|fund|contributor|wasAssociatedWith|wasAttributedTo")
_CARD_KEYS = re.compile(rf"{_PEOPLE.pattern}|paperswithcode|homepage|citation|repository|doi|arxiv|extra_gated")
_CROISSANT_KEYS = ("@type", "conformsTo", "name", "description", "version", "license", "keywords", "inLanguage")
_TELLING_SITES = r"arxiv\.org|doi\.org|openreview\.net|github\.|gitlab\.|linkedin\.|twitter\.|//x\.com|orcid\.org"
_URL = r"(?:https?://|mailto:)[^\s<>()\[\]{}\"'`]*[^\s<>()\[\]{}\"'`.,;:]"
_REFERENCE = re.compile(
    r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+|arxiv[: ]*\d{4}\.\d{4,5}(?:v\d+)?|\b10\.\d{4,9}/[^\s)\]}]+",
    re.IGNORECASE,
)
_BIBTEX = re.compile(r"^```[^\n]*\n\s*@\w+\s*\{.*?^```[^\n]*\n?", re.DOTALL | re.MULTILINE)
_SECTION = re.compile(
    r"(citation|cite|citing|bibtex|authors?|contact|acknowledge?ments?|funding|maintainers?|curators?|team)\b", re.I
)


@dataclass(frozen=True)
class Anonymous:
    names: list[str]
    """What was looked for."""
    links: list[str]
    """The URLs that are left, for a person to judge."""
    telling: list[str]
    """The files that still hold one of the names."""


def anonymize(source: Dataset, out: Path, repo_id: str | None = None, names: Iterable[str] = ()) -> Anonymous:
    """Write README.md and croissant.json in `out`. `repo_id` is the anonymous repo that will serve the data."""
    document, card, benchmark = source.json(CROISSANT), source.card.readable(), source.benchmark
    if not card.text or not texts.is_generated(source, CROISSANT):
        raise InputError(
            f"{source.name} has not been described. Run `behaviorbench describe` or `release` on it first."
        )
    repos = {benchmark.repo_id, *re.findall(r"/datasets/([\w.-]+/[\w.-]+)", str(document.get("url")))} - {repo_id, ""}
    found = {*names, *(repo.partition("/")[0] for repo in repos), *_names(document, card.keys, card.text)}
    scrub = _Scrubber({name.strip() for name in found} - {"", NOBODY}, repos, repo_id)
    if repo_id and scrub.tells(repo_id):
        raise InputError(f"The repo {repo_id} names the dataset's makers. Give a repo of an anonymous account.")
    base = repo_id and repo_url(repo_id)
    files = {
        CARD: _card(card, scrub),
        CROISSANT: texts.to_json(_croissant(document, scrub, base)),
    }
    with stage.drafting(source, out, RECORD) as draft:
        for path, text in files.items():
            output.write_text(draft.root / path, text)
    others = [path for path in source.shipped if path not in files and not is_table(path)]
    telling = [path for path, text in files.items() if scrub.tells(text)]
    telling += [path for path in others if scrub.tells(source.tree.local(path).read_bytes().decode(errors="replace"))]
    metadata_text = files[CARD] + texts.to_json(
        {key: scrub.value(document[key]) for key in filter(statements.is_rai, document)}
    )
    return Anonymous(sorted(scrub.names), sorted(set(re.findall(_URL, metadata_text))), telling)


def _names(document: Mapping[str, Any], keys: Mapping[str, Any], readme: str) -> Iterator[str]:
    """Whoever the metadata names as a maker, their sites, and the authors in any BibTeX."""
    dataset_keys = {
        key: value for key, value in document.items() if key not in ("@context", "distribution", "recordSet")
    }
    named = {key: value for key, value in keys.items() if not str(key).endswith("_creators")}
    for node in (*objects_in(dataset_keys), named):
        for people in (value for key, value in node.items() if _PEOPLE.search(str(key))):
            yield from (one for one in as_list(people) if isinstance(one, str))
            for person in objects_in(people):
                yield from (person[key] for key in ("name", "email") if isinstance(person.get(key), str))
                yield from re.findall(r"^https?://(?:www\.)?([^/]+)/?$", str(person.get("url")))
    for authors in re.findall(
        r"author\s*=\s*[{\"](.*?)[}\"]\s*(?:,\s*\w+\s*=|,?\s*})", f"{document.get('citeAs')} {readme}", re.S
    ):
        for author in re.split(r"\s+and\s+", " ".join(re.sub(r"[{}]", "", authors).split())):
            if author != "others":
                yield from (author, " ".join(reversed(author.split(", "))))


class _Scrubber:
    def __init__(self, names: set[str], repos: set[str], repo_id: str | None) -> None:
        self.names = names
        self._repos = repos
        self._repo_id = repo_id
        spellings = (r"[\s_-]*".join(map(re.escape, name.split())) for name in sorted(names, key=len, reverse=True))
        self._pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(spellings) or '(?!)'})(?![^\W_])", re.IGNORECASE)

    def tells(self, text: str) -> bool:
        return bool(self._pattern.search(text) or _REFERENCE.search(text))

    def _is_telling(self, url: str) -> bool:
        return self.tells(unquote(url)) or bool(re.search(_TELLING_SITES, url, re.IGNORECASE))

    def text(self, text: str) -> str:
        link = rf"!?\[((?:[^\[\]]|\[[^\[\]]*\])*)\]\(({_URL})[^)]*\)"
        for _ in range(2):  # a badge is an image inside a link
            text = re.sub(link, lambda found: found[1] if self._is_telling(found[2]) else found[0], text)
        text = re.sub(_URL, lambda found: _GONE if self._is_telling(found[0]) else found[0], text)
        for repo in self._repos:
            text = text.replace(repo, self._repo_id or f"anonymous/{repo.partition('/')[2]}")
        return self._pattern.sub(NOBODY, _REFERENCE.sub(_GONE, text))

    def value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if not isinstance(value, dict):
            return self.text(value) if isinstance(value, str) else value
        scrubbed = {key: self.value(item) for key, item in value.items() if not _PEOPLE.search(str(key))}
        return {key: item for key, item in scrubbed.items() if key not in ("@id", "url") or item == value[key]}


def _card(card: Card, scrub: _Scrubber) -> str:
    kept: dict[str, Any] = {}
    for key, value in card.keys.items():
        if key in ("configs", "dataset_info") and isinstance(value, list):
            kept[key] = texts.OnePerLine(value)
        elif key == "tags" and isinstance(value, list):
            kept[key] = [tag for tag in value if not scrub.tells(str(tag))]
        elif str(key).endswith("_creators") or not _CARD_KEYS.search(str(key)):
            kept[key] = scrub.value(value)
    prose = _BIBTEX.sub("", re.sub(r"<!--.*?-->\n?", "", card.prose, flags=re.DOTALL))
    return join_front(texts.set_keys("", kept), scrub.text("".join(_without_credits(prose))).rstrip() + "\n")


def _without_credits(prose: str) -> Iterator[str]:
    """The lines outside sections such as Citation and Authors."""
    skipping, fenced = 0, False
    for line in prose.splitlines(keepends=True):
        fenced ^= line.lstrip().startswith(("```", "~~~"))
        heading = None if fenced else re.match(r"(#{1,6}) +(.*)", line)
        if heading and (not skipping or len(heading[1]) <= skipping):
            skipping = len(heading[1]) if _SECTION.search(heading[2]) else 0
        if not skipping:
            yield line


def _croissant(document: Mapping[str, Any], scrub: _Scrubber, base: str | None) -> dict[str, Any]:
    """Keys that are not known to be harmless are dropped."""
    kept = {
        key: scrub.value(value) for key, value in document.items() if key in _CROISSANT_KEYS or statements.is_rai(key)
    }
    for node in objects_in(document["recordSet"]):
        if isinstance(node.get("description"), str):
            node["description"] = scrub.text(node["description"])
    files = [
        file | {"contentUrl": f"{base}/resolve/main/{quote(file['name'])}" if base else file["name"]}
        for file in document["distribution"]
    ]
    return {
        "@context": croissant.CONTEXT,
        **kept,
        **({"url": base} if base else {}),
        "datePublished": document["datePublished"],
        "creator": {"@type": "sc:Organization", "name": NOBODY},
        "citeAs": "Withheld for review.",
        "distribution": files,
        "recordSet": document["recordSet"],
    }
