"""The SDK calls behind one cachedContent."""

import hashlib
from typing import Any
from weakref import WeakKeyDictionary

from .encoding import Json

_TIMEOUT_MS = 30_000
_accounts: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


def api_client(client: Any) -> Any:
    """The SDK has no public way to read a client's endpoint or credential."""
    return client._api_client


def account(client: Any) -> str:
    """Worked out once for each client, since cloud credentials change as they are loaded and refreshed."""
    api = api_client(client)
    if api not in _accounts:
        headers = {name.lower(): value for name, value in (api._http_options.headers or {}).items()}
        names = (getattr(api._credentials, name, None) for name in ("service_account_email", "refresh_token", "token"))
        who = api.api_key, next(filter(None, names), None), headers.get("authorization")
        fields = api._http_options.base_url, api.project, api.location, who
        _accounts[api] = hashlib.sha256(repr(fields).encode()).hexdigest()
    return _accounts[api]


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
