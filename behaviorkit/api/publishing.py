"""Describe, check, compare and release any dataset. Each function returns what its command prints with `--json`."""

import glob
from collections.abc import Callable
from pathlib import Path

from behaviorkit import catalog
from behaviorkit.base import output
from behaviorkit.base.errors import InputError
from behaviorkit.base.results import CheckResult, DatasetSummary, DescribeResult, DiffResult, ReleaseResult
from behaviorkit.base.work import Progress, silent
from behaviorkit.checks import runner
from behaviorkit.dataset import hub, settings, versions
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.tree import Source
from behaviorkit.metadata import describe as describing
from behaviorkit.release import diff as diffing
from behaviorkit.release import readback
from behaviorkit.release.stage import Copy, Staged, stage, stage_checked


def describe(
    dir: Source, out: Source | None = None, *, encoding: str | None = None, progress: Progress = silent
) -> DescribeResult:
    """Write a folder's card, croissant.json, metadata/ and generated docs. Its data files are not changed.

    With `out`, a copy of the folder or Hub repo is made and described there, with Parquet for every config.
    """
    folder = Path(dir).expanduser()
    if out is None and not folder.exists():
        raise InputError(f"{dir}: no such folder. To describe a Hub repo, add --out DIR for a copy of it.")
    if out is None and folder.is_dir():
        with output.writing(folder):
            output.settle(folder)
    dataset = catalog.open_whole(dir, encoding)
    if out is None:
        description = describing.describe(dataset, progress)
        summary = _summary(dataset, Copy(dataset, description, [], []), folder)
    else:
        copy = stage(dataset, Path(out), progress)
        description, summary = copy.description, _summary(dataset, copy, out)
    summary["warnings"] += [
        f"{settings.PATH}: {message} It was ignored." for message in dataset.settings.unknown_keys()
    ]
    for path, file in dataset.files_and_parts.items():
        summary["warnings"] += [f"{path}: {note}" for note in file.notes]
        if out is not None:
            summary["warnings"] += [f"{path}: {note}." for note in file.changes]
    summary["warnings"] += map(str, description.gaps)
    return {**summary, "written": list(description.changed), "removed": description.removed}


def check(
    source: Source, revision: str | None = None, *, encoding: str | None = None, progress: Progress = silent
) -> CheckResult:
    """Every fault in a folder or a Hub repo. `ok` is false if any is an error; nothing is raised for those."""
    dataset = catalog.open_dataset(source, revision, encoding)
    return runner.check(dataset, catalog.checks(dataset.benchmark), progress)


def diff(old: Source, new: Source, *, encoding: str | None = None, progress: Progress = silent) -> DiffResult:
    """What changed between two revisions of a dataset. Each is a folder, a Hub repo id, or REPO@REVISION."""
    with hub.without_progress_bars():
        return diffing.diff(_with_tables(old, encoding), _with_tables(new, encoding), progress)


def _with_tables(source: Source, encoding: str | None) -> Dataset:
    dataset = catalog.open_whole(source, encoding)
    dataset.require_configs()
    return dataset


def release(
    source: Source = ".",
    out: Source | None = None,
    repo: str | None = None,
    push: bool = False,
    *,
    version: str | None = None,
    since: Source | None = None,
    create_pr: bool = False,
    private: bool = False,
    public: bool = False,
    allow_new_data: bool = False,
    encoding: str | None = None,
    confirm: Callable[[ReleaseResult], bool] = lambda result: True,
    progress: Progress = silent,
) -> ReleaseResult:
    """Stage a folder or a Hub repo in `out`, check it and read it back. With `push`, publish it to `repo`.

    A repo that the push creates is private, unless `public` is true. With `private`, a public repo is refused.
    The copy gets `version`, and a changelog entry drafted from its diff against `since` or the target of the push.
    `confirm` sees the result with its `plan` before anything is sent, and cancels the push by returning False.
    If a check fails, the error that is raised has the findings in its `report`.
    """
    from behaviorkit.release import plan as planning
    from behaviorkit.release import push as pushing

    if (create_pr or private or public) and not push:
        raise InputError("--create-pr, --private and --public apply to a push. Add --push, or leave them out.")
    if private and public:
        raise InputError("--private and --public contradict each other. Give one of them.")
    if version is not None and not versions.PATTERN.fullmatch(version := version.removeprefix("v")):
        raise InputError(f'--version is "{version}". Write it as MAJOR.MINOR.PATCH, such as 1.0.0.')
    dataset = catalog.open_whole(source, encoding)
    benchmark = dataset.benchmark
    if repo is None and benchmark.is_known:
        repo = benchmark.repo_id
    url, refusal = None, None
    if repo is not None:
        url = planning.repo_url(repo)
        planning.require_own_repo(dataset.name, benchmark, repo, catalog.benchmarks())
        refusal = planning.origin_refusal(dataset, repo, allow_new_data)
    if push and (refusal or not repo):
        raise InputError(
            refusal or f"{source} is no known benchmark, so it has no default repo. Pass --repo OWNER/NAME."
        )
    user = planning.require_access(repo, write=not create_pr) if push and repo else ""

    folder = Path("dist", benchmark.name or dataset.tree.title) if out is None else Path(out)
    with hub.without_progress_bars():
        main = planning.current_main(repo, benchmark) if push and repo else None
        dataset.earlier = main if since is None else _with_tables(since, encoding)
        staged = stage_checked(dataset, folder, catalog.checks(benchmark), url, version, since is not None, progress)
        result = _release_result(dataset, staged, folder, repo, refusal)
        if push and repo:
            began_at = dataset if dataset.commit and dataset.name.lower() == repo.lower() else main
            staged_from = began_at.commit if began_at else None
            options = planning.PushOptions(create_pr, private, public, allow_new_data, staged_from)
            plan = planning.Plan(staged.copy.dataset, repo, result["tag"], options)
            result["plan"] = plan.as_json(user)
            if not confirm(result) and not plan.refusals:
                raise InputError("Nothing was pushed.")
            result["pushed"] = pushing.push(plan, progress)
    return result


def _summary(source: Dataset, copy: Copy, out: Source) -> DatasetSummary:
    warnings = list(copy.description.warnings)
    if glob.has_magic(str(Path(out).resolve())):
        warnings.append(f"load_dataset takes the [, * or ? in {out}'s path for a pattern. To load it, move the folder.")
    return {
        "format_version": 1,
        "source": source.name,
        "out": str(out),
        "benchmark": source.benchmark.name or None,
        "origin": source.origin,
        "version": copy.description.version,
        "configs": {name: config.rows for name, config in copy.dataset.configs.items() if config.rows},
        "left_out": source.left_out,
        "not_tables": source.not_tables,
        "added": copy.added,
        "rewritten": copy.rewritten,
        "assumed_train": source.assumed_train,
        "warnings": warnings,
    }


def _release_result(source: Dataset, staged: Staged, out: Path, repo: str | None, refusal: str | None) -> ReleaseResult:
    dataset, summary = staged.copy.dataset, _summary(source, staged.copy, out)
    summary["warnings"] += staged.warnings
    return {
        **summary,
        "ok": True,
        "repo": repo,
        "tag": versions.tag(summary["version"]),
        "files": len(dataset.files),
        "bytes": sum(file.size for file in dataset.files.values()),
        "check": staged.report,
        "streamed": [name for name, config in dataset.configs.items() if readback.is_large(config)],
        "record_sets": staged.record_sets,
        "refusal": refusal,
        "diff": staged.changes,
        "plan": None,
        "pushed": None,
    }
