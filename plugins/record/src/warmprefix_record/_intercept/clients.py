"""Giving interceptors to one client, or to all.

The libraries' classes are patched, and their instances only hold a table of interceptors. That way one patch serves
a single client and the whole process, and a client with no interceptor sends as it always did.
"""

import logging
from collections.abc import Callable, Hashable
from functools import cache
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from wrapt import register_post_import_hook

from warmprefix import ConfigError
from warmprefix.toolkit import installed_formats

from .flows import Interceptor, Interceptors, Route, hook_sender
from .hooks import hook, warn_of_missing
from .on_botocore import CallRoute, TryRoute, has_known_body, is_bedrock_client, is_bedrock_endpoint
from .on_gemini import GeminiRoute
from .on_httpx import LIBRARIES, HttpxRoute

_PROVIDERS = {"anthropic": "anthropic", "openai": "openai", "google": "gemini", "botocore": "bedrock"}
_REWRITERS = "_warmprefix_rewriters"
_OBSERVERS = "_warmprefix_observers"

logger = logging.getLogger("warmprefix")


class _Process:
    """Holds the tables that apply to every client."""


class _Origin(NamedTuple):
    sdk_client: Any
    authenticates_later: bool


_process = _Process()
_origins: WeakKeyDictionary[object, _Origin] = WeakKeyDictionary()


def intercept(client: object, interceptor: Interceptor, *, key: Hashable, rewrites: bool, verb: str) -> None:
    """Pass each request of `client` and its later copies through `interceptor`.

    `client` is of the Anthropic, OpenAI or Gemini SDK, of httpx or httpx2, or boto3's for `bedrock-runtime`. Anything
    else raises a `ConfigError` that says "Cannot `verb`". An interceptor replaces an earlier one with the same `key`,
    and a client's own replaces the process's.

    The interceptor is a generator function that is given an `HttpRequest`. It yields a request to send, and is sent
    the `HttpResponse`. The caller gets the last response, and if none was asked for, the request is sent as it came.
    It may send again only after a 400, 403 or 422. To pause, it yields an object with `wait()` and `async_wait()`.
    An error in sending is raised at its `yield`, and then reaches the caller, as its own errors do.

    With `rewrites` it runs before authentication. Without, it meets each request as it is sent, and may only look on.
    """
    holder = _patch_client(client, verb)
    _add(holder, _REWRITERS if rewrites else _OBSERVERS, {key: interceptor})
    if _is_httpx(getattr(holder, "_client", None)):
        _reach_http_client(holder)
    elif _is_botocore(holder):
        _add(holder._endpoint, _OBSERVERS, _own(holder, _OBSERVERS))


def intercept_all(interceptor: Interceptor, *, key: Hashable, rewrites: bool) -> None:
    """`intercept` every SDK, httpx and httpx2 client of this process, whether it is made before or after."""
    _patch_all_libraries()
    _add(_process, _REWRITERS if rewrites else _OBSERVERS, {key: interceptor})


def _own(holder: object, table: str) -> Interceptors:
    return getattr(holder, "__dict__", {}).get(table, {})  # type: ignore[no-any-return]


def _add(holder: object, table: str, interceptors: Interceptors) -> None:
    """Tables are replaced and never changed, since other threads read them."""
    if interceptors:
        vars(holder)[table] = {**_own(holder, table), **interceptors}


def _in_force(table: str, *holders: object) -> Interceptors:
    """A later holder's interceptor wins."""
    merged = dict(_own(_process, table))
    for holder in holders:
        merged.update(_own(holder, table))
    return merged


def _patch_client(client: Any, verb: str) -> Any:
    """Patch the classes behind `client`, and return the object that is to hold its interceptors."""
    packages = (kind.__module__.partition(".")[0] for kind in type(client).__mro__)
    provider = next((_PROVIDERS[name] for name in packages if name in _PROVIDERS), None)
    if provider and not _has_format(provider):
        raise ConfigError(f"Install warmprefix-{provider} to {verb} this client.")

    if provider == "gemini" and hasattr(client, "_api_client"):
        _patch_gemini(type(client._api_client))
        return client._api_client
    if provider and _is_httpx(getattr(client, "_client", None)):
        _patch_sdk(type(client))
        return client
    if provider == "bedrock" and _is_botocore(client) and is_bedrock_client(client):
        _patch_botocore(type(client))
        return client
    if _is_httpx(client):
        _patch_httpx(type(client))
        return client
    raise ConfigError(
        f"Cannot {verb} a {type(client).__name__}. Pass the Anthropic, OpenAI or Gemini SDK client itself, "
        "a boto3 client of bedrock-runtime, or the httpx client that your framework uses."
    )


def _is_botocore(client: object) -> bool:
    is_async = hasattr(client, "__aenter__")  # aiobotocore's clients have methods of their own.
    return hasattr(client, "_endpoint") and hasattr(client, "meta") and not is_async


@cache
def _patch_all_libraries() -> None:
    """Each is patched when it is imported, which for the SDKs takes a second that most programs would not spend."""
    for library in LIBRARIES:
        for name in ("Client", "AsyncClient"):
            _patch_on_import(library, f"{library}.{name}", _patch_httpx)
    _patch_on_import("anthropic", "anthropic.Anthropic", _patch_sdk)
    _patch_on_import("openai", "openai.OpenAI", _patch_sdk)
    _patch_on_import("google.genai", "google.genai._api_client.BaseApiClient", _patch_gemini)
    _patch_on_import("botocore.client", "botocore.client.BaseClient", _patch_botocore)


def _patch_on_import(library: str, class_path: str, patch: Callable[[type], None]) -> None:
    provider = _PROVIDERS.get(library.partition(".")[0])

    def on_import(_: ModuleType) -> None:
        try:
            owner = resolve_name(class_path)
        except (ImportError, AttributeError):
            warn_of_missing(class_path)
            return
        patch(owner)
        if provider and provider != "bedrock":  # Most programs that import botocore never call a model.
            _warn_if_missing(provider)

    register_post_import_hook(on_import, library)


@cache
def _warn_if_missing(provider: str) -> None:
    if not _has_format(provider):
        logger.warning("Install warmprefix-%s, or requests to its API go unrecorded and unoptimized.", provider)


def _has_format(name: str) -> bool:
    return any(each.name == name for each in installed_formats())


def _is_httpx(client: object) -> bool:
    classes = ((kind.__module__.partition(".")[0], kind.__name__) for kind in type(client).__mro__)
    return any(library in LIBRARIES and name in ("Client", "AsyncClient") for library, name in classes)


def _patch_httpx(owner: type) -> None:
    def rewriters(client: Any, request: Any) -> Interceptors:
        origin = _origins.get(request)
        return _in_force(_REWRITERS, client, origin.sdk_client if origin else None)

    def rewriting_route(_client: Any, request: Any, send: Callable[[Any], Any], keywords: dict[str, Any]) -> Route:
        origin = _origins.get(request)
        signer = origin.sdk_client if origin and origin.authenticates_later else None
        return HttpxRoute(request, send, rewrites=True, auth=keywords.get("auth"), signer=signer)

    def observing_route(_client: Any, request: Any, send: Callable[[Any], Any], _keywords: object) -> Route:
        return HttpxRoute(request, send, rewrites=False)

    # Not `send` itself: OpenAI's SDK handles a reply that is cut short differently if that has been replaced.
    hook_sender(owner, "_send_handling_auth", rewriters, rewriting_route)
    hook_sender(owner, "_send_single_request", lambda client, _: _in_force(_OBSERVERS, client), observing_route)


def _patch_sdk(owner: type) -> None:
    """The Anthropic and OpenAI SDKs are built alike."""

    def tag(build_request: Any, sdk_client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        request = build_request(*args, **kwargs)
        _origins[request] = _Origin(sdk_client, "authorization" not in request.headers)
        # Frameworks swap a client's HTTP client, and copies may be given their own.
        _reach_http_client(sdk_client)
        return request

    def inherit(copy: Any, sdk_client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        copied = copy(*args, **kwargs)
        for table in (_REWRITERS, _OBSERVERS):
            _add(copied, table, _own(sdk_client, table))
        return copied

    hook(owner, "_build_request", tag)
    hook(owner, "copy", inherit)
    hook(owner, "with_options", inherit)


def _reach_http_client(sdk_client: Any) -> None:
    """Observers go on the HTTP client itself, where they also meet redirects and earlier copies."""
    observers = _own(sdk_client, _OBSERVERS)
    if observers or _own(sdk_client, _REWRITERS):
        _patch_httpx(type(sdk_client._client))
        _add(sdk_client._client, _OBSERVERS, observers)


def _patch_gemini(owner: type) -> None:
    def rewriters(http_client_name: str) -> Callable[[Any, Any], Interceptors]:
        # Those of its httpx client run up here too, or this client's observers would not see what was sent.
        return lambda client, _: _in_force(_REWRITERS, getattr(client, http_client_name, None), client)

    hook_sender(owner, "_request", rewriters("_httpx_client"), GeminiRoute, "http_request")
    hook_sender(owner, "_async_request", rewriters("_async_httpx_client"), GeminiRoute, "http_request")
    for name in ("_request_once", "_async_request_once"):
        hook_sender(owner, name, lambda client, _: _in_force(_OBSERVERS, client), GeminiRoute, "http_request")


def _patch_botocore(owner: type) -> None:
    def rewriters(client: Any, request: dict[str, Any]) -> Interceptors:
        if not is_bedrock_client(client) or not has_known_body(request["url"], request["body"]):
            return {}
        _warn_if_missing("anthropic" if "/invoke" in request["url"] else "bedrock")
        return _in_force(_REWRITERS, client)

    def observers(endpoint: Any, request: Any) -> Interceptors:
        if not is_bedrock_endpoint(endpoint) or not has_known_body(request.url, request.body):
            return {}
        return _in_force(_OBSERVERS, endpoint)

    hook_sender(owner, "_make_request", rewriters, CallRoute, "request_dict", position=1)
    hook_sender(resolve_name("botocore.endpoint.Endpoint"), "_do_get_response", observers, TryRoute)
