"""One request: rewrite it, wait for a twin, send it, and fall back step by step to what the caller gave."""

from collections.abc import Generator
from functools import partial
from typing import Any, NamedTuple

from warmprefix.toolkit import Refusals, Table, Twin, current_attempt, outside_collector, read_overflow
from warmprefix_record import HttpRequest, HttpResponse

from ._baseline import Baseline
from ._caching import Caching
from ._estimate import OnEstimate
from ._failing_open import failing_open, warn_once
from ._key import with_session_header
from ._prompt import Prompt
from ._target import Json, Options, Target, read_request
from ._thinking import BOUND_THINKING
from ._uncached import send_uncached

_MOST_RETRIES = 3
_MOST_FAILURES = 3
_SECONDS_LEFT_ALONE = 3600
_THINKING_DROPPED = (
    "Earlier thinking is left out, since the prompt before it has changed and the model would refuse it."
)
_ADVICE = " To keep more of it, change the system prompt less often, as with a coarser clock, or use a Conversation."

_failures = Table[int](1024)
"""How many requests in a row a server refused, for no reason that we know, and then took as they were given."""


class _Wait(NamedTuple):
    twin: Twin
    seconds: float

    def wait(self) -> None:
        self.twin.wait(self.seconds)

    async def async_wait(self) -> None:
        await self.twin.async_wait(self.seconds)


def flow(
    request: HttpRequest, options: Options, on_estimate: OnEstimate | None = None
) -> Generator[HttpRequest | _Wait, Any, None]:
    """An interceptor. If it ends without having sent anything, the request goes as it came."""
    if current_attempt().managed:
        return  # A Conversation has done all this, and knows more.
    routed, rewrite = request, None
    with failing_open():
        routed = with_session_header(request)
        rewrite = _begin(routed, options)
    if rewrite is None:
        yield from send_uncached(routed, options, is_changed=routed is not request)
        return

    twin = None
    try:
        if on_estimate:
            rewrite.estimate_saving(on_estimate)
        seconds = Twin.patience(options.config, request.timeout)
        with failing_open():
            twin = rewrite.caching.twin() if seconds else None
        if twin and twin.must_wait:
            yield _Wait(twin, seconds)
        response: HttpResponse = yield rewrite.request
        for _ in range(_MOST_RETRIES):
            if not rewrite.drop_refused(response):
                break
            response = yield rewrite.request
        rewrite.settle(response, has_waited=bool(twin and twin.has_waited))
        if twin:
            twin.release(cached=response.ok)
    except BaseException:
        rewrite.caching.failed()
        if twin:
            outside_collector(partial(twin.release, cached=False))
        raise

    if rewrite.is_refusal(response) and rewrite.give_up(response):
        response = yield rewrite.request
        if rewrite.refused_feature(response) == BOUND_THINKING and rewrite.give_up_thinking():
            response = yield rewrite.request
        if response.ok:
            rewrite.took_original()


def _begin(request: HttpRequest, options: Options) -> "_Rewrite | None":
    found = read_request(request, options) if options.config.prompt_cache.enabled else None
    if found is None:
        return None
    target, body = found
    if (_failures.get(target.owner) or 0) >= _MOST_FAILURES:
        return None
    return _Rewrite(request, target, body, options)


class _Rewrite:
    """What to send next. Each method that returns True has put another request in `request`. None of them raises."""

    def __init__(self, given: HttpRequest, target: Target, given_body: Json, options: Options) -> None:
        self._given = given
        self._target = target
        self._given_body = given_body
        self._options = options
        self._refusals = Refusals(lambda: target.owner)
        self._dropped: set[str] = set()
        self._is_unexplained = False
        self._baseline: Baseline | None = None
        self._build()

    def _build(self) -> None:
        refused = self._refusals.features() | self._dropped
        drops_thinking = BOUND_THINKING in self._dropped
        prompt = Prompt(self._target, self._given_body, self._options, refused, drops_thinking=drops_thinking)
        self.caching = Caching(prompt)
        self._body = self.caching.body(refused)
        # Equal dicts may differ in the order of their keys, so the prompt is compared by identity.
        is_unchanged = prompt.body() is self._given_body and self._body == self._given_body
        self.request = self._given if is_unchanged else self._given.with_json(self._body)

    def estimate_saving(self, on_estimate: OnEstimate) -> None:
        with failing_open():
            self._baseline = Baseline(self.caching, self._given_body, self._options, on_estimate)

    def is_refusal(self, response: HttpResponse) -> bool:
        """Whether the body may be at fault. Other statuses count only where the API uses them to refuse a feature."""
        return response.status in (400, 422) or self.refused_feature(response) is not None

    def refused_feature(self, response: HttpResponse) -> str | None:
        with failing_open():
            fallback = self._target.format.refusal(response.as_error()) if response.refusal else None
            return fallback.feature if fallback else None
        return None

    def drop_refused(self, response: HttpResponse) -> bool:
        """Go without the feature that the refusal names, if we added it, or without thinking that is bound."""
        feature = self.refused_feature(response)
        if feature is None or feature in self._dropped:
            return False
        refused_body = self._body
        with failing_open():
            self._dropped.add(feature)
            self.caching.failed()
            self._build()
            return self._body != refused_body
        return False

    def settle(self, response: HttpResponse, *, has_waited: bool) -> None:
        """Learn from the last answer to a rewritten request."""
        with failing_open():
            if not response.ok:
                self.caching.failed()
                return
            self.caching.taken()
            on_events = self._baseline.taken(self.caching, has_waited=has_waited) if self._baseline else None
            self.caching.follow(response, on_events, was_sent=True)
            _failures.pop(self._target.owner)
            for feature in self._dropped:
                self._refusals.add(feature)
            prompt = self.caching.prompt
            if BOUND_THINKING in self._dropped:
                prompt.remember_refused_thinking()
            if prompt.has_dropped_thinking:
                warn_once(_THINKING_DROPPED + (_ADVICE if self._options.pin_system else ""))

    def give_up(self, response: HttpResponse) -> bool:
        """Go back to the caller's own request, unless that is what was refused."""
        if self.request is self._given:
            return False
        self._is_unexplained = read_overflow(response.as_error()) is None
        self.request = self._given
        return True

    def give_up_thinking(self) -> bool:
        """The caller's own request, without thinking that is bound to a prefix of ours."""
        with failing_open():
            body = self.caching.prompt.given_without_thinking()
            if body:
                self.request = self._given.with_json(body)
                return True
        return False

    def took_original(self) -> None:
        owner = self._target.owner
        if self.request is not self._given:
            self.caching.prompt.remember_refused_thinking()
        if self._is_unexplained:
            _failures.put(owner, (_failures.get(owner) or 0) + 1, _SECONDS_LEFT_ALONE)
            warn_once("A server refused an optimized request, and took the original.")
