"""The SDK's generateContent calls. A body that is no JSON, such as a web page, raises ReplyError from each."""

import inspect
import json
from collections.abc import AsyncGenerator, Awaitable, Generator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any

from warmprefix import ReplyError
from warmprefix.toolkit import MANAGED_HEADER, Body, current_attempt, session_header

from ._decoding import NO_REPLY
from ._remote import client_options
from ._routing import may_be_async
from ._wire import Json


class GeminiBody(Body):
    """`transport` holds the HTTP options, and `sdk_options` the config fields that the SDK acts on by itself."""

    def __init__(self, fields: Json, transport: Json, sdk_options: Json) -> None:
        super().__init__(fields, transport)
        self.sdk_options = sdk_options
        self.may_go_async = may_be_async()
        """Noted in the caller's thread, since `attach` runs in another for an async request."""


def post(client: Any, model: str, body: Json, stream: bool) -> Any:
    """A response or its chunks; from the async side of a client, an awaitable of either."""
    from google.genai.types import Content

    # As extra_body the history skips the SDK's conversion, which costs ten times the rest of the call.
    http_options = getattr(body, "transport", {}) | {"extra_body": body}
    if current_attempt().managed:
        http_options["headers"] = _with_our_headers(client, http_options)
    config = {"http_options": http_options, "automatic_function_calling": {"disable": True}}
    config |= getattr(body, "sdk_options", {})
    generate = client.models.generate_content_stream if stream else client.models.generate_content
    placeholder = Content(role="user", parts=[])
    with _expecting_json():
        result = generate(model=model, contents=placeholder, config=config)
    if inspect.isawaitable(result):
        return _awaited(result, stream)
    return _chunks(result) if stream else result


def _with_our_headers(client: Any, http_options: Json) -> dict[str, str]:
    """The SDK may send through aiohttp, where no hook of ours adds them."""
    headers = {**(http_options.get("headers") or {}), MANAGED_HEADER: "1"}
    of_client = client_options(client)
    name = session_header(http_options.get("base_url") or of_client.base_url or "")
    if name and name not in map(str.lower, [*headers, *(of_client.headers or ())]):
        headers[name] = current_attempt().session
    return headers


@contextmanager
def _expecting_json() -> Iterator[None]:
    from google.genai.errors import UnknownApiResponseError

    try:
        yield
    except (json.JSONDecodeError, UnknownApiResponseError) as error:
        raise ReplyError(NO_REPLY) from error


def _chunks(chunks: Generator[Any, None, None]) -> Generator[Any, None, None]:
    with _expecting_json():
        yield from chunks


async def _awaited(pending: Awaitable[Any], stream: bool) -> Any:
    with _expecting_json():
        result = await pending
    return _async_chunks(result) if stream else result


async def _async_chunks(chunks: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    with _expecting_json():
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk
