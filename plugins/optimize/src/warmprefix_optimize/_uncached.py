"""A request that is not rewritten. It still keeps its scope apart, since the server caches anyway."""

from collections.abc import Generator
from typing import Any

from warmprefix.toolkit import Refusals, read_overflow
from warmprefix_record import HttpRequest, HttpResponse

from ._failing_open import failing_open
from ._target import Options, read_request


def send_uncached(request: HttpRequest, options: Options, is_changed: bool) -> Generator[HttpRequest, Any, None]:
    """Unless it `is_changed`, a request that needs nothing is left to go as it came."""
    scoped = request
    with failing_open():
        found = read_request(request, options) if options.config.prompt_cache.scope else None
        if found:
            target, body = found
            refusals = Refusals(lambda: target.owner)
            scoped_body = target.format.with_scope(body, refusals.features())
            scoped = request if scoped_body == body else request.with_json(scoped_body)
    if scoped is request:
        if is_changed:
            yield request
        return

    response: HttpResponse = yield scoped
    if response.status not in (400, 422) or read_overflow(response.as_error()):
        return
    fallback = target.format.refusal(response.as_error())
    response = yield request
    if response.ok and fallback and target.format.with_scope(body, frozenset([fallback.feature])) == body:
        refusals.add(fallback.feature)
