"""Wallets' whole activity from the Data API, and their markets from Gamma, as a folder that `build` reads.

Each page is saved in a work folder as it arrives, so a fetch that was stopped goes on from there.
"""

import gzip
import hashlib
import json
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, TypeVar

import httpx

from behaviorkit import __version__
from behaviorkit.base.errors import BehaviorBenchError, InputError
from behaviorkit.base.log_values import objects
from behaviorkit.base.output import replacing, write_json, write_text
from behaviorkit.base.work import Progress, silent
from behaviorkit.files import InputFile, read_json
from behaviorkit.polymarket.sources.identifiers import ADDRESS, padded
from behaviorkit.polymarket.sources.layouts.data_api import COMBO_ID, FETCH_VERSION

RECORD = "fetch.json"
FILE_ROWS = 200_000
_WORKERS = 8
_MARKETS_AT_ONCE = 40
"""Few enough that their ids fit in a URL of 4 KB."""
FIRST_WAIT = 1.0
"""Seconds before the first retry. Each further wait is twice the last, up to a minute, unless the service asks more."""
_LONGEST_WAIT = 600
MOST_A_SECOND = 18
"""The Data API allows 200 requests in 10 seconds."""
_ACTIVITY_PAGE = 1000
_MARKETS_PAGE = 100
# Only these fields are kept, so a profile field that the API adds later cannot slip through.
_ACTIVITY_FIELDS = (
    *("proxy_wallet", "timestamp", "condition_id", "type", "size", "usdc_size", "transaction_hash", "price"),
    *("token_id", "side", "outcome_index", "outcome", "title", "slug", "event_slug"),
)
_MARKET_FIELDS = ("id", "question", "slug", "conditionId", "outcomes", "clobTokenIds", "positionIds", "version")

_Object = dict[str, Any]
_Page = tuple[list[_Object], str | None]
"""The rows, and the cursor of the next page."""
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class FetchError(BehaviorBenchError):
    """A service refused a request, could not be reached, or gave an answer that makes no sense."""


class _BadRequestError(FetchError):
    """The service does not take the request's parameters."""


class _PassingError(Exception):
    """A failure that another try may get past."""

    def __init__(self, what: str, retry_after: str = "") -> None:
        super().__init__(what)
        self.retry_after = min(int(retry_after), _LONGEST_WAIT) if retry_after.isdecimal() else 0


class _Service:
    """An endpoint that several threads ask, at no more than `rate` requests a second in all."""

    path: str
    rows_key: str
    cursor_key: str
    _next_turn = 0.0

    def __init__(self, client: httpx.Client, base: str, rate: float, retries: int) -> None:
        try:
            url = httpx.URL(f"{base.rstrip('/')}/{self.path}")
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise InputError(f"The address for /{self.path} is not a URL. Give one that starts with https://.")
        self.name = url.netloc.decode() + url.path
        self._send = partial(client.get, url)
        self._tries = retries + 1
        self._gap = 1 / min(rate, MOST_A_SECOND)
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def for_each(
        self, work: Callable[[_Item], _Result], items: Sequence[_Item], stage: str, progress: Progress
    ) -> list[_Result]:
        """Do the work in threads. The first failure stops them all."""
        progress(stage, 0, len(items))
        pool = ThreadPoolExecutor(_WORKERS)
        try:
            futures = [pool.submit(work, item) for item in items]
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                progress(stage, done, len(items))
        finally:
            self._stopped.set()
            pool.shutdown(cancel_futures=True)
        return [future.result() for future in futures]

    def pages(self, filters: Mapping[str, Any], cursor: str | None = None) -> Iterator[_Page]:
        """The pages from `cursor` on. A cursor holds no filters, and only its absence marks the last page."""
        seen = set()
        while cursor not in seen:
            seen.add(cursor)
            rows, cursor = self._get({**filters, self.cursor_key: cursor} if cursor else filters)
            yield rows, cursor
            if not cursor:
                return
        raise FetchError(f"{self.name} gave the same cursor twice, so its pages never end. Try again later.")

    def _get(self, query: Mapping[str, Any]) -> _Page:
        wait = FIRST_WAIT
        for _ in range(self._tries):
            try:
                return self._request(query)
            except _PassingError as error:
                failure = error
            # All threads wait out a failure, since the limit is on all of their requests.
            # The proxy's own 429 asks for a wait of 0, so Retry-After can only lengthen the wait.
            self._next_turn = max(self._next_turn, time.monotonic() + max(wait, failure.retry_after))
            wait = min(2 * wait, 60)
        raise FetchError(
            f"{self.name} gave {failure}, in {self._tries} tries. "
            "What has arrived is kept: run the same command again to go on."
        )

    def _take_turn(self) -> None:
        with self._lock:
            while not self._stopped.wait(self._next_turn - time.monotonic()):
                if time.monotonic() >= self._next_turn:  # a failure may have put the turn off meanwhile
                    self._next_turn = time.monotonic() + self._gap
                    return
        raise FetchError("Stopped.")

    def _request(self, query: Mapping[str, Any]) -> _Page:
        self._take_turn()
        try:
            response = self._send(params=query)
        except httpx.HTTPError as error:
            raise _PassingError(f"no answer ({type(error).__name__})") from None
        body: _Object = {}
        with suppress(ValueError, TypeError, RecursionError):
            body = {**response.json()}
        if response.status_code != 200:
            raise self._failure(response, body)
        rows = body.get(self.rows_key)
        paging = body.get("pagination", body)
        if not (isinstance(rows, list) and all(isinstance(part, dict) for part in (paging, *rows))):
            raise _PassingError("an answer that is not a page of rows")
        if cursor := paging.get("next_cursor"):
            return rows, str(cursor)
        if paging.get("has_more"):
            raise _PassingError("a page that promises more rows and has no cursor")
        return rows, None

    def _failure(self, response: httpx.Response, body: _Object) -> Exception:
        """The Data API says whether to try again. Gamma, and the proxy before both, only give a status."""
        status = response.status_code
        said = str(body.get("error") or response.text)[:200]
        for key in ("code", "trace_id"):
            if detail := body.get(key):
                said += f", {key} {detail}"
        said = " ".join(said.split())[:400]
        what = f"HTTP {status} ({said})" if said else f"HTTP {status}"
        if body.get("retryable", status in (408, 425, 429) or status >= 500):
            return _PassingError(what, response.headers.get("retry-after", ""))
        mend = "Check the address, and that the service can be used from where you are."
        if status == 410:
            mend = "That version of the API is retired. Upgrade behaviorbench."
        kind = _BadRequestError if status in (400, 422) else FetchError
        return kind(f"{self.name} refused a request: {what}. {mend}")


class _DataApi(_Service):
    path = "v2/activity"
    rows_key = "data"
    cursor_key = "cursor"


class _Gamma(_Service):
    path = "markets/keyset"
    rows_key = "markets"
    cursor_key = "after_cursor"


class FetchRecord(TypedDict):
    format_version: int
    generator: str
    counts: dict[str, int]
    warnings: list[str]


def fetch(
    wallets: Sequence[str],
    out: Path,
    *,
    data_api: str,
    gamma_api: str,
    rate: float = 10,
    retries: int = 6,
    progress: Progress = silent,
) -> FetchRecord:
    """Write the folder `out`, and return its record. After a failure or a kill, the same call goes on from there."""
    wallets = sorted({wallet.lower() for wallet in wallets})
    for wallet in wallets:
        if not ADDRESS.fullmatch(wallet):
            raise InputError(f'"{wallet}" is not a wallet\'s address, which is 0x and 40 hex digits. Fix the list.')
    with httpx.Client(timeout=60, headers={"user-agent": f"behaviorbench/{__version__}"}) as client:
        data = _DataApi(client, data_api, rate, retries)
        gamma = _Gamma(client, gamma_api, rate, retries)
        with replacing(out, RECORD, resumable=True) as replacement:
            folder = replacement.work / _digest([data.name, gamma.name])
            folder.mkdir(exist_ok=True)
            files = data.for_each(partial(_save_activity, data, folder), wallets, "fetching wallets", progress)
            rows, combos, ids = _gather(files, replacement.new)
            groups = [ids[at : at + _MARKETS_AT_ONCE] for at in range(0, len(ids), _MARKETS_AT_ONCE)]
            lines = "".join(gamma.for_each(partial(_save_markets, gamma, folder), groups, "fetching markets", progress))
            (replacement.new / "markets.jsonl").write_text(lines)
            markets = lines.count("\n")
            record = FetchRecord(
                format_version=1,
                generator=f"behaviorbench {__version__}",
                counts={"wallets": len(wallets), "rows": rows, "markets": markets},
                warnings=list(_warnings(files, combos, len(ids) - markets)),
            )
            write_json(replacement.new / RECORD, record)
            replacement.commit(stale=[path.name for path in out.glob("activity-?????.jsonl.gz")])
    return record


def _gather(files: Sequence[Path], out: Path) -> tuple[int, int, list[str]]:
    """Write the wallets' rows to files of bounded size. Return the counts of rows and combo trades, and the markets."""
    rows = combos = begun = 0
    conditions = set()
    latest = None
    with ExitStack() as stack:
        for line in _lines(files):
            row = json.loads(line)
            # A file ends where a second does, since equal rows are told from repeats by sharing a file.
            second = row["proxy_wallet"], row["timestamp"]
            if second != latest and rows >= FILE_ROWS * begun:
                stack.close()
                path = out / f"activity-{begun:05}.jsonl.gz"
                file = stack.enter_context(gzip.GzipFile(path, "wb", compresslevel=4, mtime=0))
                begun += 1
            latest = second
            file.write(line)
            rows += 1
            condition = str(row["condition_id"] or "").lower()
            if row["is_combo"] or re.match(COMBO_ID, condition):
                combos += row["type"] == "TRADE"
            elif condition and row["type"] in ("TRADE", "SPLIT", "MERGE"):
                conditions.add(padded(condition))
    return rows, combos, sorted(conditions)


def _lines(files: Sequence[Path]) -> Iterator[bytes]:
    for path in files:
        with path.open("rb") as file:
            yield from file


def _warnings(files: Sequence[Path], combos: int, missing: int) -> Iterator[str]:
    idle = [path.stem for path in files if not path.stat().st_size]
    if idle:
        yield (
            f"{len(idle):,} of {len(files):,} wallets have no activity, the first being {idle[0]}. "
            "The API knows a user by the proxy wallet in the profile's address, not by the key that signs."
        )
    if combos:
        yield (
            f"{combos:,} rows are combo trades. `build` leaves them out, since each is a bet on several "
            "markets and has no outcome of its own."
        )
    if missing:
        yield f"Gamma lacks {missing:,} of the markets. `build` will use what the activity says of them."


def _digest(texts: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]


def _save_activity(service: _Service, folder: Path, wallet: str) -> Path:
    """Write all of a wallet's rows, oldest first, going on from the last whole page of an earlier run."""
    path = folder / f"{wallet}.jsonl"
    marker = folder / f"{wallet}.json"
    cursor, size = read_json(InputFile(marker)) if marker.exists() else (None, 0)
    # Without a start, the API gives only three years.
    filters = {"user": wallet, "start": 1, "sort_direction": "ASC", "limit": _ACTIVITY_PAGE}
    try:
        with path.open("ab") as file:
            file.truncate(size)
            if marker.exists() and cursor is None:  # an earlier run got the last page
                return path
            for rows, next_cursor in service.pages(filters, cursor):
                for row in rows:
                    size += file.write(_line(service, wallet, row))
                file.flush()
                write_json(marker, [next_cursor, size])
    except _BadRequestError:
        if not cursor:
            raise
        marker.unlink()  # the earlier run's cursor is no longer taken, so this wallet starts afresh
        return _save_activity(service, folder, wallet)
    return path


def _line(service: _Service, wallet: str, row: _Object) -> bytes:
    if str(row.get("proxy_wallet")).lower() != wallet or "timestamp" not in row:
        raise FetchError(f"{service.name} gave a row that is not activity of {wallet}. Check the address.")
    kept = {key: row.get(key) for key in _ACTIVITY_FIELDS} | {"is_combo": bool(row.get("is_combo")), FETCH_VERSION: 1}
    return json.dumps(kept).encode() + b"\n"


def _save_markets(service: _Service, folder: Path, conditions: Sequence[str]) -> str:
    """Gamma's rows for these condition ids, open or closed, as JSON Lines."""
    path = folder / f"markets-{_digest(conditions)}.jsonl"
    if not path.exists():
        lines = {}
        # Without these filters, Gamma lists only the open markets of version 1.
        filters = {"condition_ids": conditions, "closed": "any", "version": ["v1", "v2"], "limit": _MARKETS_PAGE}
        for rows, _ in service.pages(filters):
            for row in rows:
                kept = {key: row.get(key) for key in _MARKET_FIELDS}
                kept["events"] = [{"slug": event.get("slug")} for event in objects(row.get("events"))]
                lines[padded(str(kept["conditionId"]).lower())] = json.dumps(kept) + "\n"
        write_text(path, "".join(lines.get(condition, "") for condition in conditions))
    return path.read_text()
