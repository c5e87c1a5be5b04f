"""Values as people save them, bad rows, warnings and privacy."""

import json
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from behaviorkit.base.errors import InputError
from behaviorkit.polymarket.sources.options import ReadOptions, list_files, read_wallet_list
from tests import histories as h

FILLS = [h.fill(number) for number in range(12)]
WANTED = h.expected(FILLS)
TIMES = {
    "seconds": lambda t: int(t.timestamp()),
    "seconds as a float": lambda t: t.timestamp(),
    "milliseconds": lambda t: int(t.timestamp()) * 1000 + 999,
    "nanoseconds": lambda t: int(t.timestamp()) * 10**9,
    "Z": lambda t: t.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "a space": lambda t: t.strftime("%Y-%m-%d %H:%M:%S"),
    "an offset": lambda t: t.astimezone(timezone(timedelta(hours=5, minutes=30))).isoformat(),
    "UTC in words": lambda t: t.strftime("%Y-%m-%d %H:%M:%S.000 UTC"),
    "day first": lambda t: t.strftime("%d/%m/%Y %H:%M:%S"),
    "month first": lambda t: t.strftime("%m/%d/%y %I:%M:%S %p"),
    "dots": lambda t: t.strftime("%d.%m.%Y %H:%M:%S"),
    "JavaScript": lambda t: (t + timedelta(hours=1)).strftime("%a %b %d %Y %H:%M:%S GMT+0100 (Central European)"),
}


def poly_data(**changes):
    """The rows, with each named column changed by a function of the fill and the clean value."""
    return [
        {key: changes.get(key, lambda f, value: value)(f, value) for key, value in h.poly_data(f).items()}
        for f in FILLS
    ]


def moment(f):
    return datetime.fromtimestamp(f.seconds, UTC)


@pytest.mark.parametrize("form", TIMES)
def test_times(tmp_path, form):
    rows = poly_data(timestamp=lambda f, _: TIMES[form](moment(f)))
    assert h.read(h.write(tmp_path / "a.csv", rows)).fills == WANTED


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_typed_cells(tmp_path, suffix):
    rows = poly_data(
        timestamp=lambda f, _: moment(f).replace(tzinfo=None),
        market_id=lambda f, value: float(value),
        usd_amount=lambda f, _: Decimal(f.usdc) / 10**6,
    )
    assert h.read(h.write(tmp_path / f"a.{suffix}", rows)).fills == WANTED


@pytest.mark.parametrize(
    ("spell", "delimiter"),
    [
        (lambda x: str(x).replace(".", ","), ";"),
        (lambda x: str(x).replace(".", ","), ","),
        (lambda x: f"{x:,.6f}".translate(str.maketrans(",.", ".,")), ";"),
        (lambda x: f"{x:,.6f}".replace(",", "\xa0").replace(".", ","), "\t"),
        (lambda x: f"${x:,.6f}", ","),
        (lambda x: f" {x:.12E} ", "|"),
    ],
)
def test_numbers(tmp_path, spell, delimiter):
    rows = poly_data(usd_amount=lambda f, x: spell(x), token_amount=lambda f, x: spell(x))
    assert h.read(h.write(tmp_path / "a.csv", rows, delimiter=delimiter)).fills == WANTED


def test_letter_case_and_stray_spaces(tmp_path):
    loud = dict.fromkeys(("maker", "transactionHash", "nonusdc_side"), lambda f, text: f"{text.upper()} ")
    rows = [{key.upper().replace("_", " "): value for key, value in row.items()} for row in poly_data(**loud)]
    assert h.read(h.write(tmp_path / "a.csv", rows)).fills == WANTED


@pytest.mark.parametrize(
    ("column", "value", "flag", "option", "place", "wanted"),
    [
        ("timestamp", "01/02/2024 00:00:00", "--date-order", {"date_order": "dmy"}, 6, 1706745600),
        ("timestamp", "01/02/2024 00:00:00", "--date-order", {"date_order": "mdy"}, 6, 1704153600),
        ("token_amount", "1,234", "--decimal-mark", {"decimal_mark": ","}, 4, 1_234_000),
        ("token_amount", "1,234", "--decimal-mark", {"decimal_mark": "."}, 4, 1_234_000_000),
    ],
)
def test_an_ambiguity_is_named_and_a_flag_settles_it(tmp_path, column, value, flag, option, place, wanted):
    path = h.write(tmp_path / "a.csv", [h.poly_data(FILLS[0]) | {"usd_amount": "1", column: value}])
    with pytest.raises(InputError, match=f'line 2: {column} is "{value}".*{flag}'):
        h.read(path)
    assert h.read(path, **option).fills[0][place] == wanted


@pytest.mark.parametrize(
    ("row", "column", "value", "why"),
    [
        (h.api_activity, "size", "n/a", "not a number"),
        (h.api_activity, "size", "inf", "not a number"),
        (h.api_activity, "usdcSize", "-3", "below zero"),
        (h.api_activity, "size", "1e30", "over the limit"),
        (h.api_activity, "side", "HOLD", "not BUY or SELL"),
        (h.api_activity, "type", "TRAED", "not TRADE"),
        (h.api_activity, "proxyWallet", "0x12ab", "not a wallet's address"),
        (h.api_activity, "timestamp", "12:30:05", "not a date"),
        (h.api_activity, "timestamp", "1.73E+09", "a spreadsheet has rounded"),
        (h.poly_data, "timestamp", "2024-02-30T00:00:00", "not a date"),
        (h.poly_data, "timestamp", "2024-02-03 10:00:00 IST", "not a date"),
        (h.poly_data, "transactionHash", "0x4fa63981", "not a transaction's hash"),
        (h.goldsky, "takerAssetId", "7.13E+76", "a spreadsheet has rounded"),
        (h.goldsky, "takerAssetId", "0", "one of the two assets"),
        (h.goldsky, "makerAmountFilled", "1.88E+09", "a spreadsheet has rounded"),
        (h.goldsky, "makerAmountFilled", "18.5", "not a whole number"),
        (h.log_v1, "data", "0x00ff", "not the five words"),
    ],
)
def test_a_bad_row_stops_the_build_or_is_saved(tmp_path, row, column, value, why):
    rows = list(map(row, FILLS))
    rows[3][column] = value
    path = h.write(tmp_path / "may.csv", rows)
    markets = [h.write(tmp_path / "m.json", map(h.gamma, h.markets_of(FILLS)))]
    with pytest.raises(InputError) as stopped:
        h.read(path, markets=markets)
    assert str(stopped.value).startswith(f'{path}, line 5: {column} is "{value}", ')
    assert why in str(stopped.value) and "--skip-bad-rows" in str(stopped.value)
    read = h.read(path, markets=markets, skip_bad_rows=True)
    assert (len(read.fills), read.dropped) == (11, {"bad row": 1})
    assert [(one["file"], one["line"], one["row"][column]) for one in read.bad_rows] == [("may.csv", 5, value)]
    assert "SECRET" not in json.dumps(read.bad_rows)


def test_a_rounded_token_does_no_harm_where_the_row_names_its_outcome(tmp_path):
    path = h.write(tmp_path / "a.csv", [h.api_trades(f) | {"asset": "7E+76"} for f in FILLS])
    assert h.read(path).fills == h.expected(FILLS, market_id="condition")


def test_a_rounded_token_in_a_markets_file_is_named(tmp_path):
    markets = h.write(tmp_path / "m.csv", [h.poly_data_market(h.market(1)) | {"token1": "7.13E+76"}])
    with pytest.raises(InputError, match=r"m\.csv, line 2: .*7\.13E\+76.*spreadsheet"):
        h.read(h.write(tmp_path / "a.csv", [h.goldsky(FILLS[0])]), markets=[markets])


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_line_cut_short_is_a_bad_row_that_keeps_no_profile(tmp_path, suffix):
    path = h.write(tmp_path / f"a.{suffix}", map(h.api_activity, FILLS))
    lines = path.read_text().splitlines()
    lines[4] = lines[4].partition("SECRET.png")[0]
    path.write_text("\n".join(lines))
    with pytest.raises(InputError, match=r"line 5: (the header has 19 cells|the JSON is cut short)"):
        h.read(path)
    read = h.read(path, skip_bad_rows=True)
    assert len(read.fills) == 11
    assert [(one["line"], one["row"]) for one in read.bad_rows] == [(5, None)]


def test_values_that_look_damaged_are_warned_of(tmp_path):
    rows = poly_data(timestamp=lambda f, text: text[:16], usd_amount=lambda f, _: f.usdc / 10_000)
    warnings = "".join(h.read(h.write(tmp_path / "a.csv", rows)).inputs.warnings)
    assert "times have no seconds" in warnings and "far over 1 USDC a share" in warnings


def test_pseudonyms_depend_on_the_key_alone(tmp_path):
    rows = list(map(h.api_activity, FILLS))
    rows[0]["size"] = "n/a"
    rows[1]["proxyWallet"] = FILLS[1].wallet[:30]
    path = h.write(tmp_path / f"{FILLS[0].wallet}.csv", rows)
    one, again, other = (h.read(path, key=key, skip_bad_rows=True) for key in (b"one", b"one", b"two"))
    assert one.fills == again.fills
    assert not {row[0] for row in one.fills} & {row[0] for row in other.fills}
    assert sorted(row[1:7] for row in one.fills) == sorted(
        row[1:7] for row in h.expected(FILLS[2:], market_id="condition")
    )
    assert not any(text[2:20] in repr(one) for f in FILLS for text in (f.wallet, f.tx))
    (tmp_path / "wallets.txt").write_text(FILLS[2].wallet.upper())
    assert read_wallet_list(tmp_path / "wallets.txt", ReadOptions(key=b"one"))[0] in {row[0] for row in one.fills}
    assert "one" not in repr(ReadOptions(key=b"one")).replace("None", "")


@pytest.mark.parametrize(
    "text",
    [
        "{a}\n{b}\n",
        "\ufeff{A}\r\n\r\n {b} \r\n{a}",
        "# whales\n{a}  # the first\n{b}",
        "My wallets\n\nwallet\n{a}\nwallet\n{b}",
        "{a}, {b}",
        "{a},alice\n{b},bob",
        "Name;Wallet Address;Referrer\nAl;{a};{c}\nBo;{b};{c}",
        '["{a}", "{b}"]',
        '{{"wallets": ["{a}", "{b}"]}}',
        '[{{"proxyWallet": "{a}"}}, {{"proxyWallet": "{b}"}}]',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_wallet_lists(tmp_path, text, encoding):
    a, b = h.address(1), h.address(2)
    (tmp_path / "list").write_bytes(text.format(a=a, A=a.upper(), b=b, c=h.address(3)).encode(encoding))
    assert read_wallet_list(tmp_path / "list", ReadOptions()) == [a, b]


@pytest.mark.parametrize("header", ["Address", h.address(1)])
def test_a_wallet_list_in_a_workbook(tmp_path, header):
    path = h.write(tmp_path / "list.xlsx", [{header: h.address(1)}, {header: h.address(2)}])
    assert read_wallet_list(path, ReadOptions()) == [h.address(1), h.address(2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "no wallets"), ("{a}\n0x12", 'line 2: "0x12" is not'), ("{a}\nbob", "line 2"), ("{a}\n9.8E+47", "rounded")],
)
def test_bad_wallet_lists(tmp_path, text, message):
    (tmp_path / "list").write_text(text.format(a=h.address(1)))
    with pytest.raises(InputError, match=message):
        read_wallet_list(tmp_path / "list", ReadOptions())


def test_folders_give_their_data_files_once(tmp_path):
    for name in ("b/2.csv", "a.csv", "README.md", ".DS_Store", "~$a.xlsx", ".git/config"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    (tmp_path / "record.json").write_text('{\n  "format_version": 1}')
    assert list_files([tmp_path / "b" / "2.csv", tmp_path]) == [tmp_path / "a.csv", tmp_path / "b" / "2.csv"]
    with pytest.raises(InputError, match="no such file"):
        list_files([tmp_path / "absent"])
    with pytest.raises(InputError, match="empty, with no fills"):
        h.read(tmp_path)
