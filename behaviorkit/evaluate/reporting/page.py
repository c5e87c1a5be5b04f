"""A report as one HTML file that needs nothing else: no script, no font, no network."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jinja2
import numpy as np

from behaviorkit import __version__
from behaviorkit.base.errors import InputError
from behaviorkit.evaluate import controls, wording
from behaviorkit.evaluate.answers import FAILURES
from behaviorkit.evaluate.controls import Control
from behaviorkit.evaluate.data import sample
from behaviorkit.evaluate.grading import Graded
from behaviorkit.evaluate.questions import SYSTEM_COLUMN, Questions
from behaviorkit.evaluate.reporting import charts
from behaviorkit.evaluate.reporting.boards import Board
from behaviorkit.evaluate.runfile import lacks_system_prompt
from behaviorkit.evaluate.templating import Template

EXAMPLES = 4
_SHOWN_CHARACTERS = 8000


class Mistake(NamedTuple):
    id: str
    label: str
    answer: str
    response: str
    prompt: str


def render(boards: Sequence[Board]) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    return pages.get_template("report.html").render(
        boards=boards, say=wording, charts=charts, mistakes=_mistakes, meanings=controls.MEANINGS, version=__version__
    )


def _mistakes(run: Graded) -> Iterator[Mistake]:
    """A seeded few of the wrong rows, with one of each kind of failure first."""
    truth, answers, label = run.truth, run.answers, run.task.form.label.name
    wrong = np.flatnonzero(truth[label] != answers[label])
    kinds = list({answers["failure"][row]: row for row in wrong}.values())
    drawn = wrong[sample(truth["id"][wrong], EXAMPLES, 0)].tolist()
    rows = {truth["id"][row]: row for row in list(dict.fromkeys(kinds + drawn))[:EXAMPLES]}
    prompts = _prompts(run, set(rows)) if rows and run.is_run else {}
    for id, row in rows.items():
        answer = answers[label][row] or FAILURES[answers["failure"][row]]
        response = run.predictions.rows.get(id, {}).get("response") or ""
        yield Mistake(id, truth[label][row], answer, _clipped(response), _clipped(prompts.get(id, "")))


def _prompts(run: Graded, ids: set[str]) -> dict[str, str]:
    """The prompts as the run sent them, or none if they cannot be made again."""
    header = run.run_info
    try:
        questions = Questions(
            run.task,
            run.data,
            seed=header["seed"],
            control=Control.parse(header["control"]) if header.get("control") else None,
            max_chars=header.get("max_chars"),
            template=Template(header["template"], run.name) if header.get("template") else None,
            system="" if lacks_system_prompt(header) and run.data.has(SYSTEM_COLUMN) else header.get("system"),
        )
        return {one.id: "\n\n".join(message["content"] for message in one.messages) for one in questions.prompts(ids)}
    except InputError:
        return {}


def _clipped(text: str) -> str:
    half = _SHOWN_CHARACTERS // 2
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:half]}\n[…]\n{text[-half:]}"
