"""A report's charts. On a page they are SVG in data URLs: inside an `img`, nothing in them can run."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from behaviorkit.base.errors import require, warn
from behaviorkit.score.metrics import TOKENS, Terms
from behaviorkit.score.metrics import calibration as calibration_points
from behaviorkit.score.notation import interface_name, metric_name, printable
from behaviorkit.score.reports.boards import Board, Entry
from behaviorkit.score.reports.paper import MainTable, Panel
from behaviorkit.score.slices import Group

alt = require("altair", "report")

_MODEL = "#1f5fbf"
_BASELINE = "#7a828e"
_SHAPES = ("circle", "square", "triangle-up", "diamond", "cross")
_LEAD_SHAPES = {1: "triangle-up", -1: "triangle-down", 0: "circle"}
_BEYOND_THE_FONT = re.compile("[^\0-\u052f\u1e00-\u1eff\u2010-\u2026←↑→↓−≤≥≈€™]")
"""Liberation Sans, which comes with vl-convert, has the Latin, Greek and Cyrillic letters."""


def main_figure(main: MainTable) -> str:
    return _url(_main_figure(main))


def main_figure_pdf(main: MainTable) -> bytes:
    chart = _styled(_main_figure(main))
    names = "".join(entry.name for entry in main.entries)
    if others := "".join(dict.fromkeys(_BEYOND_THE_FONT.findall(printable(names)))):
        warn(
            f"The figure's font lacks {others}. They are drawn only if an installed font has them, so look at the "
            "figure. If they are missing, install one such as Noto Sans, or give the method another --name."
        )
    return require("vl_convert", "report").vegalite_to_pdf(chart, allowed_base_urls=[])


def _main_figure(main: MainTable) -> Any:
    """Each task's first metric, in a panel for each interface. It needs no colour."""
    kinds = {
        1: f"higher than {main.reference_name}",
        -1: f"lower than {main.reference_name}",
        0: "no clear difference",
    }
    points = {panel.board.task.name: list(_points(panel, kinds)) for panel in main.panels}
    shown = {point["kind"] for point in chain(*points.values())}
    used = [lead for lead in kinds if kinds[lead] in shown]
    legend = alt.Legend(orient="bottom", title=None, labelFontSize=12, labelLimit=0, symbolOpacity=1)
    domain = [kinds[lead] for lead in used]
    shape = alt.Shape("kind:N", legend=legend).scale(domain=domain, range=[_LEAD_SHAPES[lead] for lead in used])
    fill = alt.Fill("kind:N", legend=legend).scale(domain=domain, range=["black" if lead else "white" for lead in used])
    dash = alt.StrokeDash(datum=main.reference_name, legend=legend, scale={"range": [[3, 3]]})
    base = alt.Chart(width=150, height=alt.Step(16))
    reference = base.transform_filter("datum.is_reference").mark_rule(color="#555").encode(strokeDash=dash)
    charts = []
    for panel in main.panels:
        task = panel.board.task.name
        y = _lines([printable(row.label) for row in panel.rows], labelLimit=0, labelPadding=6)
        x = alt.X("value:Q", title=metric_name(panel.metrics[0].name)).scale(zero=False, padding=8)
        x = x.axis(tickCount=3, labelOverlap=True, labelSeparation=6, labelFlush=False, titleFontWeight="normal")
        bars = base.mark_rule(strokeWidth=1.2).encode(x="low:Q", x2="high:Q", y=y)
        marks = base.mark_point(size=55, opacity=1, stroke="black", strokeWidth=1).encode(x, y, shape, fill)
        layers = alt.layer(reference.encode(x), bars, marks, data={"values": points[task]})
        order = [interface_name(column.interface) for column in panel.columns]
        header = alt.Column("interface:N", sort=order, title=None).header(labelFontSize=12, labelPadding=4)
        subtitle = f"{panel.board.size} of {panel.board.origin}; bars are 95% intervals"
        title = alt.Title(task, subtitle=subtitle, anchor="start", subtitleFontSize=11, offset=6)
        charts.append(layers.facet(column=header, spacing=18, title=title))
    return alt.vconcat(*charts)


def _points(panel: Panel, kinds: Mapping[int, str]) -> Iterator[dict[str, Any]]:
    metric = panel.metrics[0]
    for column in panel.columns:
        for row, entry in column.cells.items():
            if draws := entry.draws.get(metric.name):
                yield {
                    "label": printable(row.label),
                    "interface": interface_name(column.interface),
                    "kind": kinds[column.lead(entry, metric)],
                    "is_reference": entry is column.reference(metric),
                    **draws.estimate(),
                }


def by_tokens(board: Board) -> str | None:
    """The first metric against the tokens that a row takes. None if no server counted them."""
    metric = board.task.headline[0]
    entries = [entry for entry in board.ranked if entry.draws.keys() >= TOKENS.keys()]
    if not entries:
        return None
    rows = []
    for entry in entries:
        tokens = sum(entry.draws[name].value for name in TOKENS)
        rows.append({"label": entry.label, "tokens": tokens, **entry.draws[metric].estimate()})
    color, shape = _by_entry(board, entries)
    x = alt.X("tokens:Q", title="tokens in a row's prompt and reply")
    base = alt.Chart({"values": rows}, width=420, height=240).encode(x, color)
    return _url(_with_intervals(base, metric, shape))


def _with_intervals(base: Any, metric: str, shape: Any) -> Any:
    """A point for each value, with an upright bar for its interval."""
    y = alt.Y("value:Q", title=metric).scale(zero=False, padding=8)
    bars = base.mark_rule(strokeWidth=1.5).encode(y="low:Q", y2="high:Q")
    return bars + base.mark_point(filled=True, size=50, opacity=1).encode(y, shape)


def intervals(board: Board) -> str:
    """The leaderboard's intervals, in a panel for each headline metric."""
    panels: list[Any] = []
    for metric in board.task.headline:
        rows = []
        for entry in board.ranked:
            label = entry.label + (" †" if entry.lacks_numbers else "")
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
                    rows.append({"label": entry.label, "group": tick, **draws[metric].estimate()})
        base = alt.Chart({"values": rows}, width=900 // len(metrics), height=170)
        base = base.encode(x, color, alt.XOffset("label:N", sort=None))
        panels.append(_with_intervals(base, metric, shape))
    return _url(alt.hconcat(*panels))


def calibration(board: Board) -> str:
    """How often the likeliest label is right, by its probability. A larger point holds more rows."""
    entries = [entry for entry in board.ranked if entry.has_probabilities]
    rows = []
    for entry in entries:
        pooled = {}
        for name in (*Terms._fields, "probability_count"):
            pooled[name] = np.concatenate([run.answers[name] for run in entry.runs])
        rows += [{"label": entry.label, **point} for point in calibration_points(pooled)]
    color, shape = _by_entry(board, entries)
    x = alt.X("probability:Q", title="probability of the likeliest label").scale(domain=[0, 1])
    y = alt.Y("accuracy:Q", title="share that is right").scale(domain=[0, 1])
    ends = [{"probability": end, "accuracy": end} for end in (0, 1)]
    diagonal = alt.Chart({"values": ends}).mark_line(color=_BASELINE, strokeDash=[4, 4], strokeWidth=1).encode(x, y)
    base = alt.Chart({"values": rows}, width=320, height=320).encode(x, y, color)
    size = alt.Size("rows:Q", legend=None).scale(range=[20, 300])
    return _url(diagonal + base.mark_line(strokeWidth=1) + base.mark_point(filled=True).encode(shape, size))


def _by_entry(board: Board, shown: Sequence[Entry], **placing: Any) -> tuple[Any, Any]:
    """A colour and a shape for each entry. No two entries share a colour, and each keeps its own in every chart."""
    labels = [entry.label for entry in dict.fromkeys([*board.sliced_entries, *board.entries])]
    listed = [entry.label for entry in shown]
    legend = alt.Legend(values=listed, title=None, labelLimit=360, symbolLimit=0, symbolOpacity=1, **placing)
    return (
        alt.Color("label:N", legend=legend).scale(domain=labels, range=[_color(place) for place in range(len(labels))]),
        alt.Shape("label:N", legend=legend).scale(domain=labels, range=_SHAPES),
    )


def _color(place: int) -> str:
    """Hues a golden angle apart never repeat, and neighbours differ in lightness too."""
    return f"hsl({(216 + place * 137.5) % 360}, 72%, {(42, 52, 30)[place % 3]}%)"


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
