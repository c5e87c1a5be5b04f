"""A tree in the shape of the publishers' release, made from one that we built.

The real release has not been seen. This has what is known of it, and the traps that it may hold. Its rows, and all
that its "publishers" say, are made up for the tests.
"""

import gzip
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.catalog import open_dataset
from behaviorkit.polymarket.schema import BENCHMARK
from tests.trees import read

CARD_KEYS = """\
# A comment of the publishers'.
pretty_name: BehaviorBench
license: apache-2.0
language:
  - en
task_categories:
  - text-classification
  - tabular-regression
tags:
  - behavioral-modeling
  - prediction-markets
  - user-modeling
  - polymarket
size_categories: [1M<n<10M]
"""
PROSE = """\

# BehaviorBench

A test fixture's card, by the Fixture Lab (lab@fixture.example). See [the Belief schema](docs/schema_belief.md).

## Citation

```bibtex
@misc{fixture, title={A Test Fixture}, author={Fixture Lab}}
```
"""
PAGES = {
    "docs/schema_belief.md": "# Belief\n\nThe publishers' own page.\n",
    "docs/RESPONSIBLE_AI.md": "# Responsible AI\n\nThe publishers' own statement.\n",
    "CHANGELOG.md": "# Changelog\n\n## 1.0\n\nFirst release.\n",
}
CROISSANT = {
    "@context": {
        "@language": "en",
        "@vocab": "https://schema.org/",
        "sc": "https://schema.org/",
        "cr": "http://mlcommons.org/croissant/",
        "rai": "http://mlcommons.org/croissant/RAI/",
        "prov": "http://www.w3.org/ns/prov#",
        "lab": "https://fixture.example/terms#",
    },
    "@type": "sc:Dataset",
    "conformsTo": "http://mlcommons.org/croissant/1.1",
    "name": "BehaviorBench",
    "description": "The publishers' own description.",
    "version": "1.0",
    "datePublished": "2026-06-01",
    "license": "https://www.apache.org/licenses/LICENSE-2.0",
    "creator": {"@type": "sc:Organization", "name": "Fixture Lab", "url": "https://fixture.example"},
    "citeAs": "@misc{fixture, title={A Test Fixture}, author={Fixture Lab}}",
    "keywords": ["their keyword"],
    "lab:internalId": "007",
    "rai:dataLimitations": "The publishers' own limitations.",
    "rai:dataBiases": ["Their first bias.", "Their second bias: with a colon."],
    "rai:dataCollection": "How the Fixture Lab collected it.",
    "rai:hasSyntheticData": True,
    "prov:wasDerivedFrom": {"@type": "sc:Dataset", "name": "Their source"},
    "recordSet": [
        {
            "@type": "cr:RecordSet",
            "@id": "theirs",
            "field": [
                {
                    "@type": "cr:Field",
                    "@id": "theirs/cohort",
                    "description": "The publishers' own word on the cohort.",
                    "source": {"fileSet": {"@id": "all"}, "extract": {"column": "cohort"}},
                }
            ],
        }
    ],
}
MANIFEST = {"release": "1.0", "files": ["a list in their own form"]}

_NOT_THEIRS = ("outcomes", "retrieved", "unbacked", "profile", "stake_usdc")
_RENAMED = {"belief-source": "stances", "belief-support": "belief_support", "trade-support": "support_trades"}
_FORMS = {
    "belief-direct": [".jsonl.gz"],
    "belief-profile": [".jsonl.gz", ".parquet"],
    "belief-retrieval": [".jsonl.gz"],
}


def make_published(built_tree: Path, out: Path) -> Path:
    """Belief prompts are .jsonl.gz (profile has Parquet too), with `target` an object; Trade's is JSON text.

    Every prompt file has the unknown columns `cohort` ("007") and `snapshot` (a date, as text). Belief's also have
    `weight` (whole numbers in train only) and `note` (null in train). There is no nohistory, no build.json and no
    manifold/ folder.
    """
    for name, found in open_dataset(built_tree).configs.items():
        config = found.spec
        for split in found.splits if config.interface != "nohistory" else ():
            rows = _theirs(read(found.split(split)), config, split)
            stem = out / config.folder / _RENAMED.get(name, config.stems[split])
            stem.parent.mkdir(parents=True, exist_ok=True)
            for ending in _FORMS.get(name, [".parquet"]):
                write_rows(stem.with_name(stem.name + ending), rows)
    notes = pa.table({"wallet": ["0x" + "0" * 40], "cohort": ["007"]})
    write_rows(out / "dataset/Trade/source/wallet_notes.parquet", notes)
    files = {
        "README.md": f"---\n{CARD_KEYS}---\n{PROSE}",
        "croissant.json": json.dumps(CROISSANT),
        "metadata/manifest.json": json.dumps(MANIFEST),
        "metadata/statistics.json": '{"wallets": 2000}',
        **PAGES,
    }
    for path, text in files.items():
        (out / path).parent.mkdir(exist_ok=True)
        (out / path).write_text(text)
    shutil.copy(BENCHMARK.templates / "LICENSE", out / "LICENSE")
    return out


def _theirs(rows, config, split):
    if config.interface is None:
        return rows
    unknown = {"cohort": "007", "snapshot": "2024-11-05"}
    if config.task == "belief":
        unknown |= {"weight": 1 if split == "train" else 0.5, "note": None if split == "train" else "1e3"}
        if config.interface == "profile":
            unknown |= {"weight": float(unknown["weight"]), "note": unknown["note"] or ""}
    else:
        target = pa.array([json.dumps(one) for one in rows["target"].to_pylist()])
        rows = rows.select(["sample_id", "wallet", "input_text"]).append_column("target", target)
    rows = rows.drop_columns([name for name in _NOT_THEIRS if name in rows.column_names])
    for name, value in unknown.items():
        rows = rows.append_column(name, pa.array([value] * rows.num_rows))
    return rows


def write_rows(path: Path, rows: pa.Table) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(rows, path)
    else:
        lines = "".join(json.dumps(row) + "\n" for row in rows.to_pylist())
        path.write_bytes(gzip.compress(lines.encode(), 1, mtime=0))
