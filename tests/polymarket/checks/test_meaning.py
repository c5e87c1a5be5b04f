import random
import re
import shutil

import pyarrow as pa
import pytest

from behaviorkit.polymarket.checks import _at_most
from tests.faults import DIRECT, STANCES, TRADES

TASKS = pytest.mark.parametrize(("task", "clock"), [("Belief", "stance_first_block"), ("Trade", "block_number")])


def test_the_confidence_formula(tree):
    tree.set(STANCES, 2, stance_hold_amt=3.0, total_hold_amt=4.0, confidence=0.75)
    tree.set(STANCES, 3, stance_hold_amt=3.0, total_hold_amt=4.0, confidence=0.5)
    tree.set(STANCES, 4, stance_hold_amt=0.0, total_hold_amt=0.0, confidence=1.0)
    assert tree.names("confidence-formula", STANCES).place == "row 2 (0.75); row 4 (1.0)"


def test_a_target_that_is_not_the_label(tree):
    tree.set(DIRECT, 2, target={"choice": "other", "confidence": 0.123})
    tree.names("target-differs", DIRECT, "row 2", cites=["label_choice"])
    tree.names("target-differs", DIRECT, "row 2", cites=["label_confidence"])


@pytest.mark.parametrize(
    ("path", "edit", "facts"),
    [
        ("Belief/profile", lambda rows: rows[1].update(label_choice="other"), ["label_choice"]),
        ("Trade/nohistory", lambda rows: rows[1].update(label_amount_usdc_est=0.123), ["label_amount_usdc_est"]),
        ("Trade/retrieval", lambda rows: rows[1].update(block_number=2**40), ["block_number"]),
        ("Trade/direct", lambda rows: rows[1].update(sample_id="new"), ["sample_id"]),
        ("Belief/retrieval", lambda rows: rows.pop(), []),
        ("Belief/nohistory", lambda rows: rows.reverse(), []),
    ],
)
def test_an_interface_that_differs(tree, path, edit, facts):
    tree.edit_rows(f"benchmark/{path}/test.parquet", edit)
    tree.names("interfaces-differ", f"benchmark/{path}/test.parquet", "row ", cites=[*facts, "splits/test.parquet"])


def test_the_publishers_may_order_spell_and_round_differently(theirs):
    def restyle(rows):
        rows.reverse()
        for row in rows:
            row.update(label_choice=row["label_choice"].title(), label_confidence=round(row["label_confidence"], 2))

    theirs.edit_rows(DIRECT, restyle)
    theirs.passes("interfaces-differ", "target-differs", "twins-differ")
    theirs.set(DIRECT, 1, label_confidence=0.123)
    theirs.names("interfaces-differ", DIRECT, "row 1 ", cites=["label_confidence"])


def test_without_splits_the_interfaces_are_held_against_each_other(theirs):
    shutil.rmtree(theirs / "dataset/Belief/splits")
    theirs.set(path := "benchmark/Belief/profile/test.parquet", 1, label_choice="other")
    theirs.names("interfaces-differ", path, cites=[DIRECT])


def test_a_trade_that_one_source_table_lacks(tree):
    tree.change(path := "dataset/Trade/source/semantic.parquet", lambda table: table.slice(1))
    tree.names("trades-differ", path, "row 1 ", cites=[TRADES])


def test_a_row_that_names_another_split(tree):
    tree.set(DIRECT, 2, split="train")
    tree.names("split-column", DIRECT, "row 2")


def test_a_stance_in_two_splits_under_two_ids(tree):
    earlier = tree.rows("dataset/Belief/splits/train.parquet")[0]
    tree.set(path := "dataset/Belief/splits/test.parquet", 2, wallet=earlier["wallet"], market_id=earlier["market_id"])
    tree.names("stance-overlap", path, "row 2")


@TASKS
def test_a_test_row_from_before_training_ended(tree, task, clock):
    path = f"dataset/{task}/splits/test.parquet"
    wallet = tree.rows(path)[1]["wallet"]
    last = max(row[clock] for row in tree.rows(path.replace("test", "train")) if row["wallet"] == wallet)
    tree.set(path, 2, **{clock: last - 1})
    assert tree.names("splits-time-order", path, "row 2 ", wallet).count == 1


def test_a_block_of_trades_in_two_splits(tree):
    path = "dataset/Trade/splits/validation.parquet"
    wallet = tree.rows(path)[0]["wallet"]
    last = max(row["block_number"] for row in tree.rows(path.replace("validation", "train")) if row["wallet"] == wallet)
    tree.set(path, 1, block_number=last)
    tree.names("splits-time-order", path, "row 1 ")


def test_cuts_by_wallet_fail_a_record_that_says_by_time(tree):
    tree.edit_json("metadata/build.json", lambda record: record["options"].update(split_by="time"))
    tree.names("splits-time-order", "dataset/Trade/splits/test.parquet")


@pytest.mark.parametrize("task", ["Belief", "Trade"])
def test_an_experiment_wallet_in_the_support_set(tree, task):
    wallet = tree.rows(f"dataset/{task}/splits/test.parquet")[0]["wallet"]
    tree.set(path := f"dataset/{task}/support_set/data.parquet", 3, wallet=wallet.upper())
    assert tree.names("support-wallet", path, "row 3 ").count == 1


@TASKS
def test_each_rule_of_retrieval(tree, task, clock):
    path = f"benchmark/{task}/retrieval/train.parquet"
    rows = tree.rows(path)
    places = [index for index, row in enumerate(rows) if row["retrieved"]][:5]
    event, own, experiment, time, length = (rows[index] for index in places)
    event["retrieved"][-1]["event_slug"] = "another-event"
    own["retrieved"][0]["wallet"] = own["wallet"]
    experiment["retrieved"][0]["wallet"] = rows[-1]["wallet"]
    time["retrieved"][-1]["block"] = time[clock]
    length["retrieved"] = length["retrieved"][:1] * 6
    tree.change(path, lambda table: pa.Table.from_pylist(rows, table.schema))
    codes = [f"retrieval-{rule}" for rule in ("event", "wallet", "wallet", "time", "length")]
    found = {(one.code, one.file, one.place.split(" (")[0], one.count) for one in tree.check(*set(codes)).errors}
    assert found == {(code, path, f"row {index + 1}", 1) for code, index in zip(codes, places, strict=True)}


def test_history_of_more_than_thirty_items(tree):
    def history(count, numbers=None):
        return "".join(f"{numbers or n + 1}. Question: Over 2.5? | Choice: yes\n" for n in range(count))

    prompts = [history(31), f"Rows:\n{history(30)}2024 was a year\n3.5 shares", "Rows:\r\n" + history(31, numbers=7)]
    tree.edit_rows(DIRECT, lambda rows: [row.update(input_text=text) for row, text in zip(rows, prompts, strict=False)])
    tree.set(bare := "benchmark/Trade/nohistory/test.parquet", 2, input_text=history(1))
    assert tree.names("history-length", DIRECT, cites=["30"]).place == "row 1; row 3"
    tree.names("history-length", bare, "row 2")


def test_the_quick_count_of_lines_is_never_too_low():
    chance = random.Random(0)
    texts = ["".join(chance.choices(["\n", "1", ". ", "é", "a"], k=chance.choice([0, 1, 9, 900]))) for _ in range(2000)]
    for kind in (pa.string(), pa.large_string()):
        counts = _at_most(pa.array([*texts, None], kind).slice(3))
        exact = [len(re.findall(r"\n\d", text)) for text in texts[3:]] + [0]
        assert (counts >= exact).all()
        assert (counts - exact).max() <= 64


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("platform", "Manifold"),
        ("data_source", "manifold_markets_api"),
        ("kind", "MANIFOLD"),
        ("url", "https://manifold.markets/someone/will-it-rain"),
        ("about", {"venue": "manifold"}),
        ("extra", '{"platform": "manifold"}'),
    ],
)
def test_manifold_rows_by_a_column_that_is_not_declared(tree, column, value):
    tree.add_column(STANCES, column, value)
    assert tree.names("manifold-rows", STANCES, cites=[column]).count == len(tree.table(STANCES))


def test_a_manifold_row_by_its_id(tree):
    tree.set(DIRECT, 2, market_id="manifold:Zx81")
    tree.names("manifold-rows", DIRECT, "row 2", cites=["market_id"])


def test_a_market_about_manifold_is_no_manifold_row(tree):
    tree.set(STANCES, 1, question="Manifold", event_slug="manifold-or-kalshi", choice="manifold")
    tree.set(DIRECT, 1, outcomes=["manifold", "kalshi"], input_text="Manifold: see https://manifold.markets/stats")
    tree.add_column(TRADES, "resolution_source", "https://manifold.markets/stats")
    tree.add_column(TRADES, "note", "Manifold has a market on this too")
    tree.passes("manifold-rows")
