"""`behaviorbench describe`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from behaviorkit.base.errors import InputError
from behaviorkit.cli import console

if TYPE_CHECKING:
    from behaviorkit.metadata.contents import Contents
    from behaviorkit.metadata.publication import Publication
    from behaviorkit.repo.tree import Tree


def register(app: typer.Typer) -> None:
    app.command()(describe)


def describe(
    source: Annotated[str, typer.Argument(metavar="DIR", help="A dataset's folder; with --out, also a Hub repo id.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Describe a copy made here, with Parquet twins where needed.")
    ] = None,
) -> None:
    """Write the card's YAML, croissant.json, metadata/ and the generated docs."""
    from behaviorkit.base import output
    from behaviorkit.metadata import describe as engine
    from behaviorkit.release.stage import stage

    folder = Path(source).expanduser()
    if out is None:
        if not folder.is_dir():
            raise InputError(f"{source}: no such folder. To describe a Hub repo, add --out DIR for a copy of it.")
        with output.writing(folder):
            output.settle(folder)
    tree, publication = open_published(source)
    with console.progress() as progress:
        copy = stage(tree, out, publication, progress) if out else None
        description = copy.description if copy else engine.describe(folder, publication, progress)
    for warning in description.warnings:
        console.warn(warning)
    contents = description.contents
    console.say(f"Described {out or folder}: {contents.origin} rows, version {description.version}.")
    for left_out in copy.left_out if copy else ():
        console.say(f"Left out: {left_out}")
    print_rows(contents)
    changes = [f"wrote {path}" for path in (*(copy.twins if copy else ()), *description.changed)]
    changes += [f"removed {path}" for path in description.removed]
    console.say("\n".join(changes) or "The metadata was up to date.")


def print_rows(contents: "Contents") -> None:
    console.say_table(("config", "rows"), [(one.name, sum(one.rows.values())) for one in contents.configs])


def open_published(source: str) -> tuple["Tree", "Publication"]:
    """A folder or a Hub repo, with its benchmark's way of publishing."""
    from behaviorkit import catalog
    from behaviorkit.repo.tree import HubTree, open_tree

    tree = open_tree(source)
    if isinstance(tree, HubTree) and tree.offline:
        raise InputError(
            f"{source}: the Hub cannot be reached, and the cached copy may be out of date. "
            "Check the connection and HF_HUB_OFFLINE, or give the folder of a whole copy."
        )
    return tree, catalog.module(catalog.for_tree(tree), "publishing").PUBLICATION
