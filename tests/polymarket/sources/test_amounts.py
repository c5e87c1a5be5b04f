"""Fees, units, equal rows and stray commas: all that can make an amount wrong without a word."""

import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import behaviorbench as api
from behaviorkit.base.errors import InputError
from behaviorkit.files import rows as row_files
from tests import histories as h
from tests.trees import rows

CASES = Path(__file__).parents[2] / "cases/fills"
MILLIONTHS = ("--column", "wallet=trader", "--column", "market_id=market", "--column", "shares=amount")
MILLIONTHS += ("--column", "usdc=cost")
PER_MARKET = ("--column", "wallet=Account", "--column", "side=Type", "--column", "usdc=Amount")
V2_BLOCK = 89_000_000
"""By `Fill.seconds`, this is in May 2026."""


def labels(tree):
    pairs = zip(rows(tree, "trade-source"), rows(tree, "trade-semantic"), strict=True)
    trades = sorted((source | semantic for source, semantic in pairs), key=lambda row: row["block_number"])
    return [(row["shares"], row["amount_usdc_est"], row["direction"] + "!" * row["unbacked"]) for row in trades]


@pytest.mark.parametrize(
    ("name", "options", "trades", "stances", "said"),
    [
        ("fee_in_usdc.json", (), [(200, 80, "increase"), (50, 19, "increase"), (250, 150, "close")], [], ""),
        ("fee_in_shares_activity.json", (), [(39.375, 20, "increase")], [("yes", 39.375)], ""),
        ("fee_in_shares_oversold.json", (), [(39.375, 19.6875, "increase"), (40, 22, "close!")], [], ""),
        ("equal_rows_one_page.json", (), [(40.5, 10.125, "increase"), (20, 6, "decrease")], [("yes", 20.5)], "Kept 2"),
        ("equal_rows_one_page.json", ("--equal-rows", "drop"), [(16.5, 4.125, "increase"), (20, 6, "close!")], [], ""),
        (
            "repeated_page.csv",
            (),
            [(10, 4, "increase"), (20, 9, "increase"), (30, 15, "increase")],
            [("yes", 60)],
            "3 duplicate",
        ),
        (
            "repeated_page.csv",
            ("--equal-rows", "keep"),
            [(20, 8, "increase"), (40, 18, "increase"), (60, 30, "increase")],
            [("yes", 120)],
            "Kept 3",
        ),
        (
            "millionths.csv",
            (*MILLIONTHS, "--amounts", "millionths"),
            [(25, 10, "increase"), (12.5, 5.5, "increase"), (37.495, 22.497, "close")],
            [],
            "",
        ),
        (
            "clob_fills.csv",
            ("--markets", CASES / "clob_markets.json"),
            [(10, 3, "increase"), (20, 14, "increase")],
            [("no", 10), ("otters", 20)],
            "0 dropped",
        ),
        (
            "per_market",
            (*PER_MARKET, "--market-from-name"),
            [
                (50, 20, "increase"),
                (30, 7.5, "increase"),
                (20, 11, "increase"),
                (1000, 0.1, "increase"),
                (50, 30, "close"),
            ],
            [("amber", 30), ("teal", 20), ("teal", 1000)],
            "2 markets",
        ),
    ],
)
def test_the_shapes_of_real_exports(cli, tmp_path, name, options, trades, stances, said):
    ran = cli("build", CASES / name, "--out", tmp_path, "--tables-only", *options)
    assert ran.code == 0 and said in ran.out, ran.err
    assert labels(tmp_path) == trades
    held = rows(tmp_path, "belief-source") if stances else []
    assert sorted((row["choice"], row["stance_hold_amt"]) for row in held) == stances
    assert json.loads((tmp_path / "metadata/build.json").read_text())["counts"]["stances"] == len(stances)


@pytest.mark.parametrize(
    ("name", "options", "option"),
    [("millionths.csv", MILLIONTHS, "--amounts millionths"), ("per_market", PER_MARKET, "--market-from-name")],
)
def test_what_cannot_be_known_names_its_option(cli, tmp_path, name, options, option):
    ran = cli("build", CASES / name, "--out", tmp_path / "tree", *options)
    assert (ran.code, option in ran.err, name in ran.err, (tmp_path / "tree").exists()) == (1, True, True, False)


def as_api_row(fill, rate):
    """What the Data API says of a fill that paid this share of its worth as a fee."""
    row, is_v2 = h.api_activity(fill), fill.block >= V2_BLOCK
    if fill.buy and not is_v2:
        return row | {"size": row["size"] * (1 - rate)}
    row["usdcSize"] *= 1 + rate if fill.buy else 1 - rate
    return h.version_2(row) if is_v2 else row


@pytest.mark.parametrize("seed", range(6))
def test_chain_logs_and_api_rows_of_either_era_give_the_same_amounts_and_labels(tmp_path, seed):
    chance, v1_buys_pay = random.Random(seed), seed % 3 == 0
    fills = []
    for number in range(40):
        shares, block = chance.choice((5, 12, 40)) * 10**6, V2_BLOCK + (number - 20) * 10**6
        one = h.fill(number, block=block, shares=shares, usdc=shares * chance.randrange(1, 100) // 100)
        fills += [
            replace(one, log=log, buy=number < 6 or number % 3 == 0) for log in range(chance.choice((1, 1, 1, 1, 3)))
        ]
    rates = {
        fill.tx: chance.choice((0, 0.02)) * (v1_buys_pay or not fill.buy or fill.block >= V2_BLOCK) for fill in fills
    }
    logs = h.write(tmp_path / "logs.json", [(h.log_v2 if one.block >= V2_BLOCK else h.log_v1)(one) for one in fills])
    markets = h.write(tmp_path / "markets.json", map(h.gamma, h.markets_of(fills)))
    for era in (False, True):
        own = [fill for fill in reversed(fills) if (fill.block >= V2_BLOCK) == era]
        h.write(tmp_path / f"api/{era}.json", [as_api_row(fill, rates[fill.tx]) for fill in own])
    api.build(logs, tmp_path / "from-logs", markets=markets, tables_only=True)
    api.build(tmp_path / "api", tmp_path / "from-api", tables_only=True)
    expected, found = labels(tmp_path / "from-logs"), labels(tmp_path / "from-api")
    assert [trade[1] for trade in found] == [trade[1] for trade in expected]
    assert (found != expected) == v1_buys_pay


@pytest.mark.parametrize(
    ("names", "options", "trades"),
    [
        (("site_export.csv", "site_same_trade_api.json"), ("--wallet", f"0x{0xA1:040x}"), [("Yes", 100, 50)]),
        (
            ("token_only.json",),
            ("--column", "wallet=user", "--column", "shares=shares_normalized", "--column", "outcome=token_id"),
            [("Yes", 30, 12), ("No", 10, 6)],
        ),
    ],
)
def test_one_trade_in_two_sources_and_outcomes_given_as_tokens(cli, tmp_path, names, options, trades):
    files, markets = [CASES / name for name in names], CASES / "token_only_markets.json"
    ran = cli("build", *files, "--markets", markets, "--out", tmp_path, "--tables-only", *options)
    assert ran.code == 0, ran.err
    assert [(row["outcome"], row["shares"], row["amount_usdc_est"]) for row in rows(tmp_path, "trade-source")] == trades


@pytest.mark.parametrize("block", [65_000_000, V2_BLOCK])
def test_a_trade_with_a_fee_is_taken_from_its_most_exact_source(tmp_path, block):
    """Each transaction fills two orders of one size at two prices. Two of the markets have the same question."""
    fills = [
        h.fill(at, wallet=h.address(1), market=h.market(at, question="Up?"), block=block + at, shares=10**8, usdc=usdc)
        for at in (3, 4)
        for usdc in (50_000_000, 51_000_000)
    ]
    paid = [as_api_row(fill, 0.02) for fill in fills]
    cash = [{"tokenAmount": row["size"], "usdcAmount": row.get("usdc_size") or row["usdcSize"]} for row in paid]
    chain, activity = h.write(tmp_path / "chain.csv", map(h.goldsky, fills)), h.write(tmp_path / "api.json", paid)
    site = h.write(tmp_path / "site.csv", [h.website(fill) | own for fill, own in zip(fills, cash, strict=True)])
    cut_short = h.write(tmp_path / "page.json", paid[::2])
    markets = h.write(tmp_path / "markets.json", map(h.gamma, h.markets_of(fills)))

    def amounts(*paths):
        return amounts_in(*paths, markets=[markets], wallet=h.address(1))

    assert amounts(chain, activity, site) == amounts(chain, site) == [(100, 50), (100, 50), (100, 51), (100, 51)]
    assert amounts(activity, site) == amounts(activity) != amounts(site)
    assert amounts(cut_short, site) == amounts(site)


def test_a_token_that_no_markets_file_names_is_no_outcome_to_predict(tmp_path):
    row = {"wallet": h.address(1), "market_id": "m", "side": "buy", "shares": 2, "usdc": 1, "timestamp": 1_700_000_000}
    path = h.write(tmp_path / "a.csv", [row | {"token_id": token} for token in h.market(1).tokens])
    assert [market["named"] for market in h.read(path).markets] == [False]
    with pytest.raises(InputError, match="line 2: token_id"):
        h.read(h.write(path, [row | {"token_id": "7E+76"}]))


def test_a_fee_is_also_left_out_of_api_rows_that_lost_their_hashes(tmp_path):
    fill = h.fill(1, block=V2_BLOCK)
    row = {key: value for key, value in as_api_row(fill, 0.02).items() if key != "transaction_hash"}
    assert h.read(h.write(tmp_path / "rows.csv", [row])).fills[0][5] == fill.usdc


@pytest.mark.parametrize("seed", range(8))
def test_pages_that_overlap_give_each_fill_once_in_one_file_or_many(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(row_files, "BATCH_CHARACTERS", 700)
    chance = random.Random(seed)
    fills = [h.fill(at) for at in reversed(range(40)) for _ in range(1 + at % 3 * (chance.random() < 0.4))]
    # Each page goes back over four rows, and so past the start of the second in which the page before it ended.
    pages = [[*map(h.api_trades, fills[start : start + 15])] for start in range(0, len(fills), 11)]
    pages = pages if len({row["timestamp"] for row in pages[-1]}) > 1 else pages[:-1]
    for number, page in enumerate(pages):
        h.write(tmp_path / f"many/{number}.json", page)
    joined = h.write(tmp_path / "one.jsonl", [row for page in pages for row in page])
    assert h.read(tmp_path / "many").fills == h.read(joined).fills == h.expected(fills, market_id="condition")


@pytest.mark.parametrize("copies", [2, 8])
def test_a_sorted_dump_of_repeated_pages_stops_and_names_the_option(tmp_path, copies):
    fills = [h.fill(at) for at in range(30)]
    path = h.write(tmp_path / "sorted.csv", [h.api_trades(fill) for fill in fills for _ in range(copies)])
    with pytest.raises(InputError, match=r"sorted\.csv: \d+ of \d+ fills .* --equal-rows drop.* --equal-rows keep"):
        h.read(path)
    assert h.read(path, equal_rows="drop").fills == h.expected(fills, market_id="condition")
    assert len(h.read(path, equal_rows="keep").fills) == 30 * copies


def plain(path, *amounts, names=("shares", "usdc")):
    about = {"wallet": h.address(1), "market_id": "m", "outcome": "Yes", "side": "buy"}
    cells = (dict(zip(names, pair, strict=True)) | {"timestamp": 1_700_000_000 + at} for at, pair in enumerate(amounts))
    return h.write(path, [about | one for one in cells])


def amounts_in(*paths, **options):
    return sorted((fill[4] / 1e6, fill[5] / 1e6) for fill in h.read(*paths, **options).fills)


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        ((2_500_000_000, 1_000_000_000), ("shares", "usdc")),
        ((2500, 1_000_000_000), ("shares", "usdc")),
        ((2_500_000_000, 1000), ("shares", "usdc")),
        ((2_500_000_000, 0.4), ("shares", "price")),
    ],
)
def test_millionths_in_either_column_are_never_read_silently(tmp_path, cells, names):
    path, whole = plain(tmp_path / "a.csv", cells, names=names), plain(tmp_path / "b.csv", (2000, 500))
    with pytest.raises(InputError, match="look like millionths"):
        h.read(path)
    assert amounts_in(path, whole, amounts="millionths") == [(2000, 500), (2500, 1000)]


def test_a_whale_can_say_that_the_amounts_are_whole(tmp_path):
    assert amounts_in(plain(tmp_path / "a.csv", (2_000_000, 900_000)), amounts="whole") == [(2_000_000, 900_000)]


def test_a_single_stray_comma_gets_a_message(tmp_path):
    for stray, others, message in [
        ("0,5", [("12.5", "6.25"), ("1.125", "0.75")], 'line 2: usdc is "0,5", with a decimal comma'),
        ("0,5", [("12.500", "6.250"), ("1.125", "1")], 'line 2: usdc is "0,5", the only comma.* --decimal-mark'),
    ]:
        with pytest.raises(InputError, match=message):
            h.read(plain(tmp_path / "a.csv", ("2", stray), *others))
    read = h.read(plain(tmp_path / "a.csv", ("12,500", "6.25"), ("2.5", "1.5")))
    assert 'shares "12,500" has the only comma, and was read as 12500' in " ".join(read.inputs.warnings)


def test_clob_markets_come_in_pages_and_with_markets_that_never_opened(tmp_path):
    unopened = {"condition_id": "", "question": "Soon?", "tokens": [{"token_id": "", "outcome": ""}] * 2}
    page = {
        "limit": 1000,
        "next_cursor": "LTE=",
        "data": [unopened, *json.loads((CASES / "clob_markets.json").read_text())],
    }
    (tmp_path / "page.json").write_text(json.dumps(page))
    read = h.read(CASES / "clob_fills.csv", markets=[tmp_path / "page.json"])
    assert {market["question"] for market in read.markets} == {one["question"] for one in page["data"][1:]}


def test_a_build_never_reads_a_built_tree_as_fills(tmp_path, cli):
    shutil.copy(CASES / "repeated_page.csv", tmp_path)
    records = [api.build(tmp_path, tmp_path / out, tables_only=True) for out in ("tree", "tree", "other")]
    assert records[0] == records[1] == records[2]
    shutil.copy(CASES / "repeated_page.csv", tmp_path / "tree")
    assert api.build(tmp_path / "tree", tmp_path / "tree", tables_only=True) == records[0]
    ran = cli("build", tmp_path / "tree/dataset/Trade/source/trades.parquet", "--out", tmp_path / "tree")
    assert ran.code == 1 and "which this build replaces" in ran.err
