import json
from collections import Counter, defaultdict

import pyarrow.parquet as pq
import pytest

from behaviorkit.base.errors import InputError
from behaviorkit.polymarket.schema import SIMULATED_MARK
from behaviorkit.polymarket.simulate import simulate


class Replay:
    """The simulator's files, read row by row."""

    def __init__(self, folder):
        self.markets = pq.read_table(folder / "markets.parquet").to_pylist()
        self.fills = pq.read_table(folder / "fills").to_pylist()
        tokens = {
            token: (market, outcome)
            for market in self.markets
            for token, outcome in zip(json.loads(market["clobTokenIds"]), json.loads(market["outcomes"]), strict=True)
        }
        trades = Counter()
        for fill in self.fills:
            buys = fill["maker_asset_id"] == "0"
            key = fill["transaction_hash"], fill["maker"], fill["taker_asset_id" if buys else "maker_asset_id"]
            trades[key] += fill["taker_amount"] if buys else -fill["maker_amount"]
        self.directions, self.by_wallet, self.by_event = Counter(), Counter(), Counter()
        positions = defaultdict(Counter)
        for (_, wallet, token), shares in trades.items():
            market, outcome = tokens[token]
            held = positions[wallet, market["id"]]
            held[outcome] += shares
            assert shares and held[outcome] >= 0
            self.directions["increase" if shares > 0 else "decrease" if held[outcome] else "close"] += 1
            self.by_wallet[wallet] += 1
            self.by_event[market["event_slug"]] += 1
        self.stances = {key: +held for key, held in positions.items() if +held}


@pytest.mark.parametrize(("scale", "seed"), [(0.0001, 1), (0.0001, 2), (0.0005, 0), (0.001, 3)])
def test_the_record_counts_what_the_files_hold_and_every_sell_is_backed(tmp_path, scale, seed):
    record = simulate(tmp_path / "raw", scale, seed)
    replay = Replay(tmp_path / "raw")
    assert record == json.loads((tmp_path / "raw/simulation.json").read_text())
    assert record["counts"] == {
        "fills": len(replay.fills),
        "trades": replay.directions.total(),
        "stances": len(replay.stances),
        "wallets": len(replay.by_wallet),
        "markets": len({market["id"] for market in replay.markets}),
        "events": len({market["event_slug"] for market in replay.markets}),
    }
    assert replay.directions.total() == round(6_572_372 * scale) < len(replay.fills)
    assert len(replay.stances) == pytest.approx(1_810_609 * scale, rel=0.05)


def test_labels_and_habits_are_near_those_of_real_data(tmp_path):
    simulate(tmp_path / "raw", 0.005)
    replay = Replay(tmp_path / "raw")
    shares = {name: count / replay.directions.total() for name, count in replay.directions.items()}
    assert shares == pytest.approx({"increase": 0.60, "decrease": 0.19, "close": 0.21}, abs=0.005)
    assert sum(len(held) == 1 for held in replay.stances.values()) / len(replay.stances) == pytest.approx(
        0.96, abs=0.005
    )
    earlier, own = defaultdict(Counter), 0
    for (wallet, _), held in replay.stances.items():
        choice = max(held, key=held.get)
        own += choice == max(earlier[wallet], key=earlier[wallet].get, default="Yes")
        earlier[wallet][choice] += 1
    everyone = sum(earlier.values(), Counter())
    assert everyone["Yes"] / everyone.total() == pytest.approx(0.71, abs=0.05)
    assert own / everyone.total() == pytest.approx(0.86, abs=0.04)
    assert {"No", "Up", "Under"} < set(everyone)


def test_a_small_run_has_enough_wallets_for_both_tasks(simulated_raw):
    replay = Replay(simulated_raw)
    assert sum(count >= 20 for count in replay.by_wallet.values()) >= 20
    assert sum(count >= 5 for count in Counter(wallet for wallet, _ in replay.stances).values()) >= 20
    in_block = Counter(block for block, *_ in {(f["block_number"], f["transaction_hash"]) for f in replay.fills})
    assert max(in_block.values()) > 1
    assert {len(token) for market in replay.markets for token in json.loads(market["clobTokenIds"])} == {78}


def test_files_are_marked_and_in_block_order_and_a_smaller_run_leaves_none_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("behaviorkit.polymarket.simulate.FILE_ROWS", 500)
    out = tmp_path / "raw"
    assert len(simulate(out, 0.0005)["files"]) > 6
    places = [(fill["block_number"], fill["log_index"]) for fill in Replay(out).fills]
    assert places == sorted(set(places))
    (out / "notes.txt").write_text("mine")
    record = simulate(out, 0.0001)
    assert sorted(path.relative_to(out).as_posix() for path in out.rglob("*.parquet")) == record["files"]
    assert all(SIMULATED_MARK in pq.read_metadata(out / path).metadata for path in record["files"])
    assert (out / "notes.txt").read_text() == "mine"


def test_the_seed_decides_the_rows(cli, tmp_path):
    for name, seed in (("a", 5), ("b", 5), ("c", 6)):
        assert cli("simulate", "--out", tmp_path / name, "--scale", 0.0001, "--seed", seed).code == 0
    a, b, c = (Replay(tmp_path / name) for name in "abc")
    assert a.fills == b.fills != c.fills
    assert a.markets == b.markets != c.markets


def test_one_wallet_and_one_event_can_take_a_share_of_the_trades(tmp_path):
    simulate(tmp_path / "raw", 0.001, wallet_share=0.4, event_share=0.5)
    replay = Replay(tmp_path / "raw")
    assert replay.by_wallet.total() == 6572
    assert max(replay.by_wallet.values()) == round(6572 * 0.4)
    assert max(replay.by_event.values()) / 6572 == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("options", [{"wallet_share": 1}, {"wallet_share": -0.1}, {"event_share": 2}, {"seed": -1}])
def test_impossible_options_are_refused(tmp_path, options):
    with pytest.raises(InputError, match=next(iter(options))):
        simulate(tmp_path / "raw", 0.001, **options)


@pytest.mark.parametrize("scale", ["0", "-1", "nan", "1000"])
def test_a_scale_out_of_range_is_refused(cli, tmp_path, scale):
    ran = cli("simulate", "--out", tmp_path / "raw", "--scale", scale)
    assert ran.code == 1 and "0.0001 to 2" in ran.err
    assert not list(tmp_path.iterdir())


def test_someone_elses_folder_is_left_alone(cli, tmp_path):
    (tmp_path / "markets.parquet").write_text("mine")
    assert cli("simulate", "--out", tmp_path, "--scale", 0.0001).code == 1
    assert (tmp_path / "markets.parquet").read_text() == "mine"
