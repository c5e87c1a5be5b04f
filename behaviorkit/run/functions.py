"""A user's own functions: finding them, naming them, and reporting what goes wrong inside them."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from behaviorkit.base.errors import BehaviorBenchError, InputError, unknown_name


class Function:
    """A predictor, a `fit` or a `prepare`, with the name and the version that a run file records."""

    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        self._function = function
        code: Any = function
        while isinstance(code, partial):
            code = code.func
        code = inspect.unwrap(code) if inspect.isroutine(code) else type(code)
        module = inspect.getmodule(code)
        file = getattr(module, "__file__", None)
        self.name = name or f"{Path(file).name if file else code.__module__}:{code.__name__}"
        # A script or a notebook holds much besides the function, so there only the function's own source counts.
        sources = [_source(part) for part in (code, module) if part is not sys.modules.get("__main__")]
        self.version = hashlib.sha256("\0".join(sources).encode()).hexdigest()[:8]

    @classmethod
    def of(cls, given: Any, role: str, name: str | None = None) -> "Function":
        if not callable(given):
            raise InputError(f"{role} is a {type(given).__name__}, and must be a function.")
        return given if isinstance(given, cls) else cls(given, name)

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    def or_stop(self, *arguments: Any, where: str = "") -> Any:
        """Call a function that the run cannot do without. Whatever it raises becomes an error that names it."""
        try:
            return self._function(*arguments)
        except BehaviorBenchError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"{self.name} failed{where}. Fix it, and run again.\n{own_traceback(error)}") from error


def own_traceback(error: BaseException) -> str:
    """The traceback from the user's function down, without the kit's frames above it."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def last_line_in(file: str, error: BaseException) -> str:
    """Where an error came from in a file of the user's, as in "line 3". Empty if it did not pass through that file."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename == file:
            return f"line {frame.lineno}"
    return ""


def _source(code: Any) -> str:
    with suppress(OSError, TypeError):
        return inspect.getsource(code)
    return ""


def find(references: Mapping[str, str | None]) -> list[Function | None]:
    """The function that each option names as `FILE.py:NAME` or `module:NAME`. A file that several name runs once."""
    modules: dict[Path, ModuleType] = {}

    def named(option: str, reference: str | None) -> Function | None:
        if reference is None:
            return None
        where, _, name = reference.rpartition(":")
        if not where or not name:
            raise InputError(f'{option} is "{reference}". Write it as FILE.py:NAME or module:NAME.')
        path = Path(where)
        if where.endswith(".py") and not path.is_file():
            raise InputError(f"{where}: no such file. Check the path that {option} gives.")
        module = modules[path.resolve()] = modules.get(path.resolve()) or _import(where)
        try:
            function = attrgetter(name)(module)
        except AttributeError:
            functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            raise unknown_name("function", name, functions, where) from None
        return Function.of(function, f"{option} {reference}", f"{path.name}:{name}")

    return [named(option, reference) for option, reference in references.items()]


def _import(where: str) -> ModuleType:
    """Import a file or a module. As for a script, what lies beside it can be imported too."""
    path = Path(where)
    is_file = where.endswith(".py")
    folder = str(path.resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.insert(0, folder)
    try:
        if not is_file:
            return importlib.import_module(where)
        specification = importlib.util.spec_from_file_location(f"predictor_{path.stem}", path)
        assert specification
        module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
        exec(compile(path.read_bytes(), where, "exec"), vars(module))
        return module
    except (Exception, SystemExit) as error:
        line = last_line_in(where, error)
        place = f"{where}, {line}" if line else where
        raise InputError(
            f"{place}: cannot be imported ({type(error).__name__}: {error}). Fix it, and run again."
        ) from None
