"""Gemini adapter and cachedContent manager for warmprefix."""

from warmprefix import Adapter, hookimpl

from .adapter import GeminiAdapter
from .manager import close_caches

__all__ = ["GeminiAdapter", "close_caches"]


@hookimpl
def register_adapters() -> list[type[Adapter]]:
    return [GeminiAdapter]
