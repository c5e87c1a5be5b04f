"""A user's own prompt: a Jinja template over an example, rendered in a sandbox."""

from dataclasses import fields
from pathlib import Path

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from behaviorkit.base.errors import FileError, NotShownError
from behaviorkit.files import InputFile, read_text
from behaviorkit.run.examples import Example
from behaviorkit.run.functions import last_line_in

MAX_TEMPLATE = 100_000
"""Characters. A run file's first line holds the whole template."""
_NAMES = [field.name for field in fields(Example) if field.name not in ("answer", "note")]
_MEND = f"A template can use: {', '.join(_NAMES)}. A part that the interface does not show is none."


class Template:
    def __init__(self, text: str, path: Path | str) -> None:
        self.text = text
        self.path = Path(path)
        sandbox = ImmutableSandboxedEnvironment(undefined=jinja2.StrictUndefined)
        try:
            self._template = sandbox.from_string(text)
        except jinja2.TemplateSyntaxError as error:
            raise FileError(path, str(error.message).rstrip("."), "Fix the template.", f"line {error.lineno}") from None

    @classmethod
    def read(cls, path: Path, encoding: str | None = None) -> "Template":
        return cls(read_text(InputFile(path, encoding), MAX_TEMPLATE), path)

    def render(self, example: Example) -> str:
        try:
            text = self._template.render({name: getattr(example, name) for name in _NAMES}, example=example)
        except NotShownError:
            raise
        except Exception as error:
            line = last_line_in("<template>", error)
            reason = f"{str(error).rstrip('.')}, for row {example.id}"
            raise FileError(self.path, reason, _MEND, line) from None
        if not text.strip():
            raise FileError(self.path, f"gives an empty prompt for row {example.id}", _MEND)
        return text
