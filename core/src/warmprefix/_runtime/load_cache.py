"""Conversations that this process has had lately. A stateless worker loads each again, a step longer."""

from dataclasses import dataclass

from .._adapter import Adapter
from .._memory import Table, digest
from .._state.archive import Archive, End, Held
from .._state.storage import LATEST_VERSION, Saved

_MOST_CHARACTERS = 8 * 2**20
_MOST_CONVERSATIONS = 128
_KEY_CHARACTERS = 128  # The header, and the id that begins the first record.


@dataclass(frozen=True)
class Loaded:
    saved: Saved
    adapter: Adapter | None
    """It has encoded and hashed the messages of `saved`, if it may be used again."""
    end: End | None = None
    """Of the journal that holds its text, which `saved` then lacks."""
    generation: str = ""


def _weight(loaded: Loaded) -> int:
    size = len(loaded.saved.text) or sum(size for *_, size in loaded.saved.state.fingerprint)
    return max(size, _MOST_CHARACTERS // _MOST_CONVERSATIONS)


_loaded = Table(_MOST_CHARACTERS, size_of=_weight)


def earlier_load(text: str) -> Loaded | None:
    """One whose whole text `text` begins with."""
    loaded = _loaded.get(digest(text[:_KEY_CHARACTERS]))
    return loaded if loaded and text.startswith(loaded.saved.text) else None


def remember_load(saved: Saved, adapter: Adapter) -> None:
    # A text that ends in the middle of a line might go on in any way.
    if saved.text.endswith("\n"):
        _loaded.put(digest(saved.text[:_KEY_CHARACTERS]), Loaded(saved, adapter if adapter._is_reusable else None))


def take_journal(name: str) -> Loaded | None:
    """What the journal of that name held when this process closed it. Since then it may be another conversation's."""
    return _loaded.pop(digest("journal", name))


def remember_journal(held: Held, archive: Archive, adapter: Adapter) -> None:
    if not held.generation or archive.upgrade or not archive.place.tag:
        return  # Only a record of the latest version ties its line to the conversation.
    saved = Saved("", archive.end.length, archive.state, LATEST_VERSION, archive.place, has_dropped_history=True)
    loaded = Loaded(saved, adapter if adapter._is_reusable else None, archive.end, held.generation)
    _loaded.put(digest("journal", held.name), loaded)


def forget_conversations() -> None:
    """Drop the conversations that this process remembers so as to open them faster. Call it after an erasure."""
    _loaded.clear()


def same_adapter(earlier: Loaded | None, fresh: Adapter) -> Adapter:
    """The earlier load's adapter, if it would do just what the `fresh` one does."""
    old = earlier.adapter if earlier else None
    if old is None or type(old) is not type(fresh) or old.client is not fresh.client:
        return fresh
    is_same = (old.model, old.config, old.cache_owner) == (fresh.model, fresh.config, fresh.cache_owner)
    return old if is_same else fresh
