"""A method: anything that answers examples, with all the choices of how it does so."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from os import PathLike
from typing import Any

from behaviorkit.base.errors import InputError, warn
from behaviorkit.chat import Endpoint
from behaviorkit.chat.messages import without_none
from behaviorkit.run.examples import BatchPredictor, Fit, Predictor, Prepare
from behaviorkit.run.functions import Function

BASELINE = "baseline:"
_OF_ENDPOINT = [setting.name for setting in fields(Endpoint) if setting.name not in ("model", "seed")]
_FOR_CHAT = ["structured", "probabilities", *(name for name in _OF_ENDPOINT if name != "concurrency")]
_NOT_FOR = {
    "chat model": ["batch_size"],
    "function": _FOR_CHAT,
    "baseline": [*_FOR_CHAT, "template", "system", "concurrency", "batch_size"],
}
"""The settings that would change nothing for each kind of method."""


@dataclass(frozen=True)
class Method:
    """A way to answer examples: a function, a chat model or a baseline. A setting that is None keeps its default."""

    model: str | Predictor | BatchPredictor | None = None
    """A function from an `Example` to an answer, a chat model's name, or "baseline:NAME". Leave it out with `fit`."""
    _: KW_ONLY
    name: str | None = None
    """What tables call the method. By default it is the model's or the function's name."""
    prepare: Prepare | None = None
    """`prepare(example, known)` returns the example that the method gets: your own retriever, profile or history."""
    fit: Fit | None = None
    """`fit(train, validation, seed)` learns from examples that have their answers, and returns the function."""
    batch_size: int | None = None
    """The function takes a list of up to this many examples, and returns a list of as many answers."""
    concurrency: int | None = None
    """Requests or calls under way at once. By default 8 for a chat model, and 1 for a function."""

    template: str | PathLike[str] | None = None
    """A file with a Jinja template over an example, which replaces the prompt."""
    encoding: str | None = None
    """The template's encoding, if it is not UTF-8 or UTF-16."""
    system: str | None = None
    """A system message in place of the row's own. Empty text leaves it out."""
    max_chars: int | None = None
    """For Respan, shorten a trace to about this size."""

    structured: bool = False
    """Send a chat model a JSON schema with the row's outcomes."""
    probabilities: bool = False
    """Ask a chat model for log-probabilities, and read each label's probability from them."""
    base_url: str | None = field(default=None, repr=False)
    """An OpenAI-compatible server. This and the settings below are as in `Endpoint`."""
    max_tokens: int | None = None
    temperature: float | None = None
    timeout: float | None = None
    retries: int | None = None
    api_key_env: str | None = field(default=None, repr=False)
    extra_body: Mapping[str, Any] | None = field(default=None, repr=False, hash=False)
    headers: Mapping[str, str] | None = field(default=None, repr=False, hash=False)

    def __post_init__(self) -> None:
        model = self.model
        if (model is None) == (self.fit is None):
            raise InputError("Give a method either a model (a function, or a model's name) or fit, and not both.")
        if not (isinstance(model, str | None) or callable(model)):
            raise InputError(
                f"The model is a {type(model).__name__}. Give a model's name, or a function of an example."
            )
        if not isinstance(self.name, str | None):
            raise InputError(f"The name is {self.name!r}. Give it as text.")
        if isinstance(model, str) and ".py:" in model:
            raise InputError(f"{model} looks like a function, and not a model's name. Give it with --predictor.")
        for setting in ("batch_size", "concurrency"):
            value = getattr(self, setting)
            if value is not None and value < 1:
                raise InputError(f"{setting} is {value}. Give 1 or more, or leave it out.")

    @property
    def kind(self) -> str:
        """One of "function", "chat model" and "baseline"."""
        if not isinstance(self.model, str):
            return "function"
        return "baseline" if self.model.startswith(BASELINE) else "chat model"


def function_of(method: Method) -> Function:
    """The user's predictor, or the `fit` that makes it."""
    return Function.of(method.model if method.fit is None else method.fit, "fit")


def model_name(method: Method) -> str:
    return method.model if isinstance(method.model, str) else function_of(method).name


def endpoint_of(method: Method, seed: int | None) -> Endpoint:
    given = without_none({name: getattr(method, name) for name in _OF_ENDPOINT})
    return Endpoint(model_name(method), seed=seed, **given)


def without_unused(method: Method, quietly: bool = False) -> Method:
    """The method without the settings that cannot apply to it. A warning names them."""
    defaults = {name: getattr(Method, name) for name in _NOT_FOR[method.kind]}
    unused = [name for name, default in defaults.items() if getattr(method, name) is not default]
    if unused and not quietly:
        options = ", ".join("--header" if name == "headers" else f"--{name.replace('_', '-')}" for name in unused)
        warn(f"{model_name(method)} is a {method.kind}, so it does not use {options}.")
    return replace(method, **defaults)
