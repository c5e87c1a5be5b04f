"""From a dataset to findings. docs/checks.md lists the checks, and findings.py has the decorators that make one."""

from types import ModuleType

from behaviorkit.checks import card, columns, croissant, manifest, pages, reading, repeats, settings, shipping, tables
from behaviorkit.checks.findings import Check


def checks_in(*modules: ModuleType) -> dict[str, Check]:
    """The checks that these modules define, by code. A later module's replaces an earlier one's with the same code."""
    checks = {}
    for module in modules:
        for value in vars(module).values():
            if isinstance(value, Check):
                checks[value.code] = value
    return checks


GENERIC = checks_in(shipping, reading, tables, settings, manifest, croissant, card, pages, columns, repeats)
"""The checks that every dataset gets."""
