"""The release gate: every fault of a tree, in one pass. docs/checks.md lists the checks, and says how to add one."""

from collections.abc import Iterable

from behaviorkit.base.progress import Progress, silent
from behaviorkit.checks import card, columns, croissant, files, keys, leaks, manifest, pages, runner, tables
from behaviorkit.checks.findings import (
    CannotCheck,
    Check,
    Finding,
    Report,
    Skipped,
    config_check,
    row_check,
    tree_check,
)
from behaviorkit.checks.rows import Rows
from behaviorkit.checks.subject import Subject
from behaviorkit.repo.shipping import shipped
from behaviorkit.repo.spec import Benchmark
from behaviorkit.repo.tree import Tree

__all__ = [
    "GENERIC",
    "CannotCheck",
    "Check",
    "Finding",
    "Report",
    "Rows",
    "Skipped",
    "Subject",
    "check",
    "config_check",
    "row_check",
    "tree_check",
]

_MODULES = (files, leaks, tables, manifest, card, croissant, pages, columns, keys)
GENERIC = {one.code: one for module in _MODULES for one in module.CHECKS}
"""The checks that every benchmark gets, by code."""


def check(tree: Tree, benchmark: Benchmark, checks: Iterable[Check] = (), progress: Progress = silent) -> Report:
    """Run the generic checks and the benchmark's own. One of its own replaces a generic one with the same code."""
    chosen = GENERIC | {one.code: one for one in checks}
    return runner.run(tree, benchmark, shipped(tree, benchmark), list(chosen.values()), progress)
