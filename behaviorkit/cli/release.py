"""`behaviorbench release`."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from behaviorkit.base.errors import InputError
from behaviorkit.base.progress import Progress
from behaviorkit.cli import console
from behaviorkit.cli.check import print_report
from behaviorkit.cli.describe import open_published

if TYPE_CHECKING:
    from behaviorkit.release.gate import Staged
    from behaviorkit.release.push import Plan, Pushed
    from behaviorkit.repo.tree import Tree


def register(app: typer.Typer) -> None:
    app.command()(release)


def release(
    source: Annotated[str, typer.Option(metavar="DIR|REPO", help="The dataset's folder, or a Hub repo id.")] = ".",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to stage it. [default: dist/BENCHMARK]")
    ] = None,
    repo: Annotated[
        str | None, typer.Option(metavar="ID", help="The Hub repo it is for. [default: the benchmark's official one]")
    ] = None,
    push: Annotated[bool, typer.Option("--push", help="Show the plan, ask, upload, tag and verify.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Push without asking.")] = False,
    create_pr: Annotated[bool, typer.Option("--create-pr", help="Open a pull request, and leave main alone.")] = False,
    private: Annotated[bool, typer.Option("--private", help="Create the repo as private if it is new.")] = False,
    allow_new_data: Annotated[
        bool,
        typer.Option(
            "--allow-new-data", help="Let a push change or delete data files, or put rebuilt rows in the official repo."
        ),
    ] = False,
) -> None:
    """Stage a dataset for the Hub and check it. With --push, publish it."""
    if (create_pr or private) and not push:
        raise typer.BadParameter("it needs --push.", param_hint="--create-pr" if create_pr else "--private")

    from behaviorkit.release import gate as staging
    from behaviorkit.release import push as pushing
    from behaviorkit.repo.tree import HubTree

    tree, publication = open_published(source)
    benchmark = publication.benchmark
    repo = benchmark.repo_id if repo is None else repo
    staging.repo_url(repo)  # refuses a malformed id before the Hub is asked about it
    refusal = pushing.origin_refusal(tree.origin, benchmark, repo, allow_new_data)
    if push:
        if refusal:
            raise InputError(refusal)
        user = pushing.require_access(repo, write=not create_pr)

    try:
        with _progress() as progress:
            staged = staging.release(tree, out or Path("dist", benchmark.name), publication, repo, progress)
    except staging.GateError as error:
        print_report(error.report)
        raise
    _print_staged(staged, tree)
    if not push:
        _print_dry_run(staged, repo, refusal)
        return

    staged_from = tree.commit if isinstance(tree, HubTree) and tree.repo_id.lower() == repo.lower() else None
    options = pushing.Options(create_pr, private, allow_new_data, staged_from)
    with _progress() as progress:
        plan = pushing.plan_push(staged.folder, benchmark, repo, staged.tag, options, progress)
    _print_plan(plan, user)
    if not (yes or plan.refusals or (plan.tagged and not plan.commits)):
        _confirm(repo)
    with _progress() as progress:
        pushed = pushing.push(plan, progress)
    _print_pushed(plan, pushed)


@contextmanager
def _progress() -> Iterator[Progress]:
    """Our progress, without the Hub client's own bar for each file."""
    from huggingface_hub.utils import disable_progress_bars

    with disable_progress_bars(), console.progress() as progress:
        yield progress


def _confirm(repo: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError("Nothing was pushed: there is no terminal to ask on. Pass --yes to accept the plan.")
    if not typer.confirm(f"Push to {repo}?", err=True):
        raise InputError("Nothing was pushed.")


def _print_staged(staged: "Staged", source: "Tree") -> None:
    console.say(f"Staged {staged.tag} ({staged.origin} rows) from {source.name} in {staged.folder}")
    for folder in staged.left_out:
        console.say(f"Left out: {folder}")
    if staged.twins:
        console.say(f"Added Parquet twins of JSON Lines files: {len(staged.twins):,}")
    for warning in staged.warnings:
        console.warn(warning)
    print_report(staged.report)
    rows = [(name, sum(splits.values())) for name, splits in staged.loaded.items()]
    console.say_table(("loaded by name", "rows"), rows)
    if staged.streamed:
        console.say(f"Too large to load whole, so each file's first row was read: {', '.join(staged.streamed)}")
    console.say(f"croissant.json is valid, and mlcroissant read all {staged.record_sets:,} RecordSets.")


def _print_dry_run(staged: "Staged", repo: str, refusal: str | None) -> None:
    from behaviorkit.repo.tree import Tree

    tree = Tree(staged.folder)
    sizes = {path: tree.size(path) for path in tree.paths()}
    console.say(f"\nA push to {repo} would send at most {_amount(sizes)}, and tag them {staged.tag}:")
    groups = {path: "".join(path.partition("/")[:2]) for path in sizes}
    rows = [
        (group, count, _size(sum(size for path, size in sizes.items() if groups[path] == group)))
        for group, count in Counter(groups.values()).items()
    ]
    console.say_table(("", "files", "size"), rows)
    console.say(f"\nA push would be refused. {refusal}" if refusal else "\nNothing was sent. To publish, add --push.")


def _print_plan(plan: "Plan", user: str) -> None:
    release, target = plan.release, plan.target
    visibility = "private" if (target.private if target else plan.options.private) else "public"
    state = f"main at {target.commit}" if target else "to be created"
    console.say(f"\nPlan for {release.repo_id} ({visibility}, {state}), as {user}:")
    sizes = {path: release.files[path].size for path in plan.sent}
    for verb, paths in (("add", plan.added), ("change", plan.changed)):
        for path in paths:
            console.say(f"  {verb:<6}  {path} ({_size(sizes[path])})")
    for path, reason in plan.deleted.items():
        console.say(f"  delete  {path} ({reason})")
    for path in plan.kept:
        console.say(f"  keep    {path} (not in the release)")
    console.say(
        f"{len(plan.added):,} added, {len(plan.changed):,} changed, {len(plan.deleted):,} deleted, "
        f"{len(release.files) - len(sizes):,} unchanged: {_amount(sizes)} to send."
    )
    if plan.commits and plan.options.create_pr:
        console.say("They go into a pull request. The main branch stays as it is, and no tag is made.")
    else:
        console.say(f"The tag {release.tag} {'exists already' if plan.tagged else 'will be created'}.")


def _print_pushed(plan: "Plan", pushed: "Pushed") -> None:
    from behaviorkit.release.push import finishing_command

    release = plan.release
    console.say()
    if pushed.pull_request:
        console.say(f"The release waits in {pushed.pull_request}")
    else:
        verb = "now holds" if plan.commits else "already held"
        console.say(f"{release.repo_id} {verb} {release.tag}: main is at {pushed.commit}.")
    read = "" if pushed.record_sets is None else f", {pushed.record_sets:,} RecordSets by their public URLs"
    console.say(f"Verified from the Hub: {pushed.files:,} hashes, {pushed.configs:,} configs{read}.")
    if pushed.pull_request:
        console.say(f"Croissant's URLs need the tag {release.tag}. After the merge, someone with write access runs:")
        console.say(f"  {finishing_command(release.repo_id)}")
    elif pushed.record_sets is None:
        console.warn("Croissant's URLs were not tried: the repo is private or gated. Run this again once it is open.")
    elif plan.commits and plan.target:
        console.say(f"To roll back, restore commit {plan.target.commit}.")


def _amount(sizes: Mapping[str, int]) -> str:
    return f"{len(sizes):,} file{'' if len(sizes) == 1 else 's'} ({_size(sum(sizes.values()))})"


def _size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)
