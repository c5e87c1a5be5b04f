"""The layouts, and which of them a file has. A new layout is a module here and an entry in LAYOUTS."""

from collections.abc import Sequence
from itertools import chain, product
from typing import NamedTuple

from behaviorkit.base.errors import InputError, unknown_name
from behaviorkit.base.wording import first_few
from behaviorkit.files import RowFile, fold
from behaviorkit.polymarket.sources.layout import Layout
from behaviorkit.polymarket.sources.layouts import data_api, gamma, logs, order_filled, plain, poly_data, website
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
    gamma.CLOB,
)
"""Of those whose required columns a file has, it gets the one that uses most of --column, and then the first."""
_NAMES = {fold(name) for layout in LAYOUTS for name in chain(*layout.columns.values())}
ROW_NAMES = _NAMES - {"markets", "events", "version"}
"""The column names that mark a row, folded. The three left out are also keys of the envelopes around rows."""


class _Fit(NamedTuple):
    """How well a file fits a layout."""

    layout: Layout
    names: dict[str, str]
    """The file's name for each of the layout's columns that it has."""
    lacking: list[str]


def recognise(file: RowFile, options: ReadOptions) -> tuple[Layout, dict[str, str]]:
    """The file's layout, and the file's name for each of the layout's columns that it has."""
    theirs = {fold(name): name for name in reversed(file.columns)}  # of two that fold alike, the first stands
    renamed, absent = {}, []
    for ours, their in options.columns.items():
        if fold(ours) not in _NAMES:
            raise unknown_name("column", ours, plain.PLAIN.columns, "--column")
        found = their if their in file.columns else theirs.get(fold(their))
        if found:
            renamed[fold(ours)] = found
        else:
            absent.append(their)

    fits = [_fit(layout, renamed, theirs, options) for layout in LAYOUTS]
    if whole := [fit for fit in fits if not fit.lacking]:
        best = max(whole, key=lambda fit: len(set(fit.names.values()) & set(renamed.values())))
        return best.layout, best.names
    others = [fit for fit in fits if fit.layout is not data_api.FETCHED]
    nearest = min(others, key=lambda fit: (len(fit.lacking) / len(fit.layout.required), -len(fit.names)))
    if len(nearest.lacking) > 0.6 * len(nearest.layout.required):
        nearest = fits[LAYOUTS.index(plain.PLAIN)]  # nothing is near, so name the layout that --column maps to
    raise _unrecognised(file, nearest, absent)


def _fit(layout: Layout, renamed: dict[str, str], theirs: dict[str, str], options: ReadOptions) -> _Fit:
    """`renamed` has the columns that --column names, and `theirs` all the file's, both by folded name."""
    names: dict[str, str] = {}
    for column, spellings in layout.columns.items():
        for known, spelling in product((renamed, theirs), map(fold, spellings)):
            if spelling in known:
                names.setdefault(column, known[spelling])
    has_stand_in = {
        "timestamp": "block_number" in names,
        "usdc": "price" in names,
        "wallet": options.wallet,
        "market_id": options.market_from_name,
    }
    required = list(layout.columns)[: len(layout.required)]
    return _Fit(layout, names, [name for name in required if name not in names and not has_stand_in.get(name)])


def _unrecognised(file: RowFile, nearest: _Fit, absent: Sequence[str]) -> InputError:
    layout, _, lacking = nearest
    start = f'{file.file}: the layout is "{layout.name}", but no column says'
    if lacking == ["wallet"]:
        return InputError(f"{start} whose rows these are. Pass --wallet ADDRESS, or --column wallet=YOUR_COLUMN.")
    if lacking == ["market_id"]:
        return InputError(
            f"{start} which market these rows are in. "
            "Pass --column market_id=YOUR_COLUMN or, if each file is one market's, --market-from-name."
        )
    found = first_few([name[:40] for name in file.columns], 30)
    note = f" It has no column {', '.join(absent)}, which --column names." if absent else ""
    return InputError(
        f'{file.file}: not a known layout. The nearest is "{layout.name}", for which it lacks {", ".join(lacking)}. '
        f"It has: {found}.{note} If a column goes by another name, pass --column {lacking[0]}=YOUR_COLUMN."
    )
