"""Where a conversation's requests go: each provider's client and each API's options, across switches and loads."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._adapter import Adapter
from .._config import Config
from .._entry_points import provider_of
from .._errors import ConfigError
from .._state.options import is_given, needed_again, storable
from .._state.records import Setup
from .plugins import Plugins

_PRIVATE_OPTIONS = ("extra_body", "extra_headers", "extra_query", "headers", "query")


@dataclass(frozen=True)
class Route:
    adapter: Adapter
    options: dict[str, Any]
    other_options: Mapping[str, dict[str, Any]]
    """Those of each API that the conversation has left, with what is not saved of them."""
    clients: Mapping[str, Any]
    """The latest of each provider."""
    model_clients: Mapping[str, tuple[Any, str]]
    """Each model's, with its endpoint. One SDK may serve both a vendor and a server of the user's own."""
    stray_client: Any = None
    """One that was passed for a provider which cannot use it. A switch to its own provider takes it."""

    def check(self, setup: Setup, options: Mapping[str, Any] | None) -> None:
        """Refuse a request that would go elsewhere, or mean something else, since a load left something out."""
        if self.adapter.client is None:
            self.check_client_fits(setup.model)
            self._check_default_client(setup)
        for path in setup.needed_options.get(_api_of(setup.model), ()):
            if not is_given(self.options, path) and not is_given(options or {}, path):
                raise ConfigError(
                    f"This conversation had the option {path}, which is never saved. Nothing was sent. "
                    "Pass it again in options=, or pass None for it to go on without."
                )

    def check_client_fits(self, model: str) -> None:
        if self.stray_client is not None and self.clients.get(provider_of(model)) is self.stray_client:
            kind = type(self.stray_client)
            raise ConfigError(
                f"The model is {model!r}, which cannot use a {kind.__module__}.{kind.__name__} as its client. "
                "Nothing was sent. Pass a client of that provider, or switch_model to this client's."
            )

    def _check_default_client(self, setup: Setup) -> None:
        endpoint = setup.endpoints.get(provider_of(setup.model))
        if endpoint is None:
            return
        refusal = ConfigError(
            f"This conversation was given a client for {setup.model!r}, and the SDK's default client does not go to "
            "the same endpoint. Nothing was sent. Pass client= when you load it."
        )
        try:
            default = _endpoint_hash(self.adapter)
        except Exception as error:  # The environment makes no default client at all.
            raise refusal from error
        if default != endpoint:
            raise refusal


def route_to(
    model: str,
    client: Any,
    options: Mapping[str, Any] | None,
    *,
    setup: Setup,
    old: Route | None,
    config: Config,
    plugins: Plugins,
) -> tuple[Route, Setup]:
    """The route to `model`, and the setup that saves it. What is not given stays as `old`, or else `setup`, has it."""
    adapter_class = _adapter_class(model, config, plugins)
    provider = provider_of(model)
    _, _, name = model.partition(":")
    clients = dict(old.clients) if old else {}
    stray = old.stray_client if old else None
    model_clients = dict(old.model_clients) if old else {}
    if client is None:
        own, endpoint = model_clients.get(model, (None, None))
        is_elsewhere = own is not None and endpoint != setup.endpoints.get(provider)
        client = own if is_elsewhere else clients.get(provider)
    if client is None and stray is not None and adapter_class(name, stray, config).destination() is not None:
        client, stray = stray, None
        clients = {key: other for key, other in clients.items() if other is not client}
    adapter = adapter_class(name, client, config)
    if client is not None:
        clients[provider] = client
        if adapter.destination() is None:
            client, stray = None, client
            adapter = adapter_class(name, None, config)

    if client is not None:
        endpoint = _endpoint_hash(adapter)
        model_clients[model] = client, endpoint
        setup = setup.model_copy(update={"endpoints": setup.endpoints | {provider: endpoint}})

    given = dict(options or {})
    source = old or setup
    by_api = {**source.other_options, _api_of(setup.model): source.options}
    merged = by_api.pop(_api_of(model), {}) | given
    route = Route(adapter, merged, by_api, clients, model_clients, stray)
    return route, _with_options(setup, model, given, private_options(adapter))


def private_options(adapter: Adapter) -> tuple[str, ...]:
    """The paths of the options that are never saved."""
    return _PRIVATE_OPTIONS + (adapter.wire_format.private_fields if adapter.wire_format else ())


def _adapter_class(model: str, config: Config, plugins: Plugins) -> type[Adapter]:
    api, _, name = model.partition(":")
    if not api or not name:
        raise ConfigError(f"The model {model!r} lacks a provider or a name. Write it as 'provider:model'.")
    adapter_class = plugins.adapter(api)
    config.prompt_cache.settings(provider_of(model), adapter_class.Settings)
    return adapter_class


def _with_options(setup: Setup, model: str, given: Mapping[str, Any], private: tuple[str, ...]) -> Setup:
    api = _api_of(model)
    by_api = setup.other_options | {_api_of(setup.model): setup.options}
    unchanged = {name: value for name, value in by_api.pop(api, {}).items() if name not in given}
    still_needed = {path for path in setup.needed_options.get(api, ()) if not is_given(given, path)}
    needed = setup.needed_options | {api: tuple(sorted(still_needed | needed_again(given, private)))}
    fields = {
        "model": model,
        "options": unchanged | storable(given, private),
        "other_options": {name: options for name, options in by_api.items() if options},
        "needed_options": {name: paths for name, paths in needed.items() if paths},
    }
    return setup.model_copy(update=fields)


def _api_of(model: str) -> str:
    """Options are one API's arguments, so they do not follow a conversation to another."""
    api, _, _ = model.partition(":")
    return api


def _endpoint_hash(adapter: Adapter) -> str:
    """A URL may hold a credential, so only this is saved."""
    return hashlib.sha256((adapter.destination() or "").encode()).hexdigest()[:16]
