"""What works on a tree: the column behind each role and, for a role that it lacks, what is lost."""

from collections.abc import Mapping
from typing import TypedDict

from behaviorkit.dataset.samples import Samples, table_of
from behaviorkit.polymarket.tasks.timeline import Timeline

_NO_SCORE = "nothing can be run or scored"
_NO_METHOD = "no method can be run on it"
_HISTORY = "there is no history, known.past, slice, control but `none`, or baseline but `majority`"
_OF_SAMPLES = {
    "id": _NO_SCORE,
    "label": _NO_SCORE,
    "number": _NO_SCORE,
    "wallet": f"there are no intervals, and {_HISTORY}",
    "clock": _HISTORY,
    "end": _HISTORY,
    "log_index": "the trades of one block are listed in the order of their ids",
    "market": "examples have no market_id or outcomes, and controls go by the question",
    "question": "examples have no question, and there is no nohistory or baseline:boosted",
    "event": "there is no control `other-events` or baseline:crowd",
    "outcome": "examples have no outcome, and there is no nohistory",
    "outcomes": "a market's outcomes are those that other wallets chose",
    "last_price": "examples have no last_price, and there is no baseline:boosted",
    "holding": "examples have no holding, and there is no baseline:boosted",
    "price": "records have no price",
    "stake_usdc": "there is no slice by stake",
    "resting": "there is no slice by it",
    "unbacked": "there is no slice by it",
}
_NO_SUPPORT = "there is no known.support or baseline:crowd"
_OF_TABLES = {
    "direct": {"prompt": _NO_METHOD},
    "profile": {"prompt": _NO_METHOD, "profile": "a function must find the profile in `messages`"},
    "retrieval": {
        "prompt": _NO_METHOD,
        "retrieved": "a function must find the rows in `messages`, or take its own from known.support",
    },
}


class RoleUse(TypedDict):
    name: str
    """This project's name for the column, or for a whole table that is not there."""
    config: str
    column: str | None
    """The column of that config's files, or None if none has the role."""
    lost: str | None
    line: str | None
    """What would supply it, in metadata/dataset.yaml."""


def inventory(timeline: Timeline) -> list[RoleUse]:
    task = timeline.kind.name
    table = timeline.config.spec.table
    columns = table.columns if timeline.is_ours else table.columns + table.unwritten
    declared = {column.role for column in columns}
    uses = [_use(timeline, role, lost) for role, lost in _OF_SAMPLES.items() if role in declared]
    splits = table_of(timeline.dataset, f"{task}-splits")
    if splits is not None and not splits.has("id"):
        uses.append(_use(splits, "id", "none of that table's columns is used"))
    for interface, roles in _OF_TABLES.items():
        files = "{train: FILE, validation: FILE, test: FILE}"
        uses += _table_uses(timeline, f"{task}-{interface}", roles, _NO_METHOD, files)
    roles = dict.fromkeys([timeline.kind.clock[-1], "label", "number"], _NO_SUPPORT)
    roles["event"] = "there is no baseline:crowd"
    roles["market"] = "the records of known.support have no market_id"
    roles["question"] = "the records of known.support have no question"
    return uses + _table_uses(timeline, f"{task}-support", roles, _NO_SUPPORT, "[FILE]")


def _table_uses(timeline: Timeline, config: str, roles: Mapping[str, str], lost: str, files: str) -> list[RoleUse]:
    rows = table_of(timeline.dataset, config)
    if rows is None:
        line = f"configs: {{{config}: {{data_files: {files}}}}}"
        return [RoleUse(name="the table", config=config, column=None, lost=lost, line=line)]
    return [_use(rows, *role_and_loss) for role_and_loss in roles.items()]


def _use(rows: Samples, role: str, lost: str) -> RoleUse:
    name = rows.config.spec.table.name_of(role)
    if not rows.has(role):
        line = f"rename: {{COLUMN: {name}}}"
        return RoleUse(name=name, config=rows.config.spec.name, column=None, lost=lost, line=line)
    source = rows.source(role)
    if source is None:
        return RoleUse(name=name, config="the source tables", column=name, lost=None, line=None)
    return RoleUse(name=name, config=source.config.spec.name, column=str(source.roles[role]), lost=None, line=None)
