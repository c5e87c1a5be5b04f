"""A report's charts, as SVG in data URLs. Inside an `img`, nothing in them can run."""

import base64
import colorsys
from collections.abc import Sequence
from typing import Any

from behaviorkit.base.errors import require
from behaviorkit.evaluate.reporting.boards import Board, Entry
from behaviorkit.evaluate.wording import printable

_MODEL, _BASELINE = "#1f5fbf", "#7a828e"
_SHAPES = ("circle", "square", "triangle-up", "diamond", "cross")


def intervals(board: Board) -> str:
    """The leaderboard's intervals, in a panel for each headline metric."""
    alt = require("altair", "report")
    panels = []
    for index, metric in enumerate(board.task.headline):
        rows = [
            {
                "label": printable(one.label),
                "color": _BASELINE if one.is_baseline else _MODEL,
                **one.result["metrics"][metric],
            }
            for one in board.entries
        ]
        axis = alt.Axis(labelLimit=360, labels=not index, ticks=False, domain=False, labelPadding=8, grid=True)
        base = alt.Chart(alt.Data(values=rows), width=330, height=alt.Step(22)).encode(
            y=alt.Y("label:N", sort=None, title=None, axis=axis), color=alt.Color("color:N", scale=None)
        )
        x = {"title": metric, "scale": alt.Scale(zero=False, padding=10), "axis": alt.Axis(tickCount=5)}
        bars = base.mark_rule(strokeWidth=2).encode(x=alt.X("low:Q", **x), x2="high:Q")
        panels.append(bars + base.mark_point(filled=True, size=60, opacity=1).encode(x=alt.X("value:Q", **x)))
    return _url(alt.hconcat(*panels))


def slices(board: Board) -> dict[str, str]:
    """For each way to slice, a panel for each headline metric with the groups along it."""
    names = dict.fromkeys(name for entry in board.given for name in entry.result["slices"])
    return {name: _slice(board, name) for name in names}


def _slice(board: Board, name: str) -> str:
    alt = require("altair", "report")
    panels, metrics = [], board.task.headline
    color, shape = _by_entry(alt, board, board.given)
    for metric in metrics:
        rows = [
            {
                "label": printable(entry.label),
                "group": f"{printable(group)}\nn={one['rows']:,}",
                **one["metrics"][metric],
            }
            for entry in board.given
            for group, one in entry.result["slices"].get(name, {}).items()
        ]
        upright = {"labelAngle": 0, "labelExpr": r"split(datum.label, '\n')"}
        axis = alt.Axis(**upright if len({row["group"] for row in rows}) <= 6 else {"labelAngle": -40})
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


def calibration(board: Board, entries: Sequence[Entry]) -> str:
    """How often the likeliest label is right, by its probability. A larger point holds more rows."""
    alt = require("altair", "report")
    rows = [{"label": printable(one.label), **point} for one in entries for point in one.result["calibration"]]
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
    ordered = [entry.label for entry in sorted(board.entries, key=lambda entry: not entry.is_given)]
    places = [ordered.index(entry.label) for entry in shown]
    labels = [printable(entry.label) for entry in shown]
    legend = alt.Legend(orient=orient, title=None, labelLimit=360, columns=columns, symbolLimit=0, symbolOpacity=1)
    colors = alt.Scale(domain=labels, range=list(map(_color, places)))
    shapes = alt.Scale(domain=labels, range=[_SHAPES[place % len(_SHAPES)] for place in places])
    return alt.Color("label:N", scale=colors, legend=legend), alt.Shape("label:N", scale=shapes, legend=legend)


def _color(place: int) -> str:
    """Hues a golden angle apart never repeat, and neighbours differ in lightness too."""
    parts = colorsys.hls_to_rgb((0.6 + place * 0.381966) % 1, (0.42, 0.52, 0.3)[place % 3], 0.72)
    return "#" + bytes(round(255 * part) for part in parts).hex()


def _url(chart: Any) -> str:
    styled = (
        chart.configure(font="Liberation Sans, Arial, sans-serif")
        .configure_view(stroke=None)
        .configure_axis(labelFontSize=12, titleFontSize=12, gridColor="#e9ecf0")
    )
    # Text is measured here and drawn by the reader's browser, whose font may be wider.
    styled = styled.configure_legend(columnPadding=45).properties(
        padding={"left": 45, "right": 45, "top": 5, "bottom": 5}
    )
    svg = require("vl_convert", "report").vegalite_to_svg(styled.to_dict(validate=False), allowed_base_urls=[])
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
