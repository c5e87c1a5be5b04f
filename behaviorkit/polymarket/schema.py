"""Every column, table and config of BehaviorBench, declared once."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from behaviorkit.dataset.declarations import Benchmark, Column, ConfigSpec, Table

SPLITS = ("train", "validation", "test")
DIRECTIONS = ("increase", "decrease", "close")
HISTORY_LIMIT = 30
RETRIEVAL_LIMIT = 5
MICRO = 1_000_000
"""Amounts are added up as whole millionths."""
SIMULATED_MARK = b"behaviorbench.simulated"
"""The key that the simulator sets in its Parquet files' metadata."""

_CLOCK = "a block number, or Unix seconds where metadata/build.json says so"


def _quantity(name: str, description: str, **more: Any) -> Column:
    return Column(name, "float64", description, minimum=0, **more)


WALLET = Column("wallet", "string", "The wallet's address in lower case: a pseudonym.", is_folded=True)
MARKET_ID = Column("market_id", "string", "The market's id, as text.", serves_as="market")
QUESTION = Column("question", "string", "The market's question.")
EVENT_SLUG = Column("event_slug", "string", "The event that groups related markets.", serves_as="event")
SPLIT = Column("split", "string", "The split that holds the row.", values=SPLITS, is_folded=True)
SAMPLE_ID = Column(
    "sample_id",
    "string",
    "A hash of what the row is about, the same in every interface.",
    published=True,
    stated="The row's id.",
    distinct=True,
    serves_as="id",
)
INPUT_TEXT = Column("input_text", "string", "The prompt.", published=True, distinct=True, serves_as="prompt")
SYSTEM_PROMPT = Column("system_prompt", "string", "What is sent as the system turn.", nullable=True)

CHOICE = Column(
    "choice",
    "string",
    "The outcome held most at the end, in lower case. Often not yes or no.",
    serves_as="label",
    is_folded=True,
)
CONFIDENCE = _quantity(
    "confidence",
    "2 × stance_hold_amt / total_hold_amt − 1: an imbalance of holdings, not a probability or a price.",
    maximum=1,
    published=True,
    serves_as="number",
)
FIRST_BLOCK = Column(
    "stance_first_block",
    "int64",
    f"The wallet's first trade, split or merge in the market: {_CLOCK}.",
    serves_as="clock",
)
LAST_BLOCK = Column(
    "stance_last_block", "int64", f"The wallet's last trade, split or merge in the market: {_CLOCK}.", serves_as="end"
)

TRADE_ID = Column(
    "trade_id", "string", "A hash of the wallet, market, outcome, side and transaction.", distinct=True, serves_as="id"
)
OUTCOME = Column("outcome", "string", "The outcome traded, as the market spells it.", is_folded=True)
PRICE = _quantity("price", "USDC per share.")
AMOUNT = _quantity(
    "amount_usdc_est",
    "The USDC exchanged, fees aside.",
    stated="The trade's estimated size in USDC.",
    serves_as="number",
)
BLOCK = Column("block_number", "int64", f"When the trade happened: {_CLOCK}.", serves_as="clock")
LOG_INDEX = Column(
    "log_index", "int64", "The lowest log index of the fills; null if the input has none.", nullable=True
)
DIRECTION = Column(
    "direction",
    "string",
    "increase for a buy, close for a sell that leaves under 0.01 share, else decrease.",
    values=DIRECTIONS,
    stated="The direction of the trade.",
    serves_as="label",
    is_folded=True,
)
UNBACKED = Column("unbacked", "bool", "A sell of more shares than the input shows the wallet to hold.")
RESTING = Column(
    "resting",
    "bool",
    "The trade filled an order that was resting in the book, so the wallet did not choose its moment; "
    "null if the input does not show it.",
    nullable=True,
    optional=True,
)
LAST_PRICE = _quantity(
    "last_price",
    "The price of any wallet's last trade of this outcome in an earlier block; null if there is none.",
    nullable=True,
)
HOLDING = _quantity("holding", "Shares of the outcome held before the block.", optional=True)
OUTCOMES = Column("outcomes", "string", "The market's outcomes in its own order, in lower case.", is_list=True)
STAKE = _quantity(
    "stake_usdc",
    "The USDC that the wallet paid in the market, for buys and splits.",
    optional=True,
)
PROFILE = Column("profile", "string", "The profile that the prompt shows.", distinct=True, optional=True)

_LIKELY = ("id", "wallet", "market", "question", "event", "outcome", "clock", "end", "log_index")
_LIKELY_IN_SUPPORT = (*_LIKELY, "label", "number")

STANCES = Table(
    "belief_stances",
    "One row for each wallet and market, from the wallet's final holdings.",
    (
        WALLET,
        MARKET_ID,
        QUESTION,
        EVENT_SLUG,
        CHOICE,
        CONFIDENCE,
        _quantity("stance_hold_amt", "Shares held of the chosen outcome.", published=True),
        _quantity("total_hold_amt", "Shares held of both outcomes.", published=True),
        FIRST_BLOCK,
        LAST_BLOCK,
    ),
    key=("wallet", "market_id"),
    required=("confidence", "stance_hold_amt|market_id"),
    named=("confidence", "stance_hold_amt", "total_hold_amt"),
    likely=_LIKELY,
)
BELIEF_SUPPORT = replace(STANCES, required=("wallet",), named=(), likely=_LIKELY_IN_SUPPORT)

TRADES = Table(
    "trade_trades",
    "One row for all fills of one wallet, outcome and side in one transaction.",
    (
        TRADE_ID,
        WALLET,
        MARKET_ID,
        QUESTION,
        EVENT_SLUG,
        OUTCOME,
        Column("side", "string", "Whether the wallet bought or sold.", values=("buy", "sell")),
        _quantity("shares", "The shares exchanged."),
        PRICE,
        AMOUNT,
        BLOCK,
        LOG_INDEX,
        Column("transaction_hash", "string", "The transaction's hash, in lower case.", distinct=True),
    ),
    key=("trade_id",),
    required=("wallet", "market_id", "side|direction"),
    likely=_LIKELY,
)

PRICE_MATCHED = Table(
    "trade_price_matched",
    "The price that each trade's wallet could have seen.",
    (TRADE_ID, LAST_PRICE),
    key=("trade_id",),
    likely=("id",),
)

SEMANTIC = Table(
    "trade_semantic",
    "What each trade did to the wallet's holding of the outcome.",
    (
        TRADE_ID,
        DIRECTION,
        UNBACKED,
        _quantity("holding_before", "Shares held before the trade; under 0.01 reads as 0."),
        _quantity("holding_after", "Shares held after the trade; under 0.01 reads as 0."),
        RESTING,
    ),
    key=("trade_id",),
    likely=("id",),
)


def _habit(name: str, description: str, maximum: float | None = None) -> Column:
    return _quantity(name, f"{description}; null if there are none.", nullable=True, maximum=maximum)


BEHAVIOR_FEATURES = Table(
    "trade_behavior_features",
    "The wallet's habits over the blocks before each trade.",
    (
        TRADE_ID,
        Column("prior_trades", "int64", "The wallet's trades in earlier blocks.", minimum=0),
        Column("prior_markets", "int64", "The markets that those trades were in.", minimum=0),
        _habit("prior_buy_share", "The share of those trades that were buys", maximum=1),
        _habit("prior_close_share", "The share of those trades that closed a holding", maximum=1),
        _habit("prior_mean_amount_usdc", "The mean USDC amount of those trades"),
        Column(
            "blocks_since_last_trade",
            "int64",
            "Time since the last of those trades, on the clock of block_number; null if there are none.",
            nullable=True,
            minimum=1,
        ),
    ),
    key=("trade_id",),
    likely=("id",),
)

TRADE_SUPPORT = Table(
    "trade_support",
    "The trades of wallets outside the experiment, sorted by wallet, block and log index.",
    (*TRADES.columns, DIRECTION, UNBACKED),
    key=("trade_id",),
    required=("wallet",),
    likely=_LIKELY_IN_SUPPORT,
)

_SAMPLE = (SAMPLE_ID, SPLIT, WALLET, MARKET_ID, QUESTION, EVENT_SLUG)

BELIEF_SAMPLES = Table(
    "belief_splits",
    "The experiment wallets' stances, each a target to predict.",
    (
        *_SAMPLE,
        OUTCOMES,
        replace(CHOICE, name="label_choice", published=True, stated="The wallet's final choice."),
        replace(CONFIDENCE, name="label_confidence"),
        FIRST_BLOCK,
        LAST_BLOCK,
        STAKE,
    ),
    key=("sample_id",),
    required=("sample_id",),
    named=(
        *("sample_id", "split", "wallet", "market_id", "question", "event_slug", "label_choice", "label_confidence"),
        *("stance_first_block", "stance_last_block"),
    ),
    order=("wallet", "clock", "end", "market", "id"),
)

TRADE_SAMPLES = Table(
    "trade_splits",
    "The experiment wallets' trades, each a target to predict. A sample_id is the trade's trade_id.",
    (
        replace(SAMPLE_ID, published=False),
        *_SAMPLE[1:],
        OUTCOME,
        replace(DIRECTION, name="label_direction"),
        replace(AMOUNT, name="label_amount_usdc_est"),
        BLOCK,
        UNBACKED,
        RESTING,
        replace(PRICE, description="USDC per share. Like the labels, it is known only after the trade.", optional=True),
        replace(OUTCOMES, optional=True),
        replace(LAST_PRICE, optional=True),
        HOLDING,
    ),
    key=("sample_id",),
    required=("sample_id",),
    likely=_LIKELY,
    unwritten=(LOG_INDEX,),
    order=("wallet", "clock", "log_index", "id"),
)


def _prompt_tables(
    task: str, samples: Table, answer: tuple[Column, ...], shown: tuple[Column, ...]
) -> dict[str, Table]:
    """Each interface's table. Those of profile and retrieval have one more column."""
    target = Column(
        "target", "struct", "The answer to predict.", fields=answer, published=task == "trade", is_answer=True
    )
    block = Column("block", "int64", f"The row's last block: {_CLOCK}.")
    retrieved = Column(
        "retrieved",
        "struct",
        f"The support rows that the prompt shows, oldest first: {RETRIEVAL_LIMIT} at most.",
        fields=(WALLET, MARKET_ID, EVENT_SLUG, block, *shown, replace(QUESTION, optional=True)),
        is_list=True,
    )
    columns = (SAMPLE_ID, *samples.columns[1:], INPUT_TEXT, target)
    named = ("sample_id", "input_text", "system_prompt", *(["target"] if target.published else []))
    prompts = replace(
        samples,
        name=f"{task}_prompts",
        description="A target with its prompt.",
        columns=columns,
        required=("input_text",),
        named=(*samples.named, *named),
        unwritten=(*samples.unwritten, SYSTEM_PROMPT),
    )

    def with_column(interface: str, column: Column, what: str) -> Table:
        description = f"A target with its prompt and {what}."
        return replace(prompts, name=f"{task}_{interface}", description=description, columns=(*columns, column))

    return {
        "direct": prompts,
        "profile": with_column("profile", PROFILE, "the wallet's profile"),
        "retrieval": with_column("retrieval", retrieved, "the rows retrieved"),
        "nohistory": prompts,
    }


_BELIEF_TABLES = _prompt_tables(
    "belief", BELIEF_SAMPLES, (CHOICE, replace(CONFIDENCE, published=False)), (CHOICE, CONFIDENCE)
)
_TRADE_ANSWER = (replace(DIRECTION, published=True), replace(AMOUNT, published=True))
_TRADE_TABLES = _prompt_tables("trade", TRADE_SAMPLES, _TRADE_ANSWER, (OUTCOME, DIRECTION, AMOUNT, PRICE))

# A third party reports these for revision b89f0c73410bc94df1906077895dc2f8b7fd0096 (jamesafful/AnthroMesh).
_PUBLISHED_SHA256 = {
    "belief-direct": {
        "train": "4269b0b843bcea344fea412a410de59e63bb961493ef057911ccb5bdee5a9e34",
        "validation": "9cf5d6a4af3763edc69e0d517625535abcefed620636578b74bae91124da0a7e",
        "test": "27b541d3da3267fb999ffd73591ffec28672e3c5df1ee62fa95a3a22afd119f2",
    }
}
_BY_SPLIT = {split: split for split in SPLITS}
_BELIEF_ROWS = {"train": 98_094, "validation": 21_147, "test": 22_204}
_TRADE_ROWS = {"train": 1_311_941, "validation": 114_471, "test": 59_560}
_SHOWS = {
    "direct": f"from its latest {HISTORY_LIMIT} earlier rows",
    "profile": "from a written profile of its habits",
    "retrieval": "from its earlier rows and other wallets' rows in the same event",
    "nohistory": "with no history",
}


def _interfaces(task: str, what: str, tables: Mapping[str, Table], rows: Mapping[str, int]) -> Iterator[ConfigSpec]:
    for interface, shown in _SHOWS.items():
        name = f"{task}-{interface}"
        yield ConfigSpec(
            name,
            f"Predict a wallet's {what} {shown}.",
            tables[interface],
            f"benchmark/{task.title()}/{interface}",
            _BY_SPLIT,
            task,
            interface,
            published_rows={} if interface == "nohistory" else rows,
            published_sha256=_PUBLISHED_SHA256.get(name, {}),
            stated=f"The {task.title()} task's prompts in the {interface} interface.",
            is_derivable=interface == "nohistory",
        )


def _splits(task: str, table: Table, rows: Mapping[str, int]) -> ConfigSpec:
    folder = f"dataset/{task.title()}/splits"
    return ConfigSpec(f"{task}-splits", table.description, table, folder, _BY_SPLIT, task, published_rows=rows)


def _whole(name: str, table: Table, path: str, rows: int | None = None, description: str = "") -> ConfigSpec:
    """A table without splits. `datasets` needs one, and calls it train."""
    task = name.partition("-")[0]
    folder, stem = f"dataset/{task.title()}/{path}".rsplit("/", 1)
    counts = {"train": rows} if rows else {}
    return ConfigSpec(
        name, description or table.description, table, folder, {"train": stem}, task, published_rows=counts
    )


BENCHMARK = Benchmark(
    name="BehaviorBench",
    repo_id="Salesforce/BehaviorBench",
    templates=Path(__file__).with_name("templates"),
    schema_pages={"docs/schema_belief.md": "belief", "docs/schema_trade.md": "trade"},
    unit="wallet",
    excluded=("manifold",),
    configs=(
        *_interfaces("belief", "final stance in a market", _BELIEF_TABLES, _BELIEF_ROWS),
        *_interfaces("trade", "next trade", _TRADE_TABLES, _TRADE_ROWS),
        _whole("belief-source", STANCES, "source/data", 1_810_609),
        _splits("belief", BELIEF_SAMPLES, _BELIEF_ROWS),
        _whole(
            "belief-support",
            BELIEF_SUPPORT,
            "support_set/data",
            1_669_164,
            "Stances of wallets outside the experiment.",
        ),
        _whole("trade-source", TRADES, "source/trades"),
        _whole("trade-price-matched", PRICE_MATCHED, "source/price_matched"),
        _whole("trade-semantic", SEMANTIC, "source/semantic"),
        _whole("trade-behavior-features", BEHAVIOR_FEATURES, "source/behavior_features"),
        _splits("trade", TRADE_SAMPLES, _TRADE_ROWS),
        _whole("trade-support", TRADE_SUPPORT, "support_set/data", 5_086_400),
    ),
)
