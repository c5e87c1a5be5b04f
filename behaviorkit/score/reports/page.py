"""A report as one HTML file that needs nothing else: no script, no font, no network."""

from collections.abc import Iterator, Sequence

import jinja2

from behaviorkit import __version__
from behaviorkit.base.errors import InputError
from behaviorkit.run.controls import Control
from behaviorkit.run.questions import Questions
from behaviorkit.run.templating import Template
from behaviorkit.score import notation, summary
from behaviorkit.score.matching import Graded
from behaviorkit.score.reports import charts, sections
from behaviorkit.score.reports.boards import Board
from behaviorkit.score.reports.paper import MainTable
from behaviorkit.score.slices import Group, measure_groups

_SHOWN_AT_EACH_END = 4000
"""Characters of a long prompt or reply."""


def render(boards: Sequence[Board], main: MainTable | None) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    return pages.get_template("report.html").render(
        boards=boards,
        main=main,
        version=__version__,
        say=notation,
        charts=charts,
        tables=sections,
        confusion_of=summary.confusion,
        slices=_slices,
        prompts=_prompts,
        clipped=_clipped,
    )


def _slices(board: Board) -> Iterator[tuple[str, list[Group]]]:
    slices, _ = board.slicing
    for name, values in slices.items():
        if groups := measure_groups(values, [entry.runs for entry in board.sliced_entries]):
            yield name, groups


def _prompts(run: Graded) -> dict[str, str]:
    """The prompts of a run's sample mistakes. One is shown only if it has the hash of the one that was sent."""
    header = run.run_info
    sent = {mistake.id: mistake.reply["prompt"] for mistake in run.mistakes if mistake.reply.get("prompt")}
    if not sent or header.get("prepare"):
        return {}
    try:
        questions = Questions(
            run.task,
            run.data,
            seed=header.get("seed", 0),
            control=Control.parse(run.control) if run.control else None,
            max_chars=header.get("max_chars"),
            template=Template(header["template"], run.name) if header.get("template") else None,
            system=header.get("system"),
            repeat=header.get("repeat"),
        )
        texts = {}
        for prompt in questions.prompts(sent):
            if prompt.digest == sent[prompt.id]:
                texts[prompt.id] = "\n\n".join(message["content"] for message in prompt.messages)
        return texts
    except InputError:
        return {}


def _clipped(text: str) -> str:
    if len(text) <= 2 * _SHOWN_AT_EACH_END:
        return text
    return f"{text[:_SHOWN_AT_EACH_END]}\n[…]\n{text[-_SHOWN_AT_EACH_END:]}"
