"""Filling in a benchmark's templates for the card and the statements."""

import functools
from pathlib import Path
from typing import Any

import jinja2

from behaviorkit.base.wording import markdown_text
from behaviorkit.dataset.dataset import Config, Dataset
from behaviorkit.dataset.declarations import SAMPLE_RECORD
from behaviorkit.metadata.observing import observe


class Templates:
    """Each template sees `origin`, `record` (metadata/build.json), `configs` and `observed`, which `observe` gives.

    All but origin.txt also see `provenance`.
    """

    def __init__(self, dataset: Dataset, configs: list[Config]) -> None:
        self._environment = _environment(dataset.benchmark.templates or Path(__file__).with_name("templates"))
        self._facts: dict[str, Any] = {
            "origin": dataset.origin,
            "record": dataset.record,
            "configs": configs,
            "observed": observe(dataset),
        }
        self.sample_notice = dataset.own_record(SAMPLE_RECORD).get("notice", "")
        self.provenance = self._facts["provenance"] = _one_line(f"{self.render('origin.txt')} {self.sample_notice}")
        """Where the rows came from, and whether they are only a sample."""

    def render(self, name: str, **more: Any) -> str:
        return self._environment.get_template(f"{name}.j2").render(self._facts, **more)


@functools.cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        undefined=jinja2.ChainableUndefined,
        finalize=_one_line,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["cell"] = markdown_text
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    return environment


def _one_line(value: Any) -> str:
    """Put a template's value on one line, so that it stays inside the YAML block or the table row that quotes it."""
    if type(value) is int:
        return f"{value:,}"
    printable = "".join(character if character.isprintable() else " " for character in str(value))
    return " ".join(printable.split())
