"""What changed between two revisions of a dataset, and whether scores on the old one still hold."""

from collections.abc import Mapping

from behaviorkit.base.differences import Change, ConfigDetails, DiffResult
from behaviorkit.base.progress import Progress, silent
from behaviorkit.base.wording import first_few
from behaviorkit.release.diff.configs import Counts, compare_config
from behaviorkit.release.diff.documents import document_changes
from behaviorkit.release.diff.hashes import is_label_name
from behaviorkit.release.diff.sides import Side
from behaviorkit.repo import names
from behaviorkit.repo.survey import in_threads

__all__ = ["Side", "diff"]


def diff(old: Side, new: Side, progress: Progress = silent) -> DiffResult:
    files = _file_changes(old, new, progress)
    compared = {name: compare_config(name, old, new, progress) for name in {**new.configs, **old.configs}}
    configs = {name: counts for name, (counts, _) in compared.items()}
    details = {name: found for name, (_, found) in compared.items() if found}
    tests = _test_splits(old)
    broken = [f"{name} ({split})" for name, split in tests if _breaks_scores(configs[name], details.get(name), split)]
    splits = [split for config in details.values() for split in config["splits"].values()]
    return DiffResult(
        format_version=1,
        old=old.revision,
        new=new.revision,
        configs=configs,
        details=details,
        files=files,
        documents=list(document_changes(old, new, {path for paths in files.values() for path in paths})),
        comparable=not broken,
        labels_changed=any(is_label_name(column) for split in splits for column in split["columns"]),
        verdict=_verdict(broken, tests, details),
    )


def _file_changes(old: Side, new: Side, progress: Progress) -> dict[Change, list[str]]:
    both = sorted({*old.paths} & {*new.paths})
    same = in_threads(lambda path: old.has_same(path, new, path), both, "Comparing files", progress)
    return {
        "added": sorted({*new.paths} - {*both}),
        "removed": sorted({*old.paths} - {*both}),
        "changed": [path for path, is_same in zip(both, same, strict=True) if not is_same],
    }


def _test_splits(side: Side) -> list[tuple[str, str]]:
    """The configs and splits that scores rest on. Where none is named test, any but train may serve, or else all."""
    splits = [(name, split) for name, found in side.configs.items() for split in found.splits]
    named = [pair for pair in splits if names.SPLIT_WORDS.get(names.split_word(pair[1])[0] or "") == "test"]
    return named or [pair for pair in splits if pair[1] != "train"] or splits


def _breaks_scores(counts: Counts, details: ConfigDetails | None, split: str) -> bool:
    """A column that was added, or that holds the same values in another type, changes no score."""
    return details is not None and (any(counts[split].values()) or bool(details["removed_columns"]))


def _verdict(broken: list[str], tests: list[tuple[str, str]], details: Mapping[str, ConfigDetails]) -> str:
    if broken:
        others = len(tests) - len(broken)
        rest = f" Scores on the other {others:,} still are." if others > 1 else " Scores on the other one still are."
        return f"Scores on the old test splits are not comparable: {first_few(broken, 6)} changed." + rest * bool(
            others
        )
    verdict = "Scores on the old test splits are still comparable: their rows are the same."
    if any(config["splits"] for config in details.values()):
        return f"{verdict} Other splits changed, so a method that learns from those may score differently."
    return verdict
