"""HAR 1.2, from a proxy or a browser. Of an entry's URL only the host and path go further, and none of its headers."""

import base64
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from warmprefix.toolkit import find_format, stored_cache_format
from warmprefix_record import route

from ..providers import check_installed_for
from .documents import parse_json
from .entries import Json, LeftOut, LogFormat, LoggedCall, Record
from .exchanges import cache_change
from .fields import exchange_id, make_call, read_nested, read_text, read_time

_CREDENTIAL_NAME = re.compile("auth|key|token|secret|signature|cookie", re.IGNORECASE)
_SHORTEST_CREDENTIAL = 8
_MODEL_IN_RESPONSE = re.compile(r'"(?:model|modelVersion)"\s*:\s*"([^"\\]{1,200})"')
_NO_BODY = (
    "Where a HAR lacks the request's body, it shows misses and probable expiry, but no breaks, "
    "and conversations are told apart by their sizes alone."
)


class Har(LogFormat):
    name = "har"

    def recognises(self, value: Json) -> bool:
        return isinstance(value.get("log"), dict) and isinstance(value["log"].get("entries"), list)

    def items(self, value: Json) -> Iterable[Any]:
        return list(value["log"]["entries"])

    def read(self, item: Json) -> Record | None:
        request = item["request"]
        url = urlsplit(read_text(request["url"]))
        method = request["method"].upper()
        found = route(url.path) if method == "POST" else None
        if not found and not stored_cache_format(url.path):
            if method == "POST":
                check_installed_for(url.path)
            return None

        status = int(item["response"]["status"])  # 0 where the caller left before an answer.
        succeeded = 200 <= status < 300
        time = read_time(item["startedDateTime"])
        sent = _content_of(request.get("postData")).decode(errors="replace")
        received = _content_of(item["response"].get("content")) or None
        if not found:
            return cache_change(method, url.path, parse_json(sent or "{}"), received, time) if succeeded else None

        api, model = found
        if sent and not _is_prompt(api, sent):
            return None  # Other services have paths that end in /messages too.
        if not succeeded:
            return LeftOut("failed or got no answer", may_be_billed=status <= 0)
        # Two exports of one session overlap. Only its response tells a request from a twin that began with it.
        id = exchange_id(time, url.path, sent, received) if received else None
        body = read_nested(sent)
        if not isinstance(body, dict):
            return _without_body(api, model, received, time, id)

        call = make_call(api, model or read_text(body.get(find_format(api).model_field)), body, received, time)
        quotable = _without_credentials(sent, request)
        if quotable != sent:
            masked = read_nested(quotable)
            call.body = masked if isinstance(masked, dict) else None
        return LoggedCall(call, scope=url.hostname or "", id=id)


def _content_of(part: Json | None) -> bytes:
    text = read_text((part or {}).get("text"))
    if part and part.get("encoding") == "base64":
        return base64.b64decode(text)
    return text.encode(errors="replace")


def _is_prompt(api: str, sent: str) -> bool:
    """By its text, since a proxy may have cut the body short."""
    return f'"{find_format(api).history_field}"' in sent or '"model"' in sent


def _without_body(api: str, model: str, received: bytes | None, time: float | None, id: str | None) -> Record:
    named = _MODEL_IN_RESPONSE.search((received or b"").decode(errors="replace"))
    if named and not model:
        model = named[1]
    call = make_call(api, model, {"model": model, find_format(api).history_field: []}, received, time)
    if not call.usage or not call.usage.input_observed:
        return LeftOut("had neither a body nor usage in the HAR")
    return LoggedCall(call, shows="usage", blind_spot=_NO_BODY, id=id)


def _without_credentials(text: str, request: Json) -> str:
    """A report quotes bodies, and a key that is in a header or the URL may be in the body too."""
    url = urlsplit(request["url"])
    pairs = [(header["name"], header["value"]) for header in request.get("headers") or ()]
    pairs += parse_qsl(url.query)
    pairs.append(("auth", url.password or ""))
    for name, value in pairs:
        if not _CREDENTIAL_NAME.search(name):
            continue
        for word in re.split(r"[\s,;=]+", str(value)):
            if len(word) >= _SHORTEST_CREDENTIAL:
                text = text.replace(word, "*" * len(word))
    return text
