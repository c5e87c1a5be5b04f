"""A report's charts. On a page they are SVG in data URLs: inside an `img`, nothing in them can run."""

import base64
import colorsys
from collections.abc import Sequence
from typing import Any

import numpy as np

from behaviorkit.base.errors import require
from behaviorkit.score.metrics import Terms
from behaviorkit.score.metrics import calibration as calibration_points
from behaviorkit.score.notation import printable
from behaviorkit.score.reports.boards import Board, Entry
from behaviorkit.score.reports.paper import MainTable

_MODEL, _BASELINE = "#1f5fbf", "#7a828e"
_SHAPES = ("circle", "square", "triangle-up", "diamond", "cross")


def main_figure(main: MainTable) -> str:
    return _url(_main_figure(main))


def main_figure_pdf(main: MainTable) -> bytes:
    return require("vl_convert", "report").vegalite_to_pdf(_styled(_main_figure(main)), allowed_base_urls=[])


def _main_figure(main: MainTable) -> Any:
    """The main table as a panel for each column. It has no colour: shapes tell the kinds of row apart."""
    alt = require("altair", "report")
    labels = [printable(row.label) for row in main.rows]
    kinds = ["method", "method under a control", "baseline"]
    legend = alt.Legend(orient="bottom", title=None, labelFontSize=12, symbolOpacity=1)
    y_axis = alt.Axis(labelLimit=260, ticks=False, domain=False, labelPadding=6, grid=True)
    y = alt.Y("label:N", title=None, axis=y_axis, scale=alt.Scale(domain=labels))
    tasks = []
    for board in main.boards:
        metric, rows = board.task.headline[0], []
        for column in main.columns:
            for key, entry in column.cells.items():
                if entry in board.entries:
                    kind = kinds[2] if entry.is_baseline else kinds[1] if entry.control else kinds[0]
                    about = {"label": printable(key.label), "panel": f"{column.task} {column.interface}", "kind": kind}
                    rows.append({**about, "is_reference": entry is column.reference, **entry.estimate(metric)})
        x = {
            "title": metric.replace("_", " "),
            "scale": alt.Scale(zero=False, padding=6),
            "axis": alt.Axis(tickCount=4),
        }
        base = alt.Chart(width=150, height=alt.Step(16))
        reference = base.transform_filter("datum.is_reference").mark_rule(strokeDash=[3, 3], color="#555")
        bars = base.mark_rule(strokeWidth=1.5, color="black").encode(x=alt.X("low:Q", **x), x2="high:Q", y=y)
        points = base.mark_point(size=45, opacity=1, stroke="black", strokeWidth=1).encode(
            x=alt.X("value:Q", **x),
            y=y,
            shape=alt.Shape(
                "kind:N", scale=alt.Scale(domain=kinds, range=["circle", "diamond", "square"]), legend=legend
            ),
            fill=alt.Fill("kind:N", scale=alt.Scale(domain=kinds, range=["black", "#999", "white"]), legend=legend),
        )
        panels = alt.Column(
            "panel:N",
            sort=list(dict.fromkeys(row["panel"] for row in rows)),
            title=None,
            header=alt.Header(labelFontSize=13, labelFontWeight="bold"),
        )
        layers = alt.layer(reference.encode(x=alt.X("value:Q", **x)), bars, points, data=alt.Data(values=rows))
        title = alt.Title(printable(board.description), anchor="start", fontSize=11, fontWeight="normal", offset=2)
        tasks.append(layers.facet(column=panels, spacing=14, title=title))
    return alt.vconcat(*tasks)


def intervals(board: Board) -> str:
    """The leaderboard's intervals, in a panel for each headline metric."""
    alt = require("altair", "report")
    panels = []
    for index, metric in enumerate(board.task.headline):
        rows = [
            {
                "label": printable(entry.label) + (" †" if entry.with_number < board.first.rows else ""),
                "color": _BASELINE if entry.is_baseline else _MODEL,
            }
            | ({**entry.estimate(metric)} if metric in entry.metrics else {})
            for entry in board.ranked
        ]
        labels = alt.Scale(domain=[row["label"] for row in rows])
        axis = alt.Axis(labelLimit=360, labels=not index, ticks=False, domain=False, labelPadding=8, grid=True)
        base = alt.Chart(alt.Data(values=rows), width=330, height=alt.Step(22)).encode(
            y=alt.Y("label:N", scale=labels, title=None, axis=axis), color=alt.Color("color:N", scale=None)
        )
        x = {"title": metric, "scale": alt.Scale(zero=False, padding=10), "axis": alt.Axis(tickCount=5)}
        bars = base.mark_rule(strokeWidth=2).encode(x=alt.X("low:Q", **x), x2="high:Q")
        panels.append(bars + base.mark_point(filled=True, size=60, opacity=1).encode(x=alt.X("value:Q", **x)))
    return _url(alt.hconcat(*panels))


def by_slice(board: Board, name: str) -> str:
    """A panel for each headline metric, with the slice's groups along it."""
    alt = require("altair", "report")
    panels, metrics, groups = [], board.task.headline, list(board.groups(name, board.sliced_entries))
    color, shape = _by_entry(alt, board, board.sliced_entries)
    for metric in metrics:
        rows = [
            {"label": printable(entry.label), "group": f"{printable(group.name)}\nn={group.rows:,}"}
            | {**draws[metric].estimate()}
            for group in groups
            for entry, draws in group.draws.items()
            if metric in draws
        ]
        upright = {"labelAngle": 0, "labelExpr": r"split(datum.label, '\n')"}
        axis = alt.Axis(**upright if len(groups) <= 6 else {"labelAngle": -40})
        base = alt.Chart(alt.Data(values=rows), width=900 // len(metrics), height=170).encode(
            x=alt.X("group:N", sort=None, title=name, axis=axis, scale=alt.Scale(paddingInner=0.3)),
            xOffset=alt.XOffset("label:N", sort=None),
            color=color,
        )
        y = {"title": metric, "scale": alt.Scale(zero=False, padding=8)}
        bars = base.mark_rule(strokeWidth=1.5).encode(y=alt.Y("low:Q", **y), y2="high:Q")
        panels.append(
            bars + base.mark_point(filled=True, size=45, opacity=1).encode(y=alt.Y("value:Q", **y), shape=shape)
        )
    return _url(alt.hconcat(*panels))


def calibration(board: Board) -> str:
    """How often the likeliest label is right, by its probability. A larger point holds more rows."""
    alt = require("altair", "report")
    entries = [entry for entry in board.ranked if any(metric.needs_probabilities for metric in entry.metrics.values())]
    rows = []
    for entry in entries:
        pooled = {
            name: np.concatenate([run.answers[name] for run in entry.runs])
            for name in (*Terms._fields, "probability_count")
        }
        rows += [{"label": printable(entry.label), **point} for point in calibration_points(pooled)]
    color, shape = _by_entry(alt, board, entries, orient="right", columns=1)
    unit = alt.Scale(domain=[0, 1])
    axes = {
        "x": alt.X("probability:Q", title="probability of the likeliest label", scale=unit),
        "y": alt.Y("accuracy:Q", title="share that is right", scale=unit),
    }
    ends = alt.Data(values=[{"probability": end, "accuracy": end} for end in (0, 1)])
    diagonal = alt.Chart(ends).mark_line(color=_BASELINE, strokeDash=[4, 4], strokeWidth=1).encode(**axes)
    base = alt.Chart(alt.Data(values=rows), width=320, height=320).encode(color=color, **axes)
    size = alt.Size("rows:Q", legend=None, scale=alt.Scale(range=[20, 300]))
    return _url(diagonal + base.mark_line(strokeWidth=1) + base.mark_point(filled=True).encode(shape=shape, size=size))


def _by_entry(
    alt: Any, board: Board, shown: Sequence[Entry], orient: str = "bottom", columns: int = 3
) -> tuple[Any, Any]:
    """A colour and a shape for each entry. No two entries share a colour, and each keeps its own in every chart."""
    ordered = sorted(board.entries, key=lambda entry: entry not in board.sliced_entries)
    places = list(map(ordered.index, shown))
    labels = [printable(entry.label) for entry in shown]
    legend = alt.Legend(orient=orient, title=None, labelLimit=360, columns=columns, symbolLimit=0, symbolOpacity=1)
    colors = alt.Scale(domain=labels, range=list(map(_color, places)))
    shapes = alt.Scale(domain=labels, range=[_SHAPES[place % len(_SHAPES)] for place in places])
    return alt.Color("label:N", scale=colors, legend=legend), alt.Shape("label:N", scale=shapes, legend=legend)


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
