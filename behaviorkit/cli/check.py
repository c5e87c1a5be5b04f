"""`behaviorbench check`."""

from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from behaviorkit.cli import console

if TYPE_CHECKING:
    from behaviorkit.checks import Report

_LISTED = 3


def register(app: typer.Typer) -> None:
    app.command()(check)


def check(
    source: Annotated[str, typer.Argument(metavar="DIR|REPO", help="A dataset's folder, or a Hub repo id.")],
    revision: Annotated[str | None, typer.Option(help="A branch, tag or commit of the Hub repo.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Report every fault in a dataset's files and rows. Exit with 1 if any is an error."""
    from behaviorkit import catalog, checks
    from behaviorkit.repo.tree import open_tree

    tree = open_tree(source, revision)
    benchmark = catalog.for_tree(tree)
    with console.progress() as progress:
        report = checks.check(tree, benchmark, catalog.module(benchmark, "publishing").PUBLICATION.checks, progress)
    if as_json:
        console.say_json(report.as_json())
    else:
        print_report(report)
    raise typer.Exit(1 if report.errors else 0)


def print_report(report: "Report") -> None:
    for (severity, code, mend), group in groupby(report.findings, lambda one: (one.severity, one.code, one.mend)):
        for finding in group:
            console.say(f"{severity} [{code}] {finding.file}: {finding.message}")
            if finding.count > 1:
                console.say(f"    {finding.count:,} times" + (f", first at {finding.place}" if finding.place else ""))
            elif finding.place:
                console.say(f"    at {finding.place}")
        console.say(f"    mend: {mend}")

    files: dict[tuple[str, str], list[str]] = {}
    for skipped in report.skipped:
        files.setdefault((skipped.reason, skipped.file), []).append(skipped.code)
    alike: dict[tuple[str, str], list[str]] = {}
    for (reason, file), codes in files.items():
        alike.setdefault((", ".join(codes), reason), []).append(file)
    for (names, reason), paths in alike.items():
        more = f" and {len(paths) - _LISTED} more" if len(paths) > _LISTED else ""
        console.say(f"skipped [{names}] {', '.join(paths[:_LISTED])}{more}: {reason}")

    counts = (
        _counted(len(report.errors), "error"),
        _counted(len(report.warnings), "warning"),
        _counted(len({skipped.code for skipped in report.skipped}), "check") + " skipped",
    )
    console.say(f"Checked {_counted(report.files, 'file')} with {_counted(report.rows, 'row')}: {', '.join(counts)}.")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
