"""`respan scan`: count personal data, credentials and signed URLs in traces, without repeating any.

Nothing found is ever sent anywhere, to be verified or otherwise.
"""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from behaviorkit import __version__
from behaviorkit.base import output, secrets
from behaviorkit.base.errors import InputError, OutputError, require
from behaviorkit.base.work import Progress, silent
from behaviorkit.dataset.dataset import Config, Dataset
from behaviorkit.dataset.tree import Source, open_tree
from behaviorkit.respan.schema import BENCHMARK, CONFIG, STATS
from behaviorkit.respan.traces import read_traces

FORMAT_VERSION = 1
_LISTED = 20
"""How many traces of each kind the summary names."""
_IDS = ("cell_id", "task_id")
PERSONAL, CREDENTIALS, SIGNED_URLS = CATEGORIES = ("personal_data", "credentials", "signed_urls")
LIBRARIES = ("detect-secrets", "phonenumbers", "python-stdnum")
SecretKind = tuple[str, str]
"""A category, and a name in it."""

_WINDOW, _OVERLAP = 3000, 500
"""Several patterns take time by the square of a text's length, so a long text is read in windows."""
_NOISY = ("Base64HighEntropyString", "HexHighEntropyString", "ArtifactoryDetector")
"""These take ids, hashes and words in capitals for secrets."""
_ESCAPES = {"\\n": "\n", "\\r": "\n", "\\t": " ", '\\"': '"', "\\/": "/", "\\u0026": "&", "&amp;": "&"}
"""Tool arguments and results are JSON or HTML inside a text."""
_SIGNATURE = r"=[\w%+/=~-]{16}"
_PATTERNS = {
    (PERSONAL, "email address"): r"[\w.+-]@[\w-]+(\.[\w-]+)*\.[A-Za-z]{2}",
    (CREDENTIALS, "Bearer Token"): r"[Bb]earer (?=[\w.~+/-]*\d)[\w.~+/-]{20}",
    (SIGNED_URLS, "Amazon S3"): rf"(?i)[?&]X-Amz-Signature{_SIGNATURE}",
    (SIGNED_URLS, "Google Cloud Storage"): rf"(?i)[?&]X-Goog-Signature{_SIGNATURE}",
    (SIGNED_URLS, "Azure"): rf"[?&]sig{_SIGNATURE}",
    (SIGNED_URLS, "other signature or token"): rf"(?i)[?&](signature|(access_)?token){_SIGNATURE}",
}


def is_our_scan(stats: Any) -> bool:
    """Whether `respan scan` wrote these statistics. The publishers have a file of the same name."""
    return isinstance(stats, dict) and str(stats.get("generator")).startswith("behaviorbench ")


def scan(source: Source, out: Path | None = None, progress: Progress = silent) -> tuple[dict[str, Any], Path | None]:
    """The summary of a tree or a file of traces, and where it was written: `out`, or a local tree's root."""
    detectors = Detectors()
    if Path(source).is_file():
        files: dict[str, str] = {}
        rows: Iterable[Mapping[str, Any]] = read_traces([Path(source)])
    else:
        config = Dataset(open_tree(source), [BENCHMARK]).config(CONFIG.name)
        if not out and Path(source).is_dir():
            out = Path(source) / STATS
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
    try:
        stats = json.loads(out.read_bytes())
    except (ValueError, RecursionError):
        stats = None
    if not (is_our_scan(stats) and "scan" in stats):
        raise OutputError(f"{out} exists, and `respan scan` did not write it. Give --out another file.")


def _rows(config: Config) -> Iterator[dict[str, Any]]:
    schema = config.schema_of(config.read_files)
    if missing := [name for name in ("task_id", "input", "output") if name not in schema.names]:
        raise InputError(f"{config.files[0].open()} has no {missing[0]} column. Fetch or label the data again.")
    for split in map(config.split, config.splits):
        for batch in split.batches(schema, 256):
            yield from batch.to_pylist()


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _summary(rows: Iterable[Mapping[str, Any]], detectors: "Detectors", progress: Progress) -> dict[str, Any]:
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
        rows_of_trace[str(row["task_id"])] += 1
        for text in _texts([value for name, value in row.items() if name not in _IDS]):
            for kind in kinds_in(text):
                hits[kind].add(str(row["task_id"]))

    def totals(ids: set[str]) -> dict[str, int]:
        return {"traces": len(ids), "rows": sum(rows_of_trace[id] for id in ids)}

    def category(wanted: str) -> dict[str, Any]:
        kinds = {name: ids for (group, name), ids in sorted(hits.items()) if group == wanted}
        found = {}
        for name, ids in kinds.items():
            safe_to_show = [id for id in sorted(ids)[:_LISTED] if not kinds_in(id)]
            found[name] = totals(ids) | {"first_task_ids": safe_to_show}
        return totals({id for ids in kinds.values() for id in ids}) | {"kinds": found}

    return totals(set(rows_of_trace)) | {"scan": {name: category(name) for name in CATEGORIES}}


# What is looked for in a text.


class Detectors:
    def __init__(self) -> None:
        self._tests: list[tuple[SecretKind, Callable[[str], Any]]] = [
            *((kind, re.compile(pattern).search) for kind, pattern in _PATTERNS.items()),
            ((CREDENTIALS, "API token or key"), secrets.ANY.search),
            *_numbers(),
            *_plugins(),
        ]

    def kinds_in(self, text: str) -> frozenset[SecretKind]:
        for escape, plain in _ESCAPES.items():
            text = text.replace(escape, plain)
        windows = [text[start : start + _WINDOW] for start in range(0, len(text) - _OVERLAP, _WINDOW - _OVERLAP)]
        return frozenset(kind for kind, finds in self._tests if any(map(finds, windows or [text])))


def _valid(pattern: str, is_valid: Callable[[str], bool]) -> Callable[[str], bool]:
    candidates = re.compile(pattern, re.ASCII)
    return lambda text: any(is_valid(match[0]) for match in candidates.finditer(text))


def _numbers() -> Iterator[tuple[SecretKind, Callable[[str], bool]]]:
    luhn, iban, ssn = (require(f"stdnum.{name}", "scan") for name in ("luhn", "iban", "us.ssn"))
    phones = require("phonenumbers", "scan")
    card = r"(?<![\w.-])[2-6]\d{3}([ -]?)(\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{5})(?![\w-])"
    yield (PERSONAL, "payment card number"), _valid(card, lambda found: luhn.is_valid(re.sub(r"\D", "", found)))
    yield (PERSONAL, "IBAN"), _valid(r"\b[A-Z]{2}\d\d( ?[A-Z\d]{4}){2,7}( ?[A-Z\d]{1,3})?\b", iban.is_valid)
    yield (PERSONAL, "US Social Security number"), _valid(r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])", ssn.is_valid)
    # Bare digits are left out: most are ids and timestamps.
    phone = r"\+\d[\d ().-]{6,24}\d|(?<![\w.-])(1[ .-])?(\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}(?![\w-])"
    yield (PERSONAL, "phone number"), _valid(phone, lambda found: phones.PhoneNumberMatcher(found, "US").has_next())


def _plugins() -> Iterator[tuple[SecretKind, Callable[[str], bool]]]:
    """Of each detect-secrets plugin, only `analyze_string`: `analyze_line` may try the secret against its service."""
    plugins = require("detect_secrets.core.plugins.util", "scan").get_mapping_from_secret_type_to_class()

    def test(plugin: Any) -> Callable[[str], bool]:
        return lambda text: any(plugin.analyze_string(text))

    for name, plugin in plugins.items():
        if plugin.__name__ not in _NOISY:
            yield (PERSONAL if plugin.__name__ == "IPPublicDetector" else CREDENTIALS, name), test(plugin())
