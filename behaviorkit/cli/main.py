"""The `behaviorbench` command."""

import gc
import io
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from behaviorkit import __version__
from behaviorkit.base.errors import BehaviorBenchError, BehaviorBenchWarning
from behaviorkit.cli import audit, build, console, dataset, neurips, respan, run, score

_BY_READER: dict[str, dict[str, Any]] = {
    "To evaluate a method": {
        "show": run.show,
        "evaluate": run.evaluate,
        "run": run.run,
        "score": score.score,
        "compare": score.compare,
        "report": score.report,
        "audit": audit.audit,
    },
    "To run a model with another tool": {"export": run.export, "lm-eval-path": run.lm_eval_path},
    "To release a dataset": {
        "describe": dataset.describe,
        "check": dataset.check,
        "diff": dataset.diff,
        "release": dataset.release,
        "neurips": neurips.group,
    },
    "To build a fresh benchmark": {
        "fetch": build.fetch,
        "simulate": build.simulate,
        "build": build.build,
        "respan": respan.group,
    },
}


class _GroupedByReader(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, commands in _BY_READER.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(12), self.commands[name].get_short_help_str(200)) for name in commands])


app = typer.Typer(
    cls=_GroupedByReader,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _commands in _BY_READER.values():
    for _name, _command in _commands.items():
        if isinstance(_command, typer.Typer):
            app.add_typer(_command, name=_name)
        else:
            app.command(_name)(_command)


def _version(asked: bool) -> None:
    if asked:
        console.say(f"behaviorbench {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Load, release, rebuild and score BehaviorBench and the Respan Behavior Benchmark."""


@contextmanager
def _warnings_as_messages() -> Iterator[None]:
    """Print each of our own warnings once, without the line of code that Python would show."""
    with warnings.catch_warnings():
        show_other = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *details: Any, **more: Any) -> None:
            if category is BehaviorBenchWarning:
                console.warn(str(message))
            else:
                show_other(message, category, *details, **more)

        warnings.simplefilter("default", BehaviorBenchWarning)
        warnings.showwarning = show
        yield


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit with 0 when done, 1 for errors found or input refused, and 2 for wrong usage."""
    console.warned.clear()
    gc.set_threshold(1_000_000)  # the default spends seconds looking for cycles among markets and predictions
    sys.setswitchinterval(0.0002)  # a thread that calls Arrow often would wait out the default after every call
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a redirected stream on Windows cannot hold all text
    try:
        with _warnings_as_messages():
            app(arguments, prog_name="behaviorbench")
    except BehaviorBenchError as error:
        console.fail(str(error))
        sys.exit(1)
    except OSError as error:
        if error.filename is None:
            raise
        console.fail(f"{error.filename}: {error.strerror}. Check the path and its permissions.")
        sys.exit(1)
