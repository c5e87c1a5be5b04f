import gzip
import json
import random
from collections import Counter
from dataclasses import replace

import pytest

import behaviorbench as api
from behaviorkit.polymarket import fetch as fetching
from behaviorkit.polymarket.fetch import FetchError
from tests import histories as h
from tests.polymarket_server import PROXY_LIMIT, error, polymarket_server

WALLET, OTHER = h.address(1), h.address(2)
MARKETS = [h.gamma(h.market(1), closed=True), h.gamma(h.market(2), closed=False)]
BUSY = error(503, "dependency_unavailable", "try later", retryable=True)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(fetching, "FIRST_WAIT", 0.001)


def activity(fill):
    return h.version_2(h.api_activity(fill))


def history(seconds, wallet=WALLET):
    return [activity(h.fill(at, wallet=wallet)) | {"timestamp": second} for at, second in enumerate(seconds)]


def fetch(server, out, wallets=(WALLET,), **options):
    return fetching.fetch(wallets, out, data_api=server.url, gamma_api=server.url, **{"rate": 1e6} | options)


def keys(rows):
    return Counter((row["proxy_wallet"], row["timestamp"], row["transaction_hash"]) for row in rows)


def saved(out):
    return keys(
        json.loads(line) for path in out.glob("*.gz") for line in gzip.decompress(path.read_bytes()).splitlines()
    )


def test_it_gets_every_page_and_rows_older_than_three_years(tmp_path):
    rows = history(1_500_000_000 + at // 7 for at in range(6100))
    with polymarket_server(rows, MARKETS) as server:
        record = fetch(server, tmp_path / "raw")
    assert saved(tmp_path / "raw") == keys(rows)
    assert record["counts"] == {"wallets": 1, "rows": 6100, "markets": 2}
    assert server.statuses == [200] * 8


@pytest.mark.parametrize("seed", range(4))
def test_no_row_is_lost_or_repeated_at_a_seam_or_after_an_empty_page(tmp_path, seed):
    chance, rows = random.Random(seed), []
    for wallet in (WALLET, OTHER):
        crowds = [chance.choice((1, 1, 4, 5, 6, 10)) for _ in range(3)]
        own = history((1_700_000_000 + at for at, crowd in enumerate(crowds) for _ in range(crowd)), wallet)
        rows += [row for row in own for _ in range(chance.choice((1, 1, 2)))]
    with polymarket_server(rows, MARKETS, page=5, empty_pages=seed % 2) as server:
        fetch(server, tmp_path / "raw", (WALLET, OTHER))
    assert saved(tmp_path / "raw") == keys(rows)
    assert len(h.read(tmp_path / "raw").fills) == len(rows)


def test_rows_that_arrive_meanwhile_shift_nothing(tmp_path):
    with polymarket_server(history(range(1_700_000_000, 1_700_000_030)), MARKETS, page=7) as server:
        server.trouble = lambda number: server.activity.extend(history([1_800_000_000 + number] * (number < 3)))
        fetch(server, tmp_path / "raw")
    assert saved(tmp_path / "raw") == keys(server.activity)


def test_the_services_rate_holds_across_threads_whatever_is_asked_for(tmp_path):
    assert fetching.MOST_A_SECOND * 10 < 200
    with polymarket_server([], limit=(15, 0.5)) as server:
        record = fetch(server, tmp_path / "raw", [h.address(number) for number in range(1, 21)], rate=90)
    assert server.statuses == [200] * 20
    assert "20 of 20 wallets have no activity" in record["warnings"][0]


def test_passing_failures_are_retried_after_the_wait_that_is_asked_for(tmp_path):
    rows = history(range(1_700_000_000, 1_700_000_020))
    troubles = {
        1: error(429, "rate_limited", "slow down", retryable=True, retry_after=1),
        2: PROXY_LIMIT,
        4: "drop",
        5: (200, "<html>Just a moment", {}),
        6: (200, {"data": [], "pagination": {"has_more": True, "next_cursor": None}}, {}),
        7: BUSY,
        10: (502, "Bad gateway", {}),
    }
    with polymarket_server(rows, MARKETS, page=8) as server:
        server.trouble = troubles.get
        fetch(server, tmp_path / "raw")
    assert saved(tmp_path / "raw") == keys(rows)
    assert server.requests[1][0] - server.requests[0][0] >= 1


@pytest.mark.parametrize(
    ("answer", "message", "requests"),
    [
        (error(500, "internal", "broken"), "HTTP 500 (broken, code internal, trace_id trace-7)", 1),
        ((410, {"error": "gone"}, {}), "retired", 1),
        ((200, {"data": [], "pagination": {"next_cursor": "a", "has_more": True}}, {}), "same cursor twice", 2),
        ((200, {"data": history([5], OTHER), "pagination": {}}, {}), "not activity of", 1),
    ],
)
def test_what_no_retry_can_mend_stops_it_at_once(tmp_path, answer, message, requests):
    with polymarket_server([]) as server, pytest.raises(FetchError) as raised:
        server.trouble = lambda number: answer
        fetch(server, tmp_path / "raw")
    assert message in str(raised.value) and len(server.requests) == requests


def test_a_wallet_starts_afresh_if_its_saved_cursor_has_expired(tmp_path):
    rows = history(range(1_700_000_000, 1_700_000_030))
    with polymarket_server(rows, MARKETS, page=10) as server:
        server.trouble = lambda number: number == 3 and BUSY
        with pytest.raises(FetchError):
            fetch(server, tmp_path / "raw", retries=0)
        server.epoch += 1
        fetch(server, tmp_path / "raw")
    assert 400 in server.statuses and saved(tmp_path / "raw") == keys(rows)


def test_markets_are_paged_v2_markets_keep_their_tokens_and_combos_are_left_out(tmp_path):
    v2 = [replace(h.market(at, ("Oilers", "Kings")), condition=f"0x01{at:060x}") for at in range(1, 46)]
    fills = [h.fill(at, wallet=WALLET, market=market) for at, market in enumerate(v2)]
    markets = [
        h.gamma(fill.market) | {"version": "v2", "positionIds": fill.market.tokens, "clobTokenIds": '["1", "2"]'}
        for fill in fills
    ]
    combo = activity(replace(fills[0], tx="0x" + "c" * 64)) | {"condition_id": "0x03" + "3" * 60, "outcome": ""}
    rows = [
        *(activity(fill) | {"outcome": "", "outcome_index": 999} for fill in fills),
        combo | {"is_combo": True},
        combo,
    ]
    with polymarket_server(rows, markets, page=30) as server:
        record = fetch(server, tmp_path / "raw")
    assert record["counts"]["markets"] == 45 and [text[:23] for text in record["warnings"]] == [
        "2 rows are combo trades"
    ]
    read = h.read(tmp_path / "raw")
    assert read.fills == h.expected(fills, market_id="condition")
    assert [(reason[:11], count) for reason, count in read.dropped.items()] == [("combo trade", 2)]


def test_a_folder_that_was_fetched_from_version_1_still_builds(tmp_path):
    fills = [h.fill(at // 2) for at in range(20)]
    h.write(tmp_path / "activity-00000.jsonl", (h.api_activity(fill) | {"fetchVersion": 1} for fill in fills))
    h.write(tmp_path / "markets.jsonl", MARKETS)
    (tmp_path / "fetch.json").write_text('{"format_version": 1}')
    assert h.read(tmp_path).fills == h.expected(fills, market_id="condition")


@pytest.mark.parametrize("last_good", [3, 5])
def test_it_goes_on_from_where_it_stopped(tmp_path, last_good):
    rows = history(range(1_700_000_000, 1_700_000_050))
    with polymarket_server(rows, MARKETS, page=10) as server:
        fetch(server, tmp_path / "whole")
        needed = len(server.requests)
        server.trouble = lambda number: number > needed + last_good and BUSY
        with pytest.raises(FetchError, match=r"HTTP 503 .*, in 2 tries.*run the same command again"):
            fetch(server, tmp_path / "raw", retries=1)
        assert not (tmp_path / "raw").exists()
        for path in tmp_path.rglob(f"{WALLET}.jsonl"):
            path.write_bytes(path.read_bytes() + b'{"half a row, as a kill leaves')
        server.trouble = lambda number: None
        server.requests.clear()
        fetch(server, tmp_path / "raw")
    assert len(server.requests) <= needed - last_good + 1
    files = [{path.name: path.read_bytes() for path in (tmp_path / name).iterdir()} for name in ("raw", "whole")]
    assert files[0] == files[1]


def test_a_second_fetch_replaces_the_first_and_splits_no_second(tmp_path, monkeypatch):
    fills = [h.fill(at // 3, wallet=WALLET) for at in range(12)]
    with polymarket_server(map(activity, fills), MARKETS) as server:
        monkeypatch.setattr(fetching, "FILE_ROWS", 4)
        fetch(server, tmp_path / "raw")
        assert len(list(tmp_path.glob("raw/*.gz"))) == 3
        assert h.read(tmp_path / "raw").fills == h.expected(fills, market_id="condition")
        del server.activity[3:]
        fetch(server, tmp_path / "raw")
    assert saved(tmp_path / "raw").total() == 3


def test_the_command_writes_a_folder_that_builds_and_holds_no_profile(cli, tmp_path):
    teams = h.market(3, ("Oilers", "Kings"))
    fills = [h.fill(at, wallet=WALLET) for at in range(99)] + [h.fill(0, wallet=WALLET, market=teams)]
    (tmp_path / "wallets.txt").write_text(f"{WALLET.upper().replace('0X', '0x')}\n{OTHER}\n")
    with polymarket_server(map(activity, fills), [MARKETS[0], h.gamma(teams, closed=False)]) as server:
        where = ("--data-api", server.url, "--gamma-api", server.url, "--rate", 90)
        ran = cli("fetch", "--wallet-list", tmp_path / "wallets.txt", "--out", tmp_path / "raw", *where)
    assert ran.code == 0
    assert "Gamma lacks 1 of the markets" in ran.err and f"no activity, the first being {OTHER}" in ran.err
    for path in (tmp_path / "raw").iterdir():
        assert b"SECRET" not in (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    read = h.read(tmp_path / "raw")
    assert read.fills == h.expected(fills, market_id="condition")
    assert read.inputs.warnings == []


@pytest.mark.parametrize(
    ("wallet", "url", "message"),
    [
        (WALLET, "{}/v9", "refused a request: HTTP 404"),
        (WALLET, "no url", "is not a URL"),
        ("alice", "{}", '"alice" is not a wallet'),
    ],
)
def test_refusals_are_plain_and_write_nothing(cli, tmp_path, wallet, url, message):
    (tmp_path / "wallets.txt").write_text(wallet)
    with polymarket_server([]) as server:
        where = ("--data-api", url.format(server.url), "--gamma-api", server.url)
        ran = cli("fetch", "--wallet-list", tmp_path / "wallets.txt", "--out", tmp_path / "raw", *where)
    assert ran.code == 1 and message in ran.err
    assert len(server.requests) <= 1 and not (tmp_path / "raw").exists()


@pytest.mark.parametrize("in_activity", [["", ""], ["00", "00"], ["", "00"]])
def test_a_condition_id_is_matched_with_or_without_its_padding(tmp_path, in_activity):
    condition = f"0x01{'ab' * 30}"
    market = replace(h.market(1), condition=f"{condition}00")
    bought = activity(h.fill(0, wallet=WALLET, market=market, buy=True)) | {"title": "", "slug": ""}
    split = bought | {"type": "SPLIT", "side": "", "transaction_hash": f"0x{7:064x}"}
    rows = [row | {"condition_id": condition + zeros} for row, zeros in zip((bought, split), in_activity, strict=True)]
    with polymarket_server(rows, [h.gamma(market, closed=True)]) as server:
        record = fetch(server, tmp_path / "raw")
    assert record["counts"]["markets"] == 1 and not record["warnings"]
    built = api.build(tmp_path / "raw", tmp_path / "tree", tables_only=True)
    assert built["counts"]["markets"] == 1 and not built["warnings"]
