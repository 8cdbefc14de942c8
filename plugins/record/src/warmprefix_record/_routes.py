"""Telling from its path what a request is."""

import re
from urllib.parse import unquote

from ._records import Api

# Path endings. A group holds the model where the body does not name it.
_ROUTES: dict[str, Api] = {
    r"(?<!/threads)/[^/]+/messages$|^/messages$": "anthropic",
    r"/model/(.+)/invoke(?:-with-response-stream)?$": "anthropic",
    r"/models/(?!count-tokens)([^/]+):(?:rawPredict|streamRawPredict)$": "anthropic",
    r"/responses$": "openai",
    r"/chat/completions$": "openai-chat",
    r"/([^/]+):(?:generateContent|streamGenerateContent)$": "gemini",
}
_CACHE_PATH = re.compile(r"/cachedContents(?:/([^/]+))?$")


def route(path: str) -> tuple[Api, str] | None:
    """The API of a model request's path, and the model if the path names it. None for any other path."""
    path = unquote(path)
    for pattern, api in _ROUTES.items():
        match = re.search(pattern, path)
        if match:
            return api, "".join(match.groups())
    return None


def manages_cache(method: str, path: str) -> bool:
    """Whether a request creates, renews or deletes a Gemini cachedContent."""
    return method.upper() in ("POST", "PATCH", "DELETE") and bool(_CACHE_PATH.search(path))
