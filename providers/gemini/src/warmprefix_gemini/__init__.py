"""Gemini adapter and cachedContent manager for warmprefix."""

from warmprefix import Adapter, hookimpl

from ._adapter import GeminiAdapter
from ._importing import import_history
from ._manager import close_caches

__all__ = ["GeminiAdapter", "close_caches", "import_history"]


@hookimpl
def register_adapters() -> list[type[Adapter]]:
    """Announce the adapter of `gemini:MODEL`."""
    return [GeminiAdapter]
