"""The price of one request, and a running total of many."""

import threading

from warmprefix import Event, Usage, hookimpl
from warmprefix.toolkit import CacheStorage, ModelRequest, Table, TokenUsage, reports_reads

from ._prices import SHORT_LIFETIME, Prices

_MAX_OPEN_REQUESTS = 10_000


def cost(usage: Usage, model: str, *, prices: Prices | None = None) -> float | None:
    """The dollars that one request costs today, or None if a rate, the input or the output is unknown.

    Input that is not reported as read or written is priced as plain input, and writes of no reported lifetime
    at the shorter one. Rates depend on a request's size, so add up several requests with a `Meter`.
    """
    charge = (prices or Prices()).charge(usage, model)
    if charge.unpriced or not (usage.input_observed and usage.output_observed):
        return None
    return charge.paid


class Meter:
    """A plugin that adds up what requests cost. Any number of conversations and threads may share one."""

    def __init__(self, prices: Prices | None = None) -> None:
        self._prices = prices or Prices()
        self._lock = threading.Lock()
        self._paid = 0.0
        self._without_caching = 0.0
        self._complete = True
        self._open_requests = Table[ModelRequest](_MAX_OPEN_REQUESTS)

    @property
    def paid(self) -> float | None:
        """Dollars so far, stored caches included. None once a request had no known price or usage."""
        with self._lock:
            return self._paid if self._complete else None

    @property
    def saved(self) -> float | None:
        """What the requests would have cost without caching, less `paid`. It may be negative; None as `paid` is."""
        with self._lock:
            return self._without_caching - self._paid if self._complete else None

    @property
    def paid_at_least(self) -> float:
        """Dollars for everything that could be priced. It equals `paid` until that is None."""
        with self._lock:
            return self._paid

    @hookimpl
    def on_event(self, event: Event) -> None:
        """Count the event, if it is billed."""
        with self._lock:
            if isinstance(event, ModelRequest):
                self._open_requests.put(event.request, event)
            elif isinstance(event, TokenUsage):
                self._add_request(event)
            elif isinstance(event, CacheStorage):
                self._add_storage(event)

    def _add_request(self, event: TokenUsage) -> None:
        usage = event.usage
        request = self._open_requests.pop(event.request)
        kind = request.kind if request else "send"
        if kind in ("prewarm", "ping") and not usage.input_observed and not usage.incomplete_requests:
            return  # Making a stored cache served it, and that has an event of its own.

        lacks_reads = event.verdict == "unreported" and not reports_reads(usage)
        if not usage.input_observed or lacks_reads:
            self._complete = False
            return
        lifetime = request.lifetime_seconds if request else SHORT_LIFETIME
        charge = self._prices.charge(usage, event.model, event.time, like=event.like, lifetime=lifetime)
        if charge.unpriced or not usage.output_observed:  # The rest still counts in `paid_at_least`.
            self._complete = False
        self._paid += charge.paid
        if kind != "ping":  # Without a cache there would have been none.
            self._without_caching += charge.without_caching

    def _add_storage(self, event: CacheStorage) -> None:
        dollars = self._prices.storage_cost(
            event.model, event.time, event.created_tokens, event.token_seconds, like=event.like
        )
        if dollars is None:
            self._complete = False
        else:
            self._paid += dollars
