"""A user's function as a method: finding it, naming it, and turning what it does into a reply."""

import hashlib
import importlib
import importlib.util
import inspect
import json
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from behaviorkit.base.errors import InputError, unknown_name, warn
from behaviorkit.chat import Prompt, Reply
from behaviorkit.evaluate.examples import Example, Predictor


class Function:
    """A predictor, with the name and the version that a run file records."""

    def __init__(self, predictor: Predictor, name: str | None = None) -> None:
        self._predictor = predictor
        self._has_failed = False
        code: Any = predictor
        while isinstance(code, partial):
            code = code.func
        code = inspect.unwrap(code) if inspect.isroutine(code) else type(code)
        module = inspect.getmodule(code)
        file = getattr(module, "__file__", None)
        self.name = name or f"{Path(file).name if file else code.__module__}:{code.__name__}"
        # A script or a notebook holds much besides the predictor, so there only the predictor's own source counts.
        sources = [_source(part) for part in (code, module) if part is not sys.modules.get("__main__")]
        self.version = hashlib.sha256("\0".join(sources).encode()).hexdigest()[:8]

    @classmethod
    def named(cls, reference: str) -> "Function":
        """The function that `FILE.py:NAME` or `module:NAME` stands for."""
        where, _, name = reference.rpartition(":")
        if not where or not name:
            raise InputError(f'--predictor is "{reference}". Write it as FILE.py:NAME or module:NAME.')
        module = _import(where)
        try:
            predictor: Any = reduce(getattr, name.split("."), module)
        except AttributeError:
            functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            raise unknown_name("function", name, functions, where) from None
        if not callable(predictor):
            raise InputError(f"{reference} is a {type(predictor).__name__}. Name a function that takes an example.")
        return cls(
            predictor,
            f"{Path(getattr(module, '__file__', None) or where).name}:{name}" if where.endswith(".py") else reference,
        )

    def ask(self, example: Example) -> Reply:
        """The reply to one example. An exception fails that row, and the first one's traceback is a warning."""
        digest, served_by = Prompt(example.id, example.messages).digest, f"{self.name} (version {self.version})"
        try:
            text = as_text(self._predictor(example))
        except Exception as error:
            if not self._has_failed:
                warn(f"{self.name} failed on row {example.id}. Later failures are only counted.\n{_traceback(error)}")
            self._has_failed = True
            detail = f"{type(error).__name__}: {error}".replace(str(Path.home()), "~")[:300]
            return Reply(None, "failed", detail, prompt=digest)
        status = "ok" if text and text.strip() else "empty"
        return Reply(text, status, served_by=served_by, prompt=digest, note=example.note)  # type: ignore[arg-type]


def as_text(prediction: Any) -> str | None:
    """A predictor's answer as a run file stores it."""
    if prediction is None or isinstance(prediction, str):
        return prediction
    if not isinstance(prediction, (dict, Mapping)):
        raise TypeError(f"the predictor returned {type(prediction).__name__}, and must return a dict or text")
    return _ENCODER.encode(dict(prediction))


def _plain(value: Any) -> Any:
    """NumPy's, PyTorch's and pandas' values as JSON takes them."""
    if hasattr(value, "items"):
        return dict(value.items())
    return value.tolist() if hasattr(value, "tolist") else float(value)


_ENCODER = json.JSONEncoder(default=_plain)


def _source(code: Any) -> str:
    with suppress(OSError, TypeError):
        return inspect.getsource(code)
    return ""


def _import(where: str) -> ModuleType:
    """Import a file or a module. As for a script, what lies beside it can be imported too."""
    path = Path(where)
    if where.endswith(".py") and not path.is_file():
        raise InputError(f"{where}: no such file. Check the path that --predictor gives.")
    folder = str(path.resolve().parent if where.endswith(".py") else Path.cwd())
    if folder not in sys.path:
        sys.path.insert(0, folder)
    try:
        if not where.endswith(".py"):
            return importlib.import_module(where)
        specification = importlib.util.spec_from_file_location(f"predictor_{path.stem}", path)
        assert specification
        module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
        exec(compile(path.read_bytes(), where, "exec"), vars(module))
        return module
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == where]
        place = f"{where}, line {lines[-1]}" if lines else where
        raise InputError(
            f"{place}: cannot be imported ({type(error).__name__}: {error}). Fix it, and run again."
        ) from None


def _traceback(error: Exception) -> str:
    """The traceback from the predictor down, without this module's own frame."""
    inner = error.__traceback__ and error.__traceback__.tb_next
    return "".join(traceback.format_exception(type(error), error, inner)).rstrip()
