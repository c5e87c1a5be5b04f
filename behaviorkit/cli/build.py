"""The commands that make a benchmark: `fetch` and `simulate` give raw data, and `build` turns it into a tree."""

import os
import secrets
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from behaviorkit.base.wording import counted
from behaviorkit.cli import console
from behaviorkit.cli.options import Encoding
from behaviorkit.polymarket.build_record import BuildRecord

KEY_VARIABLE = "BEHAVIORBENCH_PSEUDONYM_KEY"
_SPLITS = ("train", "validation", "test")

History = StrEnum("History", ["rolling", "settled"])
SplitBy = StrEnum("SplitBy", ["wallet", "time"])
Task = StrEnum("Task", ["belief", "trade"])


def build(
    fills: Annotated[list[Path], typer.Argument(help="Files or folders of raw trades. The layout is recognised.")],
    out: Annotated[Path, Option(help="A new or empty folder, or one that an earlier build made.")],
    markets: Annotated[list[Path] | None, Option(help="A file of markets' questions and outcomes. May repeat.")] = None,
    wallets: Annotated[
        int | None, Option(min=1, help="How many wallets each task predicts. [default: half, and 2,000 at most]")
    ] = None,
    wallet_list: Annotated[Path | None, Option(help="A file that lists the wallets to predict.")] = None,
    seed: Annotated[int, Option(help="The seed for drawing the wallets to predict.")] = 0,
    min_beliefs: Annotated[int, Option(min=1, help="Belief draws only wallets with this many stances.")] = 5,
    min_trades: Annotated[int, Option(min=1, help="Trade draws only wallets with this many trades.")] = 20,
    min_stake: Annotated[
        float, Option(min=0, metavar="USDC", help="Leave stances that cost less out of Belief's targets and histories.")
    ] = 1,
    history: Annotated[
        History, Option(help="A Belief history shows all earlier stances (rolling), or only finished ones (settled).")
    ] = History.rolling,
    split_by: Annotated[
        SplitBy, Option(help="Split each wallet's rows separately (wallet), or all rows at the same moments (time).")
    ] = SplitBy.wallet,
    tables_only: Annotated[bool, Option("--tables-only", help="Write trades and stances, but no splits.")] = False,
    jsonl: Annotated[bool, Option("--jsonl", help="Also write the prompts as .jsonl.gz.")] = False,
    jsonl_for: Annotated[Task | None, Option(help="Also write this task's prompts as .jsonl.gz.")] = None,
    column: Annotated[
        list[str] | None, Option(metavar="OURS=THEIRS", help="Your name for a column, as in wallet=trader. May repeat.")
    ] = None,
    wallet: Annotated[str | None, Option(help="The wallet's address, for files that have no column for it.")] = None,
    market_from_name: Annotated[
        bool, Option("--market-from-name", help="If a file has no column for the market, use the file's name.")
    ] = False,
    amounts: Annotated[
        str | None, Option(metavar="[whole|millionths]", help="The unit of amounts that look like millionths.")
    ] = None,
    equal_rows: Annotated[
        str | None, Option(metavar="[keep|drop]", help="What to do with identical rows in a file from the Data API.")
    ] = None,
    decimal_mark: Annotated[str | None, Option(metavar="[.|,]", help="The mark that comes before decimals.")] = None,
    date_order: Annotated[str | None, Option(metavar="[dmy|mdy]", help="How to read a date like 01/02/2024.")] = None,
    encoding: Encoding = None,
    skip_bad_rows: Annotated[bool, Option("--skip-bad-rows", help="Save bad rows to a file, and go on.")] = False,
    pseudonymize: Annotated[
        bool, Option("--pseudonymize", help=f"Hash addresses and transactions. The key is {KEY_VARIABLE}, or random.")
    ] = False,
    profile_model: Annotated[str | None, Option(help="Have this chat model write the wallets' profiles.")] = None,
    base_url: Annotated[str | None, Option(help="The profile model's OpenAI-compatible endpoint.")] = None,
    profile_max_tokens: Annotated[int | None, Option(min=1, help="The most tokens in one profile.")] = None,
    profile_cache: Annotated[Path | None, Option(help="A folder for the profiles. [default: in ~/.cache]")] = None,
    concurrency: Annotated[int, Option(min=1, help="How many profiles to ask for at once.")] = 8,
    threads: Annotated[int | None, Option(min=1, help="How many cores to use. [default: all]")] = None,
    memory: Annotated[str, Option(help="How much memory to use. Larger work goes through the disk.")] = "4GiB",
    scheduler: Annotated[str | None, Option(metavar="tcp://HOST:PORT", help="Run on this Dask cluster.")] = None,
) -> None:
    """Build a benchmark from raw Polymarket trades: the tables, splits and prompts of both tasks."""
    if wallets is not None and wallet_list is not None:
        raise typer.BadParameter("give either --wallets or --wallet-list")
    columns = {}
    for pair in column or ():
        ours, equals, theirs = pair.partition("=")
        if not equals:
            raise typer.BadParameter("write it as OURS=THEIRS, such as wallet=trader", param_hint="--column")
        columns[ours] = theirs

    from behaviorkit.chat import Endpoint
    from behaviorkit.polymarket import building as engine

    key = os.environ.get(KEY_VARIABLE, "")
    reading = engine.ReadOptions(
        columns=columns,
        wallet=wallet,
        market_from_name=market_from_name,
        amounts=amounts,
        equal_rows=equal_rows,
        decimal_mark=decimal_mark,
        date_order=date_order,
        encoding=encoding,
        skip_bad_rows=skip_bad_rows,
        key=(os.fsencode(key) or secrets.token_bytes(32)) if pseudonymize else None,
    )
    endpoint = Endpoint(profile_model, base_url, profile_max_tokens, concurrency=concurrency) if profile_model else None
    with console.progress() as progress:
        record = engine.build(
            fills,
            out,
            markets=markets or (),
            wallets=wallets,
            wallet_list=wallet_list,
            seed=seed,
            min_beliefs=min_beliefs,
            min_trades=min_trades,
            min_stake=min_stake,
            history=history.value,
            split_by=split_by.value,
            tables_only=tables_only,
            jsonl=jsonl or ([jsonl_for.value] if jsonl_for else False),
            reading=reading,
            profile_model=endpoint,
            profile_cache=profile_cache,
            threads=threads,
            memory=memory,
            scheduler=scheduler,
            progress=progress,
        )
    _summarise(record, out)
    if pseudonymize and not key:
        console.warn(f"The key was random and is gone. Set {KEY_VARIABLE} to get the same pseudonyms in another build.")
    console.say(f"\nNext: behaviorbench check {shlex.quote(str(out))}")


def _summarise(record: BuildRecord, out: Path) -> None:
    counts = record["counts"]
    rows = record["rows"]
    drawn = record["experiment_wallets"]
    unit = "blocks" if record["clock"] == "block" else "seconds"
    console.say(f"Built {out}: {record['origin']} rows, not the published ones. Time is counted in {unit}.")
    wallets = counted(counts["wallets"], "wallet")
    markets = counted(counts["markets"], "market")
    console.say(f"{wallets}, {markets}, {counted(counts['events'], 'event')}.\n")

    header = ["", "source"]
    if drawn:
        header += ["support", "wallets drawn", *_SPLITS]
    table = []
    for task, source in (("belief", counts["stances"]), ("trade", counts["trades"])):
        line = [task.title(), source]
        if drawn:
            line += [rows.get(f"{task}-support", {}).get("train", 0), drawn[task]]
            line += [rows[f"{task}-splits"].get(split, 0) for split in _SPLITS]
        table.append(line)
    console.say_table(header, table)

    used = counts["fills"] + counts["splits_and_merges"]
    console.say(f"\n{counts['rows_read']:,} rows read: {used:,} used, {sum(record['dropped'].values()):,} dropped.")
    for reason, count in record["dropped"].items():
        console.say(f"  {count:,} {reason}")
    if kept := counts["equal_rows_kept"]:
        console.say(f"Kept {kept:,} equal rows of the Data API as separate fills. --equal-rows drop leaves them out.")
    if "bad_rows_file" in record:
        console.say(f"The bad rows are in {out / record['bad_rows_file']}.")
    for reason, count in record["left_out"].items():
        console.say(f"Left out: {count:,} {reason}.")
    for warning in record["warnings"]:
        console.warn(warning)


def fetch(
    wallet_list: Annotated[Path, Option(metavar="FILE", help="The wallets' addresses, one on each line.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    rate: Annotated[float, Option(min=0.1, max=90, help="Requests a second. More than 18 are never sent.")] = 10,
    retries: Annotated[int, Option(min=0, help="How often to retry a request that fails.")] = 6,
    data_api: Annotated[
        str, Option(metavar="URL", help="The address of Polymarket's Data API.")
    ] = "https://data-api.polymarket.com",
    gamma_api: Annotated[
        str, Option(metavar="URL", help="The address of Gamma, which lists the markets.")
    ] = "https://gamma-api.polymarket.com",
    encoding: Encoding = None,
) -> None:
    """Download wallets' trades and their markets from Polymarket. If it stops, run it again to resume."""
    from behaviorkit.polymarket import fetch as fetching
    from behaviorkit.polymarket.sources.options import ReadOptions, read_wallet_list

    wallets = read_wallet_list(wallet_list, ReadOptions(encoding=encoding))
    with console.progress() as progress:
        record = fetching.fetch(
            wallets, out, data_api=data_api, gamma_api=gamma_api, rate=rate, retries=retries, progress=progress
        )
    for warning in record["warnings"]:
        console.warn(warning)
    console.say_table(("fetched", "count"), record["counts"].items())
    if record["counts"]["rows"]:
        console.say(f"\nNext: behaviorbench build {shlex.quote(str(out))} --out DIR")


def simulate(
    out: Annotated[Path, Option(metavar="DIR", help="Where to write fills/ and markets.parquet.")],
    scale: Annotated[float, Option(help="The size, from 0.0001 to 2. The published data has size 1.")] = 0.01,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same rows.")] = 0,
) -> None:
    """Write made-up trades and markets, to try `build` on."""
    from behaviorkit.polymarket import simulate as engine

    with console.progress() as progress:
        record = engine.simulate(out, scale, seed, progress)
    console.say_table(["simulated", "count"], record["counts"].items())
    fills, markets = (shlex.quote(str(out / name)) for name in ("fills", "markets.parquet"))
    console.say(f"\nNext: behaviorbench build {fills} --markets {markets} --out DIR")
