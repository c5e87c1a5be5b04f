"""Each layout gives the same fills, alone or mixed with others."""

import gzip
import json
import pickle
import random
from dataclasses import replace

import pytest

from behaviorkit.base.errors import InputError
from behaviorkit.polymarket import sources
from tests import histories as h

FILLS = [h.fill(number) for number in range(12)]
LAYOUTS = {
    "Jon-Becker": (h.jon_becker, "block", "id"),
    "SII-WANGZJ": (h.sii_wangzj, "block", "id"),
    "Goldsky or poly_data orderFilled": (h.goldsky, "seconds", "id"),
    "decoded OrderFilled V2": (h.decoded_v2, "block", "id"),
    "raw OrderFilled logs/1": (h.log_v1, "block", "id"),
    "raw OrderFilled logs/2": (h.log_v2, "block", "id"),
    "poly_data trades": (h.poly_data, "seconds", "id"),
    "Data API activity/1": (h.api_activity, "seconds", "condition"),
    "Data API activity/2": (lambda f: h.version_2(h.api_activity(f)), "seconds", "condition"),
    "Data API trades/1": (h.api_trades, "seconds", "condition"),
    "Data API trades/2": (lambda f: h.version_2(h.api_trades(f)), "seconds", "condition"),
}


@pytest.fixture
def markets(tmp_path):
    return [h.write(tmp_path / "gamma.json", map(h.gamma, h.markets_of(FILLS)))]


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_is_known_by_its_content_in_every_format(tmp_path, markets, name, suffix):
    row, clock, market_id = LAYOUTS[name]
    path = h.write(tmp_path / f"fills.{suffix}", map(row, FILLS))
    (tmp_path / "no-extension").write_bytes(gzip.compress(path.read_bytes()) if len(name) % 2 else path.read_bytes())
    read = h.read(tmp_path / "no-extension", markets=markets)
    assert read.fills == h.expected(FILLS, clock, market_id)
    assert (read.inputs.files[0]["layout"], read.inputs.clock) == (name.split("/")[0], clock)
    assert read.inputs.warnings == []


@pytest.mark.parametrize(
    ("row", "wrap"),
    [
        (lambda f: h.version_2(h.api_activity(f)), lambda rows: {"data": rows, "pagination": {"next_cursor": None}}),
        (h.log_v1, lambda rows: {"jsonrpc": "2.0", "id": 1, "result": rows}),
        (h.goldsky, lambda rows: {"data": {"orderFilledEvents": rows}}),
    ],
)
def test_responses_can_be_saved_whole_one_after_another(tmp_path, markets, row, wrap):
    pages = [json.dumps(wrap([row(f) for f in page]), indent=1) for page in (FILLS[:5], FILLS[5:], [])]
    (tmp_path / "pages.json").write_text("".join(pages))
    assert [one[4] for one in h.read(tmp_path / "pages.json", markets=markets).fills] == [
        one[4] for one in h.expected(FILLS)
    ]


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
@pytest.mark.parametrize("form", ["markets", "events", "poly_data"])
def test_markets_come_in_three_layouts_and_may_lie_among_the_fills(tmp_path, form, suffix):
    listed = h.markets_of(FILLS)
    rows = {
        "markets": map(h.gamma, listed),
        "events": [{"id": "9", "slug": "cafes", "markets": [h.gamma(one) | {"events": None} for one in listed]}],
        "poly_data": map(h.poly_data_market, listed),
    }[form]
    h.write(tmp_path / f"markets.{suffix}", rows)
    h.write(tmp_path / "fills.csv", map(h.goldsky, FILLS))
    read = h.read(tmp_path)
    assert read.fills == h.expected(FILLS)
    assert [(one["question"], one["event_slug"]) for one in read.markets] == [(one.question, "cafes") for one in listed]


def test_the_websites_export_needs_a_wallet(tmp_path):
    fills = [replace(one, wallet=h.address(1)) for one in FILLS]
    others = [h.website(FILLS[0]) | {"action": action} for action in ("Redeem", "Deposit", "Withdraw")]
    path = h.write(tmp_path / "history.csv", [*map(h.website, fills), *others])
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    with pytest.raises(InputError, match=r"polymarket\.com export.*--wallet"):
        h.read(path)
    read = h.read(path, wallet=h.address(1).upper())
    assert read.fills == h.expected(fills, market_id="question")
    assert read.dropped == {"payment": 2, "redemption": 1}
    assert (read.markets[0]["outcome0"], read.markets[0]["outcome1"]) == ("No", "Yes")


def test_splits_and_merges_count_and_other_activity_is_dropped_by_reason(tmp_path):
    kinds = ("TRADE", "SPLIT", "MERGE", "REDEEM", "CONVERSION", "REWARD", "MAKER_REBATE")
    read = h.read(h.write(tmp_path / "a.json", [h.api_activity(FILLS[0], kind) for kind in kinds]))
    assert [one[2:4] for one in read.fills] == [("", 2), ("", 3), ("Yes", 0)]
    assert read.dropped == {"conversion": 1, "payment": 2, "redemption": 1}
    assert "1 conversions were not replayed" in read.inputs.warnings[0]


def test_removed_logs_and_other_events_are_dropped(tmp_path, markets):
    rows = [h.log_v1(FILLS[0]), h.log_v2(FILLS[1]) | {"removed": True}, h.log_v1(FILLS[2], "0x" + "ab" * 32, [1])]
    read = h.read(h.write(tmp_path / "logs.json", rows), markets=markets)
    assert read.fills == h.expected(FILLS[:1], "block")
    assert read.dropped == {"log of another event": 1, "log removed by a reorganisation": 1}


def test_identical_rows_are_separate_fills_unless_they_share_a_log_or_come_again_in_api_pages(tmp_path, markets):
    twice = [FILLS[0], FILLS[0]]
    assert len(h.read(h.write(tmp_path / "a.csv", map(h.poly_data, twice))).fills) == 2
    assert h.read(h.write(tmp_path / "b.csv", map(h.api_trades, [*twice, FILLS[1], FILLS[0]]))).dropped == {
        "duplicate": 1
    }
    logs = h.write(tmp_path / "c.csv", map(h.jon_becker, [*twice, replace(FILLS[0], log=99)]))
    assert h.read(logs, markets=markets).dropped == {"duplicate": 1}


@pytest.mark.parametrize("seed", range(8))
def test_mixed_layouts_keep_the_highest_count_that_any_file_has(tmp_path, markets, seed):
    chance = random.Random(seed)

    def logged(one):
        return h.goldsky(one) | {"logIndex": one.log}

    best = dict.fromkeys(FILLS, 0)
    for number, row in enumerate(chance.sample([h.poly_data, h.goldsky, h.api_trades, h.api_activity, logged], 3)):
        counts = {one: chance.randrange(4) for one in FILLS}
        rows = [row(replace(one, log=copy)) for one, count in counts.items() for copy in range(count)]
        h.write(tmp_path / "fills" / f"{number}.csv", chance.sample(rows, len(rows)))
        best = {one: max(best[one], counts[one]) for one in FILLS}
    wanted = h.expected([one for one in FILLS for _ in range(best[one])])
    assert h.read(tmp_path / "fills", markets=markets, equal_rows="keep").fills == wanted


def test_a_fee_does_not_make_one_fill_of_both_endpoints_two(tmp_path):
    h.write(tmp_path / "trades.json", [h.api_trades(FILLS[1])])
    h.write(tmp_path / "activity.json", [h.api_activity(FILLS[1]) | {"usdcSize": 18.05}])
    assert [one[5] for one in h.read(tmp_path).fills] == [18_050_000]


def test_mixed_clocks_are_refused(tmp_path, markets):
    paths = h.write(tmp_path / "a.csv", map(h.jon_becker, FILLS)), h.write(tmp_path / "b.csv", map(h.goldsky, FILLS))
    with pytest.raises(InputError, match=r"a\.csv is timed in blocks and b\.csv in seconds"):
        h.read(*paths, markets=markets)


def test_any_table_can_be_mapped(tmp_path):
    rows = [
        {"Who": f.wallet, "Mkt": f.market.id, "Pick": f.market.outcomes[f.outcome], "side": f.side}
        | {"Qty": f.shares / 1e6, "price": f.usdc / f.shares, "When": f.seconds, "Txn": f.tx, "outcome": "won"}
        for f in FILLS
    ]
    path = h.write(tmp_path / "mine.csv", rows)
    columns = {"wallet": "who", "market_id": "Mkt", "outcome": "Pick", "shares": "Qty", "timestamp": "When"}
    assert h.read(path, columns=columns | {"transaction_hash": "Txn"}).fills == h.expected(FILLS)
    assert "there is no transaction_hash" in h.read(path, columns=columns).inputs.warnings[-1]
    with pytest.raises(InputError, match=r'nearest is "plain fills", for which it lacks shares\..*no column Size'):
        h.read(path, columns=columns | {"shares": "Size"})
    with pytest.raises(InputError, match=r'unknown column "walet"\. Did you mean "wallet"'):
        h.read(path, columns={"walet": "Who"})


def test_a_renamed_column_is_named_and_can_be_mapped(tmp_path):
    path = h.write(tmp_path / "a.csv", map(h.poly_data, FILLS))
    path.write_text(path.read_text().replace("usd_amount", "dollars"))
    with pytest.raises(InputError, match=r'"poly_data trades", for which it lacks usd_amount\..*--column usd_amount='):
        h.read(path)
    assert h.read(path, columns={"usd_amount": "dollars"}).fills == h.expected(FILLS)


def test_parts_are_bounded_and_sorted_and_ranges_add_up(tmp_path, markets, monkeypatch):
    import duckdb
    import pyarrow.parquet as pq

    monkeypatch.setattr("behaviorkit.files.rows.BATCH_CHARACTERS", 700)
    monkeypatch.setattr(sources.parts, "PART_ROWS", 7)
    options = sources.ReadOptions()
    report = sources.read_fills(h.write(tmp_path / "a.csv", map(h.goldsky, FILLS)), tmp_path, 0, options)
    wallets = [pq.read_table(part)["wallet"].to_pylist() for part in report.parts]
    assert len(wallets) > 1 and all(one == sorted(one) and len(one) <= 7 for one in wallets)
    inputs = pickle.loads(pickle.dumps(sources.resolve([report], markets, tmp_path, options)))
    with duckdb.connect() as db:
        for wallet in {one.wallet for one in FILLS}:
            assert sources.load_fills(db, inputs, wallet, wallet) == {}
            assert db.execute("SELECT wallet, count(*) FROM fills GROUP BY 1").fetchall() == [(wallet, 4)]
