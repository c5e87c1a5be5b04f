"""A report's charts, as SVG in data URLs. Inside an `img`, nothing in them can run."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

from behaviorkit.base.errors import require

_MODEL, _BASELINE = "#1f5fbf", "#7a828e"


def intervals(entries: Sequence[tuple[str, bool, Mapping[str, Any]]], metrics: Sequence[str]) -> str:
    """A panel for each metric. An entry is a label, whether it is a baseline, and its estimates."""
    alt = require("altair", "report")
    panels = []
    for index, metric in enumerate(metrics):
        rows = [
            {"label": _printable(label), "color": _BASELINE if baseline else _MODEL, **figures[metric]}
            for label, baseline, figures in entries
        ]
        axis = alt.Axis(labelLimit=360, labels=not index, ticks=False, domain=False, labelPadding=8, grid=True)
        base = alt.Chart(alt.Data(values=rows), width=330, height=alt.Step(22)).encode(
            y=alt.Y("label:N", sort=None, title=None, axis=axis), color=alt.Color("color:N", scale=None)
        )
        x = {"title": metric, "scale": alt.Scale(zero=False, padding=10), "axis": alt.Axis(tickCount=5)}
        bars = base.mark_rule(strokeWidth=2).encode(x=alt.X("low:Q", **x), x2="high:Q")
        panels.append(bars + base.mark_point(filled=True, size=60, opacity=1).encode(x=alt.X("value:Q", **x)))
    return _url(alt.hconcat(*panels))


def slices(name: str, entries: Sequence[tuple[str, Mapping[str, Any]]], metrics: Sequence[str]) -> str:
    """A panel for each metric, with the slice's groups along it. An entry is a label and its groups."""
    alt = require("altair", "report")
    panels = []
    for metric in metrics:
        rows = [
            {"label": _printable(label), "group": f"{_printable(group)}\nn={one['rows']:,}", **one["metrics"][metric]}
            for label, groups in entries
            for group, one in groups.items()
        ]
        groups = len({row["group"] for row in rows})
        upright = {"labelAngle": 0, "labelExpr": r"split(datum.label, '\n')"}
        axis = alt.Axis(**upright if groups <= 6 else {"labelAngle": -40})
        legend = alt.Legend(orient="bottom", title=None, labelLimit=360, columns=3)
        base = alt.Chart(alt.Data(values=rows), width=900 // len(metrics), height=170).encode(
            x=alt.X("group:N", sort=None, title=name, axis=axis),
            xOffset=alt.XOffset("label:N", sort=None),
            color=alt.Color("label:N", sort=None, legend=legend),
        )
        y = {"title": metric, "scale": alt.Scale(zero=False, padding=8)}
        bars = base.mark_rule(strokeWidth=1.5).encode(y=alt.Y("low:Q", **y), y2="high:Q")
        panels.append(bars + base.mark_point(filled=True, size=45, opacity=1).encode(y=alt.Y("value:Q", **y)))
    return _url(alt.hconcat(*panels))


def _printable(text: str) -> str:
    """XML cannot hold control characters."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _url(chart: Any) -> str:
    styled = chart.configure_view(stroke=None).configure_axis(labelFontSize=12, titleFontSize=12, gridColor="#e9ecf0")
    svg = require("vl_convert", "report").vegalite_to_svg(styled.to_dict(validate=False), allowed_base_urls=[])
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
