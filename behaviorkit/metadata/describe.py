"""Write all the metadata that follows from a dataset's files. Rows are never judged here."""

import datetime
import filecmp
import functools
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from behaviorkit.base import output
from behaviorkit.base.errors import FileError, OutputError
from behaviorkit.base.wording import first_few, markdown_text
from behaviorkit.base.work import Progress, silent
from behaviorkit.dataset import settings, shipping, versions
from behaviorkit.dataset.card import CARD, Card
from behaviorkit.dataset.dataset import Config, Dataset, File
from behaviorkit.dataset.declarations import BUILD_RECORD, CROISSANT, GENERATOR, MANIFEST, SAMPLE_RECORD, Benchmark
from behaviorkit.dataset.layout import is_table
from behaviorkit.dataset.tree import Tree
from behaviorkit.files.writing import yaml_text
from behaviorkit.metadata import croissant, readme, schemas, statements, texts

EVAL = "eval.yaml"


@dataclass(frozen=True)
class Description:
    version: str
    changed: Mapping[str, bytes]
    """The files whose bytes are new."""
    removed: list[str]
    warnings: list[str]
    gaps: list[statements.Lack]


def describe(
    dataset: Dataset,
    progress: Progress = silent,
    repo_url: str | None = None,
    date: datetime.date | None = None,
    version: str | None = None,
) -> Description:
    """Bring a folder's metadata up to date: all of it, or on an error none.

    With `repo_url`, Croissant's URLs are absolute. `date` stands for today, in a tree that has no date yet.
    `version` takes the place of the tree's own.
    """
    description = plan(dataset.read_all(progress), repo_url, date, version)
    if description.changed or description.removed:
        with output.replacing(dataset.tree.root, None) as replacement:
            for path, data in description.changed.items():
                with output.whole_file(replacement.new / path) as scratch:
                    scratch.write_bytes(data)
            replacement.commit(description.removed)
    return description


def plan(
    dataset: Dataset, repo_url: str | None = None, date: datetime.date | None = None, version: str | None = None
) -> Description:
    """What `describe` would change. Nothing is written."""
    configs, tree, benchmark = _whole_configs(dataset), dataset.tree, dataset.benchmark
    theirs = texts.owners_json(dataset, CROISSANT)
    unseen = {} if texts.is_generated(dataset, CROISSANT) else dataset.json(CROISSANT)
    facts: dict[str, Any] = {
        "origin": dataset.origin,
        "record": dataset.record,
        "configs": configs,
        "observed": statements.observe(dataset),
    }
    sample = str(dataset.own_record(SAMPLE_RECORD).get("notice", ""))
    provenance = facts["provenance"] = " ".join(f"{_render(dataset, 'origin.txt', facts)} {sample}".split())

    # The owners' statements seed a new file. After that the file speaks, until they bring a new Croissant.
    given = {path: unseen if tree.exists(path) else theirs for path in (statements.RAI, statements.RELEASE)}
    credited = {"creator": statements.cited_authors(dataset), **given[statements.RELEASE]}
    rai = statements.rai(dataset, _render(dataset, "rai.yaml", facts), given[statements.RAI])
    release = statements.release(dataset, _render(dataset, "release.yaml", facts), credited, date, version)
    version = str(release.values["version"])

    pages, on_pages = {}, markdown_text(provenance)
    for path, task in benchmark.schema_pages.items():
        if shown := [config for config in configs if _is_of(task, config)]:
            pages[path] = schemas.page(task, shown, on_pages)
    if rai.values:
        pages[statements.RAI_PAGE] = statements.rai_page(rai, on_pages)
    template = Card(_render(dataset, CARD, facts | {"pages": list(pages), "provenance": on_pages}))
    card, warnings = readme.update(dataset, template)
    keys = template.keys | dataset.card.keys
    if not dataset.is_published:
        keys |= {key: template.keys[key] for key in benchmark.card_facts}
    notice = sample if dataset.is_published else provenance
    document = croissant.document(dataset.json(CROISSANT), theirs, keys, release.values, rai.values, notice, repo_url)
    document |= croissant.files_and_records(dataset, repo_url and f"{repo_url}/resolve/{versions.tag(version)}")

    written = {CARD: card, statements.RAI: rai.text, statements.RELEASE: release.text}
    for path, text in (pages | _eval_yaml(dataset, release.values)).items():
        if not tree.exists(path) or texts.is_generated(dataset, path):
            written[path] = text
    files = {path: text.encode(errors="backslashreplace") for path, text in written.items()}
    files |= _json_files(dataset, configs, document)
    if keys.get("license") == template.keys.get("license"):
        files |= _license(dataset)
    once_generated = (*tree.paths(schemas.FOLDER), *benchmark.schema_pages, statements.RAI_PAGE, EVAL)
    return Description(
        version,
        {path: data for path, data in files.items() if not tree.exists(path) or tree.local(path).read_bytes() != data},
        [path for path in once_generated if path not in files and texts.is_generated(dataset, path)],
        [*warnings, *rai.warnings, *release.warnings, *_unloadable(dataset, configs)],
        list(statements.gaps(document)),
    )


def _whole_configs(dataset: Dataset) -> list[Config]:
    """The configs that have rows. A dataset with a broken file or a missing shard is refused."""
    dataset.require_readable()
    configs = [config for config in dataset.configs.values() if sum(config.split(name).rows for name in config.splits)]
    if not configs:
        raise FileError(dataset.name, "none of its tables has a row", "Fetch or write them again.")
    return configs


def _render(dataset: Dataset, name: str, facts: Mapping[str, Any]) -> str:
    """Fill in one of the benchmark's templates.

    Each sees `origin`, `record` (metadata/build.json), `configs` and `observed` (the name, summary and licence that
    the tree's own files give). The others see the text of origin.txt as `provenance`, and the card sees `pages`.
    """
    templates = _templates(dataset.benchmark.templates or Path(__file__).with_name("templates"))
    return templates.get_template(f"{name}.j2").render(facts)


@functools.cache
def _templates(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        undefined=jinja2.ChainableUndefined,
        finalize=_one_line,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["cell"] = markdown_text
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    return environment


def _one_line(value: Any) -> Any:
    """Put a template's value on one line, so that it stays inside the YAML block or the table row that quotes it."""
    if isinstance(value, jinja2.Undefined):
        return value
    if type(value) is int:
        return f"{value:,}"
    return " ".join("".join(one if one.isprintable() else " " for one in str(value)).split())


def _is_of(task: str | None, config: Config) -> bool:
    """A table that nobody declared has no task, and goes by its folder."""
    return task in (None, config.spec.task) or (
        not config.is_declared and task in config.files[0].path.lower().split("/")
    )


def _json_files(dataset: Dataset, configs: list[Config], document: Mapping[str, Any]) -> dict[str, bytes]:
    """What describes files and fields is always ours. The owners' file of the same name is kept aside."""
    values = {CROISSANT: document, MANIFEST: _manifest(dataset)}
    for config in configs:
        values[f"{schemas.FOLDER}/{config.name.replace('/', '-').lstrip('.')}.json"] = schemas.json_schema(config)
    files = {path: texts.to_json(value).encode(errors="backslashreplace") for path, value in values.items()}
    theirs = [path for path in values if dataset.tree.exists(path) and not texts.is_generated(dataset, path)]
    return files | {texts.original_of(path): dataset.tree.local(path).read_bytes() for path in theirs}


def _manifest(dataset: Dataset) -> dict[str, Any]:
    files: dict[str, dict[str, Any]] = {}
    for file in filter(is_in_manifest, dataset.files.values()):
        place = {"rows": file.rows, "config": file.config.name, "split": file.split.name} if file.is_table else {}
        files[file.path] = {"bytes": file.size, "sha256": file.sha256, **place}
    # `check` asks for a build record that went missing, but not for one that was already gone at this point.
    marked = {} if dataset.is_published or dataset.record else {"origin_from": "marks"}
    return {"format_version": 1, "generator": GENERATOR, "origin": dataset.origin, **marked, "files": files}


def is_in_manifest(file: File) -> bool:
    return file.path in file.dataset.stored_tables or file.path.split("/")[0] in shipping.DATA_FOLDERS


def _eval_yaml(dataset: Dataset, release: Mapping[str, Any]) -> dict[str, str]:
    """The Hub's file of leaderboards, by its path. The Hub refuses one without a framework from its own list."""
    tasks = [
        {"id": id, "config": config.name, "split": split}
        for config in readme.loadable(dataset)
        for split, id in config.spec.leaderboards.items()
        if split in config.splits
    ]
    if not tasks or "evaluation_framework" not in release or settings.covers(dataset.settings.exclude, EVAL):
        return {}
    # A built tree's leaderboard goes by its own name, so that it is not taken for the published benchmark's.
    name = dataset.benchmark.name if dataset.is_published else str(release["name"])
    description = f"{name}, scored with `behaviorbench score`. Each result's notes name its metric."
    about = {"name": name, "description": description, "evaluation_framework": release["evaluation_framework"]}
    text = yaml_text(about | {"tasks": tasks})
    return {EVAL: f"# {texts.MARK}. Remove this line to keep your own edits.\n{text}"}


def _license(dataset: Dataset) -> dict[str, bytes]:
    """The templates' LICENSE, for a built tree that has none. Nobody but its owners can license someone else's tree."""
    if dataset.is_published or any(path.startswith("LICENSE") for path in dataset.shipped):
        return {}
    return {path.name: path.read_bytes() for path in Path(dataset.benchmark.templates or "").glob("LICENSE")}


def _unloadable(dataset: Dataset, configs: list[Config]) -> Iterator[str]:
    mend, listed = "`behaviorbench release`, or `describe --out DIR`, adds them in a copy.", readme.loadable(dataset)
    if left_out := [config.name for config in configs if config not in listed]:
        yield f"Left out of the card, for want of Parquet files: {first_few(left_out, 10)}. {mend}"
    elif any(readme.reader_of(config) != "parquet" for config in configs):
        yield f"For want of Parquet files, `datasets` guesses the types and Croissant has no RecordSets. {mend}"


# Putting a newly built tree in the place of the earlier one, with what a maintainer added to that.


def earlier_data(out: Path, benchmark: Benchmark) -> set[str]:
    """The data files that the last build here wrote. Another benchmark's tree is refused."""
    earlier = Dataset(Tree(out), [benchmark])
    if earlier.tree.exists(BUILD_RECORD) and not earlier.has_record:
        raise OutputError(f"{out} holds a dataset that was not built here. Choose another --out.")
    record = earlier.record
    if set(record.get("rows", ())) - {config.name for config in benchmark.configs}:
        raise OutputError(f"{out} holds another benchmark than {benchmark.name}. Choose another --out.")
    return set(filter(is_table, map(str, (*record.get("files", ()), record.get("bad_rows_file")))))


def install(replacement: output.Replacement, benchmark: Benchmark, bare: bool = False) -> list[str]:
    """Describe the files under `replacement.new` along with the kept ones, and commit them. Gives the warnings.

    A `bare` tree is described only if the earlier one was.
    """
    out, new = replacement.out, replacement.new
    earlier = earlier_data(out, benchmark)
    shipped = Dataset(Tree(out), [benchmark]).shipped
    kept = [path for path in shipped if not (path in earlier or (new / path).exists())]
    for path in kept:
        link(out / path, new / path)
    warnings = []
    if CROISSANT in kept or not bare:
        warnings = describe(Dataset(Tree(new, like=Tree(out)), [benchmark])).warnings
    stale = [*earlier, *(path for path in kept if not (new / path).exists())]
    for path in kept:
        if (new / path).exists() and filecmp.cmp(new / path, out / path):
            (new / path).unlink()
    replacement.commit(stale)
    return warnings


def link(source: Path, target: Path) -> None:
    """A second name for the file, or a copy where the disk has no such thing."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source.resolve(), target)
    except OSError:
        shutil.copy2(source, target)
