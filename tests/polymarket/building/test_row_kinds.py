"""What a build says of its own rows: stakes, resting orders, unbacked sells and a lopsided test split."""

import csv
import json
from collections import Counter
from statistics import mean

import pytest

import behaviorbench as api
from behaviorkit.polymarket.sources.layout import EXCHANGES
from tests import histories as h
from tests import reference
from tests.trees import CASES, rows


def build(raw, out, **options):
    return api.build(raw.file, out, markets=raw.markets_file, wallets=5, min_beliefs=2, min_trades=2, **options)


def test_min_stake_leaves_cheap_stances_out_of_targets_and_histories(raw, tmp_path):
    paid = Counter()
    for fill in raw.fills:
        paid[fill.wallet, fill.market.id] += fill.usdc * (fill.side == "buy")
    build(raw, tmp_path / "all", min_stake=0)
    stakes = {(row["wallet"], row["market_id"]): row["stake_usdc"] for row in rows(tmp_path / "all", "belief-splits")}
    assert stakes == pytest.approx({key: paid[key] / 1e6 for key in stakes})

    least = sorted(stakes.values())[len(stakes) // 3]
    record = build(raw, tmp_path / "some", min_stake=least)
    kept = rows(tmp_path / "some", "belief-splits")
    assert min(row["stake_usdc"] for row in kept) >= least
    source = rows(tmp_path / "some", "belief-source")
    assert source == rows(tmp_path / "all", "belief-source")
    known = [stance for stance in reference.label(raw.fills)[1] if not stance.unbacked]
    cheap = sum(paid[stance.wallet, stance.market.id] < round(least * 1e6) for stance in known)
    assert record["left_out"][f"stances that cost under {least:g} USDC (no sample)"] == cheap > 0
    questions = {(row["wallet"], row["question"]) for row in kept}
    examples = list(api.examples("belief-direct", data=tmp_path / "some"))
    assert {(one.wallet, record.question) for one in examples for record in one.history} <= questions


def test_by_default_a_stance_must_have_cost_one_usdc(raw, tmp_path, cli):
    cli(*raw.arguments, "--out", tmp_path / "command")
    build(raw, tmp_path / "function")
    for tree in ("command", "function"):
        assert min(row["stake_usdc"] for row in rows(tmp_path / tree, "belief-splits")) >= 1


def test_sells_whose_buy_is_not_in_the_file_are_counted_and_stay_in_the_source(tmp_path, cli):
    said = cli("build", CASES / "fills/cut_history.json", "--tables-only", "--out", tmp_path / "tree").out
    assert [row["unbacked"] for row in rows(tmp_path / "tree", "trade-semantic")] == [True, True]
    assert "Left out: 2 trades that rest on shares" in said


def test_a_merge_of_shares_that_were_not_seen_leaves_the_stance_unknown(tmp_path):
    bought = h.api_activity(h.fill(0, buy=True))
    merged = bought | {"type": "MERGE", "side": "", "size": 5, "usdcSize": 5, "timestamp": bought["timestamp"] + 9}
    record = api.build(h.write(tmp_path / "a.json", [bought, merged]), tmp_path / "tree", tables_only=True)
    assert record["left_out"] == {"stances that rest on shares whose purchase is not in the input (no sample)": 1}


def test_a_trade_is_resting_if_its_taker_is_a_wallet_and_the_audit_counts_them(raw, tmp_path):
    is_resting = {fill.tx: fill.block % 3 > 0 for fill in raw.fills}
    with raw.file.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(
            (
                "block_number",
                "timestamp",
                "market_id",
                "maker",
                "taker",
                "nonusdc_side",
                "maker_direction",
                "usd_amount",
                "token_amount",
                "transactionHash",
            )
        )
        for fill in raw.fills:
            taker, token = (
                "0x" + "1" * 40 if is_resting[fill.tx] else EXCHANGES[0],
                fill.market.outcomes.index(fill.outcome),
            )
            table.writerow(
                (
                    fill.block,
                    1_700_000_000,
                    fill.market.id,
                    fill.wallet,
                    taker,
                    f"token{token + 1}",
                    fill.side,
                    fill.usdc / 1e6,
                    fill.shares / 1e6,
                    fill.tx,
                )
            )
    build(raw, tmp_path / "tree")
    trades = zip(*(rows(tmp_path / "tree", f"trade-{name}") for name in ("source", "semantic")), strict=True)
    assert all(row["resting"] == is_resting[source["transaction_hash"]] for source, row in trades)

    audit = api.audit(tmp_path / "tree")["tasks"]["trade"]
    test = [row for row in rows(tmp_path / "tree", "trade-splits") if row["split"] == "test"]
    api.run("trade-direct", "baseline:last", tmp_path / "run.jsonl", data=tmp_path / "tree")
    slices = api.score("trade-direct", tmp_path / "run.jsonl")["slices"]
    assert 0 < audit["resting"] == pytest.approx(mean(row["resting"] for row in test))
    assert slices["resting"]["yes"]["rows"] == sum(row["resting"] for row in test)
    assert audit["unbacked"] == 0
    listed = [
        any(one["wallet"] == row["wallet"] and one["block_number"] > row["block_number"] for one in test)
        for row in test
    ]
    assert audit["answer_in_other_prompt"] == pytest.approx(mean(listed))
    assert audit["all_prompts_accuracy"] >= audit["answer_in_other_prompt"]


def test_a_lopsided_test_split_and_a_score_on_train_get_warnings(raw, tmp_path, cli):
    for fill in raw.fills:
        fill.side = "buy"
    reference.write_fills(raw.file, raw.fills)
    tree, run = tmp_path / "tree", tmp_path / "run.jsonl"
    warning = 'test rows have the label "increase"'
    assert any(f"100% of Trade's {warning}" in text for text in build(raw, tree)["warnings"])
    assert warning in cli("audit", tree).err
    api.run("trade-direct", "baseline:last", run, data=tree, split="train")
    notes = " ".join(json.loads(cli("score", "trade-direct", run, "--json").out)["notes"])
    assert "include the train split" in notes and "a constant answer scores 1.00" in notes


def test_an_order_sent_to_the_protocol_v2_exchange_is_not_resting(tmp_path):
    fill = h.fill(1)
    path = h.write(tmp_path / "a.csv", [h.poly_data(fill) | {"taker": "0xe3333700cA9d93003F00f0F71f8515005F6c00Aa"}])
    api.build(path, tmp_path / "tree", tables_only=True)
    assert [row["resting"] for row in rows(tmp_path / "tree", "trade-semantic")] == [False]
