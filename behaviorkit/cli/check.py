"""`behaviorbench check`."""

from typing import Annotated

import typer

from behaviorkit.cli import console, findings
from behaviorkit.cli.options import AsJson, Encoding


def register(app: typer.Typer) -> None:
    app.command()(check)


def check(
    source: Annotated[str, typer.Argument(metavar="DIR|REPO", help="A dataset's folder, or a Hub repo id.")],
    revision: Annotated[str | None, typer.Option(help="A branch, tag or commit of the Hub repo.")] = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Report every fault in a dataset's files and rows. Exit with 1 if any is an error."""
    from behaviorkit.api import publishing

    with console.progress(announce=False) as progress:
        report = publishing.check(source, revision, encoding=encoding, progress=progress)
    (console.say_json if as_json else findings.print_report)(report)
    raise typer.Exit(0 if report["ok"] else 1)
