"""Write all the metadata that follows from a dataset's files. Rows are never judged here."""

import datetime
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from behaviorkit.base import output
from behaviorkit.base.errors import FileError
from behaviorkit.base.wording import first_few, markdown_text
from behaviorkit.base.work import Progress, silent
from behaviorkit.dataset import versions
from behaviorkit.dataset.card import CARD, Card
from behaviorkit.dataset.dataset import Config, Dataset
from behaviorkit.dataset.declarations import CROISSANT, MANIFEST
from behaviorkit.metadata import croissant, readme, record_sets, statements, texts
from behaviorkit.metadata.json_schemas import FOLDER, json_schemas
from behaviorkit.metadata.leaderboards import EVAL, eval_yaml
from behaviorkit.metadata.manifest import manifest
from behaviorkit.metadata.schema_pages import schema_page
from behaviorkit.metadata.templating import Templates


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
    configs = _whole_configs(dataset)
    templates = Templates(dataset, configs)
    rai = statements.rai(dataset, templates.render("rai.yaml"))
    release = statements.release(dataset, templates.render("release.yaml"), date, version)
    version = str(release.values["version"])

    provenance = markdown_text(templates.provenance)
    pages = _pages(dataset, configs, rai, provenance)
    template = Card(templates.render(CARD, pages=list(pages), provenance=provenance))
    card, warnings = readme.update(dataset, template)

    notice = templates.sample_notice if dataset.is_published else templates.provenance
    document = croissant.document(dataset, card.keys, release.values, rai.values, notice, repo_url)
    document |= record_sets.files_and_records(dataset, repo_url and f"{repo_url}/resolve/{versions.tag(version)}")

    tree = dataset.tree
    files = {CARD: _encoded(card.text), statements.RAI: _encoded(rai.text), statements.RELEASE: _encoded(release.text)}
    for path, text in (*pages.items(), (EVAL, eval_yaml(dataset, release.values))):
        if text and not texts.is_owners(dataset, path):
            files[path] = _encoded(text)
    # What describes files and fields is always ours. The owners' file of the same name is kept aside.
    for path, value in {CROISSANT: document, MANIFEST: manifest(dataset), **json_schemas(configs)}.items():
        files[path] = _encoded(texts.to_json(value))
        if texts.is_owners(dataset, path):
            files[texts.original_of(path)] = tree.local(path).read_bytes()
    if card.keys.get("license") == template.keys.get("license"):
        files |= _license(dataset)
    once_generated = (*tree.paths(FOLDER), *dataset.benchmark.schema_pages, statements.RAI_PAGE, EVAL)
    return Description(
        version,
        {path: data for path, data in files.items() if not tree.exists(path) or tree.local(path).read_bytes() != data},
        [path for path in once_generated if path not in files and texts.is_generated(dataset, path)],
        [*warnings, *rai.warnings, *release.warnings, *_unloadable(dataset, configs)],
        list(statements.gaps(document)),
    )


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _pages(dataset: Dataset, configs: list[Config], rai: statements.Statement, provenance: str) -> dict[str, str]:
    pages = {}
    for path, task in dataset.benchmark.schema_pages.items():
        if shown := [config for config in configs if _is_of(task, config)]:
            pages[path] = schema_page(task, shown, provenance)
    if rai.values:
        pages[statements.RAI_PAGE] = statements.rai_page(rai, provenance)
    return pages


def _whole_configs(dataset: Dataset) -> list[Config]:
    """The configs that have rows. A dataset with a broken file or a missing shard is refused."""
    dataset.require_readable()
    configs = [config for config in dataset.configs.values() if sum(config.split(name).rows for name in config.splits)]
    if not configs:
        raise FileError(dataset.name, "none of its tables has a row", "Fetch or write them again.")
    return configs


def _is_of(task: str | None, config: Config) -> bool:
    """A table that nobody declared has no task, and goes by its folder."""
    return task in (None, config.spec.task) or (
        not config.is_declared and task in config.files[0].path.lower().split("/")
    )


def _license(dataset: Dataset) -> dict[str, bytes]:
    """The templates' LICENSE, for a built tree that has none. Nobody but its owners can license someone else's tree."""
    if dataset.is_published or any(path.startswith("LICENSE") for path in dataset.shipped):
        return {}
    return {path.name: path.read_bytes() for path in Path(dataset.benchmark.templates or "").glob("LICENSE")}


def _unloadable(dataset: Dataset, configs: list[Config]) -> Iterator[str]:
    mend = "`behaviorbench release`, or `describe --out DIR`, adds them in a copy."
    listed = readme.loadable(dataset)
    if left_out := [config.name for config in configs if config not in listed]:
        yield f"Left out of the card, for want of Parquet files: {first_few(left_out, 10)}. {mend}"
    elif any(readme.reader_of(config) != "parquet" for config in configs):
        yield f"For want of Parquet files, `datasets` guesses the types and Croissant has no RecordSets. {mend}"
