"""A stand-in for Polymarket's Data API v2 and Gamma on loopback. It refuses what their specifications refuse."""

import base64
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

THREE_YEARS = 3 * 365 * 86400
ACTIVITY_PARAMETERS = {"user", "limit", "cursor", "start", "end", "sort_direction", "type"}


def error(status, code, message, retryable=False, retry_after=None):
    body = {"error": message, "code": code, "retryable": retryable, "trace_id": "trace-7"}
    return status, body, {} if retry_after is None else {"Retry-After": retry_after}


PROXY_LIMIT = 429, "error code: 1015", {"Retry-After": 0}


class Polymarket:
    def __init__(self, activity, markets=(), *, page=1000, limit=(200, 10), empty_pages=False):
        self.activity, self.markets = list(activity), list(markets)
        self.page, self.limit, self.empty_pages = page, limit, empty_pages
        self.requests, self.statuses = [], []
        self.epoch = 0
        """Cursors of another epoch are refused."""
        self.trouble = lambda number: None
        """May return an answer, or "drop", in place of the right one."""
        self._lock = threading.Lock()

    def answer(self, path, query):
        with self._lock:
            now = time.monotonic()
            self.requests.append((now, path, query))
            number, (most, seconds) = len(self.requests), self.limit
            if number > most and now - self.requests[-most - 1][0] < seconds:
                return error(429, "rate_limited", "too many requests", True, 1)
        routes = {"/v2/activity": self._activity, "/markets/keyset": self._markets}
        if path in ("/activity", "/trades", "/markets"):
            return 410, {"error": "gone"}, {}
        return self.trouble(number) or routes.get(path, lambda query: (404, "not found", {}))(query)

    def _cursor(self, position):
        return base64.b64encode(json.dumps([self.epoch, position, "???>>>"]).encode()).decode()

    def _position(self, cursor):
        epoch, position, _ = json.loads(base64.b64decode(cursor, validate=True))
        return position if epoch == self.epoch else None

    def _activity(self, query):
        one = {key: values[0] for key, values in query.items()}
        if one.keys() - ACTIVITY_PARAMETERS or "user" not in one or not 0 < int(one.get("limit", 100)) <= 1000:
            return error(400, "invalid_request", "invalid parameters")
        # A cursor is a place in the order, and remembers no filter.
        start, end = int(one.get("start", time.time() - THREE_YEARS)), int(one.get("end", 2**40))
        sign = 1 if one.get("sort_direction") == "ASC" else -1
        rows = sorted(
            ([sign * row["timestamp"], sign * at], row)
            for at, row in enumerate(self.activity)
            if row["proxy_wallet"] == one["user"] and start <= row["timestamp"] <= end
        )
        after = [-(2**60), 0]
        if "cursor" in one and (after := self._position(one["cursor"])) is None:
            return error(400, "invalid_request", "invalid cursor")
        rows = [pair for pair in rows if pair[0] > after[:2]]
        size = 0 if self.empty_pages and len(after) == 2 else min(int(one.get("limit", 100)), self.page)
        page, has_more = rows[:size], len(rows) > size
        cursor = self._cursor(page[-1][0] if page else [*after, "empty"]) if has_more else None
        return 200, {"data": [row for _, row in page], "pagination": {"next_cursor": cursor, "has_more": has_more}}, {}

    def _markets(self, query):
        closed, limit = query.get("closed", ["false"])[0], int(query.get("limit", [20])[0])
        start = self._position(query["after_cursor"][0]) if "after_cursor" in query else 0
        if "offset" in query or start is None or limit > 100 or len(query["condition_ids"]) > 100:
            return 422, {"type": "validation error", "error": "invalid cursor or filter"}, {}
        found = [one for one in self.markets if one["conditionId"].ljust(66, "0") in query["condition_ids"]]
        found = [one for one in found if closed in ("any", str(one["closed"]).lower())]
        found = [one for one in found if one.get("version", "v1") in query.get("version", ["v1"])]
        end = start + min(limit, self.page)
        return 200, {"markets": found[start:end]} | ({"next_cursor": self._cursor(end)} if found[end:] else {}), {}


@contextmanager
def polymarket_server(*arguments, **options):
    service = Polymarket(*arguments, **options)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            answer = service.answer(url.path, parse_qs(url.query))
            if answer == "drop":
                return
            status, value, headers = answer
            service.statuses.append(status)
            body = (value if isinstance(value, str) else json.dumps(value)).encode()
            self.send_response(status)
            for name, text in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(text))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        service.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield service
        finally:
            server.shutdown()
