"""The errors that a user can mend. Each message says where, what, and how."""

import difflib
import importlib
import warnings
from collections.abc import Iterable, Iterator
from types import ModuleType


class BehaviorBenchError(Exception):
    """The base of every error that the command line prints without a traceback."""


class InputError(BehaviorBenchError, ValueError):
    """A file or an argument that cannot be used as it is."""


class UnknownNameError(InputError):
    """A config, split or other name that does not exist."""


class NotShownError(InputError):
    """A method or a control needs something that this config does not show, or that the data cannot give."""


class FileError(InputError):
    """A file that cannot be read. The fields are the parts of the message, for a caller that words its own."""

    def __init__(self, file: object, reason: str, mend: str, place: str = "") -> None:
        super().__init__(str(file), reason, mend, place)
        self.file, self.reason, self.mend, self.place = str(file), reason, mend, place

    def __str__(self) -> str:
        return f"{self.file}{self.place and ', '}{self.place}: {self.reason}. {self.mend}"


class UnreadableError(FileError):
    """The file's bytes cannot be had: it is missing, or may not be read."""


class GzipError(FileError):
    """A file that should be gzip is not, or is cut short."""


class LfsPointerError(FileError):
    """A Git LFS pointer stands where data should be."""


class OutputError(BehaviorBenchError):
    """The output cannot be written, or writing it would destroy something."""


class HubError(BehaviorBenchError):
    """The Hugging Face Hub refused a request, or could not be reached."""


class MissingExtraError(BehaviorBenchError):
    """An optional dependency is not installed."""


class BehaviorBenchWarning(UserWarning):
    """Something that a user should know of an input that could be used."""


def warn(message: str) -> None:
    warnings.warn(message, BehaviorBenchWarning, stacklevel=1)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those behind it: libraries wrap what went wrong in errors of their own."""
    while error is not None:
        yield error
        error = error.__cause__


def first_cause(error: BaseException) -> str:
    """The words of what went wrong first, on one line."""
    *_, error = causes(error)
    return " ".join(str(error).split())[:600] or type(error).__name__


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
