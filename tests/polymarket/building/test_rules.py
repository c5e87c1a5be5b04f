"""Seeded histories, built in several shards, against the plain implementation in tests/reference.py."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from behaviorkit.polymarket.building import build, interfaces, scratch, table_jobs
from tests import reference
from tests.trees import rows

INTERFACES = ("direct", "profile", "retrieval", "nohistory")


@dataclass
class Case:
    folder: Path
    options: dict
    fills: list
    trades: list
    stances: list
    record: dict

    def rows(self, config):
        return rows(self.folder / "tree", config)

    def targets(self, task, interface):
        """Each row of the tree, with the reference's row and all that row's wallet has."""
        built = sorted(self.rows(f"{task}-{interface}"), key=lambda row: row["wallet"])
        known = [one for one in (self.stances if task == "belief" else self.trades) if not one.unbacked]
        own = reference.by_wallet(known, {row["wallet"] for row in built})
        expected = [(row, mine) for mine in own.values() for row in mine]
        return [(row, *pair) for row, pair in zip(built, expected, strict=True)]

    def earlier(self, task, target, mine):
        if task == "trade":
            return [trade for trade in mine if trade.block < target.block]
        before = [stance for stance in mine if stance.order < target.order]
        settled = self.options["history"] == "settled"
        return [stance for stance in before if not settled or max(stance.blocks) < min(target.blocks)]


@pytest.fixture(
    scope="module",
    params=[
        (0, True, "rolling", "wallet"),
        (1, False, "settled", "wallet"),
        (2, True, "settled", "time"),
        (3, False, "rolling", "time"),
    ],
    ids=str,
)
def case(request, tmp_path_factory):
    seed, blocks, history, split_by = request.param
    folder = tmp_path_factory.mktemp("case")
    fills, markets = reference.random_fills(seed, blocks=blocks)
    options = {"history": history, "split_by": split_by, "seed": seed, "wallets": 7, "min_stake": 0}
    options["markets"] = reference.write_markets(folder / "markets.csv", markets)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scratch, "SHARD_FILLS", 300)
        patch.setattr(table_jobs, "FILE_ROWS", 600)
        patch.setattr(table_jobs, "PROMPT_FILE_ROWS", 400)
        patch.setattr(interfaces, "_BATCH_BYTES", 200_000)
        record = build(reference.write_fills(folder / "fills.csv", fills), folder / "tree", **options)
    return Case(folder, options, fills, *reference.label(fills), record)


def test_trades_and_their_details(case):
    names = ("source", "semantic", "price-matched", "behavior-features")
    expected = sorted(case.trades, key=lambda trade: trade.wallet)
    for trade, *parts in zip(expected, *(case.rows(f"trade-{name}") for name in names), strict=True):
        assert len({part["trade_id"] for part in parts}) == 1
        row = {name: value for part in parts for name, value in part.items() if name not in ("trade_id", "resting")}
        prior = [other for other in case.trades if other.wallet == trade.wallet and other.block < trade.block]

        def mean(values):
            return sum(values) / len(values) if values else None

        assert row == pytest.approx(
            {
                "wallet": trade.wallet,
                "market_id": trade.market.id,
                "question": trade.market.question,
                "event_slug": trade.market.event,
                "outcome": trade.outcome,
                "side": trade.side,
                "shares": trade.shares / 1e6,
                "price": trade.price,
                "amount_usdc_est": trade.usdc / 1e6,
                "block_number": trade.block,
                "log_index": trade.log_index,
                "transaction_hash": trade.tx,
                "direction": trade.direction,
                "unbacked": trade.unbacked,
                "holding_before": trade.before / 1e6,
                "holding_after": trade.after / 1e6,
                "last_price": reference.last_price(case.trades, trade),
                "prior_trades": len(prior),
                "prior_markets": len({other.market.id for other in prior}),
                "prior_buy_share": mean([other.side == "buy" for other in prior]),
                "prior_close_share": mean([other.direction == "close" for other in prior]),
                "prior_mean_amount_usdc": mean([other.usdc / 1e6 for other in prior]),
                "blocks_since_last_trade": trade.block - prior[-1].block if prior else None,
            },
            abs=1e-9,
        )
    assert {trade.direction for trade in expected} == {"increase", "decrease", "close"}
    assert len(expected) < len(case.fills)


def test_stances(case):
    expected = [
        {
            "wallet": stance.wallet,
            "market_id": stance.market.id,
            "question": stance.market.question,
            "event_slug": stance.market.event,
            "choice": stance.choice,
            "confidence": stance.confidence,
            "stance_hold_amt": stance.held / 1e6,
            "total_hold_amt": stance.total / 1e6,
            "stance_first_block": min(stance.blocks),
            "stance_last_block": max(stance.blocks),
        }
        for stance in sorted(case.stances, key=lambda stance: stance.wallet)
    ]
    assert case.rows("belief-source") == expected


@pytest.mark.parametrize("task", ["belief", "trade"])
def test_splits_are_cut_in_order(case, task):
    targets = case.targets(task, "splits")
    for row, target, _ in targets:
        assert row["market_id"] == target.market.id
        if task == "belief":
            assert (row["label_choice"], row["label_confidence"]) == (target.choice, target.confidence)
        else:
            assert (row["label_direction"], row["label_amount_usdc_est"]) == (target.direction, target.usdc / 1e6)
    groups = {}
    for row, target, _ in targets:
        by_time = case.options["split_by"] == "time"
        groups.setdefault(None if by_time else row["wallet"], []).append((target.order[0], row["split"]))
    for group in groups.values():
        blocks, splits = zip(*sorted(group, key=lambda pair: pair[0]), strict=True)
        assert list(splits) == reference.cut(blocks, whole_blocks=by_time or task == "trade")
    assert len({row["sample_id"] for row, *_ in targets}) == len(targets)


@pytest.mark.parametrize("task", ["belief", "trade"])
def test_support_is_all_that_is_known_of_everyone_else(case, task):
    drawn = {row["wallet"] for row in case.rows(f"{task}-splits")}
    source = case.rows(f"{task}-source")
    support = [{name: row[name] for name in source[0]} for row in case.rows(f"{task}-support")]
    assert len(drawn) == 7
    expected = sorted(case.stances if task == "belief" else case.trades, key=lambda one: one.wallet)
    known = [row for row, one in zip(source, expected, strict=True) if not one.unbacked]
    assert support == [row for row in known if row["wallet"] not in drawn]
    noun = "stances" if task == "belief" else "trades"
    reason = f"{noun} that rest on shares whose purchase is not in the input (no sample)"
    assert case.record["left_out"][reason] == len(source) - len(known) > 0


@pytest.mark.parametrize("task", ["belief", "trade"])
def test_every_interface_has_the_same_samples_in_the_same_order(case, task):
    samples = case.rows(f"{task}-splits")
    for interface in INTERFACES:
        prompts = case.rows(f"{task}-{interface}")
        assert [{name: row[name] for name in samples[0]} for row in prompts] == samples
        assert all(row[f"label_{name}"] == value for row in prompts for name, value in row["target"].items())


@pytest.mark.parametrize("task", ["belief", "trade"])
def test_direct_lists_the_latest_thirty(case, task):
    longest = 0
    for row, target, mine in case.targets(task, "direct"):
        earlier = case.earlier(task, target, mine)
        lines = [
            dict(part.split(": ") for part in line.split(" | "))
            for line in re.findall(r"^\d+\. (.*)", row["input_text"], re.M)
        ]
        assert re.findall(r"^(\d+)\. ", row["input_text"], re.M) == [str(number + 1) for number in range(len(lines))]
        for line, shown in zip(lines, earlier[-30:], strict=True):
            assert line["Question"] == shown.market.question
            if task == "belief":
                assert list(line) == ["Question", "Event", "Choice", "Confidence"]
                assert (line["Event"], line["Choice"]) == (shown.market.event, shown.choice)
                assert float(line["Confidence"]) == pytest.approx(shown.confidence, abs=0.00501)
            else:
                assert (line["Outcome"], line["Direction"]) == (shown.outcome.lower(), shown.direction)
                assert float(line["Amount"].split()[0]) == pytest.approx(shown.usdc / 1e6, abs=0.00501)
        longest = max(longest, len(earlier))
    assert longest > 10


@pytest.mark.parametrize("task", ["belief", "trade"])
def test_profile_sums_up_all_earlier_rows(case, task):
    for row, target, mine in case.targets(task, "profile"):
        earlier = case.earlier(task, target, mine)
        profile = row["input_text"].split("Profile of the wallet:\n")[1].split("\n")[0]
        if not earlier:
            assert "has no earlier" in profile
            continue
        figures = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", profile)]
        sizes = [(one.held if task == "belief" else one.usdc) / 1e6 for one in earlier]
        typical = math.expm1(sum(map(math.log1p, sizes)) / len(sizes))
        events = len({one.market.event for one in earlier})
        if task == "belief":
            yes = 100 * sum(one.choice == "yes" for one in earlier) / len(earlier)
            assert figures[:3] == pytest.approx([len(earlier), events, yes], abs=0.501)
            assert figures[8:10] == pytest.approx([typical, max(sizes)], abs=0.00501)
        else:
            buys = 100 * sum(one.side == "buy" for one in earlier) / len(earlier)
            assert figures[:4] == pytest.approx(
                [len(earlier), len({one.market.id for one in earlier}), events, buys], abs=0.501
            )
            assert figures[6:8] == pytest.approx([typical, max(sizes)], abs=0.00501)


@pytest.mark.parametrize("task", ["belief", "trade"])
def test_retrieval_takes_the_five_latest_support_rows_of_the_event(case, task):
    targets = case.targets(task, "retrieval")
    drawn = {row["wallet"] for row, *_ in targets}
    if task == "belief":
        support = sorted(((max(s.blocks), s.wallet, s.market.id), s) for s in case.stances if s.wallet not in drawn)
    else:
        support = [(trade.order, trade) for trade in case.trades if trade.wallet not in drawn]
    for (row, target, _), (direct, *_) in zip(targets, case.targets(task, "direct"), strict=True):
        expected = [
            (key[0], one)
            for key, one in support
            if one.market.event == target.market.event and key[0] < target.order[0] and not one.unbacked
        ][-5:]
        label = "choice" if task == "belief" else "direction"
        assert [(got["block"], got["wallet"], got["market_id"], got[label]) for got in row["retrieved"]] == [
            (block, one.wallet, one.market.id, getattr(one, label)) for block, one in expected
        ]
        before, _, instruction = direct["input_text"].rpartition("\n")
        assert row["input_text"].startswith(before) and row["input_text"].endswith(f"\n\n{instruction}")
        added = row["input_text"].removeprefix(before)
        assert re.findall(r"^- .* \| on (.*)", added, re.M) == [one.market.question for _, one in expected]
    assert any(len(row["retrieved"]) == 5 for row, *_ in targets)


@pytest.mark.parametrize("interface", INTERFACES)
def test_every_trade_prompt_shows_the_position_before_the_block(case, interface):
    for row, target, _ in case.targets("trade", interface):
        shown = dict(re.findall(r"^(Outcomes|Outcome traded|Last price|Holding): (.*)", row["input_text"], re.M))
        price = reference.last_price(case.trades, target)
        assert shown["Outcomes"] == " | ".join(target.market.outcomes).lower()
        assert shown["Outcome traded"] == target.outcome.lower()
        assert float(shown["Holding"].split()[0]) == pytest.approx(target.before_block / 1e6, abs=0.00501)
        assert shown["Last price"] == "unknown" if price is None else abs(float(shown["Last price"]) - price) < 0.000501


def test_no_trade_prompt_changes_when_later_fills_are_removed(case, tmp_path):
    """Even the other fills of the target's own block are taken away, for the last block kept."""
    drawn = sorted({row["wallet"] for row in case.rows("trade-splits")})
    last = next(fill for fill in reversed(case.fills[:700]) if fill.wallet in drawn)
    kept = [fill for fill in case.fills if fill.block < last.block] + [last]
    (tmp_path / "wallets.txt").write_text("\n".join(drawn))
    options = case.options | {
        "wallets": None,
        "wallet_list": tmp_path / "wallets.txt",
        "min_beliefs": 1,
        "min_trades": 1,
    }
    build(reference.write_fills(tmp_path / "fills.csv", kept), tmp_path / "tree", **options)
    for interface in INTERFACES:
        whole = {row["sample_id"]: row["input_text"] for row in case.rows(f"trade-{interface}")}
        early = {row["sample_id"]: row["input_text"] for row in rows(tmp_path / "tree", f"trade-{interface}")}
        assert 100 < len(early) < len(whole)
        assert early.items() <= whole.items()


def test_large_tables_are_sharded_and_the_record_counts_them(case):
    assert "dataset/Trade/source/trades-00001-of-00002.parquet" in case.record["files"]
    for config, splits in case.record["rows"].items():
        assert sum(splits.values()) == len(case.rows(config))
    assert case.record["counts"]["fills"] == case.record["counts"]["rows_read"] == len(case.fills)
