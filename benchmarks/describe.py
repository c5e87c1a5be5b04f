"""Time `behaviorbench describe` against croissant-baker, and count the RecordSets of each that mlcroissant reads.

    python benchmarks/describe.py TREE [--baker EXECUTABLE] [--runs 3]

Without --baker, croissant-baker is installed in a throwaway environment. Each run gets a fresh folder of links to the
tree's data files, so TREE is not changed. The jobs take turns, imports included, and each one's best run counts.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import BEHAVIORBENCH, Usage, measure

from behaviorkit.base.errors import InputError
from behaviorkit.dataset.declarations import BUILD_RECORD
from behaviorkit.dataset.layout import is_table
from behaviorkit.dataset.tree import Tree
from behaviorkit.release.readback import CroissantReader

BAKER = "croissant-baker==0.8.0"
ABOUT = ("--name", "bench", "--description", "A tree.", "--creator", "Nobody", "--license", "Apache-2.0")


def install_baker(folder: Path) -> Path:
    measure(sys.executable, "-m", "venv", folder)
    measure(folder / "bin/python", "-m", "pip", "install", "--quiet", BAKER)
    return folder / "bin/croissant-baker"


def link_data(tree: Path, folder: Path, record: bool) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for path in Tree(tree).paths():
        if is_table(path) or (record and path == BUILD_RECORD):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            os.link(tree / path, folder / path)


def readable(folder: Path) -> str:
    """How many of the RecordSets that read files give a first record. Inline enumerations are not counted."""
    document = json.loads((folder / "croissant.json").read_bytes())
    names = [one["@id"] for one in document.get("recordSet", ()) if "data" not in one]
    local = {one["@id"]: folder / one["contentUrl"] for one in document["distribution"] if "contentUrl" in one}
    try:
        reader = CroissantReader(document)
    except InputError as error:
        return f"0 of {len(names)} ({error})"
    failures = []
    for name in names:
        try:
            reader.first_record(name, local)
        except InputError as error:
            failures.append(str(error)[:200])
    return f"{len(names) - len(failures)} of {len(names)}" + (f" (first failure: {failures[0]})" if failures else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tree", type=Path)
    parser.add_argument("--baker", type=Path, help="a croissant-baker executable")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    # Beside the tree, since a hard link cannot cross disks.
    with tempfile.TemporaryDirectory(prefix="describe-benchmark-", dir=options.tree.resolve().parent) as scratch:
        ours, theirs = Path(scratch, "ours"), Path(scratch, "theirs")
        baker = options.baker or install_baker(Path(scratch, "baker"))
        bake = (baker, "--input", theirs, "--output", theirs / "croissant.json", *ABOUT)
        jobs = {
            "describe": (ours, (*BEHAVIORBENCH, "describe", ours)),
            "croissant-baker --no-validate": (theirs, (*bake, "--no-validate")),
            "croissant-baker": (theirs, bake),
        }
        runs: dict[str, list[Usage]] = {name: [] for name in jobs}
        for _ in range(options.runs):
            for name, (folder, command) in jobs.items():
                link_data(options.tree, folder, record=folder == ours)
                runs[name].append(measure(*command))
        best = {name: min(usages) for name, usages in runs.items()}
        for name, usage in best.items():
            ratio = f", {usage.seconds / best['describe'].seconds:.2f} times describe" if name != "describe" else ""
            print(f"{name}: {usage.seconds:.2f} s ({usage.cpu:.2f} s of CPU, {usage.gib:.2f} GiB){ratio}")
        print(f"RecordSets readable, describe: {readable(ours)}")
        print(f"RecordSets readable, croissant-baker: {readable(theirs)}")


if __name__ == "__main__":
    main()
