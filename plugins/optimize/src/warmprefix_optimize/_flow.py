"""One request: rewrite it, wait for a twin, send it, and fall back step by step to what the caller gave."""

import logging
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from warmprefix import ConfigError
from warmprefix.toolkit import Refusals, Table, Twin, current_attempt, outside_collector, read_overflow
from warmprefix_record import HttpRequest, HttpResponse

from ._caching import Caching
from ._prompt import GivenPrompt
from ._target import read_request

_BOUND_THINKING = "bound_blocks"
_MOST_RETRIES = 3
_MOST_FAILURES = 3
_SECONDS_LEFT_ALONE = 3600

logger = logging.getLogger("warmprefix")


_failures = Table[int](1024)
"""How many requests in a row a server refused, for no reason that we know, and then took as they were given."""
_warned = Table[bool](64)


class _Wait(NamedTuple):
    twin: Twin
    seconds: float

    def wait(self) -> None:
        self.twin.wait(self.seconds)

    async def async_wait(self) -> None:
        await self.twin.async_wait(self.seconds)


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
            yield _Wait(twin, rewrite.format.config.prompt_cache.coalesce_seconds)
        response: HttpResponse = yield rewrite.request
        for _ in range(_MOST_RETRIES):
            if not rewrite.drop_refused(response):
                break
            response = yield rewrite.request
        if twin:
            twin.release(cached=response.ok)
    except BaseException:
        if twin:
            outside_collector(partial(twin.release, cached=False))
        raise

    if rewrite.is_refusal(response) and rewrite.give_up(response):
        response = yield rewrite.request
        if rewrite.refused_feature(response) == _BOUND_THINKING and rewrite.give_up_thinking():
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
    if (_failures.get(target.owner) or 0) >= _MOST_FAILURES:
        return None
    return _Rewrite(request, body, GivenPrompt(target, body, pin_system=pin_system))


class _Rewrite:
    """What to send next. Each method that returns True has put another request in `request`, and does not raise."""

    def __init__(self, given: HttpRequest, given_body: dict[str, Any], prompt: GivenPrompt) -> None:
        self.format = prompt.target.format
        self._given = given
        self._given_body = given_body
        self._prompt = prompt
        self._caching = Caching(prompt)
        self._refusals = Refusals(lambda: prompt.target.owner)
        self._dropped: set[str] = set()
        self._as_given = False
        self._without_thinking = False
        self._is_unexplained = False
        self._build()

    def join_twins(self) -> Twin | None:
        """From here on other requests may wait for this one, so the caller must release it."""
        return self._caching.twin(self._body)

    def _build(self) -> None:
        unmarked = self._prompt.body()
        self._body = self._caching.mark(unmarked, self._refusals.features() | self._dropped)
        # Equal dicts may differ in the order of their keys, so the prompt is compared by identity.
        is_unchanged = unmarked is self._given_body and self._body == unmarked
        self.request = self._given if is_unchanged else self._given.with_json(self._body)

    def is_refusal(self, response: HttpResponse) -> bool:
        """Whether the body may be at fault. Other statuses count only where the API uses them to refuse a feature."""
        return response.status in (400, 422) or self.refused_feature(response) is not None

    def refused_feature(self, response: HttpResponse) -> str | None:
        with _failing_open():
            fallback = self.format.refusal(response.as_error()) if response.refusal else None
            return fallback.feature if fallback else None
        return None

    def drop_refused(self, response: HttpResponse) -> bool:
        """Go without the feature that the refusal names, if we added it, or without thinking that is bound."""
        feature = self.refused_feature(response)
        if feature is None:
            return False
        refused_body = self._body
        with _failing_open():
            if feature == _BOUND_THINKING:
                self._prompt.drop_thinking()
                self._without_thinking = True
            else:
                self._dropped.add(feature)
            self._build()
            return self._body != refused_body
        return False

    def give_up(self, response: HttpResponse) -> bool:
        """Go back to the caller's own request, unless that is what was refused."""
        if self.request is self._given:
            return False
        self._is_unexplained = read_overflow(response.as_error()) is None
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
            for feature in self._dropped:
                self._refusals.add(feature)
            self._caching.written()
            _failures.pop(owner)
        elif self._is_unexplained:
            _failures.put(owner, (_failures.get(owner) or 0) + 1, _SECONDS_LEFT_ALONE)
            _warn_once("A server refused an optimized request, and took the original.")
        self._prompt.remember(response, as_given=self._as_given, without_thinking=self._without_thinking)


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
