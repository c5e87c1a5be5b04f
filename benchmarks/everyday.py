"""Time the commands that people run every day, each against a peer.

    python benchmarks/everyday.py TREE [--runs 3] [--only score run report check release load]

TREE is a build with `--jsonl-for belief`. Each job is a process of its own, imports included. A job and its peer take
turns, and each one's best run counts. The scratch space, beside TREE, needs as much disk as the tree.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import BEHAVIORBENCH, measure

PLAIN_SCORE = """
import glob, json, sys
import pyarrow.parquet as pq
from sklearn.metrics import f1_score
tree, run = sys.argv[1:]
with open(run) as file:
    rows = [json.loads(line) for line in file][1:]
answers = {row["sample_id"]: json.loads(row["response"])["direction"] for row in rows}
files = glob.glob(f"{tree}/benchmark/Trade/direct/test*.parquet")
labels = pq.read_table(files, columns=["sample_id", "label_direction"])
print(f1_score(labels[1].to_pylist(), [answers[id] for id in labels[0].to_pylist()], average="macro"))
"""
HASH_AND_DECODE = """
import hashlib, pathlib, sys
import pyarrow.parquet as pq
for path in pathlib.Path(sys.argv[1]).rglob("*.parquet"):
    with path.open("rb") as file:
        hashlib.file_digest(file, "sha256")
    for batch in pq.ParquetFile(path).iter_batches(8192, use_threads=False):
        pass
"""
OUR_LOAD = "import sys, behaviorbench; print(behaviorbench.load('belief-direct', source=sys.argv[1]).num_rows)"
THEIR_LOAD = """
import sys, datasets
files = {split: f"{sys.argv[1]}/benchmark/Belief/direct/{split}*.jsonl.gz" for split in ("train", "validation", "test")}
print(datasets.load_dataset("json", data_files=files).num_rows)
"""


def link_as_published(tree: Path, folder: Path) -> None:
    """Belief's prompts as .jsonl.gz alone."""
    for path in tree.glob("benchmark/Belief/*/*.jsonl.gz"):
        (folder / path.relative_to(tree)).parent.mkdir(parents=True, exist_ok=True)
        os.link(path, folder / path.relative_to(tree))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+")
    options = parser.parse_args()
    tree, python = options.tree, (sys.executable, "-c")
    with tempfile.TemporaryDirectory(dir=tree.parent) as folder:
        run, published, out = (Path(folder, name) for name in ("last.jsonl", "published", "out"))
        link_as_published(tree, published)
        baseline = (*BEHAVIORBENCH, "run", "trade-direct", "--data", tree, "--model", "baseline:last", "--out")
        measure(*baseline, run)
        plain = (*python, PLAIN_SCORE, tree, run)
        floor = (*python, HASH_AND_DECODE, tree)
        jobs = {
            "score": ((*BEHAVIORBENCH, "score", "trade-direct", run), plain),
            "run": ((*baseline, out / "again.jsonl"), plain),
            "report": ((*BEHAVIORBENCH, "report", run, "--out", out / "report.html"), plain),
            "check": ((*BEHAVIORBENCH, "check", tree), floor),
            "release": ((*BEHAVIORBENCH, "release", "--source", tree, "--out", out), floor),
            "load": ((*python, OUR_LOAD, published), (*python, THEIR_LOAD, published)),
        }
        for name in options.only or jobs:
            turns = []
            for _ in range(options.runs):
                turns.append([measure(*job, HF_HOME=str(out / "cache"), HF_HUB_OFFLINE="1") for job in jobs[name]])
                shutil.rmtree(out, ignore_errors=True)
            ours, theirs = (min(usage.seconds for usage in side) for side in zip(*turns, strict=True))
            cpu, their_cpu = (min(usage.cpu for usage in side) for side in zip(*turns, strict=True))
            peak = max(turn[0].gib for turn in turns)
            print(
                f"{name}: {ours:.1f} s ({cpu:.1f} of CPU), {peak:.2f} GiB; "
                f"its peer {theirs:.1f} s ({their_cpu:.1f} of CPU); {ours / theirs:.2f} times",
                flush=True,
            )


if __name__ == "__main__":
    main()
