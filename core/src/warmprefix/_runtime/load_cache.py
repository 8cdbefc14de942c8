"""Conversations that this process has loaded lately. A stateless worker loads each again, a step longer."""

import threading
from dataclasses import dataclass

from cachetools import LRUCache

from .._adapter import Adapter
from .._memory import on_reset
from .._state.storage import Saved

_MOST_CHARACTERS = 8 * 2**20
_MOST_CONVERSATIONS = 128
_KEY_CHARACTERS = 128  # The header, and the id that begins the first record.


@dataclass(frozen=True)
class Loaded:
    saved: Saved
    adapter: Adapter | None
    """It has encoded and hashed the messages of `saved`, if it may be used again."""


def _weight(loaded: Loaded) -> int:
    return max(len(loaded.saved.text), _MOST_CHARACTERS // _MOST_CONVERSATIONS)


_loaded: LRUCache[str, Loaded] = LRUCache(_MOST_CHARACTERS, _weight)
_lock = threading.Lock()
on_reset(_loaded.clear)


def earlier_load(text: str) -> Loaded | None:
    """One whose whole text `text` begins with."""
    with _lock:
        loaded = _loaded.get(text[:_KEY_CHARACTERS])
    return loaded if loaded and text.startswith(loaded.saved.text) else None


def remember_load(saved: Saved, adapter: Adapter) -> None:
    # A text that ends in the middle of a line might go on in any way.
    if saved.text.endswith("\n") and len(saved.text) <= _MOST_CHARACTERS:
        with _lock:
            _loaded[saved.text[:_KEY_CHARACTERS]] = Loaded(saved, adapter if adapter.reusable else None)


def same_adapter(earlier: Loaded | None, fresh: Adapter) -> Adapter:
    """The earlier load's adapter, if it would do just what the `fresh` one does."""
    old = earlier.adapter if earlier else None
    if old is None or type(old) is not type(fresh) or old.client is not fresh.client:
        return fresh
    is_same = (old.model, old.config, old.cache_owner) == (fresh.model, fresh.config, fresh.cache_owner)
    return old if is_same else fresh
