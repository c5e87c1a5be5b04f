"""Time `behaviorbench diff` against DataComPy, on a Trade config with one row in a thousand changed.

    pip install datacompy
    python benchmarks/diff.py TREE [--config trade-direct] [--splits train validation test] [--peers pandas polars]

Every file of the splits is changed and written again, so `diff` can skip none. Each job is a process of its own,
imports included. The peers hold both sides of a file in memory, so at the published size leave train out.
DataComPy on polars calls every row with a nested column changed, so it is not asked by default.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from measuring import BEHAVIORBENCH, measure

from behaviorkit.polymarket.schema import BENCHMARK

PEER = """
import glob, sys, datacompy, {library}
old, new, key = sys.argv[1:]
changed = 0
for path in sorted(glob.glob("**/*.parquet", root_dir=old, recursive=True)):
    frames = [{library}.read_parquet(f"{{tree}}/{{path}}") for tree in (old, new)]
    compared = datacompy.{compare}(*frames, join_columns=key)
    changed += len(compared.intersect_rows) - compared.count_matching_rows()
print(changed)
"""
COMPARES = {"pandas": "PandasCompare", "polars": "PolarsCompare"}


def write_changed(source: Path, target: Path) -> int:
    """A copy in which every thousandth row has another amount. Returns their number."""
    changed = 0
    with pq.ParquetFile(source) as file, pq.ParquetWriter(target, file.schema_arrow, compression="zstd") as writer:
        column = next(name for name in file.schema_arrow.names if name.endswith("amount_usdc_est"))
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group)
            is_changed = np.arange(len(rows)) % 1000 == 0
            amounts = pc.add(rows[column], pa.array(is_changed.astype(float)))
            writer.write_table(rows.set_column(rows.schema.get_field_index(column), column, amounts))
            changed += int(is_changed.sum())
    return changed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path)
    parser.add_argument("--config", default="trade-direct")
    parser.add_argument("--splits", nargs="+")
    parser.add_argument("--peers", nargs="*", default=["pandas"], choices=COMPARES)
    options = parser.parse_args()
    config = BENCHMARK.config(options.config)
    with tempfile.TemporaryDirectory(dir=options.tree.parent) as scratch:
        old, new, changed = Path(scratch, "old"), Path(scratch, "new"), 0
        for tree in (old, new):
            (tree / config.folder).mkdir(parents=True)
        for split in options.splits or config.stems:
            for path in options.tree.glob(config.path(split, "*.parquet")):
                os.link(path, old / config.folder / path.name)
                changed += write_changed(path, new / config.folder / path.name)
        ours = measure(*BEHAVIORBENCH, "diff", old, new, "--json")
        found = {"diff": sum(one["changed"] for one in json.loads(ours.output)["configs"][config.name].values())}
        print(f"diff: {ours.seconds:.1f} s, {ours.gib:.2f} GiB, {changed:,} rows changed", flush=True)
        for library in options.peers:
            script = PEER.format(library=library, compare=COMPARES[library])
            peer = measure(sys.executable, "-c", script, old, new, config.table.key[0])
            found[library] = int(peer.output)
            ratio = peer.seconds / ours.seconds
            print(f"DataComPy on {library}: {peer.seconds:.1f} s, {peer.gib:.2f} GiB; {ratio:.1f} times", flush=True)
    if set(found.values()) != {changed}:
        sys.exit(f"They found other numbers of changed rows than {changed}: {found}")


if __name__ == "__main__":
    main()
