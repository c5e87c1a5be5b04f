"""The public names, which `behaviorbench` exports. Each command is one call of one of these functions."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = [
    "AuditResult",
    "BehaviorBenchError",
    "BuildRecord",
    "CheckResult",
    "CompareResult",
    "DescribeResult",
    "DiffResult",
    "Endpoint",
    "EvaluateResult",
    "Example",
    "ExportResult",
    "Known",
    "Method",
    "ReadOptions",
    "Record",
    "Records",
    "ReleaseResult",
    "RunResult",
    "ScoreResult",
    "ShowResult",
    "SimulationRecord",
    "__version__",
    "audit",
    "build",
    "check",
    "compare",
    "describe",
    "diff",
    "evaluate",
    "examples",
    "export",
    "load",
    "release",
    "report",
    "run",
    "score",
    "show",
    "simulate",
]

from behaviorkit import __version__
from behaviorkit.base.errors import BehaviorBenchError
from behaviorkit.base.results import CheckResult, DescribeResult, DiffResult, ReleaseResult
from behaviorkit.polymarket.build_record import BuildRecord, SimulationRecord
from behaviorkit.run.examples import Example, Known, Record, Records
from behaviorkit.run.results import CompareResult, EvaluateResult, ExportResult, RunResult, ScoreResult, ShowResult

if TYPE_CHECKING:
    from behaviorkit.api.experiments import evaluate
    from behaviorkit.api.loading import load
    from behaviorkit.api.predicting import examples, export, run, show
    from behaviorkit.api.publishing import check, describe, diff, release
    from behaviorkit.api.scoring import audit, compare, report, score
    from behaviorkit.chat import Endpoint
    from behaviorkit.polymarket.audit import AuditResult
    from behaviorkit.polymarket.building import ReadOptions, build
    from behaviorkit.polymarket.simulate import simulate
    from behaviorkit.run.method import Method
else:
    _ON_DEMAND = {
        "api.experiments": ("evaluate",),
        "api.predicting": ("examples", "export", "run", "show"),
        "run.method": ("Method",),
        "api.scoring": ("audit", "compare", "report", "score"),
        "polymarket.audit": ("AuditResult",),
        "api.loading": ("load",),
        "api.publishing": ("check", "describe", "diff", "release"),
        "chat": ("Endpoint",),
        "polymarket.building": ("ReadOptions", "build"),
        "polymarket.simulate": ("simulate",),
    }

    def __getattr__(name: str) -> Any:
        """Import a public name.

        Each part is imported when it is first used, so that a command pays only for its own.
        """
        for module, names in _ON_DEMAND.items():
            if name in names:
                return getattr(importlib.import_module(f"behaviorkit.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
