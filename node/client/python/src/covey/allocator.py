"""A master's side of the allocate call: sequences, and the changes that the cluster has yet to confirm."""

import math
import threading
import time
from collections import Counter
from collections.abc import Mapping
from itertools import islice
from typing import Any

from covey.calls import MasterCalls
from covey.errors import ApplicationEnded, AskRefused, CoveyError
from covey.interruption import Interrupted, Interruption
from covey.results import News
from covey.transport import LONG_POLL_SECONDS, duration

_PER_CALL = 2000  # well within the limit on a request's size


class Allocator:
    """Is safe for concurrent use. Only `news` talks to the cluster, so nothing is confirmed that nobody has read."""

    def __init__(self, calls: MasterCalls) -> None:
        self._calls = calls
        self._turn = threading.Lock()  # held by the thread that calls, and guards the next three
        self._sequence = 0
        self._received = 0
        self._unread: News | None = None

        self._lock = threading.Lock()  # guards the rest
        self._asks: dict[str, dict[str, Any]] = {}
        self._releases: dict[str, None] = {}
        self._agreed_totals: dict[str, int] = {}
        self._granted: Counter[str] = Counter()
        self._closed = False
        self._call, self._call_waits = Interruption(), False
        self._per_call = _PER_CALL
        """Halved when a call is refused as a whole, to close in on the change at fault."""
        self._left_over = False

    def take_over(self) -> None:
        """Counts what earlier attempts of the master have left, which is also the first news."""
        with self._turn:
            news = self._exchange(0)
            self._granted = Counter(
                ({e.id: e.key for e in news.completed} | {g.id: g.key for g in news.granted}).values()
            )

    def ask(self, key: str, count: int | None, terms: Mapping[str, Any], *, additional: bool) -> None:
        with self._lock:
            unsent = self._asks.get(key, {})
            total = unsent.get("count", self._agreed_totals.get(key))
            if count is None:
                count = 1 if total is None else total
            elif additional:
                count += max(total or 0, self._granted[key])
            self._asks[key] = {**unsent, **terms, "key": key, "count": count}
            if self._call_waits:
                self._call.fire()

    def release(self, container: str) -> None:
        with self._lock:
            self._releases[container] = None
            if self._call_waits:
                self._call.fire()

    def close(self) -> None:
        """Ends a call of `news` too, since the cluster would take its waiting for a sign of life."""
        with self._lock:
            self._closed = True
            self._call.fire()

    def news(self, timeout: float | None) -> News:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        with self._turn:
            news = self._unread or self._await_news(deadline)
            self._unread = None  # last of all, so that a KeyboardInterrupt leaves the news for the next call
            return news

    def _await_news(self, deadline: float) -> News:
        may_wait = True
        while True:
            try:
                news = self._exchange(min(deadline - time.monotonic(), LONG_POLL_SECONDS) if may_wait else 0)
            except Interrupted:
                may_wait = False  # and so is not interrupted: a stream of changes must not starve the answers
                continue
            if news or (time.monotonic() >= deadline and not self._left_over):
                return news
            may_wait = True

    def _exchange(self, wait: float) -> News:
        """Sends the changes under a new sequence, and keeps the answer as unread."""
        while True:
            interruption = Interruption()
            with self._lock:
                if self._closed:
                    raise ApplicationEnded("the master has been closed", "conflict")
                asks = list(islice(self._asks.values(), self._per_call))
                releases = list(islice(self._releases, self._per_call - len(asks)))
                self._left_over = len(asks) + len(releases) < len(self._asks) + len(self._releases)
                if self._left_over:
                    wait = 0
                self._call, self._call_waits = interruption, wait > 0
            self._sequence += 1
            allocation = {
                "sequence": self._sequence,
                "received": self._received if self._received < self._sequence - 1 else None,
                "wait": duration(wait) if wait > 0 else None,
                "asks": asks or None,
                "release": releases or None,
            }
            try:
                news = self._calls.allocate(allocation, interruption)
            except CoveyError as error:
                self._handle_refusal(error, asks, releases)
                continue
            with self._lock:
                self._agreed_totals.update((ask["key"], ask["count"]) for ask in asks)
                self._forget(asks, releases)
                self._received, self._unread, self._per_call = self._sequence, news, _PER_CALL
                self._granted.update(grant.key for grant in news.granted)
            return news

    def _handle_refusal(self, error: CoveyError, asks: list[dict[str, Any]], releases: list[str]) -> None:
        """Returns only if the changes should be sent again."""
        if error.is_transient:
            raise error
        # The same codes refuse a change and the master itself. Only in the latter case does a heartbeat fail too.
        self._calls.heartbeat(Interruption())
        with self._lock:
            if len(asks) + len(releases) > 1:
                self._per_call = (len(asks) + len(releases)) // 2
                return
            self._forget(asks, releases)
        if not asks:
            raise error
        refusal = AskRefused(str(error), error.code)
        refusal.key = asks[0]["key"]
        raise refusal from None

    def _forget(self, asks: list[dict[str, Any]], releases: list[str]) -> None:
        for ask in asks:
            if self._asks[ask["key"]] is ask:  # otherwise it has changed since it was sent
                del self._asks[ask["key"]]
        for container in releases:
            del self._releases[container]
