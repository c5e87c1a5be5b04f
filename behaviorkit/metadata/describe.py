"""Write all that derives from a tree's files and its benchmark's declaration. Rows are never judged here."""

import datetime
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from behaviorkit.base import output
from behaviorkit.base.errors import InputError
from behaviorkit.base.progress import Progress, silent
from behaviorkit.metadata import card, croissant, recordsets, schemas, statements, texts
from behaviorkit.metadata.contents import GENERATOR, MANIFEST, Contents, survey
from behaviorkit.metadata.publication import Publication
from behaviorkit.repo.shipping import CARD
from behaviorkit.repo.spec import Config
from behaviorkit.repo.tree import Tree

ORIGINALS = "metadata/original"
"""Where the publishers' file goes when a generated one takes its place."""
EVAL = "eval.yaml"
SAMPLE = "metadata/sample.json"
"""The record of a reviewers' sample."""


@dataclass(frozen=True)
class Description:
    contents: Contents
    version: str
    changed: Mapping[str, bytes]
    """The files whose bytes are new."""
    removed: list[str]
    warnings: list[str]


def tag(version: str) -> str:
    return f"v{version}"


def describe(
    folder: Path, publication: Publication, progress: Progress = silent, name: str | None = None
) -> Description:
    """Bring the folder's metadata up to date: all of it, or on an error none. Messages call the folder `name`."""
    with output.writing(folder):
        output.settle(folder)
    description = plan(Tree(folder, name), publication, progress)
    apply(description, folder)
    return description


def apply(description: Description, folder: Path) -> None:
    if description.changed or description.removed:
        # Any tree may be described, so a data file stands for the record that `replacing` asks for.
        with output.replacing(folder, next(iter(description.contents.places()))) as replacement:
            for path, data in description.changed.items():
                with output.whole_file(replacement.new / path) as scratch:
                    scratch.write_bytes(data)
            replacement.commit(description.removed)


def plan(
    tree: Tree,
    publication: Publication,
    progress: Progress = silent,
    repo_url: str | None = None,
    date: datetime.date | None = None,
) -> Description:
    """What `describe` would change. Nothing is written.

    With `repo_url`, Croissant's URLs are absolute. `date` stands for today, in a tree that has no date yet.
    """
    earlier = texts.read_json(tree, croissant.PATH)
    unseen = {} if croissant.is_ours(earlier) else earlier
    theirs = unseen or texts.read_json(tree, f"{ORIGINALS}/{croissant.PATH}")
    contents = survey(tree, publication.benchmark, croissant.column_descriptions(theirs), progress)

    pages = {
        path: configs
        for path, task in publication.schema_pages.items()
        if (configs := [one for one in contents.configs if _is_of(task, one.config)])
    }
    context = {
        "origin": tree.origin,
        "record": tree.record or {},
        "configs": contents.configs,
        "pages": [*pages, statements.RAI_PAGE],
    }
    sample = str(texts.read_json(tree, SAMPLE).get("notice", ""))
    provenance = context["provenance"] = " ".join(f"{publication.render('origin.txt', context)} {sample}".split())

    starter = publication.render(CARD, context)
    facts = publication.card_facts if tree.record else ()
    readme, warnings = card.update(texts.read_text(tree, CARD), starter, contents, facts, tree.where(CARD))
    keys = card.read_keys(readme, CARD)
    # The publishers' statements seed a new file. After that the file speaks, until they bring a new Croissant.
    given = {path: unseen if tree.exists(path) else theirs for path in (statements.RAI, statements.RELEASE)}
    rai = statements.rai(tree, publication.render("rai.yaml", context), given[statements.RAI])
    release = statements.release(tree, publication.render("release.yaml", context), given[statements.RELEASE], date)
    version = release.values["version"]
    said = provenance if tree.record else sample
    document = croissant.document(earlier, theirs, keys, release.values, rai.values, said, repo_url)
    document |= recordsets.files_and_records(contents, repo_url and f"{repo_url}/resolve/{tag(version)}")

    gaps = {statements.RAI_PAGE: statements.rai_page(rai.values, provenance)}
    gaps |= {path: schemas.page(publication.schema_pages[path], one, provenance) for path, one in pages.items()}
    gaps |= _eval_yaml(publication, contents, str(release.values["name"]) if tree.record else None)
    written = {CARD: readme, statements.RAI: rai.text, statements.RELEASE: release.text}
    written |= {path: text for path, text in gaps.items() if not _is_theirs(tree, path)}
    files = {path: text.encode(errors="backslashreplace") for path, text in written.items()}
    files |= _json_files(tree, contents, document)
    files |= _license(tree, publication, keys.get("license") == card.read_keys(starter, CARD).get("license"))
    once_generated = (*tree.paths(schemas.FOLDER), *publication.schema_pages, EVAL)
    return Description(
        contents,
        version,
        {path: data for path, data in files.items() if not tree.exists(path) or tree.local(path).read_bytes() != data},
        [path for path in once_generated if path not in files and tree.exists(path) and not _is_theirs(tree, path)],
        [*warnings, *rai.warnings, *release.warnings, *_unloadable(contents)],
    )


def _json_files(tree: Tree, contents: Contents, document: Mapping[str, Any]) -> dict[str, bytes]:
    """What describes files and fields is always ours. The publishers' file of the same name is kept aside."""
    values = {croissant.PATH: document, MANIFEST: contents.manifest()}
    values |= {f"{schemas.FOLDER}/{one.name}.json": schemas.json_schema(one) for one in contents.configs}
    files = {path: texts.to_json(value).encode(errors="backslashreplace") for path, value in values.items()}
    theirs = [path for path in values if _is_theirs(tree, path)]
    return files | {f"{ORIGINALS}/{path.removeprefix('metadata/')}": tree.local(path).read_bytes() for path in theirs}


def _eval_yaml(publication: Publication, contents: Contents, name: str | None) -> dict[str, str]:
    """A built tree's leaderboard goes by its own `name`, so that it is not taken for the published benchmark's."""
    benchmark = replace(publication.benchmark, name=name or publication.benchmark.name)
    loadable = {one.config.name: one.found for one in contents.configs if one.loadable}
    tasks = publication.eval_yaml and publication.eval_yaml(benchmark, loadable)
    return {EVAL: f"# {texts.MARK}. Remove this line to keep your own edits.\n{tasks}"} if tasks else {}


def _is_of(task: str | None, config: Config) -> bool:
    """A table that nobody declared has no task, and goes by its folder."""
    return task in (None, config.task) or (config.task is None and task in config.folder.lower().split("/"))


def _is_theirs(tree: Tree, path: str) -> bool:
    """Whether there is a file here that `describe` did not write."""
    if not tree.exists(path):
        return False
    if path == MANIFEST:
        with suppress(InputError):
            return texts.read_json(tree, path).get("generator") != GENERATOR
    with tree.open(path) as file:
        return texts.MARK.encode() not in file.read(texts.MAX_BYTES).replace(b"\0", b"")


def _license(tree: Tree, publication: Publication, card_agrees: bool) -> dict[str, bytes]:
    """Nobody but the publishers can license a published tree."""
    packaged = publication.templates / "LICENSE"
    has_one = any(path.startswith("LICENSE") for path in tree.paths(recursive=False))
    return (
        {"LICENSE": packaged.read_bytes()} if tree.record and card_agrees and packaged.exists() and not has_one else {}
    )


def _unloadable(contents: Contents) -> list[str]:
    names = [one.name for one in contents.configs if not one.loadable]
    if not names:
        return []
    return [
        f"Left out of the card, for want of Parquet files: {', '.join(names)}. "
        "`behaviorbench release`, or `describe --out DIR`, adds them in a copy."
    ]
