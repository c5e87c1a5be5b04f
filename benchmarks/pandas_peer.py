"""The default build of the simulator's output in plain pandas: the peer in build_pandas.py.

    python benchmarks/pandas_peer.py RAW OUT

It is written to be fair: grouped and vectorised where pandas can be, each history line rendered once, and no
`iterrows`. It checks no input and writes no metadata.
"""

import hashlib
import json
import sys
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd

from behaviorkit.polymarket import prompts
from behaviorkit.polymarket.schema import BENCHMARK
from behaviorkit.polymarket.sources.layout import EXCHANGES

ORDER = ["block_number", "log_index", "side", "transaction_hash", "market_id", "choice"]
POSITION = ["wallet", "market_id", "index"]


def read(raw: Path) -> pd.DataFrame:
    markets = pd.read_parquet(raw / "markets.parquet").rename(columns={"id": "market_id"})
    markets["outcome"] = markets.outcomes.map(json.loads)
    markets["token"] = markets.clobTokenIds.map(json.loads)
    markets["outcomes"] = [[name.lower() for name in names] for names in markets.outcome]
    markets["index"] = [[0, 1]] * len(markets)
    tokens = markets.explode(["outcome", "token", "index"]).astype({"index": int, "token": str, "outcome": str})
    tokens["choice"] = tokens.outcome.str.lower()

    fills = pd.read_parquet(raw / "fills").drop_duplicates(["transaction_hash", "log_index"])
    buy = fills.maker_asset_id.astype(str) == "0"
    fills = fills.assign(
        wallet=fills.maker.astype(str).str.lower(),
        side=np.where(buy, "buy", "sell"),
        token=fills.taker_asset_id.astype(str).where(buy, fills.maker_asset_id.astype(str)),
        size=fills.taker_amount.where(buy, fills.maker_amount),
        usdc=fills.maker_amount.where(buy, fills.taker_amount),
        resting=~fills.taker.isin(EXCHANGES),
    )
    sums = {"size": "sum", "usdc": "sum", "block_number": "min", "log_index": "min", "resting": "all"}
    trades = fills.groupby(["wallet", "token", "side", "transaction_hash"], as_index=False, sort=False).agg(sums)
    return trades.merge(tokens, on="token").sort_values(["wallet", *ORDER], ignore_index=True)


def ids(rows: pd.DataFrame, rest: "pd.Series | str") -> list[str]:
    keys = rows.wallet + ":" + rows.market_id.str.len().astype(str) + ":" + rows.market_id + ":" + rest
    return [hashlib.md5(key.encode()).hexdigest()[:20] for key in keys.tolist()]


def earlier(rows: pd.DataFrame, values: pd.Series, how: str = "cumsum") -> pd.Series:
    """The running figure over the wallet's earlier rows; for trades, over its earlier blocks."""
    before = getattr(values.groupby(rows.wallet), how)().groupby(rows.wallet).shift(fill_value=0)
    return before.groupby([rows.wallet, rows.block_number]).transform("first") if "side" in rows else before


def label_trades(t: pd.DataFrame) -> pd.DataFrame:
    sell = t.side == "sell"
    position = t.groupby(POSITION).ngroup()
    total = t["size"].where(~sell, -t["size"]).groupby(position).cumsum()
    after = total - total.groupby(position).cummin().clip(upper=0)
    before = after.groupby(position).shift(fill_value=0)
    t["held"] = after.where(after >= 10_000, 0)
    t["holding_before"], t["holding_after"] = before.where(before >= 10_000, 0) / 1e6, t.held / 1e6
    t["holding"] = t.holding_before.groupby([position, t.block_number]).transform("first")
    t["direction"] = np.select([~sell, after < 10_000], ["increase", "close"], "decrease")
    t["unbacked"] = sell & (t["size"] > before)
    t["shares"], t["amount_usdc_est"], t["price"] = t["size"] / 1e6, t.usdc / 1e6, t.usdc / t["size"]
    t["trade_id"] = t["sample_id"] = ids(t, t.choice + ":" + t.side + ":" + t.transaction_hash)

    timed = t.sort_values([*ORDER, "wallet"])[["token", "block_number", "price"]]
    prices = pd.merge_asof(timed.iloc[:, :2], timed, on="block_number", by="token", allow_exact_matches=False)
    t["last_price"] = prices.price.set_axis(timed.index)
    t["prior_trades"] = count = earlier(t, pd.Series(1, t.index))
    t["prior_markets"] = earlier(t, (~t.duplicated(["wallet", "market_id"])).astype(int))
    t["prior_buy_share"] = earlier(t, (~sell).astype(int)) / count
    t["prior_close_share"] = earlier(t, (t.direction == "close").astype(int)) / count
    t["prior_mean_amount_usdc"] = earlier(t, t.usdc) / count / 1e6
    t["blocks_since_last_trade"] = (t.block_number - earlier(t, t.block_number, "cummax")).where(count > 0)
    return t.assign(first=t.block_number, block=t.block_number)


def label_stances(t: pd.DataFrame) -> pd.DataFrame:
    spans = t.groupby(["wallet", "market_id"]).block_number.agg(stance_first_block="min", stance_last_block="max")
    spans["stake_usdc"] = t.usdc.where(t.side == "buy", 0).groupby([t.wallet, t.market_id]).sum() / 1e6
    finals = t.drop_duplicates(POSITION, keep="last")
    finals = finals.assign(total=finals.groupby(["wallet", "market_id"]).held.transform("sum"))
    kept = [*POSITION, "question", "event_slug", "outcomes", "choice", "held", "total"]
    s = finals.loc[2 * finals.held > finals.total, kept].merge(spans, on=["wallet", "market_id"])
    s = s.sort_values(["wallet", "stance_first_block", "stance_last_block", "market_id"], ignore_index=True)
    s = s.assign(confidence=2 * s.held / s.total - 1, stance_hold_amt=s.held / 1e6, total_hold_amt=s.total / 1e6)
    return s.assign(sample_id=ids(s, "stance"), first=s.stance_first_block, block=s.stance_last_block)


def fixed(values: pd.Series, places: int) -> list[str]:
    return [f"{value:.{places}f}" for value in (np.rint(values * 10**places) / 10**places).tolist()]


def fill(template: str, words: dict[str, list[str]]) -> list[str]:
    return [template.format_map(dict(zip(words, row, strict=True))) for row in zip(*words.values(), strict=True)]


def line_words(rows: pd.DataFrame) -> dict[str, list[str]]:
    words = {"question": rows.question.tolist(), "event": rows.event_slug.tolist()}
    if "side" not in rows:
        return words | {"choice": rows.choice.tolist(), "confidence": fixed(rows.confidence, 2)}
    words |= {"outcome": rows.choice.tolist(), "direction": rows.direction.tolist()}
    return words | {"amount": fixed(rows.amount_usdc_est, 2), "price": fixed(rows.price, 3)}


def habits(rows: pd.DataFrame, count: pd.Series) -> dict[str, list[str]]:
    def percent(flags: pd.Series) -> list[str]:
        return fixed(100 * (earlier(rows, flags.astype(int)) / count), 0)

    def mean(values: pd.Series) -> pd.Series:
        return earlier(rows, np.rint(values * 1e6).astype(int)) / count / 1e6

    def counted(counts: pd.Series, noun: str) -> list[str]:
        return [f"{number} {noun}{'' if number == '1' else 's'}" for number in fixed(counts, 0)]

    def distinct(name: str, noun: str) -> list[str]:
        return counted(earlier(rows, (~rows.duplicated(["wallet", name])).astype(int)), noun)

    size = rows.usdc if "side" in rows else rows.held
    typical, largest = fixed(np.expm1(mean(np.log1p(size / 1e6))), 2), fixed(earlier(rows, size, "cummax") / 1e6, 2)
    words = {"rows": counted(count, "trade" if "side" in rows else "stance"), "events": distinct("event_slug", "event")}
    words["first"] = percent(rows["index"] == 0)
    if "side" in rows:
        words |= {name: percent(rows.direction == name) for name in ("increase", "decrease", "close")}
        words |= {"long_shots": percent(rows.price < 0.2), "favourites": percent(rows.price > 0.8)}
        words |= {"stayed": percent(rows.market_id == rows.groupby("wallet").market_id.shift()), "amount": typical}
        return words | {
            "markets": distinct("market_id", "market"),
            "largest": largest,
            "price": fixed(mean(rows.price), 2),
        }
    words |= {name: percent(rows.choice == name) for name in ("yes", "no")}
    words |= {"other": percent(~rows.choice.isin(["yes", "no"])), "one_sided": percent(rows.held == rows.total)}
    words |= {"at_once": percent(rows["first"] == rows.block), "confidence": fixed(mean(rows.confidence), 2)}
    return words | {"shares": typical, "largest": largest}


def retrieve(task: str, rows: pd.DataFrame, support: pd.DataFrame) -> Iterator[tuple[str, list[dict[str, object]]]]:
    wording = prompts.WORDING[task]
    support = support.sort_values(["event_slug", *([*ORDER, "wallet"] if task == "trade" else ["block", *POSITION])])
    lines = fill(wording.retrieved_line, line_words(support))
    fields = BENCHMARK.config(f"{task}-retrieval").table.schema.field("retrieved").type.value_type.names
    records = support[fields].to_dict("records")
    blocks = {event: group.to_numpy() for event, group in support.groupby("event_slug").block}
    starts = dict(zip(blocks, accumulate(map(len, blocks.values()), initial=0), strict=False))
    for event, first in zip(rows.event_slug.tolist(), rows["first"].tolist(), strict=True):
        count = int(blocks[event].searchsorted(first)) if event in blocks else 0
        span = slice(starts.get(event, 0) + max(count - 5, 0), starts.get(event, 0) + count)
        heading = wording.retrieved_heading if count else wording.none_retrieved
        yield heading + "".join(lines[span]) + "\n", records[span]


def interfaces(task: str, rows: pd.DataFrame, support: pd.DataFrame, count: pd.Series) -> dict[str, pd.DataFrame]:
    wording, words = prompts.WORDING[task], line_words(rows)
    lines = fill(wording.history_line, words)
    words["outcomes"] = [" | ".join(names) for names in rows.outcomes]
    if task == "trade":
        words["last_price"] = [text.replace("nan", prompts.UNKNOWN_PRICE) for text in fixed(rows.last_price, 3)]
        words["holding"] = fixed(rows.holding, 2)
    endings = [f"\n{target}" for target in fill(wording.target, words)]
    ends = (rows.index - rows.groupby("wallet").cumcount() + count).tolist()
    direct, profile, profiled = [], [], []
    for end, known, ending, prose in zip(ends, count, endings, fill(wording.profile, habits(rows, count)), strict=True):
        listed = "".join([f"{number}. {line}" for number, line in enumerate(lines[end - min(known, 30) : end], 1)])
        direct.append(wording.task + (wording.history_heading + listed if known else wording.no_history) + ending)
        profile.append(prose if known else wording.no_history.strip())
        profiled.append(f"{wording.task}{prompts.PROFILE_HEADING}{profile[-1]}\n{ending}{wording.answer}")
    others, retrieved = zip(*retrieve(task, rows, support), strict=True)
    answer = BENCHMARK.config(f"{task}-direct").table.schema.field("target").type.names
    rows = rows.assign(target=rows[answer].to_dict("records"))
    return {
        "direct": rows.assign(input_text=[text + wording.answer for text in direct]),
        "profile": rows.assign(input_text=profiled, profile=profile),
        "retrieval": rows.assign(
            input_text=[a + b + wording.answer for a, b in zip(direct, others, strict=True)], retrieved=retrieved
        ),
        "nohistory": rows.assign(
            input_text=[wording.task + t + wording.answer for t in fill(wording.bare_target, words)]
        ),
    }


def experiment(task: str, rows: pd.DataFrame, minimum: int) -> dict[str, pd.DataFrame]:
    sizes = rows.wallet.value_counts()
    eligible = sorted(sizes.index[sizes >= minimum], key=lambda w: hashlib.sha256(f"0:{task}:{w}".encode()).digest())
    drawn = rows.wallet.isin(eligible[: min(2000, len(eligible) // 2)])
    samples, support = rows[drawn].reset_index(drop=True), rows[~drawn]
    count, size = earlier(samples, pd.Series(1, samples.index)), samples.wallet.map(sizes)
    samples["split"] = np.select([count < size * 70 // 100, count < size * 85 // 100], ["train", "validation"], "test")
    for name in ("choice", "confidence") if task == "belief" else ("direction", "amount_usdc_est"):
        samples[f"label_{name}"] = samples[name]
    return {"source": rows, "splits": samples, "support": support, **interfaces(task, samples, support, count)}


def main(raw: Path, out: Path) -> None:
    trades = label_trades(read(raw))
    tables = {"trade": experiment("trade", trades, 20), "belief": experiment("belief", label_stances(trades), 5)}
    for config in BENCHMARK.configs:
        task, name = config.name.split("-", 1)
        rows, schema = tables[task].get(name, trades), config.table.schema
        for split in config.stems:
            (out / config.folder).mkdir(parents=True, exist_ok=True)
            part = rows.loc[rows.split == split, schema.names] if len(config.stems) > 1 else rows[schema.names]
            part.to_parquet(out / config.path(split), compression="zstd", index=False, schema=schema)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
