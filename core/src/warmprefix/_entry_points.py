"""Finding plugins and providers by name, without importing the others."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any
from weakref import WeakSet

import pluggy

from ._errors import ConfigError

defined_adapters: WeakSet[Any] = WeakSet()
"""Every adapter class that this process has defined, installed or not."""


def provider_of(model: str) -> str:
    """Adapters named "acme" and "acme-chat" share their client and configuration keys."""
    adapter_name, _, _ = model.partition(":")
    provider, _, _ = adapter_name.partition("-")
    return provider


def without_provider(model: str) -> str:
    """A model's own name may hold a colon too, as on Bedrock and Ollama."""
    prefix, _, name = model.partition(":")
    providers = {*installed("providers"), *(getattr(adapter, "name", "") for adapter in list(defined_adapters))}
    return name if name and prefix in providers else model


@cache
def installed(group: str) -> dict[str, list[EntryPoint]]:
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=f"warmprefix.{group}"):
        found.setdefault(entry.name, []).append(entry)
    return found


def load(group: str, name: str) -> Any:
    if name not in installed(group):
        installed.cache_clear()  # It may have been installed since the last look.
    entries = installed(group)
    kind = group.removesuffix("s")
    if name not in entries:
        remedy = "Install its package"
        if group != "formats":
            remedy += ", or pass its object in plugins=[...]"
        names = ", ".join(sorted(entries)) or "none"
        raise ConfigError(f"No {kind} named {name!r} is installed. Installed: {names}. {remedy}.")
    first, *others = entries[name]
    if any(other.value != first.value for other in others):
        modules = " and ".join(entry.value for entry in entries[name])
        raise ConfigError(f"Both {modules} claim the {kind} name {name!r}. Uninstall one of them.")
    try:
        return first.load()
    except Exception as error:
        raise ConfigError(f"The {kind} {name!r} failed to load: {error!r}. Reinstall its package.") from error


def provider_settings(name: str) -> list[Any]:
    """The `Settings` models of an installed provider's adapters."""
    manager = pluggy.PluginManager("warmprefix")
    manager.register(load("providers", name))
    announce = getattr(manager.hook, "register_adapters", list)
    return [adapter.Settings for adapters in announce() for adapter in adapters]
