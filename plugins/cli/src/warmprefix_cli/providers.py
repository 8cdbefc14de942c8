"""The installed providers. The command line needs none of them until a log or a model names one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

from warmprefix import Adapter, ConfigError, Reply, Request, hookimpl
from warmprefix.toolkit import ModelProfile, WireFormat, find_adapter, find_format, find_profile, installed_formats

from .terminal import InputError

OFFLINE_MODEL = "offline:none"
_UNKNOWN_MODEL = ModelProfile(slack_tokens=128)


class _Package(NamedTuple):
    name: str
    sign: str
    """Is in the path of each of its requests."""


# So that a log of an API whose package is missing can say which that is.
PACKAGES = {
    "anthropic": _Package("warmprefix-anthropic", "/v1/messages|/invoke|[rR]awPredict"),
    "openai": _Package("warmprefix-openai", "/responses"),
    "openai-chat": _Package("warmprefix-openai", "/chat/completions"),
    "gemini": _Package("warmprefix-gemini", "[gG]enerateContent|/cachedContents"),
    "bedrock": _Package("warmprefix-bedrock", "/converse"),
}


@contextmanager
def _naming_package(api: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        if api not in PACKAGES:
            raise
        raise InputError(f"This needs the package {PACKAGES[api].name}. {error}") from None


def adapter_class(api: str) -> type[Adapter]:
    with _naming_package(api):
        return find_adapter(api)


@lru_cache(maxsize=4)  # Few, since each holds the last body that it cut.
def format_for(api: str, model: str) -> WireFormat:
    with _naming_package(api):
        return find_format(api)(model)


def check_installed_for(path: str) -> None:
    """For a path that no installed format knows."""
    for api, package in PACKAGES.items():
        if re.search(package.sign, path):
            format_for(api, "")


def missing_packages() -> list[str]:
    installed = {each.name for each in installed_formats()}
    return sorted({package.name for api, package in PACKAGES.items() if api not in installed})


@lru_cache(maxsize=256)
def profile_of(model: str, api: str | None = None) -> ModelProfile:
    """With `api`, a model that is not known gets what that API assumes."""
    return format_for(api, model).profile if api else find_profile(model, default=_UNKNOWN_MODEL)


class _OfflineAdapter(Adapter):
    name = "offline"

    def encode(self, request: Request) -> dict[str, Any]:
        raise InputError(f"{OFFLINE_MODEL} takes no requests.")

    def call(self, body: dict[str, Any]) -> Any:
        raise InputError(f"{OFFLINE_MODEL} takes no requests.")

    def decode(self, raw: Any) -> Reply:
        raise InputError(f"{OFFLINE_MODEL} takes no requests.")


class Offline:
    """A plugin for a conversation on `OFFLINE_MODEL`, which checks layers, tools and history, and never sends."""

    @hookimpl
    def register_adapters(self) -> list[type[Adapter]]:
        return [_OfflineAdapter]
