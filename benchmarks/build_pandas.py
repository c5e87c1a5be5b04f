"""Time `behaviorbench build` against plain pandas, and confirm that both give the same rows.

    python benchmarks/build_pandas.py RAW

RAW is the simulator's output. Each job is a process of its own, imports included.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from measuring import BEHAVIORBENCH, measure


def differences(ours: Path, theirs: Path) -> list[str]:
    import pyarrow as pa

    from behaviorkit.catalog import open_dataset
    from behaviorkit.polymarket.schema import BENCHMARK

    datasets = open_dataset(ours), open_dataset(theirs)
    different = []
    for config in BENCHMARK.configs:
        for split in config.stems:
            splits = [dataset.config(config.name).split(split) for dataset in datasets]
            one, other = (pa.Table.from_batches(side.batches(side.schema), side.schema) for side in splits)
            different += [f"{config.name} {split} {name}" for name in one.schema.names if one[name] != other[name]]
    return different


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raw", type=Path)
    raw = parser.parse_args().raw
    with tempfile.TemporaryDirectory(dir=raw.parent) as scratch:
        ours = measure(*BEHAVIORBENCH, "build", raw, "--out", Path(scratch, "ours"))
        theirs = measure(sys.executable, Path(__file__).with_name("pandas_peer.py"), raw, Path(scratch, "pandas"))
        if different := differences(Path(scratch, "ours"), Path(scratch, "pandas")):
            sys.exit(f"The rows differ in: {', '.join(different)}")
    for name, usage in (("build", ours), ("pandas", theirs)):
        print(f"{name} {usage.seconds:.1f} s ({usage.cpu:.1f} s of CPU, {usage.gib:.2f} GiB)")
    print(f"The rows are the same. pandas / build: {theirs.seconds / ours.seconds:.1f}")


if __name__ == "__main__":
    main()
