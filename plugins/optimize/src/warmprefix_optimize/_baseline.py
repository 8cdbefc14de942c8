"""What an optimized request would have cost as its caller gave it: the provider's usage, less what we added.

The caller's own markers, and a server that caches by itself, get the credit for what they would have done alone.
"""

import time
from functools import partial
from typing import NamedTuple

from warmprefix import Usage
from warmprefix.toolkit import Table, digest, reports_reads

from ._caching import Caching, EventReader
from ._estimate import SHARE_ERROR, Estimate, OnEstimate, with_first_pass
from ._prompt import Prompt
from ._target import Json, Options, usual_seconds

_found_warm = Table[bool](1024)
"""The programs whose prompt an earlier process left in the cache, so that waiting for a twin saves them nothing."""


class _Sizes(NamedTuple):
    """Of one plan, in bytes."""

    whole: int
    seen: int = 0
    read: int = 0
    written: dict[int, int] | None = None
    """By lifetime. None where the server caches by itself."""

    @property
    def cached(self) -> int:
        return self.whole if self.written is None else self.read + sum(self.written.values())


class Baseline:
    """Make it before the request waits or is sent, as that is when the caller's own would have gone."""

    def __init__(self, sent: Caching, given: Json, options: Options, on_estimate: OnEstimate) -> None:
        self._started = time.time()
        self._on_estimate = on_estimate
        self._api = sent.prompt.target.format
        self._program = sent.outline.program
        self._has_waited = False
        self._given = None
        if _may_cache_alone(sent):
            target = sent.prompt.target
            apart = target._replace(account=digest(target.account, "given"), owner=digest(target.owner, "given"))
            as_given = options._replace(pin_system=False, as_given=True)
            self._given = Caching(Prompt(apart, given, as_given, frozenset()))

    def taken(self, sent: Caching, *, has_waited: bool) -> EventReader:
        """The provider has begun to answer `sent`. Gives what is to read the reply."""
        self._has_waited = has_waited
        given = _Sizes(sent.outline.size - sent.prompt.added_size, written={})
        if self._given:
            given = _sizes(self._given)
            self._given.taken()
            self._given = None  # Its prompt need not outlast a long stream.
        return partial(self._report, given, _sizes(sent))

    def _report(self, given: _Sizes, sent: _Sizes, events: list[Json]) -> None:
        reply = self._api.read_usage(events)
        usage = optimized = reply.usage
        first_pass = reply.prompt_usage or optimized
        if first_pass.input_observed and reports_reads(optimized):
            read = self._read_alone(first_pass, given, sent)
            if given != sent or read < first_pass.cached_input_tokens:
                usage = _as_given(optimized, first_pass, given, sent, read, usual_seconds(self._api))
        self._on_estimate(Estimate(self._api.name, self._api.model, self._started, usage, optimized))

    def _read_alone(self, first_pass: Usage, given: _Sizes, sent: _Sizes) -> float:
        """The tokens that the caller's own request would have read."""
        rate = first_pass.input_tokens / max(sent.whole, 1)
        really_read = first_pass.cached_input_tokens
        is_unforeseen = really_read > sent.read * rate + SHARE_ERROR * first_pass.input_tokens

        if is_unforeseen and not self._has_waited:
            _found_warm.put(self._program, True, usual_seconds(self._api))
        elif is_unforeseen and self._program not in _found_warm:
            return min(really_read, given.read * rate)  # The rest is what it waited for.

        if is_unforeseen or sent.written is None:
            # Entries that we did not know of serve whatever the caller's own request repeats.
            return really_read * (given.seen / sent.seen if given.seen < sent.seen else 1)
        if sent.read:
            return really_read * (given.read / sent.read)
        return max(really_read, given.read * rate)


def _may_cache_alone(sent: Caching) -> bool:
    marking = sent.prompt.marking
    return marking is None or marking.marks_end or marking.end_marker is not None or bool(sent.outline.own_markers())


def _sizes(caching: Caching) -> _Sizes:
    plan = caching.plan
    return _Sizes(caching.outline.size, plan.seen_size, plan.read_size, caching.written_sizes())


def _as_given(usage: Usage, first_pass: Usage, given: _Sizes, sent: _Sizes, readable: float, usual: int) -> Usage:
    """Each count is a share of the provider's own, so that a miss of the provider's is a miss for both."""
    rate = first_pass.input_tokens / max(sent.whole, 1)
    really_read, really_written = first_pass.cached_input_tokens, first_pass.cache_creation_input_tokens

    cached = given.cached * rate
    if sent.cached and sent.written is not None:
        cached = min((really_read + really_written) * given.cached / sent.cached, given.whole * rate)
    read = round(min(readable, cached))

    by_ttl: dict[int, int] = {}
    written = max(really_written + really_read - read, 0) if really_written else 0
    if given.written is not None:
        shares = given.written or {usual: 1}
        by_ttl = {seconds: round((cached - read) * size / sum(shares.values())) for seconds, size in shares.items()}
        written = sum(by_ttl.values())
    added = round((given.whole - sent.whole) * rate)
    return with_first_pass(usage, first_pass, added, read, written, by_ttl)
