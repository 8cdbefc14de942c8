"""Reads from an HTTP request which API it is for, and who sent it."""

import json
import re
from contextlib import suppress

import httpx2

from .anthropic_messages import Messages
from .converse_api import Converse
from .converse_invoke import Invoke
from .gemini_caches import CachedContents
from .gemini_generate import GenerateContent
from .handler import Handler
from .openai_chat import ChatCompletions
from .openai_responses import Responses
from .records import Exchange
from .refusal import Refusal

# Path endings, with the model where the body does not name it.
ROUTES: dict[str, type[Handler]] = {
    r"/messages$": Messages,
    r"/model/(?P<model>.+)/invoke(-with-response-stream)?$": Invoke,
    r"/model/(?P<model>.+)/converse(-stream)?$": Converse,
    r"/models/(?P<model>[^/]+):(rawPredict|streamRawPredict)$": Messages,
    r"/responses$": Responses,
    r"/chat/completions$": ChatCompletions,
    r"/models/(?P<model>[^/]+):(generateContent|streamGenerateContent)$": GenerateContent,
    r"/cachedContents(/[^/]+)?$": CachedContents,
}
CREDENTIAL_HEADERS = ("x-api-key", "x-goog-api-key", "api-key", "authorization")


def route(request: httpx2.Request) -> tuple[type[Handler], Exchange]:
    """The API that answers a request, and the request's record. An unknown path leaves `Exchange.api` empty."""
    exchange = Exchange("", request.method, request.url.path, dict(request.headers), request.content, time=0)
    with suppress(ValueError, RecursionError):
        exchange.body = json.loads(request.content)
    if isinstance(exchange.body, dict):
        exchange.model = str(exchange.body.get("model") or "")
    for pattern, api in ROUTES.items():
        found = re.search(pattern, exchange.path)
        if found:
            exchange.api = api.name
            exchange.model = found.groupdict().get("model") or exchange.model
            return api, exchange
    return ChatCompletions, exchange


def check_envelope(exchange: Exchange) -> None:
    """Refuse a request that no API could begin to read."""
    manages_caches = exchange.api == CachedContents.name
    if not exchange.api or (exchange.method != "POST" and not manages_caches):
        raise Refusal(f"The emulator does not serve {exchange.method} {exchange.path}.", 404)
    if exchange.content and not isinstance(exchange.body, dict):
        raise Refusal("The request body is not a valid JSON object.")
    if not exchange.model and not manages_caches:
        raise Refusal("model: Field required")


def find_credential(request: httpx2.Request) -> str:
    for name in CREDENTIAL_HEADERS:
        value: str = request.headers.get(name, "")
        aws_signer = re.search(r"Credential=([^/]+)", value)  # The rest of an AWS signature differs every time.
        if aws_signer:
            return aws_signer[1]
        if value:
            return value.removeprefix("Bearer ")
    return str(request.url.params.get("key", ""))
