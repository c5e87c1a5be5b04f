"""One of Polymarket's endpoints: its rate limit, its errors, and its pages."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import httpx
import tenacity

from behaviorkit.base.errors import BehaviorBenchError, InputError

FIRST_WAIT = 1.0
"""Seconds before the first retry. Each further wait is twice the last, up to a minute, unless the service asks more."""
_LONGEST_WAIT = 600

Row = dict[str, Any]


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
class Endpoint:
    path: str
    rows_key: str
    cursor_parameter: str
    most_a_second: float


class Page(NamedTuple):
    rows: list[Row]
    next_cursor: str | None


class Service:
    """An endpoint that several threads ask, at no more than `rate` requests a second in all."""

    def __init__(self, client: httpx.Client, base: str, endpoint: Endpoint, rate: float, retries: int) -> None:
        try:
            self._url = httpx.URL(f"{base.rstrip('/')}/{endpoint.path}")
        except httpx.InvalidURL:
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise InputError(f"The address for /{endpoint.path} is not a URL. Give one that starts with https://.")
        self.name = f"{self._url.netloc.decode()}{self._url.path}"
        self.stopped = threading.Event()
        self._client, self._endpoint, self._retries = client, endpoint, retries
        self._gap = 1 / min(rate, endpoint.most_a_second)
        self._lock, self._next_turn = threading.Lock(), 0.0

    def pages(self, filters: Mapping[str, Any], cursor: str | None = None) -> Iterator[Page]:
        """The pages from `cursor` on. A cursor holds no filters, and only its absence marks the last page."""
        seen = {cursor}
        while True:
            page = self._get({**filters, **({self._endpoint.cursor_parameter: cursor} if cursor else {})})
            if (cursor := page.next_cursor) and cursor in seen:
                raise FetchError(f"{self.name} gave the same cursor twice, so its pages never end. Try again later.")
            yield page
            if not cursor:
                return
            seen.add(cursor)

    def _get(self, query: Mapping[str, Any]) -> Page:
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

    def _request(self, query: Mapping[str, Any]) -> Page:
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
        body: Row = {}
        with suppress(ValueError, TypeError, RecursionError):
            body = {**response.json()}
        if response.status_code != 200:
            raise self._failure(response, body)
        rows, paging = body.get(self._endpoint.rows_key), body.get("pagination", body)
        if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows) and isinstance(paging, dict)):
            raise _PassingError("an answer that is not a page of rows")
        if paging.get("has_more") and not paging.get("next_cursor"):
            raise _PassingError("a page that promises more rows and has no cursor")
        return Page(rows, str(paging.get("next_cursor") or "") or None)

    def _failure(self, response: httpx.Response, body: Row) -> Exception:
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
