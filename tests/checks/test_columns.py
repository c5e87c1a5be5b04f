import json
import random

import pyarrow as pa
import pytest

from tests.faults import DIRECT, STANCES, TRADES, TWIN

TRADE_DIRECT = "benchmark/Trade/direct/test.parquet"


def test_a_missing_or_retyped_column(tree):
    tree.change(STANCES, lambda table: table.drop_columns("total_hold_amt"))
    tree.retype(TRADES, "block_number", pa.float64())
    tree.retype(DIRECT, "target", pa.struct([("choice", pa.string())]))
    tree.names("column-declared", STANCES, "total_hold_amt")
    tree.names("column-declared", TRADES, "block_number", cites=["float64", "int64"])
    tree.names("column-declared", DIRECT, "target.confidence")


def test_other_ways_to_store_the_same_text_pass(tree):
    kinds = {
        "wallet": pa.dictionary(pa.int32(), pa.string()),
        "input_text": pa.large_string(),
        "split": pa.string_view(),
    }
    for name, kind in kinds.items():
        tree.retype("benchmark/Belief/retrieval/test.parquet", name, kind)
    tree.describe()
    report = tree.check()
    assert (report.findings, report.skipped) == ((), ())


def test_only_the_publishers_own_columns_are_asked_of_their_tree(theirs):
    theirs.change(TRADE_DIRECT, lambda table: table.select(["sample_id", "input_text", "target"]))
    theirs.passes("column-declared", "published-column")
    theirs.change(TRADE_DIRECT, lambda table: table.drop_columns("input_text"))
    theirs.names("published-column", TRADE_DIRECT, "input_text", severity="warning")


def test_columns_that_differ_between_splits(tree):
    tree.add_column(DIRECT, "note", "x")
    tree.retype(TRADE_DIRECT, "block_number", pa.int32())
    tree.names("schema-differs", DIRECT, "note", cites=["train.parquet"])
    tree.names("schema-differs", TRADE_DIRECT, "block_number", cites=["int32", "int64"])


@pytest.mark.parametrize(
    ("name", "value", "code"),
    [
        ("note", None, "column-null-type"),
        ("note", [], "column-null-type"),
        ("wallet", "x", "column-repeated"),
    ],
)
def test_columns_that_break_readers(tree, name, value, code):
    tree.add_column(STANCES, name, value)
    tree.names(code, STANCES, name)


@pytest.mark.parametrize(
    ("path", "values", "code", "column"),
    [
        (TRADES, {"side": "hold"}, "value-not-allowed", "side"),
        (TRADE_DIRECT, {"target": {"direction": "up"}}, "value-not-allowed", "target.direction"),
        (TWIN, {"split": "dev"}, "value-not-allowed", "split"),
        (DIRECT, {"label_choice": None}, "value-null", "label_choice"),
        (DIRECT, {"outcomes": ["yes", None]}, "value-null", "outcomes[]"),
        (DIRECT, {"target": None}, "value-null", "target.choice"),
        (STANCES, {"confidence": 1.5}, "value-range", "confidence"),
        (TRADES, {"shares": -1.0}, "value-range", "shares"),
        (TRADES, {"price": float("nan")}, "value-range", "price"),
    ],
)
def test_values_against_the_declaration(tree, path, values, code, column):
    tree.set(path, 3, **values)
    assert tree.names(code, path, "row 3", cites=[column]).count == 1


def test_how_a_column_got_its_role_sets_the_severity(theirs):
    support = "dataset/Trade/support_set/data.parquet"
    theirs.set(TRADES, 1, side="BUY")
    theirs.set(support, 1, direction="up")
    theirs.set(TRADE_DIRECT, 1, target={"direction": "up", "amount_usdc_est": 1})
    found = {(one.file, one.severity) for one in theirs.check("value-not-allowed").findings}
    assert found == {(support, "warning"), (TRADE_DIRECT, "error")}
    theirs.write("metadata/dataset.yaml", "rename: {side: side, direction: direction}")
    assert {one.file for one in theirs.check("value-not-allowed").errors} == {TRADES, support, TRADE_DIRECT}


def test_a_target_in_json_text_is_checked_like_a_struct(theirs):
    texts = [json.dumps(row["target"]) for row in theirs.rows(TRADE_DIRECT)]
    theirs.change(
        TRADE_DIRECT, lambda t: t.select(["sample_id", "input_text"]).append_column("target", pa.array(texts))
    )
    theirs.passes("published-column", "value-null", "value-not-allowed", "value-range", "interfaces-differ")
    theirs.set(TRADE_DIRECT, 2, target='{"direction": "up", "amount_usdc_est": 1}')
    theirs.set(TRADE_DIRECT, 3, target='{"direction": ')
    theirs.names("value-not-allowed", TRADE_DIRECT, "row 2")
    theirs.names("value-null", TRADE_DIRECT, "row 3", cites=["target.direction"])
    theirs.names("interfaces-differ", TRADE_DIRECT.replace("direct", "profile"), "row 2", cites=["target.direction"])


def test_a_repeated_key_of_two_columns(tree):
    tree.edit_rows(STANCES, lambda rows: rows.insert(8, rows[1]))
    tree.names("key-repeated", STANCES, "row 9 ", cites=["wallet", "market_id"])


def test_a_row_in_two_splits(tree):
    tree.edit_rows(DIRECT, lambda rows: rows.insert(0, tree.rows(DIRECT.replace("test", "train"))[4]))
    tree.names("splits-overlap", DIRECT, "row 1 ", cites=["sample_id"])
    tree.passes("key-repeated")


@pytest.mark.parametrize("seed", range(3))
def test_counts_and_places_do_not_depend_on_how_rows_are_batched(tree, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr("behaviorkit.checks.rows._BATCH_ROWS", chance.randrange(300, 900))
    first = tree.rows(TRADES)[0]["trade_id"]
    broken = sorted(chance.sample(range(1, len(tree.table(TRADES))), 1 + 20 * seed))
    tree.edit_rows(TRADES, lambda rows: [rows[index].update(side="x", trade_id=first) for index in broken])
    tree.change(TRADES, lambda table: table, row_group_size=1000)
    findings = tree.check("key-repeated", "value-not-allowed").findings
    places = ["; ".join(f'row {index + 1} ("{value}")' for index in broken[:5]) for value in (first, "x")]
    assert [(one.count, one.place) for one in findings] == [(len(broken), place) for place in places]


@pytest.mark.parametrize(
    ("edit", "place", "facts"),
    [
        (lambda rows: rows[1].update(label_choice="other"), "row 2 ", ["label_choice"]),
        (lambda rows: rows[1]["target"].update(confidence=0.123), "row 2 ", ["target.confidence"]),
        (lambda rows: rows[1].update(input_text="stale"), "row 2 ", ["input_text"]),
        (lambda rows: rows[1].update(sample_id="new"), 'row 2 ("new")', ["sample_id"]),
        (lambda rows: rows.pop(1), "row 2 ", []),
        (lambda rows: rows.append(rows[0]), "", []),
        (lambda rows: rows.reverse(), "row 1 ", []),
    ],
)
def test_twins_that_differ(tree, edit, place, facts):
    tree.edit_rows(TWIN, edit)
    tree.names("twins-differ", TWIN, place, cites=[*facts, DIRECT])
