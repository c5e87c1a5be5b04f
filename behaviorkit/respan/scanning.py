"""`respan scan`: count personal data, credentials and signed URLs in traces, without repeating any."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from behaviorkit import __version__
from behaviorkit.base import output
from behaviorkit.base.errors import InputError, OutputError
from behaviorkit.base.log_values import as_object
from behaviorkit.base.work import Progress
from behaviorkit.dataset.dataset import Config, Dataset
from behaviorkit.dataset.tree import Source, open_tree
from behaviorkit.respan.detectors import CATEGORIES, LIBRARIES, Detectors, SecretKind
from behaviorkit.respan.schema import BENCHMARK, CONFIG, STATS
from behaviorkit.respan.traces import read_traces

FORMAT_VERSION = 1
_LISTED = 20
"""How many traces of each kind the summary names."""
_IDS = ("cell_id", "task_id")


def is_our_scan(stats: Any) -> bool:
    """Whether `respan scan` wrote these statistics. The publishers have a file of the same name."""
    return isinstance(stats, dict) and str(stats.get("generator")).startswith("behaviorbench ")


def scan(source: Source, out: Path | None, progress: Progress) -> tuple[dict[str, Any], Path | None]:
    """The summary of a tree or a file of traces, and where it was written: `out`, or a local tree's root."""
    detectors = Detectors()
    path = Path(source)
    if path.is_file():
        files: dict[str, str] = {}
        rows: Iterable[Mapping[str, Any]] = read_traces([path])
    else:
        config = Dataset(open_tree(source), [BENCHMARK]).config(CONFIG.name)
        if not out and path.is_dir():
            out = path / STATS
        files = {file.path: file.sha256 for file in config.read_files}
        rows = _rows(config)
    if out and out.exists():
        _require_replaceable(out)
    stats = {
        "format_version": FORMAT_VERSION,
        "generator": f"behaviorbench {__version__}",
        "files": files,
        **_summary(rows, detectors, progress),
        "libraries": {name: metadata.version(name) for name in LIBRARIES},
    }
    if out:
        output.write_json(out, stats)
    return stats, out


def _require_replaceable(out: Path) -> None:
    stats = as_object(out.read_text(errors="replace"))
    if not (is_our_scan(stats) and "scan" in stats):
        raise OutputError(f"{out} exists, and `respan scan` did not write it. Give --out another file.")


def _rows(config: Config) -> Iterator[dict[str, Any]]:
    schema = config.schema_of(config.read_files)
    for name in ("task_id", "input", "output"):
        if name not in schema.names:
            raise InputError(f"{config.files[0].open()} has no {name} column. Fetch or label the data again.")
    for split in map(config.split, config.splits):
        for batch in split.batches(schema, 256):
            yield from batch.to_pylist()


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)


def _summary(rows: Iterable[Mapping[str, Any]], detectors: Detectors, progress: Progress) -> dict[str, Any]:
    known: dict[bytes, frozenset[SecretKind]] = {}

    def kinds_in(text: str) -> frozenset[SecretKind]:
        """The kinds of sensitive text that are found.

        Each text is read once: a trace repeats for every behaviour, and a message in every later call of its run.
        """
        key = hashlib.sha1(text.encode(), usedforsecurity=False).digest()
        if key not in known:
            known[key] = detectors.kinds_in(text)
        return known[key]

    rows_of_trace: Counter[str] = Counter()
    hits: defaultdict[SecretKind, set[str]] = defaultdict(set)
    for done, row in enumerate(rows):
        progress("Scanning", done, None)
        id = str(row["task_id"])
        rows_of_trace[id] += 1
        for text in _texts([value for name, value in row.items() if name not in _IDS]):
            for kind in kinds_in(text):
                hits[kind].add(id)

    def totals(ids: set[str]) -> dict[str, int]:
        return {"traces": len(ids), "rows": sum(rows_of_trace[id] for id in ids)}

    categories = {}
    for category in CATEGORIES:
        kinds = {}
        all_ids: set[str] = set()
        for (group, name), ids in sorted(hits.items()):
            if group == category:
                safe_to_show = [id for id in sorted(ids)[:_LISTED] if not kinds_in(id)]
                kinds[name] = totals(ids) | {"first_task_ids": safe_to_show}
                all_ids |= ids
        categories[category] = totals(all_ids) | {"kinds": kinds}
    return totals(set(rows_of_trace)) | {"scan": categories}
