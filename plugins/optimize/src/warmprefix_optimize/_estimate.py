"""What requests would have cost under `optimize`: the same learner plans each one, and nothing is changed."""

import time
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, NamedTuple

from warmprefix import Usage
from warmprefix.toolkit import Table, WireFormat, current_attempt, reports_reads
from warmprefix_record import HttpRequest, HttpResponse

from ._caching import Caching
from ._failing_open import failing_open
from ._prompt import Prompt
from ._target import Json, Options, read_request

SHARE_ERROR = 0.05
"""Of a share that is taken from bytes."""

_rewritten_owners = Table[bool](1024)
_tokens = Table[int](8192)
"""Of earlier prompts, as the provider counted them."""


class Estimate(NamedTuple):
    """One request that was answered."""

    api: str
    """The name of its wire format."""
    model: str
    time: float
    usage: Usage
    """Of the request as its caller gave it."""
    optimized: Usage
    """Of the request under `optimize`. The one that was sent has the provider's figures, and the other an estimate."""


OnEstimate = Callable[[Estimate], object]


class _Expected(NamedTuple):
    """In bytes."""

    size: int
    added: int
    """By notes and placeholders."""
    seen: int
    read: int
    written: dict[int, int] | None
    """By lifetime. None where the server caches by itself."""
    read_key: int | None
    end_key: int
    """Of the whole prompt."""


def estimating(request: HttpRequest, options: Options, on_estimate: OnEstimate) -> Generator[HttpRequest, Any, None]:
    """An interceptor that sends the request as it came."""
    caching = None
    with failing_open():
        found = None if current_attempt().managed else read_request(request, options)
        if found:
            caching = Caching(Prompt(*found, options, frozenset()))
            report = partial(_report, caching.prompt.target.format, _expected(caching, found[1]), time.time())
            caching.taken()  # At once, since a twin would have waited for it.
    if caching is None:
        return
    response: HttpResponse = yield request
    with failing_open():
        if response.ok:
            caching.follow(response, partial(report, on_estimate), was_sent=False)
        else:
            caching.failed()


def _expected(caching: Caching, given: Json) -> _Expected | None:
    """None where `optimize` would change nothing."""
    prompt, outline, plan = caching.prompt, caching.outline, caching.plan
    if prompt.body() is not given:
        _rewritten_owners.put(prompt.target.owner, True)
    is_unknown = prompt.storage.continues and prompt.storage.held is None
    if is_unknown or (prompt.marking is None and prompt.target.owner not in _rewritten_owners):
        return None
    written = caching.written_sizes()
    read_key = outline.key(plan.read) if plan.read else None
    end_key = outline.key_of(len(outline.blocks) - 1)
    return _Expected(outline.size, prompt.added_size, plan.seen_size, plan.read_size, written, read_key, end_key)


def _report(
    api: WireFormat,
    expected: _Expected | None,
    started: float,
    on_estimate: OnEstimate,
    events: list[Json],
) -> None:
    reply = api.read_usage(events)
    usage = optimized = reply.usage
    first_pass = reply.prompt_usage or usage
    if expected and first_pass.input_observed and (expected.written is not None or reports_reads(usage)):
        optimized = _with_expected(usage, first_pass, expected, api.profile.slack_tokens)
    on_estimate(Estimate(api.name, api.model, started, usage, optimized))


def _with_expected(usage: Usage, first_pass: Usage, expected: _Expected, slack_tokens: int) -> Usage:
    """Bytes become tokens at this request's own rate."""
    rate = first_pass.input_tokens / max(expected.size - expected.added, 1)
    _tokens.put(expected.end_key, round(expected.size * rate))
    really_read, really_written = first_pass.cached_input_tokens, first_pass.cache_creation_input_tokens
    by_share = int(expected.read * rate)
    read = min(_tokens.get(expected.read_key) or by_share, int(expected.size * rate))

    if expected.written is None:
        # A server that caches by itself reads in steps, and no less than it did.
        read = read if read > really_read + slack_tokens else really_read
        by_ttl, written = {}, max(really_written - (read - really_read), 0)
    else:
        # Only another process or an earlier run can have written more than was seen here, and it would have again.
        was_warm = really_read > expected.seen * rate + SHARE_ERROR * first_pass.input_tokens
        read = max(read, really_read) if was_warm else read
        by_ttl = _less({seconds: int(size * rate) for seconds, size in expected.written.items()}, read - by_share)
        written = max(sum(by_ttl.values()), really_written if was_warm else 0)

    return with_first_pass(usage, first_pass, round(expected.added * rate), read, written, by_ttl)


def with_first_pass(
    usage: Usage, first_pass: Usage, added: int, read: int, written: int, by_ttl: dict[int, int]
) -> Usage:
    """With other counts for the prompt. Later passes, as after a server's tool, stay as they were."""
    input_tokens = usage.input_tokens + added
    return usage.model_copy(
        update={
            "input_tokens": input_tokens,
            "cached_input_tokens": usage.cached_input_tokens - first_pass.cached_input_tokens + read,
            "cache_creation_input_tokens": usage.cache_creation_input_tokens
            - first_pass.cache_creation_input_tokens
            + written,
            "cache_creation_by_ttl": by_ttl,
            "cache_observed": True,
            "cache_observed_input_tokens": input_tokens,
        }
    )


def _less(by_ttl: dict[int, int], tokens: int) -> dict[int, int]:
    """Without the first so many tokens, which may be a negative number."""
    left = {}
    for seconds, written in by_ttl.items():
        left[seconds] = max(written - tokens, 0)
        tokens -= written - left[seconds]
    return left
