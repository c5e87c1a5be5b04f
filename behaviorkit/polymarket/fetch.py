"""Wallets' whole activity from the Data API, and their markets from Gamma, as a folder that `build` reads."""

import gzip
import hashlib
import itertools
import json
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import httpx

from behaviorkit import __version__
from behaviorkit.base.errors import BehaviorBenchError, InputError
from behaviorkit.base.output import replacing, write_json
from behaviorkit.base.progress import Progress, silent
from behaviorkit.files import File, read_json
from behaviorkit.polymarket.sources.files import ADDRESS
from behaviorkit.polymarket.sources.layouts.data_api import FETCH_VERSION

RECORD = "fetch.json"
PAGE = 500
MAX_OFFSET = 5000
FILE_ROWS = 200_000
FIRST_WAIT = 1.0
"""Seconds before the first retry. Each further wait is twice the last, up to a minute."""
_WORKERS = 8
_MARKETS_AT_ONCE = 40
# Only these fields are kept, so a profile field that the API adds later cannot slip through.
_ACTIVITY = (
    *("proxyWallet", "timestamp", "conditionId", "type", "size", "usdcSize", "transactionHash", "price", "asset"),
    *("side", "outcomeIndex", "outcome", "title", "slug", "eventSlug"),
)
_MARKET = ("id", "question", "slug", "conditionId", "outcomes", "clobTokenIds")

Rows = list[dict[str, Any]]


class FetchError(BehaviorBenchError):
    """A service refused a request, could not be reached, or gave an answer that makes no sense."""


class _Service:
    """One endpoint, asked by several threads at no more than `rate` requests a second in all."""

    def __init__(self, client: httpx.Client, base: str, path: str, rate: float, retries: int) -> None:
        try:
            self._url = httpx.URL(f"{base.rstrip('/')}/{path}")
        except httpx.InvalidURL:
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise InputError(f"The address for /{path} is not a URL. Give one that starts with https://.")
        self.name = f"{self._url.netloc.decode()}{self._url.path}"
        self.stopped = threading.Event()
        self._client, self._gap, self._retries = client, 1 / rate, retries
        self._lock, self._next = threading.Lock(), 0.0

    def _wait_turn(self) -> None:
        with self._lock:
            while (wait := self._next - time.monotonic()) > 0 and not self.stopped.wait(wait):
                pass
            self._next = time.monotonic() + self._gap
        if self.stopped.is_set():
            raise FetchError("Stopped.")

    def get(self, **query: Any) -> Rows:
        for attempt in itertools.count():
            self._wait_turn()
            wait = min(60, FIRST_WAIT * 2 ** min(attempt, 10))
            try:
                response = self._client.get(self._url, params=query)
                rows = response.json() if response.status_code == 200 else None
            except httpx.HTTPError as error:
                trouble = f"no answer ({type(error).__name__})"
            except (ValueError, RecursionError):
                trouble = "an answer that is not JSON"
            else:
                if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
                    return rows
                status = response.status_code
                trouble = "an answer that is not a list of rows" if status == 200 else f"HTTP {status}"
                if status not in (200, 408, 425, 429) and status < 500:
                    raise FetchError(
                        f"{self.name} refused a request ({trouble}: {' '.join(response.text[:200].split())}). "
                        "Check the address, and that the service can be used from where you are."
                    )
                if (asked := response.headers.get("retry-after", "")).isdecimal():
                    wait = max(wait, min(int(asked), 600))
            if attempt == self._retries:
                break
            self._next = max(self._next, time.monotonic() + wait)  # all threads hold back, not this one alone
        raise FetchError(
            f"{self.name} gave {trouble}, in {self._retries + 1} tries. "
            "What has arrived is kept: run the same command again to go on."
        )


class _Activity:
    """Reads a wallet's history backwards in time, a whole number of seconds at a step.

    Offsets stop at MAX_OFFSET, and shift when new rows arrive. So each page is asked for by its `end`, and the
    oldest second of a full page, which may go on in the next, is left for the next. If that second then fails
    to appear, `end` must be exclusive, and `past` makes up for it.
    """

    def __init__(self, service: _Service, folder: Path) -> None:
        self._service, self._folder = service, folder
        self._largest = 0
        """A page is known to be the last only if the service has been seen to give a longer one."""

    def _page(self, wallet: str, start: int, end: int | None, past: int, offset: int = 0) -> Rows:
        window = {} if end is None else {"end": end + past}
        rows = self._service.get(user=wallet, limit=PAGE, offset=offset, start=start, **window)
        times = [row.get("timestamp") for row in rows]
        if not all(isinstance(one, int) and start <= one <= (math.inf if end is None else end) for one in times):
            raise FetchError(f"{self._service.name} gave rows outside the times asked for. Check the address.")
        self._largest = max(self._largest, len(rows))
        return rows

    def _step(self, wallet: str, state: dict[str, Any]) -> Rows:
        """The next rows. `state` moves past them."""
        end, past = state["end"], state["past"]
        rows = self._page(wallet, 1, end, past)
        if state["seen"] and not past and not any(row["timestamp"] == end for row in rows):
            state["past"] = past = 1
            rows = self._page(wallet, 1, end, past)
        if not rows or len(rows) < self._largest:
            state["done"] = True
            return rows
        oldest = min(row["timestamp"] for row in rows)
        if newer := [row for row in rows if row["timestamp"] > oldest]:
            state.update(end=oldest, seen=True)
            return newer
        if end is None:
            state.update(end=oldest, seen=True)
            return []
        while more := self._page(wallet, oldest, oldest, past, offset := min(len(rows), MAX_OFFSET)):
            rows += more[len(rows) - offset :]
            if offset == MAX_OFFSET:
                state["crowded"] += [oldest] * (len(more) == self._largest)
                break
        state.update(end=oldest - 1, seen=False, done=oldest == 1)
        return rows

    def save(self, wallet: str) -> dict[str, Any]:
        """Bring the wallet's file up to its first row, going on from where an earlier run stopped."""
        marker = self._folder / f"{wallet}.json"
        state: dict[str, Any] = {"end": None, "past": 0, "seen": False, "done": False, "bytes": 0, "crowded": []}
        state = read_json(File(marker)) if marker.exists() else state
        with (self._folder / f"{wallet}.jsonl").open("ab") as file:
            file.truncate(state["bytes"])
            while not state["done"]:
                for row in self._step(wallet, state):
                    kept = {key: row[key] for key in _ACTIVITY if key in row} | {FETCH_VERSION: 1}
                    state["bytes"] += file.write(json.dumps(kept).encode() + b"\n")
                file.flush()
                write_json(marker, state)
        return state


def _markets(service: _Service, folder: Path, conditions: Sequence[str]) -> Rows:
    saved = folder / f"markets-{_digest(conditions)}.json"
    if not saved.exists():
        found = {}
        for closed in ("true", "false"):  # Gamma lists open and closed markets apart
            missing = [one for one in conditions if one not in found]
            for row in service.get(condition_ids=missing, closed=closed, limit=len(missing)) if missing else ():
                if (condition := str(row.get("conditionId")).lower()) in missing:
                    events = row["events"] if isinstance(row.get("events"), list) else []
                    slugs = [{"slug": event.get("slug")} for event in events if isinstance(event, dict)]
                    found[condition] = {key: row.get(key) for key in _MARKET} | {"events": slugs}
        write_json(saved, [found[condition] for condition in sorted(found)])
    return read_json(File(saved))


def _digest(texts: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]


def _each(service: _Service, work: Callable[[Any], Any], items: Sequence[Any], stage: str, progress: Progress) -> list:
    progress(stage, 0, len(items))
    with ThreadPoolExecutor(_WORKERS) as pool:
        futures = [pool.submit(work, item) for item in items]
        try:
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                progress(stage, done, len(items))
        finally:
            service.stopped.set()
            pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]


def _gather(folder: Path, wallets: Sequence[str], out: Path) -> tuple[int, list[str]]:
    """Write the wallets' rows to files of bounded size. Return their count, and the markets that they trade in."""
    count, conditions = 0, set()

    def lines() -> Iterator[bytes]:
        for wallet in wallets:
            with (folder / f"{wallet}.jsonl").open("rb") as file:
                yield from file

    # A file ends where a second does, since identical rows are told from repeats by sharing a file.
    rows = ((json.loads(line), line) for line in lines())
    seconds = itertools.groupby(rows, key=lambda pair: (pair[0].get("proxyWallet"), pair[0]["timestamp"]))
    for number, first in enumerate(seconds):
        with gzip.GzipFile(out / f"activity-{number:05}.jsonl.gz", "wb", compresslevel=4, mtime=0) as file:
            for _, second in itertools.chain([first], seconds):
                for row, line in second:
                    file.write(line)
                    count += 1
                    if row.get("type") in ("TRADE", "SPLIT", "MERGE") and row.get("conditionId"):
                        conditions.add(str(row["conditionId"]).lower())
                if count >= FILE_ROWS * (number + 1):
                    break
    return count, sorted(conditions)


def fetch(
    wallets: Sequence[str],
    out: Path,
    *,
    data_api: str,
    gamma_api: str,
    rate: float = 10,
    retries: int = 6,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write the folder `out`, and return its record. After a failure or a kill, the same call goes on from there."""
    wallets = sorted({wallet.lower() for wallet in wallets})
    if wrong := next((wallet for wallet in wallets if not ADDRESS.fullmatch(wallet)), None):
        raise InputError(f'"{wrong}" is not a wallet\'s address, which is 0x and 40 hex digits. Fix the list.')
    headers = {"user-agent": f"behaviorbench/{__version__}"}
    with httpx.Client(timeout=60, headers=headers) as client:
        data = _Service(client, data_api, "activity", rate, retries)
        gamma = _Service(client, gamma_api, "markets", rate, retries)
        with replacing(out, RECORD, resumable=True) as replacement:
            folder = replacement.work / _digest([data_api, gamma_api])
            folder.mkdir(exist_ok=True)
            states = _each(data, _Activity(data, folder).save, wallets, "fetching wallets", progress)
            rows, conditions = _gather(folder, wallets, replacement.new)
            groups = [conditions[at : at + _MARKETS_AT_ONCE] for at in range(0, len(conditions), _MARKETS_AT_ONCE)]
            found = _each(gamma, lambda group: _markets(gamma, folder, group), groups, "fetching markets", progress)
            markets = [market for group in found for market in group]
            (replacement.new / "markets.jsonl").write_text("".join(json.dumps(one) + "\n" for one in markets))
            record = {
                "format_version": 1,
                "generator": f"behaviorbench {__version__}",
                "counts": {"wallets": len(wallets), "rows": rows, "markets": len(markets)},
                "warnings": list(_warnings(dict(zip(wallets, states, strict=True)), len(conditions) - len(markets))),
            }
            write_json(replacement.new / RECORD, record)
            replacement.commit(stale=[path.name for path in out.glob("activity-?????.jsonl.gz")])
    return record


def _warnings(states: dict[str, dict[str, Any]], missing_markets: int) -> Iterator[str]:
    if idle := [wallet for wallet, state in states.items() if not state["bytes"]]:
        yield (
            f"{len(idle):,} of {len(states):,} wallets have no activity, the first being {idle[0]}. "
            "The API knows a user by the proxy wallet in the profile's address, not by the key that signs."
        )
    for wallet, state in states.items():
        for second in state["crowded"]:
            yield f"{wallet} has more rows at the time {second} than the API will page through, so some may be missing."
    if missing_markets:
        yield f"Gamma lacks {missing_markets:,} of the markets. `build` will use what the activity says of them."
