"""Trees drawn at random that agree with what is known of the published one, and differ wherever nothing is known.

Their rows come from a tree that we built from made-up fills. None of their rows or words are the publishers'.
"""

import csv
import gzip
import json
import random
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq

import behaviorbench
from tests import published, trees

SPLITS = ("train", "validation", "test")
INTERFACES = ("direct", "profile", "retrieval")
ANSWERS = {"belief": ("choice", "confidence"), "trade": ("direction", "amount_usdc_est")}
STANCE = ("wallet", "market_id", "question", "event_slug", "stance_first_block", "stance_last_block")
TRADE = ("wallet", "market_id", "question", "event_slug", "outcome", "block_number")
OURS_ALONE = (
    *("choice", "confidence", "direction", "amount_usdc_est", "label_direction", "label_amount_usdc_est", "target"),
    *("outcomes", "profile", "retrieved", "price", "last_price", "holding", "stake_usdc", "resting", "unbacked"),
    *("side", "shares", "trade_id", "label", "answer", "id", "holding_before", "transaction_hash"),
)
"""Names that we use, and of which nothing is known in their samples."""
OTHER_MEANINGS = (
    lambda number: ["close", "increase", "no", "yes"][number % 4],
    lambda number: -1.5 * number,
    lambda number: number % 7,
    lambda number: number % 2 == 0,
    lambda number: None if number % 3 == 1 else "007",
    lambda number: ["owls", "bats"][: number % 2 + 1],
    lambda number: {"direction": "close", "choice": "no", "confidence": 7, "amount_usdc_est": "much"},
    lambda number: json.dumps({"direction": "close", "choice": "no", "confidence": 0.5, "amount_usdc_est": 1}),
    lambda number: [{"wallet": number, "choice": "no", "confidence": 0.5}] * 6,
)
ODD_COLUMNS = (({}, {}), ({}, {}), ({"note": "only here"}, {}), ({"note": None}, {"note": "a"}), ({"n": 1}, {"n": 0.5}))
"""What one split has, and what the others have in its place."""
INSTRUCTIONS = "".join(f"{number}. Think | carefully.\n" for number in range(1, 35))
THEIR_FILES = {
    "metadata/build.json": ['{"format_version": 3, "generator": "pipeline 2", "rows": 7}', '["stage 1"]', "{}"],
    "metadata/staged.json": ['{"widened": 3, "reading": [], "files": 2}', "[]"],
    "metadata/sample.json": ['[{"sample_id": "a"}]', '{"notice": {"a": 1}}'],
    "metadata/manifest.json": ['{"release": "1.0", "files": ["their list"]}', '[{"name": "x"}]'],
    "metadata/schemas/belief-direct.json": ['{"fields": []}'],
    "metadata/dataset.yaml": ["title: BehaviorBench\ntasks: [belief, trade]\n"],
    "metadata/release.yaml": ["codename: first\nchannels: [hub]\n"],
    "docs/schema_belief.md": ["# Belief\n\nTheir own page.\n"],
    "CHANGELOG.md": ["# Changelog\n\n## 1.0\n\nFirst release.\n"],
}


def build(folder, has_ties):
    """A tree of ours. Without ties, each fill has a block of its own and every market is yes or no."""
    chance, held, fills = random.Random(0), {}, []
    markets = {}
    for number in range(900):
        wallet, market = chance.randrange(24), chance.randrange(14)
        outcomes = ("Owls", "Bats") if has_ties and market % 4 == 0 else ("Yes", "No")
        outcome = outcomes[chance.random() < wallet % 5 / 4]
        markets[market] = {"id": f"0x{market:064x}", "outcomes": json.dumps(outcomes)}
        markets[market] |= {"question": f"Will ferry {market} sail?", "events": [{"slug": f"harbour-{market % 4}"}]}
        holding = held.get((wallet, market, outcome), 0)
        change = chance.choice([-holding, -holding // 2, 8, 20]) or 4
        held[wallet, market, outcome] = holding + change
        fills.append(
            {
                "wallet": f"0x{0xABC0 + wallet:040x}",
                "market_id": f"0x{market:064x}",
                "outcome": outcome,
                "side": "buy" if change > 0 else "sell",
                "shares": abs(change),
                "usdc": abs(change) * chance.randrange(2, 8) / 8,
                "block_number": 100 + (number // 60 if has_ties else number),
                "log_index": number,
                "transaction_hash": f"0x{number:064x}",
            }
        )
    folder.mkdir()
    with (folder / "fills.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, fills[0])
        writer.writeheader()
        writer.writerows(fills)
    (folder / "markets.json").write_text(json.dumps(list(markets.values())))
    behaviorbench.build([folder / "fills.csv"], folder / "tree", markets=[folder / "markets.json"])


@dataclass
class Drawn:
    """A tree that has been drawn, with what a test must know of it. It can be written with its rows in any order."""

    files: dict = field(default_factory=dict)
    """From a path to text, or to the rows of a table."""
    types: dict = field(default_factory=dict)
    """For a Parquet file, the types of some columns."""
    ids: dict = field(default_factory=dict)
    """From each of our ids to theirs."""
    messages: dict = field(default_factory=dict)
    """For each config with prompts, the messages of each test row."""
    has_trade_history: bool = False
    has_belief_support: bool = False

    def write(self, folder, order):
        chance = random.Random(order)
        for path, content in self.files.items():
            if isinstance(content, str):
                trees.put(folder, {path: content})
                continue
            rows = chance.sample(content, len(content))
            if path.endswith(".gz"):
                trees.put(folder, {path: gzip.compress(trees.lines(*rows), 1, mtime=0)})
                continue
            table = pa.Table.from_pylist(rows)
            for name, kind in self.types[path].items():
                table = table.set_column(table.schema.names.index(name), name, table[name].cast(kind))
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(table, folder / path, row_group_size=chance.choice([50, 10_000]))
        return folder


def draw(built, seed):
    return _Drawing(built, seed).drawn


class _Drawing:
    def __init__(self, built, seed):
        self.built, self.chance, self.drawn = built, random.Random(seed), Drawn()
        self.has_restarting_ids = self.sometimes()
        self.as_id = self.chance.choice([str, "s-{}".format, int])
        self.belief()
        self.trade()
        self.other_files()

    def sometimes(self, share=0.3):
        return self.chance.random() < share

    def rows_of(self, config):
        rows = trees.rows(self.built, config)
        return [row | {"log_index": row.get("log_index", number)} for number, row in enumerate(rows)]

    def samples_of(self, task):
        rows, counts = self.rows_of(f"{task}-splits"), {}
        for row in self.chance.sample(rows, len(rows)):
            counter = row["split"] if self.has_restarting_ids else ""
            counts[counter] = counts.get(counter, 0) + 1
            self.drawn.ids[row["sample_id"]] = row["sample_id"] = self.as_id(counts[counter])
        return rows

    def belief(self):
        rows = self.samples_of("belief")
        self.put_splits(
            "dataset/Belief/splits", self.table(rows, ["sample_id", "label_choice", "label_confidence"], STANCE)
        )
        for interface in INTERFACES:
            known = ["sample_id", "label_choice", *(["split", *STANCE] if interface == "direct" else [])]
            table = self.table(rows, known, [*STANCE, "label_confidence"], decoys=[*OURS_ALONE, "outcome"])
            self.put_prompts("belief", interface, table)
        holdings = ["confidence", "stance_hold_amt", "total_hold_amt"]
        source = self.table(self.rows_of("belief-source"), holdings, [*STANCE, "choice"], decoys=["outcome", "price"])
        self.put(f"dataset/Belief/source/{self.chance.choice(['data', 'stances', 'belief_source'])}", source)
        shown = ["wallet", "market_id", "event_slug", "stance_last_block", "choice", "confidence"]
        support = self.table(self.rows_of("belief-support"), [], [*shown, "question"], decoys=["label_choice"])
        self.drawn.has_belief_support = self.kept >= set(shown)
        self.put(f"dataset/Belief/support_set/{self.chance.choice(['data', 'support', 'other_wallets'])}", support)

    def trade(self):
        rows = self.samples_of("trade")
        splits = self.table(rows, [], ["sample_id", *TRADE, "log_index"])
        self.drawn.has_trade_history = self.kept >= {"sample_id", "block_number"}
        if self.sometimes(0.1):
            splits = [row | {"sample_id": f"row {number}"} for number, row in enumerate(splits)]
            self.drawn.has_trade_history = False
        self.put_splits("dataset/Trade/splits", splits)
        for interface in INTERFACES:
            known = ["sample_id", *(["wallet"] if interface == "direct" else [])]
            decoys = [*(name for name in OURS_ALONE if name != "target"), "split"]
            table = self.table(rows, known, [] if interface == "direct" else TRADE[:-1], decoys)
            spell, write = self.spelling(), self.chance.choice([dict, json.dumps])
            more = {"rationale": None} if self.sometimes() else {}
            for theirs, ours in zip(table, rows, strict=True):
                answer = {"direction": spell(ours["label_direction"]), "amount_usdc_est": ours["label_amount_usdc_est"]}
                theirs["target"] = write(answer | (more if write is json.dumps else {}))
            self.put_prompts("trade", interface, table)
        trades, unknown = self.rows_of("trade-support"), [*TRADE, "log_index", "amount_usdc_est", "direction"]
        if self.sometimes():
            trades = [row | {"direction": row["side"].upper()} for row in trades]
        for folder in ("source", "support_set"):
            name = self.chance.choice(["data", "trades", "wallet_trades"])
            self.put(f"dataset/Trade/{folder}/{name}", self.table(trades, [], unknown, ["side", "shares", "price"]))

    def spelling(self):
        return self.chance.choice([str, str, str.upper, str.title])

    def table(self, rows, known, unknown, decoys=OURS_ALONE):
        """Their rows. `known` columns are there for sure. An `unknown` one may be gone, renamed or of another type."""
        columns, self.kept = {"_split": lambda row: row.get("split")}, set()
        for name in dict.fromkeys([*known, *unknown]):
            fate = (
                "kept"
                if name in known
                else self.chance.choices(["kept", "gone", "renamed", "retyped"], [9, 1, 1, 1])[0]
            )
            if fate == "kept":
                columns[name] = self.as_they_write(name, is_named=name in known)
                self.kept.add(name)
            elif fate == "renamed":
                columns[f"their_{name}"] = lambda row, name=name: row[name]
            elif fate == "retyped":
                columns[name] = self.of_another_type(name)
        made = [{name: value(row) for name, value in columns.items()} for row in rows]
        for name in ["cohort", *self.chance.sample(decoys, self.chance.randrange(min(len(decoys), 5) + 1))]:
            meaning = self.chance.choice(OTHER_MEANINGS)
            for number, row in enumerate(made):
                row.setdefault(name, meaning(number))
        return made

    def as_they_write(self, name, is_named):
        if name in ("label_choice", "choice", "direction", "outcome"):
            spell = self.spelling()
        elif name == "wallet" and self.sometimes():
            return lambda row: "0x" + row[name][2:].upper()
        elif name == "split" and self.sometimes():
            return lambda row: row[name].replace("validation", "val")
        elif name.startswith("stance_") and name.endswith("_block") and is_named and self.sometimes(0.15):
            spell = str
        else:
            return lambda row: row[name]
        return lambda row: spell(row[name])

    def of_another_type(self, name):
        if name == "block_number" and self.sometimes(0.7):
            return lambda row: datetime.fromtimestamp(row[name], UTC).isoformat()
        if name in ("question", "event_slug", "outcome") and self.sometimes(0.5):
            return lambda row: len(row[name])
        return self.chance.choice([lambda row: [row[name]], lambda row: {"value": row[name]}])

    def put_prompts(self, task, interface, rows):
        system = self.chance.choice([None, lambda row: "Reply in JSON.", lambda row: f"You are {row['sample_id']}."])
        if (task, interface) == ("belief", "direct"):
            system = system or (lambda row: "You model one trader.")
        opening, sent = INSTRUCTIONS if self.sometimes() else "", {}
        for row in rows:
            row["input_text"] = f"{opening}{task} {interface} {row['_split']} {row['sample_id']}: what next?"
            messages = [{"role": "user", "content": row["input_text"]}]
            if system:
                row["system_prompt"] = system(row)
                messages.insert(0, {"role": "system", "content": row["system_prompt"]})
            if row["_split"] == "test":
                sent[str(row["sample_id"])] = messages
        self.drawn.messages[f"{task}-{interface}"] = sent
        endings = self.chance.choice([[".parquet"], [".jsonl.gz"], [".parquet", ".jsonl.gz"]])
        self.put_splits(f"benchmark/{task.title()}/{interface}", rows, endings)

    def put_splits(self, folder, rows, endings=(".parquet",)):
        middle = self.chance.choice(["validation", "val", "dev"])
        pattern = self.chance.choice(["{}", "{}", "rows_{}", "{}-{:05d}-of-00002", "{}/part-{}"])
        types = self.stored_types(rows)
        odd_split, (here, elsewhere) = self.chance.choice(SPLITS), self.chance.choice(ODD_COLUMNS)
        if self.sometimes():
            side = self.chance.choice(["summary", "wallets", "train_wallets", "test_statistics"])
            self.put(f"{folder}/{side}", [{"wallet": number, "rows": 3} for number in range(2)])
        for split in SPLITS:
            own = [row | (here if split == odd_split else elsewhere) for row in rows if row["_split"] == split]
            parts = [own[::2], own[1::2]] if pattern.count("{") > 1 else [own]
            for number, part in enumerate(parts):
                stem = pattern.format(split.replace("validation", middle), number)
                self.put(f"{folder}/{stem}", part, endings, types)

    def stored_types(self, rows):
        """Other ways to store the same values."""
        others = {str: [pa.large_string(), pa.dictionary(pa.int32(), pa.string())], int: [pa.int32(), pa.uint32()]}
        plain = [
            name for name in rows[0] if name != "_split" and type(rows[0][name]) in others and self.sometimes(0.15)
        ]
        return {name: self.chance.choice(others[type(rows[0][name])]) for name in plain}

    def put(self, stem, rows, endings=(".parquet",), types=None):
        for ending in endings:
            self.drawn.files[stem + ending] = [{name: row[name] for name in row if name != "_split"} for row in rows]
            self.drawn.types[stem + ending] = self.stored_types(rows) if types is None else types

    def other_files(self):
        self.drawn.files["README.md"] = "---\nlicense: apache-2.0\n---\n# A stand-in\n"
        self.drawn.files["LICENSE"] = "Apache License, Version 2.0\n"
        if self.sometimes():
            self.drawn.files["croissant.json"] = json.dumps(published.CROISSANT)
        for path, contents in THEIR_FILES.items():
            if self.sometimes():
                self.drawn.files[path] = self.chance.choice(contents)
        resolved = [
            {"market_id": f"0x{market:064x}", "outcome": ["yes", "no", None][market % 3]} for market in range(14)
        ]
        folder = self.chance.choice(["dataset", "metadata", "dataset/Belief/source", "dataset/Trade/support_set"])
        self.put(f"{folder}/resolutions", resolved)
