"""A report's charts. On a page they are SVG in data URLs: inside an `img`, nothing in them can run."""

import base64
import colorsys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from behaviorkit.base.errors import require
from behaviorkit.score.metrics import Terms
from behaviorkit.score.metrics import calibration as calibration_points
from behaviorkit.score.notation import printable
from behaviorkit.score.reports.boards import Board, Entry
from behaviorkit.score.reports.paper import MainTable
from behaviorkit.score.sides import Group

alt = require("altair", "report")

_MODEL = "#1f5fbf"
_BASELINE = "#7a828e"
_SHAPES = ("circle", "square", "triangle-up", "diamond", "cross")


def main_figure(main: MainTable) -> str:
    return _url(_main_figure(main))


def main_figure_pdf(main: MainTable) -> bytes:
    return require("vl_convert", "report").vegalite_to_pdf(_styled(_main_figure(main)), allowed_base_urls=[])


def _main_figure(main: MainTable) -> Any:
    """The main table as a panel for each column. It has no colour: shapes tell the kinds of row apart."""
    kinds = method, controlled, baseline = "method", "method under a control", "baseline"
    legend = alt.Legend(orient="bottom", title=None, labelFontSize=12, symbolOpacity=1)
    shape = alt.Shape("kind:N", legend=legend).scale(domain=kinds, range=["circle", "diamond", "square"])
    fill = alt.Fill("kind:N", legend=legend).scale(domain=kinds, range=["black", "#999", "white"])
    y = _lines([printable(row.label) for row in main.rows], labelLimit=260, labelPadding=6)
    base = alt.Chart(width=150, height=alt.Step(16))
    reference = base.transform_filter("datum.is_reference").mark_rule(strokeDash=[3, 3], color="#555")
    bars = base.mark_rule(strokeWidth=1.5, color="black").encode(x="low:Q", x2="high:Q", y=y)
    points = base.mark_point(size=45, opacity=1, stroke="black", strokeWidth=1).encode(y, shape, fill)
    panels = alt.Column("panel:N", sort=None, title=None).header(labelFontSize=13, labelFontWeight="bold")
    tasks = []
    for board in main.boards:
        metric = board.task.headline[0]
        rows = []
        for column in main.columns:
            for key, entry in column.cells.items():
                if entry not in board.entries:
                    continue
                kind = controlled if entry.control else method
                rows.append(
                    {
                        "label": printable(key.label),
                        "panel": f"{column.task} {column.interface}",
                        "kind": baseline if entry.is_baseline else kind,
                        "is_reference": entry is column.reference,
                        **entry.draws[metric].estimate(),
                    }
                )
        x = alt.X("value:Q", title=metric.replace("_", " ")).scale(zero=False, padding=6).axis(tickCount=4)
        layers = alt.layer(reference.encode(x), bars, points.encode(x), data={"values": rows})
        title = alt.Title(printable(board.description), anchor="start", fontSize=11, fontWeight="normal", offset=2)
        tasks.append(layers.facet(column=panels, spacing=14, title=title))
    return alt.vconcat(*tasks)


def intervals(board: Board) -> str:
    """The leaderboard's intervals, in a panel for each headline metric."""
    panels: list[Any] = []
    for metric in board.task.headline:
        rows = []
        for entry in board.ranked:
            label = printable(entry.label) + (" †" if entry.lacks_numbers else "")
            figures: Mapping[str, object] = entry.draws[metric].estimate() if metric in entry.draws else {}
            rows.append({"label": label, "color": _BASELINE if entry.is_baseline else _MODEL, **figures})
        y = _lines([row["label"] for row in rows], labelLimit=360, labelPadding=8, labels=not panels)
        base = alt.Chart({"values": rows}, width=330, height=alt.Step(22)).encode(y, alt.Color("color:N", scale=None))
        x = alt.X("value:Q", title=metric).scale(zero=False, padding=10).axis(tickCount=5)
        bars = base.mark_rule(strokeWidth=2).encode(x="low:Q", x2="high:Q")
        panels.append(bars + base.mark_point(filled=True, size=60, opacity=1).encode(x))
    return _url(alt.hconcat(*panels))


def _lines(names: Sequence[object], **axis: Any) -> Any:
    """The vertical axis of a chart that has a line for each of these labels."""
    return alt.Y("label:N", title=None).scale(domain=names).axis(ticks=False, domain=False, grid=True, **axis)


def by_slice(board: Board, name: str, groups: Sequence[Group]) -> str:
    """A panel for each headline metric, with the slice's groups along it."""
    entries, metrics = board.sliced_entries, board.task.headline
    color, shape = _by_entry(board, entries, orient="bottom", columns=3)
    x = alt.X("group:N", sort=None, title=name).scale(paddingInner=0.3)
    x = x.axis(labelAngle=0, labelExpr=r"split(datum.label, '\n')") if len(groups) <= 6 else x.axis(labelAngle=-40)
    panels = []
    for metric in metrics:
        rows = []
        for group, size, sides in groups:
            tick = f"{printable(group)}\nn={size:,}"
            for entry, draws in zip(entries, sides, strict=True):
                if metric in entry.draws:
                    rows.append({"label": printable(entry.label), "group": tick, **draws[metric].estimate()})
        base = alt.Chart({"values": rows}, width=900 // len(metrics), height=170)
        base = base.encode(x, color, alt.XOffset("label:N", sort=None))
        y = alt.Y("value:Q", title=metric).scale(zero=False, padding=8)
        bars = base.mark_rule(strokeWidth=1.5).encode(y="low:Q", y2="high:Q")
        panels.append(bars + base.mark_point(filled=True, size=45, opacity=1).encode(y, shape))
    return _url(alt.hconcat(*panels))


def calibration(board: Board) -> str:
    """How often the likeliest label is right, by its probability. A larger point holds more rows."""
    entries = [entry for entry in board.ranked if entry.has_probabilities]
    rows = []
    for entry in entries:
        pooled = {}
        for name in (*Terms._fields, "probability_count"):
            pooled[name] = np.concatenate([run.answers[name] for run in entry.runs])
        rows += [{"label": printable(entry.label), **point} for point in calibration_points(pooled)]
    color, shape = _by_entry(board, entries, orient="right", columns=1)
    x = alt.X("probability:Q", title="probability of the likeliest label").scale(domain=[0, 1])
    y = alt.Y("accuracy:Q", title="share that is right").scale(domain=[0, 1])
    ends = [{"probability": end, "accuracy": end} for end in (0, 1)]
    diagonal = alt.Chart({"values": ends}).mark_line(color=_BASELINE, strokeDash=[4, 4], strokeWidth=1).encode(x, y)
    base = alt.Chart({"values": rows}, width=320, height=320).encode(x, y, color)
    size = alt.Size("rows:Q", legend=None).scale(range=[20, 300])
    return _url(diagonal + base.mark_line(strokeWidth=1) + base.mark_point(filled=True).encode(shape, size))


def _by_entry(board: Board, shown: Sequence[Entry], orient: str, columns: int) -> tuple[Any, Any]:
    """A colour and a shape for each entry. No two entries share a colour, and each keeps its own in every chart."""
    labels = [printable(entry.label) for entry in dict.fromkeys([*board.sliced_entries, *board.entries])]
    listed = [printable(entry.label) for entry in shown]
    legend = alt.Legend(
        values=listed, orient=orient, title=None, labelLimit=360, columns=columns, symbolLimit=0, symbolOpacity=1
    )
    return (
        alt.Color("label:N", legend=legend).scale(domain=labels, range=[_color(place) for place in range(len(labels))]),
        alt.Shape("label:N", legend=legend).scale(domain=labels, range=_SHAPES),
    )


def _color(place: int) -> str:
    """Hues a golden angle apart never repeat, and neighbours differ in lightness too."""
    parts = colorsys.hls_to_rgb((0.6 + place * 0.381966) % 1, (0.42, 0.52, 0.3)[place % 3], 0.72)
    return "#" + bytes(round(255 * part) for part in parts).hex()


def _styled(chart: Any) -> dict[str, Any]:
    styled = chart.configure(  # in one call, since each call copies the chart with its rows
        font="Liberation Sans, Arial, sans-serif",
        view={"stroke": None},
        axis={"labelFontSize": 12, "titleFontSize": 12, "gridColor": "#ebebeb"},
        legend={"columnPadding": 45},
    )
    return styled.to_dict(validate=False)


def _url(chart: Any) -> str:
    # Text is measured here and drawn by the reader's browser, whose font may be wider.
    padded = _styled(chart) | {"padding": {"left": 45, "right": 45, "top": 5, "bottom": 5}}
    svg = require("vl_convert", "report").vegalite_to_svg(padded, allowed_base_urls=[])
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
