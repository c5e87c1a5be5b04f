"""Describe, check, compare and release any dataset. Each function returns what its command prints with `--json`."""

import glob
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from behaviorkit import catalog
from behaviorkit.base import output
from behaviorkit.base.errors import InputError
from behaviorkit.base.results import CheckResult, DatasetSummary, DescribeResult, DiffResult, ReleaseResult
from behaviorkit.base.work import Progress, silent
from behaviorkit.checks import runner
from behaviorkit.dataset import hub, settings, versions
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import CROISSANT, STAGED_RECORD
from behaviorkit.dataset.tree import Source
from behaviorkit.metadata import describe as describing
from behaviorkit.release import changelog, gate, readback
from behaviorkit.release import diff as diffing
from behaviorkit.release import push as pushing
from behaviorkit.release.plan import Plan, PushOptions, Target
from behaviorkit.release.stage import Copy, fill, stage, staging


def describe(
    dir: Source, out: Source | None = None, *, encoding: str | None = None, progress: Progress = silent
) -> DescribeResult:
    """Write a folder's card, croissant.json, metadata/ and generated docs. Its data files are not changed.

    With `out`, a copy of the folder or Hub repo is made and described there, with Parquet for every config.
    """
    folder = Path(dir).expanduser()
    if out is None:
        if not folder.exists():
            raise InputError(f"{dir}: no such folder. To describe a Hub repo, add --out DIR for a copy of it.")
        with output.writing(folder):
            output.settle(folder)
    dataset = catalog.open_whole(dir, encoding)
    copy = stage(dataset, Path(out), progress) if out else Copy(dataset, describing.describe(dataset, progress), [], [])
    summary = _summary(dataset, copy, out or folder)
    warnings = summary["warnings"]
    for message in dataset.settings.unknown_keys():
        warnings.append(f"{settings.PATH}: {message} It was ignored.")
    for path, file in dataset.files_and_parts.items():
        for note in file.notes + (file.changes if out else []):
            warnings.append(f"{path}: {note}")
    warnings += map(str, copy.description.gaps)
    return {**summary, "written": list(copy.description.changed), "removed": copy.description.removed}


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
    options = PushOptions(create_pr, private, public, allow_new_data)
    if (create_pr or private or public) and not push:
        raise InputError("--create-pr, --private and --public apply to a push. Add --push, or leave them out.")
    version = version and versions.given(version)

    with hub.without_progress_bars():
        # Open the source, and the release that it follows.
        dataset = catalog.open_whole(source, encoding)
        target = Target.of(dataset, repo, push, options, catalog.benchmarks())
        dataset.earlier = target.main if since is None else _with_tables(since, encoding)
        checks = catalog.checks(dataset.benchmark)
        folder = Path(out or Path("dist", dataset.benchmark.name or dataset.tree.title))

        with staging(dataset, folder, progress) as draft:
            # Check its data.
            outcomes = gate.check(draft, checks, progress)

            # Stage a copy.
            copy = fill(draft, progress, target.url, version)
            changes = changelog.add_entry(copy, dataset.earlier, since is not None, progress)

            # Verify the copy. Only then does it take the folder's place.
            report = gate.verify(draft, copy.dataset, checks, outcomes, progress)
        copy.dataset.refresh(folder, [STAGED_RECORD])
        result = _release_result(dataset, copy, folder, target, report, changes)

        # Push it.
        if push:
            plan = Plan(copy.dataset, str(target.repo), result["tag"], replace(options, staged_from=target.commit))
            result["plan"] = plan.as_json(target.user)
            if not confirm(result) and not plan.refusals:
                raise InputError("Nothing was pushed.")
            result["pushed"] = pushing.push(plan, progress)
    return result


def _summary(source: Dataset, copy: Copy, out: Source) -> DatasetSummary:
    warnings = copy.description.warnings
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
        "not_tables": source.placer.not_tables,
        "added": copy.added,
        "rewritten": copy.rewritten,
        "assumed_train": source.placer.assumed_train,
        "warnings": warnings,
    }


def _release_result(
    source: Dataset, copy: Copy, out: Path, target: Target, report: CheckResult, changes: DiffResult | None
) -> ReleaseResult:
    dataset = copy.dataset
    return {
        **_summary(source, copy, out),
        "ok": True,
        "repo": target.repo,
        "tag": versions.tag(copy.description.version),
        "files": len(dataset.files),
        "bytes": sum(file.size for file in dataset.files.values()),
        "check": report,
        "streamed": [name for name, config in dataset.configs.items() if readback.is_large(config)],
        "record_sets": len(dataset.json(CROISSANT)["recordSet"]),
        "refusal": target.refusal,
        "diff": changes,
        "plan": None,
        "pushed": None,
    }
