"""Write docs/api.md from the docstrings and types of the public names. Run it after changing one of those."""

import ast
import inspect
import sys
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, is_typeddict

from behaviorkit import api

PAGE = Path(__file__).parent.parent / "docs/api.md"
INTRODUCTION = """\
# The Python API

<!-- Written by scripts/write_api_page.py. Edit the docstrings, and run it again. -->

Import these names from `behaviorbench`, which is typed. A function does what its command does, and an argument means
what its option means in `behaviorbench COMMAND --help`. `run` passes further keywords on to `Method`. `progress` is
called with a stage's name, the steps done and the steps in all.

An input that you can mend raises a `BehaviorBenchError`, and cautions come through Python's `warnings`.\
"""
RESULTS = """\
## Results

A result is a typed dict, which is what its command prints with `--json`. These are the keys. Each class's
source has their types and meanings, and the keys inside them.\
"""
SECTIONS = {
    "Looking at the data": ["load", "show", "examples", "Example", "Record", "audit"],
    "Running methods": ["Method", "Known", "Records", "run", "evaluate", "export"],
    "Scoring": ["score", "compare", "report"],
    "Releasing a dataset": ["describe", "check", "diff", "release"],
    "Building a benchmark": ["build", "ReadOptions", "Endpoint", "simulate"],
}
WHOLE_DOCSTRING = {"examples", "release", "build", "simulate"}
"""These have arguments that no guide or `--help` explains. The other names get only their first paragraph."""
WITH_MEMBERS = {"Example", "Record", "Known", "Records"}
"""These classes are shown by their members, and not as a call."""
INNER_RESULTS = {"Estimate", "Difference", "TableRow", "Finding", "RowCounts"}
"""The typed dicts inside results that are listed too, since most programs read them."""


class Field(NamedTuple):
    name: str
    annotation: ast.expr
    meaning: str


def definition(value: Any) -> Any:
    """The syntax tree of a function or a class, which has its types as they are written."""
    module = ast.parse(inspect.getsource(sys.modules[value.__module__]))
    return next(node for node in reversed(module.body) if getattr(node, "name", None) == value.__name__)


def signature(value: Any) -> str:
    """A function or a class as it is called: the arguments with their defaults, and what it returns."""
    arguments = []
    for argument in inspect.signature(value).parameters.values():
        if argument.kind == argument.KEYWORD_ONLY and "*" not in arguments:
            arguments.append("*")
        if argument.kind == argument.VAR_KEYWORD:
            arguments.append(f"**{argument.name}")
        elif argument.default is argument.empty:
            arguments.append(argument.name)
        elif callable(argument.default):
            arguments.append(f"{argument.name}=...")
        else:
            arguments.append(f"{argument.name}={argument.default!r}".replace("<factory>", "..."))
    call = textwrap.fill(f"{value.__name__}({', '.join(arguments)})", 100, subsequent_indent="    ")
    if inspect.isfunction(value):
        call += f" -> {type_of(definition(value).returns)}"
    return call


def type_of(annotation: ast.expr) -> str:
    return ast.unparse(annotation).replace("'", '"').strip('"')


def fields(value: type) -> Iterator[Field]:
    """The public fields that a class itself declares, each with the docstring below it."""
    for node, following in pairwise([*definition(value).body, None]):
        if not isinstance(node, ast.AnnAssign) or ast.unparse(node.target).startswith("_"):
            continue
        meaning = ast.literal_eval(following.value) if isinstance(following, ast.Expr) else ""
        yield Field(ast.unparse(node.target), node.annotation, " ".join(meaning.split()))


def members(value: type) -> str:
    """A line for each field of a class or, if it has none, for each property and method that is documented."""
    lines = [f"- `{field.name}: {type_of(field.annotation)}` {field.meaning}".rstrip() for field in fields(value)]
    if not lines:
        for node in definition(value).body:
            if isinstance(node, ast.FunctionDef) and node.returns and ast.get_docstring(node):
                is_property = bool(node.decorator_list)
                joint = ":" if is_property else "() ->"
                lines.append(f"- `{node.name}{joint} {type_of(node.returns)}`")
    return "\n".join(lines)


def entry(name: str) -> str:
    value = getattr(api, name)
    text = ast.get_docstring(definition(value)) or ""
    if name not in WHOLE_DOCSTRING:
        text = text.partition("\n\n")[0]
    details = members(value) if name in WITH_MEMBERS else f"```text\n{signature(value)}\n```"
    return f"### {name}\n\n{text}\n\n{details}"


def typed_dicts_in(node: ast.expr, owner: type) -> list[type]:
    """The typed dicts that this part of a class's definition names."""
    in_module = vars(sys.modules[owner.__module__])
    names = [part.id for part in ast.walk(node) if isinstance(part, ast.Name)]
    return [in_module[name] for name in names if is_typeddict(in_module.get(name))]


def keys(result: type) -> Iterator[tuple[str, list[type]]]:
    """Each key of a typed dict, inherited ones first, with the typed dicts that its value holds."""
    for base in definition(result).bases:
        for inherited in typed_dicts_in(base, result):
            yield from keys(inherited)
    for field in fields(result):
        yield field.name, typed_dicts_in(field.annotation, result)


def results() -> str:
    """A line for each public result, and then for each of `INNER_RESULTS`."""
    public = [getattr(api, name) for name in api.__all__]
    to_list = [value for value in public if is_typeddict(value)]
    lines = []
    for result in to_list:  # the list grows as inner typed dicts are met
        listed = []
        for key, inner in keys(result):
            shown = [part for part in inner if part.__name__ in INNER_RESULTS]
            listed.append(f"`{key}`" + "".join(f" ({part.__name__})" for part in shown))
            to_list += [part for part in shown if part not in to_list]
        lines.append(f"- **{result.__name__}**: {', '.join(listed)}")
    return "\n".join(lines)


def page() -> str:
    parts = [INTRODUCTION]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}")
        parts += map(entry, names)
    return "\n\n".join([*parts, RESULTS, results()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
