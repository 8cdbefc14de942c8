"""The SDK calls behind one cachedContent."""

import hashlib
from typing import Any

from .encoding import Json

_TIMEOUT_MS = 30_000


def api_client(client: Any) -> Any:
    """The SDK has no public way to read a client's endpoint or credential."""
    return client._api_client


def account(client: Any) -> str:
    api = api_client(client)
    headers = {name.lower(): value for name, value in (api._http_options.headers or {}).items()}
    who = getattr(api._credentials, "service_account_email", None)
    fields = [
        api._http_options.base_url,
        api.api_key,
        api.project,
        api.location,
        who,
        headers.get("authorization"),
    ]
    return hashlib.sha256(repr(fields).encode()).hexdigest()


def cache_version(client: Any) -> Json:
    """The SDK's default version of the Gemini API does not serve caches."""
    api = api_client(client)
    return {"api_version": "v1beta"} if not api.vertexai and api._http_options.api_version == "v1" else {}


class RemoteCache:
    """Always through the sync side of the client, which also works in threads and at exit."""

    def __init__(self, client: Any, model: str, content: Json, http_options: Json) -> None:
        from google.genai.caches import Caches

        self._client = client  # Collecting a client closes it, and we need it until the cache is deleted.
        self._caches = Caches(api_client(client))
        self._model, self._content = model, content
        self._http_options = {"timeout": _TIMEOUT_MS} | http_options | cache_version(client)

    def create(self, ttl: int) -> tuple[str, int]:
        http_options = self._http_options | {"extra_body": self._content}
        config: Any = {"ttl": f"{ttl}s", "display_name": "warmprefix", "http_options": http_options}
        cache = self._caches.create(model=self._model, config=config)
        if not cache.name:
            raise ValueError("the reply names no cache")
        return cache.name, (cache.usage_metadata and cache.usage_metadata.total_token_count) or 0

    def renew(self, name: str, ttl: int) -> None:
        config: Any = {"ttl": f"{ttl}s", "http_options": self._http_options}
        self._caches.update(name=name, config=config)

    def delete(self, name: str) -> None:
        config: Any = {"http_options": self._http_options}
        self._caches.delete(name=name, config=config)
