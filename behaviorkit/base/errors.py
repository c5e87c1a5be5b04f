"""The errors that a user can mend. Each message says where, what, and how."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class BehaviorBenchError(Exception):
    """The base of every error that the command line prints without a traceback."""


class InputError(BehaviorBenchError, ValueError):
    """A file or an argument that cannot be used as it is."""


class UnknownNameError(InputError):
    """A config, split or other name that does not exist."""


class LfsPointerError(InputError):
    """A Git LFS pointer stands where data should be."""


class OutputError(BehaviorBenchError):
    """The output cannot be written, or writing it would destroy something."""


class HubError(BehaviorBenchError):
    """The Hugging Face Hub refused a request, or could not be reached."""


class MissingExtraError(BehaviorBenchError):
    """An optional dependency is not installed."""


def unknown_name(kind: str, name: str, valid: Iterable[str], where: str = "") -> UnknownNameError:
    """The error for a `kind` of thing called `name`, with the nearest valid name and all the others."""
    names = list(valid)
    nearest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.3)
    hint = f' Did you mean "{nearest[0]}"?' if nearest else ""
    place = f"{where}: " if where else ""
    return UnknownNameError(f'{place}unknown {kind} "{name}".{hint} Choose from: {", ".join(names) or "(none)"}.')


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module}, which is not installed. In a clone of the project, run: pip install ".[{extra}]"'
        ) from error
