"""From a dataset to findings. docs/checks.md lists the checks, and findings.py has the decorators that make one."""

from types import ModuleType

from behaviorkit.checks import columns, files, metadata, pages, repeats
from behaviorkit.checks.findings import Check


def checks_in(*modules: ModuleType) -> dict[str, Check]:
    """The checks that these modules define, by code. A later module's replaces an earlier one's with the same code."""
    return {one.code: one for module in modules for one in vars(module).values() if isinstance(one, Check)}


GENERIC = checks_in(files, metadata, pages, columns, repeats)
"""The checks that every dataset gets."""
