"""`behaviorbench neurips ...`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from behaviorkit.cli import console
from behaviorkit.cli.options import AsJson

group = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Prepare a dataset for a NeurIPS submission.")
Source = Annotated[str, typer.Argument(metavar="DIR|REPO", help="A dataset's folder, or a Hub repo id.")]


@group.command()
def check(
    source: Annotated[str, typer.Argument(metavar="DIR|FILE|REPO", help="A dataset, or any Croissant file.")],
    online: Annotated[bool, typer.Option("--online", help="Fetch the data by its URLs, as the checker does.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run the steps of the NeurIPS Croissant checker, and stricter ones."""
    from behaviorkit.dataset.declarations import CROISSANT
    from behaviorkit.dataset.tree import Tree, open_tree
    from behaviorkit.release import neurips

    file = Path(source).expanduser()
    is_file = file.is_file() or (file.suffix in (".json", ".jsonld") and not file.is_dir())
    tree, path = (Tree(file.parent), file.name) if is_file else (open_tree(source), CROISSANT)
    with console.progress() as progress:
        steps = neurips.check(tree, path, online, progress)
    statuses = [step.status for step in steps]
    failed, skipped = statuses.count("failed"), statuses.count("skipped")
    if as_json:
        console.say_json({"format_version": 1, "ok": not failed, "steps": [asdict(step) for step in steps]})
    else:
        for step in steps:
            console.say(f"{step.status:<8}{step.name}")
            for note in step.notes:
                console.say(" " * 10 + note)
        console.say(f"{tree.where(path)}: {failed} of {len(steps)} steps failed, {skipped} skipped.")
    if failed:
        raise typer.Exit(1)


@group.command()
def merge(
    source: Annotated[str, typer.Argument(metavar="FILE|REPO", help="The Hub's Croissant, or the repo to get it for.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the merged file.")],
    data: Annotated[str, typer.Option(metavar="DIR|REPO", help="The described tree whose statements to use.")] = ".",
) -> None:
    """Add a tree's RAI and provenance fields to the Hub's own Croissant file."""
    from behaviorkit.api.outputs import require_spare
    from behaviorkit.catalog import open_dataset
    from behaviorkit.release import hub_croissant

    dataset = open_dataset(data)
    require_spare(out, "--out", [source, dataset])
    document = hub_croissant.read_croissant(source)
    hub_croissant.write(hub_croissant.merge(document, dataset), out)
    console.say(f"Wrote {out}, with the statements of {dataset.name} ({dataset.origin} rows).")
    console.say(f"Next: behaviorbench neurips check {out}")


@group.command()
def sample(
    source: Source,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the sample.")],
    wallets: Annotated[
        int,
        typer.Option(min=1, metavar="N", help="Wallets (for Respan, traces) to draw from each split of each table."),
    ] = 20,
    seed: Annotated[int, typer.Option(help="Another seed draws other wallets.")] = 0,
) -> None:
    """Write a small sample for reviewers: whole wallets or traces, or else the first rows of each split."""
    from behaviorkit.catalog import open_whole
    from behaviorkit.release.sample import sample

    with console.progress() as progress:
        drawn = sample(open_whole(source), out, wallets, seed, progress)
    for warning in drawn.warnings:
        console.warn(warning)
    console.say_table(
        ("config", "rows"), [(name, sum(config.rows.values())) for name, config in drawn.dataset.configs.items()]
    )
    size = sum(file.size for file in drawn.dataset.files.values())
    console.say(f"Wrote {out}: {decimal(size)}. {drawn.notice}")


@group.command()
def anonymous(
    source: Source,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write README.md and croissant.json.")],
    repo: Annotated[
        str | None, typer.Option(metavar="ID", help="The anonymous Hub repo that will serve the data.")
    ] = None,
    redact: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A further name to take out. Repeat it for more.")
    ] = None,
) -> None:
    """Write the card and Croissant file without their makers' names, for blind review."""
    from behaviorkit.catalog import open_whole
    from behaviorkit.release.anonymous import anonymize

    result = anonymize(open_whole(source), out, repo, redact or ())
    removed = f"without these names: {'; '.join(result.names)}" if result.names else "but found no name to take out"
    console.say(f"Wrote README.md and croissant.json in {out}, {removed}.")
    console.say("Read both before you submit: a name that no metadata states is found only with --redact.")
    if result.links:
        console.say("\n  ".join(["These links are still in them:", *result.links]))
    if result.telling:
        console.warn(f"These files hold a name, an e-mail address or a paper's id: {', '.join(result.telling)}.")
    if repo is None:
        console.warn("Croissant's URLs are relative, which the checker cannot follow. Give --repo.")
