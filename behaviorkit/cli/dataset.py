"""`behaviorbench describe`, `check`, `diff` and `release`."""

import shlex
import sys
from collections.abc import Iterable
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from behaviorkit.base.errors import InputError
from behaviorkit.base.results import DatasetSummary, PushPlan, ReleaseResult
from behaviorkit.base.wording import first_few
from behaviorkit.cli import console
from behaviorkit.cli import dataset_wording as wording
from behaviorkit.cli.options import AsJson, Encoding


def _say(lines: Iterable[str]) -> None:
    for line in lines:
        console.say(line)


def describe(
    source: Annotated[str, typer.Argument(metavar="DIR", help="A dataset's folder; with --out, also a Hub repo id.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Describe a copy made here, with Parquet for every config.")
    ] = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Write the card's YAML, croissant.json, metadata/ and the generated docs."""
    from behaviorkit.api import publishing

    with console.progress(announce=False) as progress:
        result = publishing.describe(source, out, encoding=encoding, progress=progress)
    if as_json:
        console.say_json(result)
        return
    _print_summary(f"Described {result['out']}, version {result['version']}", result)
    for verb, paths in (("Wrote", result["written"]), ("Removed", result["removed"])):
        if paths:
            console.say(f"{verb} {first_few(paths, 6)}.")
    if not (result["written"] or result["removed"]):
        console.say("The metadata was up to date.")
    console.say(f"Next: behaviorbench check {shlex.quote(result['out'])}")


def _print_summary(title: str, result: DatasetSummary) -> None:
    _say(wording.summary(title, result))
    for warning in result["warnings"]:
        console.warn(warning)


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
    if as_json:
        console.say_json(report)
    else:
        _say(wording.report_in_full(report))
    raise typer.Exit(0 if report["ok"] else 1)


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A folder, a Hub repo id, or REPO@REVISION.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Likewise.")],
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Show what changed between two revisions of a dataset, and whether old scores still hold."""
    from behaviorkit.api import publishing
    from behaviorkit.release import diff_wording

    with console.progress(announce=False) as progress:
        result = publishing.diff(old, new, encoding=encoding, progress=progress)
    if as_json:
        console.say_json(result)
    else:
        _say(diff_wording.in_full(result))


def release(
    source: Annotated[str, typer.Option(metavar="DIR|REPO", help="The dataset's folder, or a Hub repo id.")] = ".",
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to stage it. [default: under dist/]")] = None,
    repo: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The Hub repo it is for. [default: a known benchmark's official one]"),
    ] = None,
    version: Annotated[
        str | None, typer.Option(metavar="X.Y.Z", help="The staged copy's version. [default: the source's]")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="OLD", help="The release to compare with. [default: the target of a push]"),
    ] = None,
    push: Annotated[bool, typer.Option("--push", help="Show the plan, ask, upload, tag and verify.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Push without asking.")] = False,
    create_pr: Annotated[bool, typer.Option("--create-pr", help="Open a pull request, and leave main alone.")] = False,
    private: Annotated[bool, typer.Option("--private", help="Refuse to push to a repo that is public.")] = False,
    public: Annotated[bool, typer.Option("--public", help="Create a new repo as public. [default: private]")] = False,
    allow_new_data: Annotated[
        bool,
        typer.Option(
            "--allow-new-data", help="Let a push change or delete data files, or put rebuilt rows in the official repo."
        ),
    ] = False,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Stage a dataset for the Hub and check it. With --push, publish it."""
    if (create_pr or private or public) and not push:
        raise typer.BadParameter("--create-pr, --private and --public need --push.")

    from behaviorkit.api import publishing
    from behaviorkit.release.gate import GateError

    def confirm(result: ReleaseResult) -> bool:
        plan = result["plan"]
        assert plan
        display.close()
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            _print_staged(result)
            _say(wording.push_plan(plan, result["rewritten"]))
        accepted = yes or _ask(plan)
        bars.append(display.enter_context(console.progress(announce=False)))
        return accepted

    try:
        with ExitStack() as display:
            bars = [display.enter_context(console.progress(announce=False))]
            result = publishing.release(
                source,
                out,
                repo,
                push,
                version=version,
                since=since,
                create_pr=create_pr,
                private=private,
                public=public,
                allow_new_data=allow_new_data,
                encoding=encoding,
                confirm=confirm,
                progress=lambda *step: bars[-1](*step),
            )
    except GateError as error:
        if as_json:
            console.say_json(error.report)
        else:
            _say(wording.report_briefly(error.report))
        raise
    if as_json:
        console.say_json(result)
    elif (pushed := result["pushed"]) and (plan := result["plan"]):
        _say(wording.push_result(plan, pushed))
        if pushed["record_sets"] is None and not pushed["pull_request"]:
            console.warn(
                "The repo is private or gated, so Croissant's URLs were not tried, and the Hub may show no viewer for "
                "it. Open it in its settings, run this again, and look at the viewer then."
            )
    else:
        _print_staged(result)
        _say(wording.next_step(result))


def _ask(plan: PushPlan) -> bool:
    """No question is needed if the push will be refused, or will change nothing."""
    if plan["refusals"] or (plan["tag_exists"] and not wording.commits(plan)):
        return True
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError("Nothing was pushed: there is no terminal to ask on. Pass --yes to accept the plan.")
    return typer.confirm(f"Push to {plan['repo']}?", err=True)


def _print_staged(result: ReleaseResult) -> None:
    _print_summary(f"Staged {result['tag']} from {result['source']} in {result['out']}", result)
    _say(wording.verification(result))
