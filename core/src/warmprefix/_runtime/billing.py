"""Counting what a request cost, however it ended."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from .._adapter import Adapter
from .._attempt import LOST_ANSWER_STATUSES, Attempt
from .._contracts import Reply, Usage, Verdict
from .._errors import ReplyError, WarmprefixError
from .._events import Event, ModelError, TokenUsage
from .._state.records import Setup, StateChange
from .session import Receipt, Session

# The core knows no HTTP library, so it goes by the names of an error's classes.
_NETWORK_ERROR = re.compile("Transport|Connection|Timeout|OSError")
_NEVER_CONNECTED = re.compile("Connect(Error|Timeout|or)|ConnectionRefused|PoolTimeout|gaierror|UnsupportedProtocol")
_MOST_CAUSES = 10

_UNKNOWN = Usage(incomplete_requests=1)


class Unanswered(Exception):
    """Stands for a try that the SDK repeated, and whose own error it kept to itself."""


class Bill:
    """One request's cost reaches the saved total and the events once, or they say that it is unknown."""

    def __init__(self, session: Session, setup: Setup, adapter: Adapter, attempt: Attempt, started: float) -> None:
        self.is_posted = False
        self.reply: Reply | None = None
        self._session = session
        self._adapter = adapter
        self._attempt = attempt
        self._started = started
        self._report = partial(session.emit, setup, started)
        self._receipt = Receipt()
        self._has_begun_report = False

    def commit(self, change: StateChange) -> None:
        """The change holds the request's usage."""
        self._session.commit(change, receipt=self._receipt)

    def begin(self) -> None:
        """A post follows. What came before it, such as making a stored cache, has its own events."""
        if not self.is_posted:
            self._attempt.unanswered = 0
        self.is_posted = True

    def count_lost_tries(self, event_for: Callable[[BaseException], ModelError]) -> None:
        """The request has its reply."""
        if self.is_posted and self._attempt.unanswered:
            self._count(event_for(Unanswered()), _UNKNOWN, "unreported")

    def report(self, *events: Event) -> None:
        self._has_begun_report = True
        self._report(*events)
        self.is_posted = False

    def fail(self, error: BaseException, event: ModelError, verdict_on: Callable[[Reply], Verdict]) -> None:
        """The request ended with `error`, which may be an interrupt, a cancellation or a stream that was left."""
        if self._has_begun_report:
            if self.is_posted:  # Some observer may have missed its usage.
                self._report(TokenUsage(usage=_UNKNOWN, verdict="unreported"))
            return
        if not self.is_posted or not (self.reply or self._may_be_billed(error)):
            if isinstance(error, Exception):
                self._report(event)
            return

        with self._attempt:
            reply = self.reply or self._partial_reply()
            usage = counted_usage(self._adapter, reply) if reply else _UNKNOWN
            verdict = verdict_on(reply) if reply else "unreported"
        self._count(event, usage, verdict)

    def _count(self, event: ModelError, usage: Usage, verdict: Verdict) -> None:
        if not self._receipt.is_saved:
            # It may not have renewed the entry, and any tidying that it did is still due.
            used = self._session.state.used_at or self._started
            with suppress(WarmprefixError):  # It is closed, or its journal is lost. The events still show the cost.
                self._session.commit(StateChange(usage=usage, used=used))
        self._report(event, TokenUsage(usage=usage, verdict=verdict))

    def _may_be_billed(self, error: BaseException) -> bool:
        if not isinstance(error, Exception):
            return True
        if self._adapter.overflow(error):
            return False
        if self._attempt.has_begun or isinstance(error, ReplyError):
            return True
        if status := http_status(error):
            return status in LOST_ANSWER_STATUSES or self._attempt.unanswered > 0
        names = _class_names(error)
        return bool(_NETWORK_ERROR.search(names)) and not _NEVER_CONNECTED.search(names)

    def _partial_reply(self) -> Reply | None:
        with suppress(Exception):  # What has come may itself be the failure.
            return self._attempt.partial() if self._attempt.partial else None
        return None


def counted_usage(adapter: Adapter, reply: Reply) -> Usage:
    usage = reply.usage
    if not usage.input_observed or not usage.output_observed:
        usage = usage.model_copy(update={"incomplete_requests": 1})
    if not usage.cache_observed and usage.input_observed and adapter.reports_cache(reply):
        # No cache figure means a miss here, so that input counts in the hit ratio.
        usage = usage.model_copy(update={"cache_observed_input_tokens": usage.input_tokens})
    return usage


def error_name(error: BaseException) -> str:
    return "Abandoned" if isinstance(error, GeneratorExit) else type(error).__name__


def http_status(error: BaseException) -> int | None:
    values = (getattr(error, name, None) for name in ("status_code", "code"))
    return next((value for value in values if isinstance(value, int)), None)


def _class_names(error: BaseException) -> str:
    """Its own, and its causes'."""
    names = []
    cause: BaseException | None = error
    for _ in range(_MOST_CAUSES):
        if cause is not None:
            names += [kind.__name__ for kind in type(cause).__mro__]
            cause = cause.__cause__
    return " ".join(names)
