"""Anthropic Messages adapter for warmprefix."""

from warmprefix import Adapter, hookimpl

from .adapter import AnthropicAdapter

__all__ = ["AnthropicAdapter"]


@hookimpl
def register_adapters() -> list[type[Adapter]]:
    return [AnthropicAdapter]
