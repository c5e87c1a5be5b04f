"""What BehaviorBench's rows must mean, beyond what their declaration says."""

import re
from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from ahocorasick_rs import BytesAhoCorasick, MatchKind

from behaviorkit.checks.findings import Finding, Outcome, Skipped, config_check, row_check, severity_of
from behaviorkit.checks.repeats import Places, are_apart, as_filed, differences, repeats
from behaviorkit.checks.rows import Cells, Rows
from behaviorkit.dataset.dataset import Config, Dataset
from behaviorkit.dataset.declarations import ConfigSpec
from behaviorkit.dataset.samples import Part
from behaviorkit.files.comparing import text_bytes
from behaviorkit.polymarket.schema import (
    BEHAVIOR_FEATURES,
    HISTORY_LIMIT,
    PRICE_MATCHED,
    RETRIEVAL_LIMIT,
    SEMANTIC,
    SPLITS,
    STANCES,
)

_WORD = BytesAhoCorasick([b"manifold", b"Manifold", b"MANIFOLD"], MatchKind.LeftmostFirst)
_ORIGIN = "platform|source|venue|exchange|site|provider|origin|dataset|domain"
_WRITTEN = re.compile(
    r"question|title|slug|event|ticker|outcome|choice|answer|label|text|prompt|profile|desc|tag|categor|resol|name"
)
_AS_NAME = r"^\s*manifold(?:[ ._-]?markets?)?\s*$"
_AS_PREFIX = r"^\s*manifold(?:[ :/._-]|$)"
_AS_URL = r"^(?:https?://)?(?:\w+\.)?manifold\.markets/\S*$"
_IN_JSON = rf'^\s*\{{.*"(?:{_ORIGIN})"\s*:\s*"manifold'


@cache
def _signs(column: str) -> str | None:
    """The pattern of a value that marks a row as Manifold's. None for a column of words that people wrote."""
    name = column.lower().rpartition(".")[2].removesuffix("[]")
    is_origin_or_id = re.search(rf"(?:{_ORIGIN})(?:_name)?$|(?:^|_)id$|^wallet$", name)
    if is_origin_or_id and "resol" not in name and "event" not in name:
        return f"{_AS_PREFIX}|{_AS_URL}"
    return None if _WRITTEN.search(name) else f"(?s){_AS_NAME}|{_AS_URL}|{_IN_JSON}"


@row_check("manifold-rows", "Make the table again without these rows.", waivable=False)
def manifold_rows(rows: Rows) -> Iterator[Finding]:
    """A Polymarket market may well be about Manifold, so words that people wrote, such as a question, are no sign."""
    for cells in rows.texts:
        if signs := _signs(cells.name):
            marked = cells.where(partial(_shows, signs))
            yield from rows.flag(marked, f"{cells.name} marks a row as Manifold's", cells)


def _shows(signs: str, values: pa.Array) -> pa.Array | None:
    mentioned = _WORD.find_matches_as_indexes(text_bytes(values)[0].data)
    return pc.match_substring_regex(values, signs, ignore_case=True) if mentioned else None


REBUILD = "Restore the file, or build the tree again."
_ANSWER = ("id", "label", "number")
"""What the card says that a task's interfaces share."""
_ABOUT = ("wallet", "market", "clock", "end")


@row_check(
    "confidence-formula",
    REBUILD,
    applies=lambda spec: spec.table.name == STANCES.name,
    roles=("number", "stance_hold_amt", "total_hold_amt"),
    is_stated=True,
)
def confidence_formula(rows: Rows) -> Iterator[Finding]:
    with np.errstate(all="ignore"):
        expected = 2 * rows["stance_hold_amt"].numbers / rows["total_hold_amt"].numbers - 1
    wrong = are_apart(expected, rows["number"].numbers, rows.part.is_ours)
    yield from rows.flag(wrong, "confidence is not 2 × stance_hold_amt / total_hold_amt − 1", rows["number"])


@row_check("target-differs", REBUILD, applies=lambda spec: spec.interface, roles=("target.label", "target.number"))
def target_differs(rows: Rows) -> Iterator[Finding]:
    label = rows["target.label"]
    number = rows["target.number"]
    wrong = pc.not_equal(label.values, rows["label"].values)
    yield from rows.flag(wrong, f"{label.name} is not {rows['label'].name}", label)
    wrong = are_apart(number.numbers, rows["number"].numbers, rows.part.is_ours)
    yield from rows.flag(wrong, f"{number.name} is not {rows['number'].name}", number)


def _has_splits(spec: ConfigSpec) -> bool:
    return len(spec.stems) > 1


def _sample_tables(dataset: Dataset, task: str | None) -> list[Config]:
    """The configs that hold a task's samples and can be read: its splits, and then its interfaces."""
    configs = []
    for config in dataset.configs.values():
        if config.spec.task == task and _has_splits(config.spec) and config.is_readable:
            configs.append(config)
    return sorted(configs, key=lambda config: bool(config.spec.interface))


@config_check("interfaces-differ", REBUILD, applies=_has_splits)
def interfaces_differ(config: Config) -> Iterator[Outcome]:
    """Each of a task's tables is held against the first that has its labels: the splits, or else an interface."""
    tables = _sample_tables(config.dataset, config.spec.task)
    for name, split in config.splits.items():
        own = Part.of(split)
        others = [Part.of(table.splits[name]) for table in tables if name in table.splits]
        models = [part for part in others if {"id", "label"} <= part.roles.keys()]
        if "id" not in own.roles:
            yield Skipped.without(split.files[0], "id")
        elif not models or len(others) == 1:
            yield Skipped(split.files[0].path, "no other table has this split's ids and labels")
        elif own is not (model := models[0]):
            compared = {}
            for role in (*_ANSWER, *_ABOUT):
                if role in own.roles and role in model.roles:
                    involved = [part.roles[used] for part in (own, model) for used in ("id", role)]
                    compared[role] = severity_of(involved, is_stated=role in _ANSWER)
            yield from differences(own, model, ["id"], compared)


@config_check("trades-differ", REBUILD, applies=lambda spec: spec.table in (PRICE_MATCHED, SEMANTIC, BEHAVIOR_FEATURES))
def trades_differ(config: Config) -> Iterator[Finding]:
    if not config.dataset.is_published:
        trades = config.dataset.declared("trade-source")
        if trades is None or not trades.is_readable:
            raise Skipped(config.files[0].path, "the table of trades is not there")
        own, model = (as_filed(table, "id").parts[0] for table in (config, trades))
        yield from differences(own, model, ["id"], {"id": "error"})


@row_check("split-column", REBUILD, applies=_has_splits, roles=("split",))
def split_column(rows: Rows) -> Iterator[Finding]:
    others = pa.array([split for split in SPLITS if split != rows.file.split.name])
    wrong = rows["split"].where(lambda values: pc.is_in(values, others))
    yield from rows.flag(wrong, f"split is not {rows.file.split.name}", rows["split"])


@config_check("stance-overlap", REBUILD, applies=lambda spec: _has_splits(spec) and spec.task == "belief")
def stance_overlap(config: Config) -> Iterator[Finding]:
    stances = as_filed(config, "wallet", "market")
    roles = [stances.role("wallet"), stances.role("market")]
    message = f"{roles[0]} with {roles[1]} is also in an earlier split"
    return repeats(config, [role.stored for role in roles], True, message, severity_of(roles, is_stated=True))


@config_check("splits-time-order", REBUILD, applies=_has_splits)
def splits_time_order(config: Config) -> Iterator[Finding]:
    dataset = config.dataset
    is_belief = config.spec.task == "belief"
    if config.spec.interface and not dataset.is_published and dataset.declared(f"{config.spec.task}-splits"):
        return  # interfaces-differ holds its wallets and blocks against those of the splits
    by_time = dataset.recorded("options").get("split_by") == "time"
    order = ["clock"]
    if is_belief and not by_time:
        # Whether the publishers order market ids as text or as numbers is not known, so their ties pass.
        order += ["end"] if dataset.is_published else ["end", "market"]
    rows = as_filed(config, "wallet", *order)
    whose = np.zeros(len(rows), int) if by_time else rows.ranks("wallet")
    moments = np.zeros(len(rows), int)  # each row's rank in time, from 1
    for name in order:
        ranks = np.unique(rows.ranks(name), return_inverse=True)[1]
        moments = np.unique(moments * len(rows) + ranks, return_inverse=True)[1] + 1
    moments[np.isnan(rows.numbers("clock"))] = 0
    latest = np.zeros_like(moments)
    is_early = np.zeros(len(rows), bool)
    is_too_early = np.less if dataset.is_published else np.less_equal
    for split in range(len(rows.splits)):
        own = (rows.split_numbers() == split) & (moments > 0)
        is_early |= own & is_too_early(moments, latest[whose])
        np.maximum.at(latest, whose[own], moments[own])
    message = f"a row is not later than every row of {'any' if by_time else 'its'} wallet in the earlier splits"
    severity = severity_of([rows.role(name) for name in ("wallet", *order)], is_stated=is_belief)
    places = Places(file for part in rows.parts for file in part.files)
    yield from places.findings(np.flatnonzero(is_early), message, [rows.role("wallet").stored], severity)


def _in_experiment(rows: Rows, wallets: Cells) -> pa.Array | None:
    """Where these are wallets of the task's splits or, if those name none, of an interface that does."""
    dataset = rows.file.dataset
    task = rows.spec.task

    def read() -> pa.Array | None:
        for table in map(as_filed, _sample_tables(dataset, task)):
            if table.has("wallet"):
                return table.filed("wallet").unique().drop_null()
        return None

    if (drawn := dataset.remembered(("experiment", task), read)) is None:
        raise Skipped(rows.file.path, "no split that can be read names the experiment wallets")
    return wallets.where(lambda values: pc.is_in(values, drawn))


@row_check("support-wallet", REBUILD, applies=lambda spec: spec.name.endswith("-support"), roles=("wallet",))
def support_wallet(rows: Rows) -> Iterator[Finding]:
    """The card states this rule, and an experiment wallet's address cannot mean anything else. So it is an error."""
    is_drawn = _in_experiment(rows, rows["wallet"])
    yield from rows.flag(is_drawn, "wallet is an experiment wallet", rows["wallet"], severity="error")


_STRIDE = 1 << 20
"""Bytes to look at in one step: few enough to stay in the processor's cache."""


def _at_most(prompts: pa.Array) -> np.ndarray:
    """No fewer than the lines of each prompt that start with a digit, after its first. A regex is far slower.

    Each byte becomes a bit. For speed, the six signs after the digits in ASCII pass for digits, and bits are counted
    64 at a time, so a line at a neighbour's very edge may count too.
    """
    content, offsets = text_bytes(prompts)
    bits = np.zeros(len(content) // 64 + 1, np.uint64)
    for start in range(0, len(content), _STRIDE):
        piece = content[start : start + _STRIDE + 1]
        is_counted = (piece[1:] & 0xF0) == ord("0")
        is_counted &= piece[:-1] == ord("\n")
        packed = np.packbits(is_counted)
        bits.view(np.uint8)[start // 8 :][: len(packed)] = packed
    words = offsets // 64
    np.bitwise_count(bits, out=bits)
    return np.add.reduceat(bits, words)[:-1] + bits[words[1:]]


@row_check("history-length", REBUILD, applies=lambda spec: spec.interface, roles=("prompt",))
def history_length(rows: Rows) -> Iterator[Finding]:
    if not rows.part.is_ours:
        raise Skipped(rows.file.path, "this project did not write its prompts")
    limit = 0 if rows.spec.interface == "nohistory" else HISTORY_LIMIT
    prompts = rows["prompt"].values
    starts_numbered = pc.match_substring_regex(prompts, r"^\d+\. ").fill_null(False).to_numpy(zero_copy_only=False)
    long = _at_most(prompts) + starts_numbered > limit
    lines = pc.count_substring_regex(prompts.filter(long), r"\n\d+\. ").fill_null(0).to_numpy()
    long[long] = lines + starts_numbered[long] > limit
    yield from rows.flag(long, f"input_text has more than {limit} numbered history lines")


retrieval_check = partial(row_check, mend=REBUILD, applies=lambda spec: spec.interface == "retrieval")


def _beside(rows: Rows, field: Cells, role: str) -> tuple[pa.Array, pa.Array]:
    """A field of each retrieved row, and a role of the target that it was retrieved for."""
    return field.stored, rows[role].stored.take(rows["retrieved"].owners())


@retrieval_check("retrieval-event", roles=("retrieved", "event"), is_stated=True)
def retrieval_event(rows: Rows) -> Iterator[Finding]:
    events = rows.nested("retrieved", "[].event_slug", "string")
    yield from rows.flag(pc.not_equal(*_beside(rows, events, "event")), "a retrieved row is of another event", events)


@retrieval_check("retrieval-wallet", roles=("retrieved", "wallet"), is_stated=True)
def retrieval_wallet(rows: Rows) -> Iterator[Finding]:
    wallets = rows.nested("retrieved", "[].wallet", "string")
    own = pc.equal(*_beside(rows, wallets, "wallet"))
    yield from rows.flag(own, "a retrieved row is the target wallet's own", wallets)
    if (drawn := _in_experiment(rows, wallets)) is not None:
        yield from rows.flag(pc.and_not(drawn, own), "a retrieved row is an experiment wallet's", wallets)


@retrieval_check("retrieval-time", roles=("retrieved", "clock"), is_stated=True)
def retrieval_time(rows: Rows) -> Iterator[Finding]:
    blocks = rows.nested("retrieved", "[].block", "number")
    late = pc.greater_equal(*_beside(rows, blocks, "clock"))
    yield from rows.flag(late, f"a retrieved row does not end before the target's {rows['clock'].name}", blocks)


@retrieval_check("retrieval-length", roles=("retrieved",))
def retrieval_length(rows: Rows) -> Iterator[Finding]:
    many = pc.greater(pc.list_value_length(rows["retrieved"].stored), RETRIEVAL_LIMIT)
    yield from rows.flag(many, f"more than {RETRIEVAL_LIMIT} rows are retrieved")
