"""The layouts, and which of them a file has. A new layout is a module here and an entry in LAYOUTS."""

from collections.abc import Sequence

from behaviorkit.base.errors import InputError, unknown_name
from behaviorkit.files import RowFile, fold
from behaviorkit.polymarket.sources.layout import Layout
from behaviorkit.polymarket.sources.layouts import clob, data_api, gamma, logs, order_filled, plain, poly_data, website
from behaviorkit.polymarket.sources.options import ReadOptions

LAYOUTS = (
    data_api.FETCHED,
    data_api.ACTIVITY,
    data_api.TRADES,
    order_filled.JON_BECKER,
    order_filled.SII_WANGZJ,
    order_filled.GOLDSKY,
    order_filled.DECODED_V2,
    poly_data.TRADES,
    logs.LOGS,
    website.EXPORT,
    plain.PLAIN,
    poly_data.MARKETS,
    gamma.MARKETS,
    gamma.EVENTS,
    clob.MARKETS,
)
"""Of those whose required columns a file has, it gets the one that uses most of --column, and then the first."""
NAMES = tuple(
    dict.fromkeys(name for one in LAYOUTS for column in one.required + one.optional for name in column.split("|"))
)


ROW_NAMES = tuple(name for name in NAMES if name not in ("markets", "events", "version"))
"""Those that mark a row. The ones left out are also keys of the envelopes around rows."""


def recognise(file: RowFile, options: ReadOptions) -> tuple[Layout, dict[str, str]]:
    """The file's layout, and the file's name for each of the layout's columns that it has."""
    theirs: dict[str, str] = {}
    for name in file.columns:
        theirs.setdefault(fold(name), name)
    renamed, absent = {}, []
    for ours, their in options.columns.items():
        if fold(ours) not in map(fold, NAMES):
            raise unknown_name("column", ours, [column.split("|")[0] for column in _columns(plain.PLAIN)], "--column")
        if found := their if their in file.columns else theirs.get(fold(their)):
            renamed[fold(ours)] = found
        else:
            absent.append(their)

    tried = []
    for layout in LAYOUTS:
        names = {}
        for column in _columns(layout):
            keys = [fold(name) for name in column.split("|")]
            if found := next((known[key] for known in (renamed, theirs) for key in keys if key in known), None):
                names[column.split("|")[0]] = found
        tried.append((layout, names, _lacking(layout, names, options)))
    if fitting := [(layout, names) for layout, names, lacking in tried if not lacking]:
        return max(fitting, key=lambda fit: len(set(fit[1].values()) & set(renamed.values())))
    others = (one for one in tried if one[0] is not data_api.FETCHED)
    layout, _, lacking = min(others, key=lambda one: (len(one[2]) / len(one[0].required), -len(one[1])))
    if len(lacking) > 0.6 * len(layout.required):  # nothing is near, so name the layout that is meant for mapping
        layout, _, lacking = tried[LAYOUTS.index(plain.PLAIN)]
    raise _unrecognised(file, layout, lacking, absent)


def _columns(layout: Layout) -> tuple[str, ...]:
    return layout.required + layout.optional


def _lacking(layout: Layout, names: dict[str, str], options: ReadOptions) -> list[str]:
    """The required columns that a file lacks.

    Two columns have a stand-in: a block number does for a time, and a price for an amount.
    """
    have = set(names)
    have |= {"timestamp"} if "block_number" in have else set()
    have |= {"usdc"} if "price" in have else set()
    have |= {"wallet"} if options.wallet else set()
    have |= {"market_id"} if options.market_from_name else set()
    return [name for column in layout.required if (name := column.split("|")[0]) not in have]


def _unrecognised(file: RowFile, nearest: Layout, lacking: Sequence[str], absent: Sequence[str]) -> InputError:
    if lacking == ["wallet"]:
        return InputError(
            f'{file.file}: the layout is "{nearest.name}", but no column says whose rows these are. '
            "Pass --wallet ADDRESS, or --column wallet=YOUR_COLUMN."
        )
    if lacking == ["market_id"]:
        return InputError(
            f'{file.file}: the layout is "{nearest.name}", but no column says which market these rows are in. '
            "Pass --column market_id=YOUR_COLUMN or, if each file is one market's, --market-from-name."
        )
    found = ", ".join(name[:40] for name in file.columns[:30]) + ", ..." * (len(file.columns) > 30)
    note = f" It has no column {', '.join(absent)}, which --column names." if absent else ""
    return InputError(
        f'{file.file}: not a known layout. The nearest is "{nearest.name}", for which it lacks {", ".join(lacking)}. '
        f"It has: {found}.{note} If a column goes by another name, pass --column {lacking[0]}=YOUR_COLUMN."
    )
