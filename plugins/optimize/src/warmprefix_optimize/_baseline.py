"""What an optimized request would have cost as its caller gave it: the provider's usage, less what we added.

The caller's own markers, and a server that caches by itself, get the credit for what they would have done alone.
"""

import time
from functools import partial
from typing import NamedTuple

from warmprefix import Usage
from warmprefix.toolkit import WireFormat, digest, reports_reads

from ._caching import Caching, EventReader
from ._estimate import SHARE_ERROR, Estimate, OnEstimate, with_first_pass
from ._prompt import Prompt
from ._target import Json, Options, usual_seconds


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
        self._given = None
        if _may_cache_alone(sent):
            target = sent.prompt.target
            apart = target._replace(account=digest(target.account, "given"), owner=digest(target.owner, "given"))
            as_given = options._replace(pin_system=False, as_given=True)
            self._given = Caching(Prompt(apart, given, as_given, frozenset()))

    def taken(self, sent: Caching) -> EventReader:
        """The provider has begun to answer `sent`. Gives what is to read the reply."""
        given = _Sizes(sent.outline.size - sent.prompt.added_size, written={})
        if self._given:
            given = _sizes(self._given)
            self._given.taken()
        return partial(_report, sent.prompt.target.format, given, _sizes(sent), self._started, self._on_estimate)


def _may_cache_alone(sent: Caching) -> bool:
    marking = sent.prompt.marking
    return marking is None or marking.marks_end or marking.end_marker is not None or bool(sent.outline.own_markers())


def _sizes(caching: Caching) -> _Sizes:
    plan = caching.plan
    written = plan.written_sizes() if caching.prompt.marking else None
    return _Sizes(caching.outline.size, plan.seen_size, plan.read_size, written)


def _report(
    api: WireFormat, given: _Sizes, sent: _Sizes, started: float, on_estimate: OnEstimate, events: list[Json]
) -> None:
    reply = api.read_usage(events)
    usage = optimized = reply.usage
    first_pass = reply.prompt_usage or optimized
    if first_pass.input_observed and reports_reads(optimized) and given != sent:
        usage = _as_given(optimized, first_pass, given, sent, usual_seconds(api))
    on_estimate(Estimate(api.name, api.model, started, usage, optimized))


def _as_given(usage: Usage, first_pass: Usage, given: _Sizes, sent: _Sizes, usual: int) -> Usage:
    """Each count is a share of the provider's own, so that a miss of the provider's is a miss for both."""
    rate = first_pass.input_tokens / max(sent.whole, 1)
    really_read, really_written = first_pass.cached_input_tokens, first_pass.cache_creation_input_tokens

    cached = given.cached * rate
    if sent.cached and sent.written is not None:
        cached = min((really_read + really_written) * given.cached / sent.cached, given.whole * rate)

    if sent.written is None or really_read > sent.read * rate + SHARE_ERROR * first_pass.input_tokens:
        # It had entries that we did not know of, and those serve whatever the caller's own request repeats.
        read = really_read * (given.seen / sent.seen if given.seen < sent.seen else 1)
    elif sent.read:
        read = really_read * given.read / sent.read
    else:
        read = max(really_read, given.read * rate)
    read = round(min(read, cached))

    by_ttl: dict[int, int] = {}
    written = max(really_written + really_read - read, 0) if really_written else 0
    if given.written is not None:
        shares = given.written or {usual: 1}
        by_ttl = {seconds: round((cached - read) * size / sum(shares.values())) for seconds, size in shares.items()}
        written = sum(by_ttl.values())
    added = round((given.whole - sent.whole) * rate)
    return with_first_pass(usage, first_pass, added, read, written, by_ttl)
