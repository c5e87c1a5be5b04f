"""metadata/build.json: what went in, what came out, and all that was dropped on the way."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import pyarrow.compute as pc

from behaviorkit import __version__
from behaviorkit.polymarket.building.options import TASKS, Options
from behaviorkit.polymarket.building.pipeline import Built
from behaviorkit.polymarket.spec import SPLITS
from behaviorkit.repo.tree import FORMAT_VERSION

_MANY_UNBACKED = 0.05


def make(built: Built, options: Options, listed: bool, pseudonymized: bool) -> dict[str, Any]:
    """It holds no time and no path of the machine, so the same input gives the same record."""
    inputs, shards, markets = built.inputs, built.shards, built.names.markets

    def total(name: str, task: str | None = None) -> int:
        return sum(shard[name][task] if task else shard[name] for shard in shards)

    counts = {
        "rows_read": inputs.rows_read,
        "fills": total("fills"),
        "splits_and_merges": total("splits_and_merges"),
        "equal_rows_kept": total("equal_rows"),
        "trades": total("rows", "trade"),
        "sells": total("sells"),
        "unbacked_sells": total("unbacked"),
        "stances": total("rows", "belief"),
        "wallets": total("wallets"),
        "markets": len(markets),
        "events": pc.count_distinct(markets.arrow("event")).as_py(),
        "first_block": min(
            (shard["first_block"] for shard in shards if shard["first_block"] is not None), default=None
        ),
        "last_block": max((shard["last_block"] for shard in shards if shard["last_block"] is not None), default=None),
    }
    left_out = {
        "positions with equal or empty holdings (no stance)": total("no_stance"),
        "stances in markets with an unknown outcome (no sample)": total("unnamed", "belief"),
        f"stances that cost under {options.min_stake:g} USDC (no sample)": total("small_stakes"),
        "trades in markets with an unknown outcome (no sample)": total("unnamed", "trade"),
    }
    drawn = {task: built.drawn[task] for task in TASKS if task in built.drawn}
    return {
        "format_version": FORMAT_VERSION,
        "generator": f"behaviorbench {__version__}",
        "origin": inputs.origin,
        "clock": inputs.clock,
        "options": {
            **asdict(options),
            "jsonl": list(options.jsonl),
            "wallet_list": listed,
            "pseudonymize": pseudonymized,
        },
        "inputs": sorted(inputs.files, key=lambda file: (file["role"], file["name"], file["sha256"])),
        "counts": counts,
        "dropped": dict(sorted(sum((Counter(shard["dropped"]) for shard in shards), Counter(inputs.dropped)).items())),
        "left_out": {reason: count for reason, count in left_out.items() if count},
        "experiment_wallets": {task: len(one["wallets"]) for task, one in drawn.items()},
        "cuts": {task: one["cuts"] for task, one in drawn.items() if one["cuts"]},
        **({"profiles": dict(sorted(built.profiles.items()))} if options.profile_model else {}),
        "rows": built.rows,
        "warnings": [*inputs.warnings, *built.drawn.get("warnings", ()), *_warnings(built, counts)],
        "files": sorted(built.files),
    }


def _warnings(built: Built, counts: dict[str, Any]) -> Iterator[str]:
    if counts["unbacked_sells"] > _MANY_UNBACKED * counts["sells"]:
        yield (
            f"{counts['unbacked_sells']:,} of {counts['sells']:,} sells are of more shares than the input shows "
            "the wallet to hold. The input looks partial: add earlier fills, and splits and merges, if you have them."
        )
    if fell_back := built.profiles["computed"]:
        yield f"{fell_back:,} samples have the computed profile, since the model's was empty, refused or cut off."
    for task in TASKS if built.drawn else ():
        for split in SPLITS:
            if split not in built.rows[f"{task}-splits"]:
                yield f"{task.title()} has no {split} rows, so that split has no files. Add more data."
        if f"{task}-support" not in built.rows:
            yield f"Every wallet is in the {task.title()} experiment, so there is no support set to retrieve from."
