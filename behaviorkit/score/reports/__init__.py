"""Reports on several runs: leaderboards or a paper's main table, as text, as a page or as a figure."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from behaviorkit.base import output
from behaviorkit.base.errors import warn
from behaviorkit.base.work import Progress
from behaviorkit.run.results import Gap, TableRow
from behaviorkit.score.matching import Graded
from behaviorkit.score.reports import latex, markup, records, sections
from behaviorkit.score.reports.boards import arrange
from behaviorkit.score.reports.paper import MainTable

LAYOUTS = ("leaderboard", "paper")
SUFFIXES = (".html", ".htm", ".md", ".csv", ".tex", ".pdf")


class Report:
    """Runs that are scored once, and can then be written in any format."""

    def __init__(
        self,
        runs: Sequence[Graded],
        progress: Progress,
        layout: str,
        against: str | None,
        metrics: Sequence[str],
        gaps: Sequence[Gap] = (),
    ) -> None:
        is_paper = layout == "paper"
        self._boards = list(arrange(runs, progress, baselines_on_each_interface=is_paper))
        self._main = None
        if is_paper:
            self._main = MainTable(self._boards, against, metrics, gaps)
            for warning in self._main.warnings():
                warn(warning)

    def records(self) -> list[TableRow]:
        """Every metric of every cell of the main table."""
        rows: list[TableRow] = []
        if self._main:
            for _, column, entry in self._main.cells():
                rows += records.table_rows(entry, column)
        return rows

    def markdown(self) -> str:
        return markup.markdown(self._tables())

    def _tables(self) -> Iterator[markup.ShownTable]:
        if self._main:
            yield sections.main_table(self._main)
        else:
            for board in self._boards:
                yield from sections.of_board(board)

    def write(self, path: Path) -> None:
        """Write the main table if there is one, or else the leaderboards. A page has both."""
        main = self._main
        match path.suffix.lower():
            case ".pdf" if main:
                from behaviorkit.score.reports import charts

                with output.whole_file(path) as scratch:
                    scratch.write_bytes(charts.main_figure_pdf(main))
                return
            case ".csv":
                text = records.main_csv(main) if main else records.leaderboard_csv(self._boards)
            case ".md":
                text = self.markdown()
            case ".tex":
                text = latex.write(self._tables())
            case _:
                from behaviorkit.score.reports import page

                text = page.render(self._boards, main)
        output.write_text(path, text.encode(errors="backslashreplace").decode())
