"""Wallets' whole activity from the Data API, and their markets from Gamma, as a folder that `build` reads.

Each page is saved in a work folder as it arrives, so a fetch that was stopped goes on from there.
"""

import gzip
import hashlib
import itertools
import json
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, TypeVar

import httpx
import tenacity

from behaviorkit import __version__
from behaviorkit.base.errors import BehaviorBenchError, InputError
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
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class FetchError(BehaviorBenchError):
    """A service refused a request, could not be reached, or gave an answer that makes no sense."""

    status: int | None = None
    """The HTTP status of a refusal."""


class _PassingError(Exception):
    """A failure that another try may get past."""

    def __init__(self, what: str, retry_after: str = "") -> None:
        super().__init__(what)
        self.retry_after = min(int(retry_after), _LONGEST_WAIT) if retry_after.isdecimal() else 0


@dataclass(frozen=True)
class _Route:
    path: str
    rows_key: str
    cursor_parameter: str


_ACTIVITY = _Route("v2/activity", "data", "cursor")
_MARKETS = _Route("markets/keyset", "markets", "after_cursor")


class _Page(NamedTuple):
    rows: list[_Object]
    next_cursor: str | None


class _Service:
    """An endpoint that several threads ask, at no more than `rate` requests a second in all."""

    def __init__(self, client: httpx.Client, base: str, route: _Route, rate: float, retries: int) -> None:
        try:
            self._url = httpx.URL(f"{base.rstrip('/')}/{route.path}")
        except httpx.InvalidURL:
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise InputError(f"The address for /{route.path} is not a URL. Give one that starts with https://.")
        self.name = f"{self._url.netloc.decode()}{self._url.path}"
        self.stopped = threading.Event()
        self._client, self._route, self._retries = client, route, retries
        self._gap = 1 / min(rate, MOST_A_SECOND)
        self._lock, self._next_turn = threading.Lock(), 0.0

    def pages(self, filters: Mapping[str, Any], cursor: str | None = None) -> Iterator[_Page]:
        """The pages from `cursor` on. A cursor holds no filters, and only its absence marks the last page."""
        seen = {cursor}
        while True:
            page = self._get({**filters, self._route.cursor_parameter: cursor} if cursor else filters)
            if (cursor := page.next_cursor) and cursor in seen:
                raise FetchError(f"{self.name} gave the same cursor twice, so its pages never end. Try again later.")
            yield page
            if not cursor:
                return
            seen.add(cursor)

    def _get(self, query: Mapping[str, Any]) -> _Page:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_PassingError),
            stop=tenacity.stop_after_attempt(self._retries + 1),
            wait=_backoff,
            sleep=self._hold_back,
            reraise=True,
        )
        try:
            return retrying(self._request, query)
        except _PassingError as error:
            raise FetchError(
                f"{self.name} gave {error}, in {self._retries + 1} tries. "
                "What has arrived is kept: run the same command again to go on."
            ) from None

    def _hold_back(self, seconds: float) -> None:
        """All threads wait out a failure, since the limit is on all of their requests."""
        self._next_turn = max(self._next_turn, time.monotonic() + seconds)

    def _request(self, query: Mapping[str, Any]) -> _Page:
        with self._lock:
            while (wait := self._next_turn - time.monotonic()) > 0 and not self.stopped.wait(wait):
                pass
            self._next_turn = time.monotonic() + self._gap
        if self.stopped.is_set():
            raise FetchError("Stopped.")
        try:
            response = self._client.get(self._url, params=query)
        except httpx.HTTPError as error:
            raise _PassingError(f"no answer ({type(error).__name__})") from None
        body: _Object = {}
        with suppress(ValueError, TypeError, RecursionError):
            body = {**response.json()}
        if response.status_code != 200:
            raise self._failure(response, body)
        rows, paging = body.get(self._route.rows_key), body.get("pagination", body)
        if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows) and isinstance(paging, dict)):
            raise _PassingError("an answer that is not a page of rows")
        if paging.get("has_more") and not paging.get("next_cursor"):
            raise _PassingError("a page that promises more rows and has no cursor")
        return _Page(rows, str(paging.get("next_cursor") or "") or None)

    def _failure(self, response: httpx.Response, body: _Object) -> Exception:
        """The Data API says whether to try again. Gamma, and the proxy before both, only give a status."""
        status = response.status_code
        details = [f"{key} {body[key]}" for key in ("code", "trace_id") if body.get(key)]
        words = " ".join(", ".join([str(body.get("error") or response.text)[:200], *details]).split())[:400]
        what = f"HTTP {status} ({words})" if words else f"HTTP {status}"
        if body.get("retryable", status in (408, 425, 429) or status >= 500):
            return _PassingError(what, response.headers.get("retry-after", ""))
        mend = "Check the address, and that the service can be used from where you are."
        if status == 410:
            mend = "That version of the API is retired. Upgrade behaviorbench."
        error = FetchError(f"{self.name} refused a request: {what}. {mend}")
        error.status = status
        return error


def _backoff(state: tenacity.RetryCallState) -> float:
    """The proxy's own 429 asks for a wait of 0, so Retry-After can only lengthen the wait."""
    asked = getattr(state.outcome and state.outcome.exception(), "retry_after", 0)
    return max(asked, tenacity.wait_exponential(multiplier=FIRST_WAIT, max=60)(state))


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
    if wrong := next((wallet for wallet in wallets if not ADDRESS.fullmatch(wallet)), None):
        raise InputError(f'"{wrong}" is not a wallet\'s address, which is 0x and 40 hex digits. Fix the list.')
    with httpx.Client(timeout=60, headers={"user-agent": f"behaviorbench/{__version__}"}) as client:
        data = _Service(client, data_api, _ACTIVITY, rate, retries)
        gamma = _Service(client, gamma_api, _MARKETS, rate, retries)
        with replacing(out, RECORD, resumable=True) as replacement:
            folder = replacement.work / _digest([data.name, gamma.name])
            folder.mkdir(exist_ok=True)
            files = _for_each(_save_activity, data, folder, wallets, "fetching wallets", progress)
            activity = _gather(files, replacement.new)
            ids = sorted(activity.conditions)
            groups = [ids[at : at + _MARKETS_AT_ONCE] for at in range(0, len(ids), _MARKETS_AT_ONCE)]
            found = _for_each(_save_markets, gamma, folder, groups, "fetching markets", progress)
            markets = [market for group in found for market in group]
            (replacement.new / "markets.jsonl").write_text("".join(json.dumps(one) + "\n" for one in markets))
            record = FetchRecord(
                format_version=1,
                generator=f"behaviorbench {__version__}",
                counts={"wallets": len(wallets), "rows": activity.rows, "markets": len(markets)},
                warnings=list(_warnings(files, activity, len(markets))),
            )
            write_json(replacement.new / RECORD, record)
            replacement.commit(stale=[path.name for path in out.glob("activity-?????.jsonl.gz")])
    return record


def _for_each(
    work: Callable[[_Service, Path, _Item], _Result],
    service: _Service,
    folder: Path,
    items: Sequence[_Item],
    stage: str,
    progress: Progress,
) -> list[_Result]:
    """Do the work in threads. The first failure stops them all."""
    progress(stage, 0, len(items))
    with ThreadPoolExecutor(_WORKERS) as pool:
        futures = [pool.submit(work, service, folder, item) for item in items]
        try:
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                progress(stage, done, len(items))
        finally:
            service.stopped.set()
            pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]


@dataclass
class _Activity:
    rows: int = 0
    combos: int = 0
    conditions: set[str] = field(default_factory=set)
    """The markets that were traded in."""

    def count(self, row: _Object) -> None:
        self.rows += 1
        condition, is_trade = str(row["condition_id"] or "").lower(), row["type"] == "TRADE"
        if row["is_combo"] or re.match(COMBO_ID, condition):
            self.combos += is_trade
        elif condition and row["type"] in ("TRADE", "SPLIT", "MERGE"):
            self.conditions.add(padded(condition))


def _gather(files: Sequence[Path], out: Path) -> _Activity:
    """Write the wallets' rows to files of bounded size."""

    def lines() -> Iterator[bytes]:
        for path in files:
            with path.open("rb") as file:
                yield from file

    # A file ends where a second does, since equal rows are told from repeats by sharing a file.
    activity, rows = _Activity(), ((json.loads(line), line) for line in lines())
    seconds = itertools.groupby(rows, key=lambda pair: (pair[0]["proxy_wallet"], pair[0]["timestamp"]))
    for number, first in enumerate(seconds):
        with gzip.GzipFile(out / f"activity-{number:05}.jsonl.gz", "wb", compresslevel=4, mtime=0) as file:
            for _, second in itertools.chain([first], seconds):
                for row, line in second:
                    file.write(line)
                    activity.count(row)
                if activity.rows >= FILE_ROWS * (number + 1):
                    break
    return activity


def _warnings(files: Sequence[Path], activity: _Activity, markets: int) -> Iterator[str]:
    if idle := [path.stem for path in files if not path.stat().st_size]:
        yield (
            f"{len(idle):,} of {len(files):,} wallets have no activity, the first being {idle[0]}. "
            "The API knows a user by the proxy wallet in the profile's address, not by the key that signs."
        )
    if activity.combos:
        yield (
            f"{activity.combos:,} rows are combo trades. `build` leaves them out, since each is a bet on several "
            "markets and has no outcome of its own."
        )
    if missing := len(activity.conditions) - markets:
        yield f"Gamma lacks {missing:,} of the markets. `build` will use what the activity says of them."


def _digest(texts: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]


def _save_activity(service: _Service, folder: Path, wallet: str) -> Path:
    """Write all of a wallet's rows, oldest first, going on from the last whole page of an earlier run."""
    path, marker = folder / f"{wallet}.jsonl", folder / f"{wallet}.json"
    cursor, size = read_json(InputFile(marker)) if marker.exists() else (None, 0)
    # Without a start, the API gives only three years.
    filters = {"user": wallet, "start": 1, "sort_direction": "ASC", "limit": _ACTIVITY_PAGE}
    try:
        with path.open("ab") as file:
            file.truncate(size)
            if marker.exists() and cursor is None:  # an earlier run got the last page
                return path
            for page in service.pages(filters, cursor):
                size += sum(file.write(_line(service, wallet, row)) for row in page.rows)
                file.flush()
                write_json(marker, [page.next_cursor, size])
    except FetchError as error:
        if not (cursor and error.status in (400, 422)):
            raise
        marker.unlink()  # the earlier run's cursor is no longer taken, so this wallet starts afresh
        return _save_activity(service, folder, wallet)
    return path


def _line(service: _Service, wallet: str, row: _Object) -> bytes:
    if str(row.get("proxy_wallet")).lower() != wallet or "timestamp" not in row:
        raise FetchError(f"{service.name} gave a row that is not activity of {wallet}. Check the address.")
    kept = {key: row.get(key) for key in _ACTIVITY_FIELDS} | {"is_combo": bool(row.get("is_combo")), FETCH_VERSION: 1}
    return json.dumps(kept).encode() + b"\n"


def _save_markets(service: _Service, folder: Path, conditions: Sequence[str]) -> list[_Object]:
    """Gamma's rows for these condition ids, open or closed."""
    path = folder / f"markets-{_digest(conditions)}.json"
    if not path.exists():
        found = {}
        # Without these filters, Gamma lists only the open markets of version 1.
        filters = {"condition_ids": conditions, "closed": "any", "version": ["v1", "v2"], "limit": _MARKETS_PAGE}
        for page in service.pages(filters):
            for row in page.rows:
                events = row["events"] if isinstance(row.get("events"), list) else []
                slugs = [{"slug": event.get("slug")} for event in events if isinstance(event, dict)]
                kept = {key: row.get(key) for key in _MARKET_FIELDS}
                found[padded(str(row.get("conditionId")).lower())] = kept | {"events": slugs}
        write_text(path, json.dumps([found[condition] for condition in conditions if condition in found]))
    return read_json(InputFile(path))
