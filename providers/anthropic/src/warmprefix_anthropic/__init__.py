"""Anthropic Messages adapter for warmprefix."""

from warmprefix import Adapter, hookimpl

from ._adapter import AnthropicAdapter
from ._importing import import_history

__all__ = ["AnthropicAdapter", "import_history"]


@hookimpl
def register_adapters() -> list[type[Adapter]]:
    """Announce the adapter for `anthropic:` model strings."""
    return [AnthropicAdapter]
