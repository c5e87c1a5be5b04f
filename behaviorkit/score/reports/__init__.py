"""Reports on several runs: leaderboards or a paper's main table, as text, as a page or as a figure."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from behaviorkit import __version__
from behaviorkit.base import output
from behaviorkit.base.errors import InputError
from behaviorkit.base.work import Progress
from behaviorkit.run.controls import Control
from behaviorkit.run.questions import Questions
from behaviorkit.run.results import Gap, TableRow
from behaviorkit.run.templating import Template
from behaviorkit.score import notation, summary
from behaviorkit.score.matching import Graded
from behaviorkit.score.reports import charts, sections
from behaviorkit.score.reports.boards import Board, arrange
from behaviorkit.score.reports.paper import MainTable

LAYOUTS = ("leaderboard", "paper")
SUFFIXES = (".html", ".htm", ".md", ".csv", ".tex", ".pdf")
_SHOWN_CHARACTERS = 8000


class Report:
    """Runs that are scored once, and can then be written in any format."""

    def __init__(
        self, runs: Sequence[Graded], progress: Progress, layout: str, against: str | None, gaps: Sequence[Gap] = ()
    ) -> None:
        self._boards = arrange(runs, progress, baselines_on_each_interface=layout == "paper")
        self._main = MainTable(self._boards, against, gaps) if layout == "paper" else None

    def records(self) -> list[TableRow]:
        """Every metric of every cell of the main table."""
        return [record for cell in self._main.cells() for record in self._main.records(*cell)] if self._main else []

    def markdown(self) -> str:
        return sections.markdown(self._tables())

    def _tables(self) -> list[sections.ShownTable]:
        if self._main:
            return [sections.main_table(self._main)]
        return [table for board in self._boards for table in sections.of_board(board)]

    def write(self, path: Path) -> None:
        """Write the main table if there is one, or else the leaderboards. A page has both."""
        boards, main, suffix = self._boards, self._main, path.suffix.lower()
        if suffix == ".pdf" and main:
            with output.whole_file(path) as scratch:
                scratch.write_bytes(charts.main_figure_pdf(main))
            return
        if suffix == ".csv":
            text = sections.main_csv(main) if main else sections.leaderboard_csv(boards)
        elif suffix in (".md", ".tex"):
            text = self.markdown() if suffix == ".md" else sections.latex(self._tables())
        else:
            text = _page(boards, main)
        output.write_text(path, text.encode(errors="backslashreplace").decode())


def _page(boards: Sequence[Board], main: MainTable | None) -> str:
    """One HTML file that needs nothing else: no script, no font, no network."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    pages.filters["clipped"] = _clipped
    modules = {"say": notation, "charts": charts, "tables": sections, "scoring": summary}
    return pages.get_template("report.html").render(
        boards=boards, main=main, prompts=_prompts, version=__version__, **modules
    )


def _prompts(run: Graded) -> dict[str, str]:
    """The prompts of a run's sample mistakes. One is shown only if it has the hash of the one that was sent."""
    header = run.run_info
    sent = {mistake.id: mistake.reply["prompt"] for mistake in run.replies.mistakes if mistake.reply.get("prompt")}
    if not sent or header.get("prepare"):
        return {}
    try:
        questions = Questions(
            run.task,
            run.data,
            seed=header.get("seed", 0),
            control=Control.parse(header["control"]) if header.get("control") else None,
            max_chars=header.get("max_chars"),
            template=Template(header["template"], run.name) if header.get("template") else None,
            system=header.get("system"),
            repeat=header.get("repeat"),
        )
        prompts = [prompt for prompt in questions.prompts(set(sent)) if prompt.digest == sent[prompt.id]]
    except InputError:
        return {}
    return {prompt.id: "\n\n".join(message["content"] for message in prompt.messages) for prompt in prompts}


def _clipped(text: str) -> str:
    half = _SHOWN_CHARACTERS // 2
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:half]}\n[…]\n{text[-half:]}"
