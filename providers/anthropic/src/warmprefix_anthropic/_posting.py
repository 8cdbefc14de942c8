"""Handing a finished body to the SDK."""

from typing import Any

from pydantic import BaseModel

from ._blocks import Json
from ._options import DEFAULT_MAX_TOKENS

TRANSPORT_OPTIONS = ("betas", "extra_headers", "extra_query", "timeout", "user_profile_id", "workspace_id")
"""The options that are arguments of the SDK, not fields of the body."""

_TYPED_FIELDS = ("model", "max_tokens", "messages")
_SECONDS_A_TOKEN = 3600 / 128_000  # The SDK's own estimate.


class _PlainJson(BaseModel):
    """The SDK copies a list item by item in Python, but takes a model's dump as it is."""

    items: Any

    def model_dump(self, **_: Any) -> Any:
        return self.items


def post(client: Any, body: Json, stream: bool) -> Any:
    arguments = dict(getattr(body, "transport", {}))
    betas = [*arguments.pop("extra_betas", ()), *arguments.pop("betas", ())]
    if betas:
        arguments["extra_headers"] = _with_betas(client, arguments.get("extra_headers", {}), betas)
    if stream:
        arguments["stream"] = True
    elif body["max_tokens"] > DEFAULT_MAX_TOKENS and "timeout" not in arguments:
        arguments |= _long_timeout(client, body["max_tokens"])

    typed = {key: body[key] for key in _TYPED_FIELDS}
    extra = {key: value for key, value in body.items() if key not in typed}
    if getattr(client, "middleware", None) == ():  # Middleware may edit what it is given, so it needs the copy.
        extra |= {key: _PlainJson(items=body[key]) for key in ("tools", "messages") if key in body}
    return client.messages.create(**typed, **arguments, extra_body=extra)


def _with_betas(client: Any, given: dict[str, str], betas: list[str]) -> dict[str, str]:
    headers = {name.lower(): value for name, value in given.items()}
    already = headers.get("anthropic-beta") or client.default_headers.get("anthropic-beta")
    headers["anthropic-beta"] = ",".join([already, *betas] if already else betas)
    return headers


def _long_timeout(client: Any, max_tokens: int) -> Json:
    """Under its default timeout, the SDK refuses a large `max_tokens` without a stream. Allow the time instead."""
    from anthropic import DEFAULT_TIMEOUT, Timeout

    if getattr(client, "timeout", None) != DEFAULT_TIMEOUT:
        return {}
    seconds = max(max_tokens * _SECONDS_A_TOKEN, DEFAULT_TIMEOUT.read or 0)
    return {"timeout": Timeout(seconds, connect=DEFAULT_TIMEOUT.connect)}
