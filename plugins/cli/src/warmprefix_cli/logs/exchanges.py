"""Request bodies, bare or paired with their responses."""

import re
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from warmprefix.toolkit import find_format, installed_formats, stored_cache_format
from warmprefix_record import CacheChange, digest_cache, route

from ..providers import check_installed_for
from .documents import parse_json
from .entries import Failed, Json, LogFormat, LoggedCall, Record, Unusable
from .fields import exchange_id, make_call, read_text, read_time, with_terms

_NO_TIMES = "Without times, an expiry cannot be told from a miss at the provider."
_FLAT = "A line that holds its response beside the request's own fields may leave out some of what was sent."
_DATE_IN_STREAM = re.compile(r'"(?:created|created_at|createTime)": ?([\d.]+|"[^"]+")')


class _Wrapped(NamedTuple):
    value: Any
    around: Json
    """The fields of the objects that held it."""


class Exchanges(LogFormat):
    name = "requests"
    needs_sorting = False

    def __init__(self, default_model: str) -> None:
        self._default_model = default_model

    def recognises(self, value: Json) -> bool:
        return True  # It is tried last, and `read` refuses what is no request.

    def read(self, item: Json) -> Record | None:
        body, around = _unwrap(item, ("request", "body", "params"))
        response, around_response = _unwrap(item.get("response"), ("body",))
        path = urlsplit(around.get("path") or around.get("url") or "").path
        status = around.get("status") or around_response.get("status_code") or around_response.get("status")
        failed = str(status).startswith(("4", "5")) or (isinstance(response, dict) and bool(response.get("error")))
        time = read_time(item.get("time") or item.get("timestamp"))

        if stored_cache_format(path):
            if failed:
                return None
            return cache_change(around.get("method") or "POST", path, body or {}, response, time)

        api, model = _api_and_model(path, body, response)
        answered_by = response.get("modelVersion") if isinstance(response, dict) else None
        model = (
            model or body.get(find_format(api).model_field) or around.get("model") or answered_by or self._default_model
        )
        model = read_text(model).removeprefix("models/")
        if failed:
            return Failed(model)

        call = make_call(api, model, body, response, time)
        if call.usage and "custom_id" in item:
            call.usage = with_terms(call.usage, tier="batch")  # OpenAI's reply does not say so itself.
        if call.usage and time is None:
            call.usage = with_terms(call.usage, billed_at=_date_of(response))

        logged = LoggedCall(call)
        if time is not None and response is not None:
            logged.id = exchange_id(item)
        if body is item and response is not None:
            logged.shows = "content"
            logged.blind_spot = _FLAT
        elif time is None and response is not None:
            logged.blind_spot = _NO_TIMES
        return logged


def _date_of(response: Any) -> float | None:
    """When the provider says that it made the reply, whole or streamed."""
    if isinstance(response, str):
        found = _DATE_IN_STREAM.search(response)
        date = found and found[1].strip('"')
    else:
        first = response[0] if response and isinstance(response, list) else response
        fields = (first.get("response") or first) if isinstance(first, dict) else {}
        date = fields.get("created") or fields.get("created_at") or fields.get("createTime")
    with suppress(ValueError):
        return read_time(date)
    return None


def cache_change(method: str, path: str, body: Json, response: Any, time: float | None) -> CacheChange | None:
    change = digest_cache(method, path, body, response, time)
    if change and change.content:
        change.content.body = body
    return change


def _unwrap(value: Any, names: tuple[str, ...]) -> _Wrapped:
    """What is innermost under these names."""
    around: Json = {}
    while isinstance(value, dict):
        name = next((name for name in names if name in value), None)
        if name is None:
            break
        around = value | around
        value = value[name]
        if isinstance(value, str) and value.startswith("{"):
            value = parse_json(value)
    return _Wrapped(value, around)


def _api_and_model(path: str, body: Any, response: Any) -> tuple[str, str]:
    """The model is empty unless the path names it."""
    if path:
        found = route(path)
        if found:
            return found
        check_installed_for(path)
    elif isinstance(body, dict):
        api = _likeliest_api(body, response)
        if api:
            return api, ""
    raise Unusable("it is not a request to an installed provider's API, nor a line of a log that can be read")


def _likeliest_api(body: Json, response: Any) -> str | None:
    """A bare body does not name its API. The first request of a conversation must get the answer of the last."""
    likeness = {}
    misfit = None
    for each in installed_formats():
        try:
            likeness[each.name] = each.likeness(body, response)
        except (LookupError, TypeError, AttributeError) as error:
            misfit = error  # Another API may give the same field another shape.
    if any(likeness.values()):
        return max(likeness, key=likeness.__getitem__)
    if misfit:
        raise misfit
    return None
