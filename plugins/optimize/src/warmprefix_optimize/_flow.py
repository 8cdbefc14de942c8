"""One request: rewrite it, wait for a twin, send it, and fall back step by step to what the caller gave."""

import _thread
import logging
import re
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from warmprefix import ConfigError
from warmprefix.toolkit import Attempt, Twin, current_attempt
from warmprefix_record import HttpRequest, HttpResponse

from ._caching import Caching
from ._memory import Table
from ._prompt import Prompt
from ._target import read_request

_BOUND_THINKING = re.compile("bound to a different conversation", re.I)
_MOST_RETRIES = 3
_MOST_FAILURES = 3
_SECONDS_LEFT_ALONE = 3600

logger = logging.getLogger("warmprefix")


class _Failures(NamedTuple):
    """Requests in a row that a server refused, for no reason that we know, and then took as they were given."""

    in_a_row: int
    last: float


_failures = Table[_Failures](1024)
_warned = Table[bool](64)


class _Wait(NamedTuple):
    twin: Twin
    seconds: float

    def wait(self) -> None:
        self.twin.wait(self.seconds)

    async def async_wait(self) -> None:
        await self.twin.async_wait(self.seconds)


class _RefusedError(Exception):
    """A 400 or 422, in the shape in which adapters know their SDKs' errors."""

    def __init__(self, response: HttpResponse) -> None:
        super().__init__(response.refusal)
        self.status_code = self.code = response.status


def flow(request: HttpRequest, *, pin_system: bool) -> Generator[HttpRequest | _Wait, Any, None]:
    """An interceptor. If it ends without having sent anything, the request goes as it came."""
    rewrite = None
    with _failing_open():
        rewrite = _begin(request, pin_system)
    if rewrite is None:
        return

    twin = None
    try:
        with _failing_open():
            twin = rewrite.join_twins()
        if twin and twin.must_wait:
            yield _Wait(twin, rewrite.adapter.config.prompt_cache.coalesce_seconds)
        response: HttpResponse = yield rewrite.request
        for _ in range(_MOST_RETRIES):
            if not _is_refusal(response) or not rewrite.drop_refused(response):
                break
            response = yield rewrite.request
        if twin:
            twin.release(cached=response.ok)
    except GeneratorExit:
        # A dropped task is being collected, perhaps while this very thread holds the lock that `release` takes.
        if twin:
            with suppress(RuntimeError):  # The interpreter is shutting down.
                _thread.start_new_thread(twin.release, (False,))  # `threading` would take a lock too.
        raise
    except BaseException:
        if twin:
            twin.release(cached=False)
        raise

    if _is_refusal(response) and rewrite.give_up(response):
        response = yield rewrite.request
        if _is_bound(response) and rewrite.give_up_thinking():
            response = yield rewrite.request
    if response.ok:
        with _failing_open():
            rewrite.succeeded(response)


def _begin(request: HttpRequest, pin_system: bool) -> "_Rewrite | None":
    if current_attempt().managed:
        return None  # A Conversation has done all this, and knows more.
    found = read_request(request)
    if found is None:
        return None
    target, body = found
    failures = _failures.get(target.owner)
    if failures and failures.in_a_row >= _MOST_FAILURES and time.time() - failures.last < _SECONDS_LEFT_ALONE:
        return None
    return _Rewrite(request, body, Prompt(target, body, pin_system=pin_system))


class _Rewrite:
    """What to send next. Each method that returns True has put another request in `request`, and does not raise."""

    def __init__(self, given: HttpRequest, given_body: dict[str, Any], prompt: Prompt) -> None:
        self.adapter = prompt.target.adapter
        self._given = given
        self._given_body = given_body
        self._prompt = prompt
        self._caching = Caching(prompt)
        self._attempt = Attempt()
        self._as_given = False
        self._without_thinking = False
        self._is_unexplained = False
        self._build()

    def join_twins(self) -> Twin | None:
        """From here on other requests may wait for this one, so the caller must release it."""
        return self._caching.twin(self._body)

    def _build(self) -> None:
        unmarked = self._prompt.body()
        with self._attempt:
            self._body = self._caching.mark(unmarked)
        # Equal dicts may differ in the order of their keys, so the prompt is compared by identity.
        is_unchanged = unmarked is self._given_body and self._body == unmarked
        self.request = self._given if is_unchanged else self._given.with_json(self._body)

    def drop_refused(self, response: HttpResponse) -> bool:
        """Go without the feature that the refusal names, if we added it, or without thinking that is bound."""
        refused_body = self._body
        with _failing_open():
            if _is_bound(response):
                self._prompt.drop_thinking()
                self._without_thinking = True
                self._build()
                return self._body != refused_body
            with self._attempt:
                fallback = self.adapter.recover(_RefusedError(response))
            if fallback:
                self._build()
                return self._body != refused_body
        return False

    def give_up(self, response: HttpResponse) -> bool:
        """Go back to the caller's own request, unless that is what was refused."""
        if self.request is self._given:
            return False
        with _failing_open():
            self._is_unexplained = self.adapter.overflow(_RefusedError(response)) is None
        self.request = self._given
        self._as_given = True
        self._without_thinking = False
        return True

    def give_up_thinking(self) -> bool:
        """The caller's own request, without thinking that is bound to a prefix of ours."""
        with _failing_open():
            body = self._prompt.given_without_thinking()
            if body:
                self.request = self._given.with_json(body)
                self._without_thinking = True
                return True
        return False

    def succeeded(self, response: HttpResponse) -> None:
        owner = self._prompt.target.owner
        if not self._as_given:
            self._attempt.succeeded()
            self._caching.written()
            _failures.pop(owner)
        elif self._is_unexplained:
            earlier = _failures.get(owner)
            _failures.put(owner, _Failures(earlier.in_a_row + 1 if earlier else 1, time.time()))
            _warn_once("A server refused an optimized request, and took the original.")
        self._prompt.remember(response, as_given=self._as_given, without_thinking=self._without_thinking)


def _is_refusal(response: HttpResponse) -> bool:
    return response.status in (400, 422)


def _is_bound(response: HttpResponse) -> bool:
    return _BOUND_THINKING.search(response.refusal) is not None


@contextmanager
def _failing_open() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Any other error's text may quote a prompt.
        cause = str(error) if isinstance(error, ConfigError) else type(error).__name__
        _warn_once(f"A request was not optimized: {cause}. Calls are not affected.")


def _warn_once(message: str) -> None:
    if not _warned.get(message):
        _warned.put(message, True)
        logger.warning(message)
