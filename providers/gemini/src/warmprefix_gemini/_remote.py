"""What we read from the SDK's client, and its calls behind one cachedContent."""

import hashlib
import os
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ._wire import Json

TIMEOUT_SECONDS = 30

_CLOCK_SKEW_SECONDS = 5
_VERTEX_SWITCHES = ("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE")
_CREDENTIAL_FIELDS = ("service_account_email", "refresh_token", "token")
_accounts: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


def client_options(client: Any) -> Any:
    """A client's HttpOptions. The SDK has no public way to read these, nor its credential."""
    return client._api_client._http_options


def is_vertex(client: Any) -> bool:
    """Whether the client talks to Vertex. For None, whether the SDK's default client would."""
    if client is not None:
        return bool(client._api_client.vertexai)
    return any(os.environ.get(name, "").lower() in ("1", "true") for name in _VERTEX_SWITCHES)


def account(client: Any) -> str:
    """A hash of the endpoint and the credential."""
    api = client._api_client
    # Worked out once for each client, since cloud credentials change as they are loaded and refreshed.
    if api not in _accounts:
        options = client_options(client)
        headers = {name.lower(): value for name, value in (options.headers or {}).items()}
        holders = (getattr(api._credentials, name, None) for name in _CREDENTIAL_FIELDS)
        holder = next(filter(None, holders), None)
        fields = (options.base_url, api.project, api.location, api.api_key, holder, headers.get("authorization"))
        _accounts[api] = hashlib.sha256(repr(fields).encode()).hexdigest()
    return _accounts[api]


def cache_api_version(client: Any) -> Json:
    """The HTTP options that a call needs to reach caches, which version v1 of the Gemini API does not serve."""
    if not is_vertex(client) and client_options(client).api_version == "v1":
        return {"api_version": "v1beta"}
    return {}


class Created(NamedTuple):
    name: str
    tokens: int


class RemoteCache:
    """Always goes through the sync side of the client, which also works in threads and at exit."""

    def __init__(self, client: Any, model: str, content: Json, http_options: Json, estimated_tokens: int) -> None:
        from google.genai.caches import Caches

        self._client = client  # Collecting a client closes it, and we need it until the cache is deleted.
        self._caches = Caches(client._api_client)
        self.estimated_tokens = estimated_tokens
        """For a cache whose count never arrives."""
        self._model = model
        self._content = content
        # The client's own extra_body is meant for generateContent.
        defaults = {"timeout": 1000 * TIMEOUT_SECONDS, "extra_body": {}}
        self._http_options = defaults | http_options | cache_api_version(client)

    def create(self, label: str, ttl: int) -> Created:
        http_options = self._http_options | {"extra_body": self._content}
        config: Any = {"ttl": f"{ttl}s", "display_name": label, "http_options": http_options}
        return _created(self._caches.create(model=self._model, config=config))

    def look_up(self, label: str, since: float) -> Created | None:
        """The cache that a `create` made whose reply was lost. An older one of that label is another process's."""
        config: Any = {"page_size": 1000, "http_options": self._http_options}
        for cache in self._caches.list(config=config):
            is_alike = cache.display_name == label and _model_id(cache.model or "") == _model_id(self._model)
            if is_alike and cache.create_time and cache.create_time.timestamp() >= since - _CLOCK_SKEW_SECONDS:
                return _created(cache)
        return None

    def renew(self, name: str, ttl: int) -> None:
        config: Any = {"ttl": f"{ttl}s", "http_options": self._http_options}
        self._caches.update(name=name, config=config)

    def delete(self, name: str) -> None:
        config: Any = {"http_options": self._http_options}
        self._caches.delete(name=name, config=config)


def _created(cache: Any) -> Created:
    if not cache.name:
        raise ValueError("the reply names no cache")
    tokens = cache.usage_metadata.total_token_count if cache.usage_metadata else None
    return Created(cache.name, tokens or 0)


def _model_id(name: str) -> str:
    return name.rpartition("/")[2]
