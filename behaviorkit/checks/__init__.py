"""From a survey to findings. docs/checks.md lists the checks, and findings.py has the decorators that make one."""

from collections.abc import Iterable

from behaviorkit.base import output
from behaviorkit.base.progress import Progress, silent
from behaviorkit.checks import (
    card,
    columns,
    croissant,
    files,
    keys,
    leaks,
    manifest,
    pages,
    repeats,
    runner,
    settings,
    tables,
    viewer,
)
from behaviorkit.checks.context import CheckContext
from behaviorkit.checks.findings import (
    CannotCheck,
    Check,
    Finding,
    Skipped,
    config_check,
    of_metadata,
    row_check,
    tree_check,
)
from behaviorkit.checks.report import Report, make_report
from behaviorkit.checks.rows import Rows
from behaviorkit.repo.spec import Benchmark
from behaviorkit.repo.survey import take_survey
from behaviorkit.repo.tree import Tree

__all__ = [
    "GENERIC",
    "CannotCheck",
    "Check",
    "CheckContext",
    "Finding",
    "Report",
    "Rows",
    "Skipped",
    "check",
    "config_check",
    "of_metadata",
    "row_check",
    "tree_check",
    "with_generic",
]

_MODULES = (files, settings, leaks, tables, manifest, card, viewer, croissant, pages, columns, keys, repeats)
GENERIC = {one.code: one for module in _MODULES for one in module.CHECKS}
"""The checks that every dataset gets, by code."""


def with_generic(own: Iterable[Check]) -> list[Check]:
    """The generic checks and a benchmark's own. One of its own replaces a generic one with the same code."""
    return list((GENERIC | {one.code: one for one in own}).values())


def check(tree: Tree, benchmark: Benchmark, checks: Iterable[Check], progress: Progress = silent) -> Report:
    with output.scratch_folder() as scratch:
        survey = take_survey(tree, benchmark, progress, scratch)
        return make_report(survey, runner.run(survey, list(checks), scratch, progress))
