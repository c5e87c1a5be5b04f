"""The public names, which `behaviorbench` exports. Each command is one call of one of these functions."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = [
    "BehaviorBenchError",
    "CheckResult",
    "DescribeResult",
    "Endpoint",
    "ReadOptions",
    "ReleaseResult",
    "__version__",
    "audit",
    "build",
    "check",
    "compare",
    "describe",
    "load",
    "release",
    "report",
    "run",
    "score",
    "simulate",
]

from behaviorkit import __version__
from behaviorkit.base.errors import BehaviorBenchError
from behaviorkit.base.results import CheckResult, DescribeResult, ReleaseResult

if TYPE_CHECKING:
    from behaviorkit.api.evaluating import audit, compare, report, run, score
    from behaviorkit.api.loading import load
    from behaviorkit.api.publishing import check, describe, release
    from behaviorkit.chat import Endpoint
    from behaviorkit.polymarket.building import ReadOptions, build
    from behaviorkit.polymarket.simulate import simulate
else:
    _ON_DEMAND = {
        "api.evaluating": ("audit", "compare", "report", "run", "score"),
        "api.loading": ("load",),
        "api.publishing": ("check", "describe", "release"),
        "chat": ("Endpoint",),
        "polymarket.building": ("ReadOptions", "build"),
        "polymarket.simulate": ("simulate",),
    }

    def __getattr__(name: str) -> Any:
        """Each part is imported when it is first used, so that a command pays only for its own."""
        for module, names in _ON_DEMAND.items():
            if name in names:
                return getattr(importlib.import_module(f"behaviorkit.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
