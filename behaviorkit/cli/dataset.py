"""`behaviorbench describe`, `check`, `diff` and `release`."""

import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from behaviorkit.base.errors import InputError
from behaviorkit.base.results import CheckResult, DatasetSummary, Finding, PushPlan, PushResult, ReleaseResult
from behaviorkit.base.wording import counted, first_few, grouped
from behaviorkit.cli import console
from behaviorkit.cli.options import AsJson, Encoding

_PASTE = "To map or accept these, read the lines below, and add those that are right to metadata/dataset.yaml:"
_NAMED = 12
_FILES_SHOWN = 5
"""More findings of one kind than this are folded into one line."""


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
    print_summary(f"Described {result['out']}, version {result['version']}", result)
    for verb, paths in (("Wrote", result["written"]), ("Removed", result["removed"])):
        if paths:
            console.say(f"{verb} {first_few(paths, 6)}.")
    if not (result["written"] or result["removed"]):
        console.say("The metadata was up to date.")
    console.say(f"Next: behaviorbench check {shlex.quote(result['out'])}")


def print_summary(title: str, result: DatasetSummary) -> None:
    """What a dataset holds, and what was done with each file that is not simply in a config."""
    rows = {name: sum(splits.values()) for name, splits in result["configs"].items()}
    whose = ", taken to be the publishers'" if result["origin"] == "published" else f", all {result['origin']}"
    kind = f" of {result['benchmark']}{whose}" if result["benchmark"] else ""
    console.say(f"{title}: {counted(sum(rows.values()), 'row')} in {counted(len(rows), 'config')}{kind}.")
    splits = [
        f"{name} ({', '.join(f'{split} {count:,}' for split, count in one.items())})"
        for name, one in result["configs"].items()
    ]
    console.say(f"Configs: {first_few(splits if len(splits) <= 4 else list(rows), 30)}.")
    if result["assumed_train"]:
        console.say(
            f"No file's name gives a split in {first_few(result['assumed_train'])}, so train was assumed. "
            "For another, put `default_split: test` in metadata/dataset.yaml."
        )
    for heading, reasons in (("Left out", result["left_out"]), ("Shipped, but in no config", result["not_tables"])):
        for reason, paths in grouped((why, path) for path, why in reasons.items()).items():
            paths.sort(key=lambda path: path.count("/"))
            console.say(f"{heading}: {first_few(paths, _NAMED)} ({reason}).")
    if result["added"]:
        console.say(f"Added Parquet copies of text files: {first_few(result['added'])}.")
    if result["rewritten"]:
        console.say(f"Rewritten so that no column is a pandas index: {', '.join(result['rewritten'])}.")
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
    (console.say_json if as_json else print_report)(report)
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
        return
    console.say(f"From {diff_wording.revision_name(result['old'])} to {diff_wording.revision_name(result['new'])}:")
    for line in diff_wording.in_full(result):
        console.say(line)
    if not result["details"]:
        console.say("No config, column or row differs.")
    console.say(f"\n{result['verdict']}")


# Printing what the checks found.


def print_report(report: CheckResult) -> None:
    _print_in_full(report["findings"])
    _print_waived(report)
    if codes := list(dict.fromkeys(one["code"] for one in report["skipped"])):
        console.say(f"skipped in places, for want of a column or a file: {first_few(codes, 6)}. --json lists them all.")
    _print_pastes(report["findings"])
    console.say(totals(report))


def print_briefly(report: CheckResult) -> None:
    """The errors in full, and one line for each kind of warning."""
    errors = [finding for finding in report["findings"] if finding["severity"] == "error"]
    _print_in_full(errors)
    for alike in grouped((one["code"], one) for one in report["findings"] if one["severity"] != "error").values():
        by_message = grouped((one["message"], one) for one in alike).values()
        for group in by_message if len(by_message) <= _FILES_SHOWN else [alike]:
            first, times = group[0], sum(one["count"] for one in group)
            more = f" ({times:,} times in all)" if times > 1 else ""
            place = f", {first['place']}" if first["place"] else ""
            console.say(f"warning [{first['code']}] {first['file']}{place}: {first['message']}{more}. {first['mend']}")
    _print_waived(report)
    _print_pastes(errors)


def totals(report: CheckResult) -> str:
    counts = [counted(report["errors"], "error"), counted(report["warnings"], "warning")]
    if report["waived"]:
        counts.append(f"{len(report['waived']):,} waived")
    counts.append(counted(len({skipped["code"] for skipped in report["skipped"]}), "check") + " skipped")
    return f"Checked {counted(report['files'], 'file')} with {counted(report['rows'], 'row')}: {', '.join(counts)}."


def _print_in_full(findings: Sequence[Finding]) -> None:
    kinds = grouped(((one["severity"], one["code"], one["mend"]), one) for one in findings)
    for (severity, code, mend), group in kinds.items():
        if len(group) > _FILES_SHOWN and len({(one["message"], one["place"]) for one in group}) == 1:
            files = first_few([one["file"] for one in group])
            console.say(f"{severity} [{code}] {files}: {group[0]['message']}. {mend}")
            continue
        shown = group if severity == "error" or len(group) <= _FILES_SHOWN else group[:1]
        for finding in shown:
            console.say(f"{severity} [{code}] {finding['file']}: {finding['message']}")
            if finding["count"] > 1:
                first = f", first at {finding['place']}" if finding["place"] else ""
                console.say(f"    {finding['count']:,} times{first}")
            elif finding["place"]:
                console.say(f"    at {finding['place']}")
        if rest := group[len(shown) :]:
            console.say(f"    and {len(rest):,} more, in {first_few(list(dict.fromkeys(one['file'] for one in rest)))}")
        console.say(f"    mend: {mend}")


def _print_waived(report: CheckResult) -> None:
    for (code, reason), group in grouped(((one["code"], one["reason"]), one) for one in report["waived"]).items():
        more = f" and {len(group) - 1:,} more like it" if group[1:] else ""
        console.say(f"waived [{code}] {group[0]['file']}: {group[0]['message']}{more}. Reason: {reason}")


def _print_pastes(findings: Sequence[Finding]) -> None:
    """One block of YAML, without indentation, so that it can be pasted as it stands."""
    from behaviorkit.checks.findings import waiver_lines

    pastes = []
    blocks = ((one["code"], block) for one in findings for block in re.split(r"\n(?=\S)", one["paste"]) if block)
    for code, group in grouped(blocks).items():
        waivers = {paste for paste in group if paste.startswith("waive:")}
        pastes += group if len(waivers) <= _FILES_SHOWN else [*sorted(set(group) - waivers), waiver_lines(code)]
    if pastes:
        console.say(_PASTE)
    for key, items in grouped(paste.partition("\n")[::2] for paste in dict.fromkeys(pastes)).items():
        console.say("\n".join([key, *items]))


# Releasing.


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
            _print_plan(plan, result["rewritten"])
        accepted = yes or (not plan["refusals"] and ((plan["tag_exists"] and not _commits(plan)) or _ask(plan["repo"])))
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
        (console.say_json if as_json else print_briefly)(error.report)
        raise
    if as_json:
        console.say_json(result)
    elif result["plan"] and result["pushed"]:
        _print_pushed(result["plan"], result["pushed"])
    else:
        _print_staged(result)
        _print_next_step(result)


def _ask(repo: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError("Nothing was pushed: there is no terminal to ask on. Pass --yes to accept the plan.")
    return typer.confirm(f"Push to {repo}?", err=True)


def _commits(plan: PushPlan) -> bool:
    return bool(plan["added"] or plan["changed"] or plan["deleted"])


def _print_staged(result: ReleaseResult) -> None:
    print_summary(f"Staged {result['tag']} from {result['source']} in {result['out']}", result)
    print_briefly(result["check"])
    details = " --json lists every file and place." if result["check"]["findings"] else ""
    console.say(totals(result["check"]) + details)
    in_part = f" ({len(result['streamed'])} only in part, for their size)" if result["streamed"] else ""
    record_sets = counted(result["record_sets"], "RecordSet")
    console.say(f"load_dataset loaded every config{in_part}, and mlcroissant read {record_sets}.")
    if changes := result["diff"]:
        from behaviorkit.release import diff_wording

        console.say(f"\nSince {diff_wording.revision_name(changes['old'])}:")
        for line in diff_wording.summary(changes):
            console.say(f"  {line}")
        console.say(changes["verdict"])


def _print_next_step(result: ReleaseResult) -> None:
    if result["repo"] is None:
        console.say("Nothing was sent, and Croissant's URLs are relative. To publish, add --repo OWNER/NAME --push.")
        return
    amount = _amount(result["files"], result["bytes"])
    console.say(f"A push to {result['repo']} would send at most {amount}, and tag them {result['tag']}.")
    refusal = result["refusal"]
    console.say(f"A push would be refused. {refusal}" if refusal else "Nothing was sent. To publish, add --push.")


def _print_plan(plan: PushPlan, rewritten: list[str]) -> None:
    state = f"main at {plan['parent']}" if plan["parent"] else "to be created"
    console.say(
        f"\nPlan for {plan['repo']} ({'private' if plan['private'] else 'public'}, {state}), as {plan['user']}:"
    )
    for verb, sizes in (("add", plan["added"]), ("change", plan["changed"])):
        for path, size in sizes.items():
            remark = ", without its pandas index" if path in rewritten else ""
            console.say(f"  {verb:<6}  {path} ({decimal(size)}{remark})")
    for path, reason in plan["deleted"].items():
        console.say(f"  delete  {path} ({reason})")
    for path in plan["kept"]:
        console.say(f"  keep    {path} (not in the release)")
    sent = plan["added"] | plan["changed"]
    console.say(
        f"{len(plan['added']):,} added, {len(plan['changed']):,} changed, {len(plan['deleted']):,} deleted, "
        f"{plan['unchanged']:,} unchanged: {_amount(len(sent), sum(sent.values()))} to send."
    )
    if plan["as_pull_request"]:
        console.say("They go into a pull request. The main branch stays as it is, and no tag is made.")
    else:
        console.say(f"The tag {plan['tag']} {'exists already' if plan['tag_exists'] else 'will be created'}.")


def _print_pushed(plan: PushPlan, pushed: PushResult) -> None:
    from behaviorkit.release.push import finishing_command

    console.say()
    if pushed["pull_request"]:
        console.say(f"The release waits in {pushed['pull_request']}")
    else:
        verb = "now holds" if _commits(plan) else "already held"
        console.say(f"{plan['repo']} {verb} {plan['tag']}: main is at {pushed['commit']}.")
    read = "" if pushed["record_sets"] is None else f", {pushed['record_sets']:,} RecordSets by their public URLs"
    console.say(f"Verified from the Hub: {pushed['files']:,} hashes, {pushed['configs']:,} configs{read}.")
    if pushed["pull_request"]:
        console.say(f"Croissant's URLs need the tag {plan['tag']}. After the merge, someone with write access runs:")
        console.say(f"  {finishing_command(plan['repo'])}")
    elif pushed["record_sets"] is None:
        console.warn(
            "The repo is private or gated, so Croissant's URLs were not tried, and the Hub may show no viewer for it. "
            "Open it in its settings, run this again, and look at the viewer then."
        )
    elif _commits(plan) and plan["parent"]:
        console.say(f"To roll back, restore commit {plan['parent']}.")


def _amount(files: int, size: int) -> str:
    return f"{counted(files, 'file')} ({decimal(size)})"
