"""Counting what a request cost, however it ended."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from .._adapter import Adapter
from .._attempt import Attempt
from .._contracts import Reply, Verdict
from .._errors import ReplyError, WarmprefixError
from .._events import Event, ModelError, TokenUsage
from .._failures import http_status, may_have_been_served
from .._state.records import StateChange
from .._usage import Usage
from .oversight import Oversight
from .posting import NO_MESSAGE
from .session import Receipt, Reporter, Session

_UNKNOWN = Usage(incomplete_requests=1)


class Unanswered(Exception):
    """Stands for a try that the SDK repeated, and whose own error it kept to itself."""


class Bill:
    """One request's cost reaches the saved total and the events once, or they say that it is unknown."""

    def __init__(
        self, session: Session, report: Reporter, oversight: Oversight, adapter: Adapter, attempt: Attempt
    ) -> None:
        self.is_posted = False
        self.reply: Reply | None = None
        self._session = session
        self._adapter = adapter
        self._attempt = attempt
        self._oversight = oversight
        self._is_counted = False
        self._report = report
        self._receipt = Receipt()
        self._has_begun_report = False

    def commit(self, change: StateChange) -> None:
        """The change holds the request's usage."""
        if self.reply:
            self._tell_policies(self.reply)
        self._session.commit(change, receipt=self._receipt)

    def begin(self) -> None:
        """A post follows. What came before it, such as making a stored cache, has its own events."""
        if not self.is_posted:
            self._attempt.unanswered = 0
        self._attempt.around_call = self._report.around_call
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

        reply = self.reply or self._billed_part(error)
        self._tell_policies(reply)
        if reply:
            self._count(event, counted_usage(reply), verdict_on(reply))
        else:
            self._count(event, _UNKNOWN, "unreported")

    def _tell_policies(self, reply: Reply | None) -> None:
        """Once. Each try that got no answer may have been billed too."""
        if self._is_counted:
            return
        self._is_counted = True
        streamed, lost_tries = self._attempt.streamed_bytes, self._attempt.unanswered
        if reply:
            calls = (call.arguments_json for call in reply.tool_calls)
            size = len("".join([reply.text, reply.thinking, *calls]).encode(errors="replace"))
            self._oversight.count(reply.usage, max(size, streamed))
        elif self._attempt.has_begun or not lost_tries:
            self._oversight.count(_UNKNOWN, streamed)
        for _ in range(lost_tries):
            self._oversight.count(_UNKNOWN, 0)

    def _count(self, event: ModelError, usage: Usage, verdict: Verdict) -> None:
        off_loop = self._session.off_loop
        if not self._receipt.is_saved:
            off_loop.soon(partial(self._save, usage))
        elif off_loop.has_async_call:  # It was cancelled during its write, and its caller may well send again.
            off_loop.soon(partial(self._save_instead, usage))
        self._report(event, TokenUsage(usage=usage, verdict=verdict))

    def _save_instead(self, usage: Usage) -> None:
        if self._session.take_back(self._receipt):
            self._save(usage)

    def _save(self, usage: Usage) -> None:
        # It may not have renewed the entry, and any tidying that it did is still due.
        used = self._session.state.used_at or self._report.stamp["time"]
        with suppress(WarmprefixError):  # It is closed, or its journal is lost. The events still show the cost.
            self._session.commit(StateChange(usage=usage, used=used))

    def _may_be_billed(self, error: BaseException) -> bool:
        if not isinstance(error, Exception):
            return True
        if self._adapter.overflow(error):
            return False
        if self._attempt.has_begun or isinstance(error, ReplyError):
            return True
        had_lost_try = http_status(error) is not None and self._attempt.unanswered > 0
        return had_lost_try or may_have_been_served(error)

    def _billed_part(self, error: BaseException) -> Reply | None:
        if isinstance(error, ReplyError) and error.usage:
            return Reply(message=NO_MESSAGE, usage=error.usage)
        with suppress(Exception):  # What has come may itself be the failure.
            return self._attempt.partial() if self._attempt.partial else None
        return None


def counted_usage(reply: Reply) -> Usage:
    usage = reply.usage
    if usage.input_observed and usage.output_observed:
        return usage
    return usage.model_copy(update={"incomplete_requests": 1})


def error_name(error: BaseException) -> str:
    return "Abandoned" if isinstance(error, GeneratorExit) else type(error).__name__
