"""Which earlier request a request continues.

A wrong link sends one user's system prompt to another, and a missed one only costs a cache miss. So equal history is
never enough: the request must also hold an id that was issued once, in the reply to the earlier one, or have its key.
"""

import threading
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from typing import NamedTuple

from warmprefix.toolkit import Table, digest, on_fork, on_reset
from warmprefix_record import HttpResponse

from ._history import History
from ._ids import ids_in, looks_random
from ._pins import Pin
from ._target import Json

_REPLIES_TRIED = 64
_PIN_BYTES = 700
_CONVERSATION_BYTES = 700
_MOST_OPEN_REPLIES = 4096


class Caller(NamedTuple):
    """Requests link only if all of this is equal."""

    owner: int
    """A hash of the endpoint, credential and model."""
    key: Hashable


class _Address(NamedTuple):
    conversation: int
    request: int


@dataclass(slots=True)
class _Conversation:
    """Requests that share a pinned prompt and notes, and so are measured and forgotten together."""

    caller: Caller
    size: int
    pins: list[Pin] = field(default_factory=list)


class Continued(NamedTuple):
    conversation: int
    pin: Pin


@dataclass(eq=False)
class _Reply:
    owner: int
    address: _Address
    pin: Pin
    read_events: Callable[[], list[Json]] = list


class _Locks:
    def __init__(self) -> None:
        self.lock = threading.RLock()


_ISSUED_TWICE = _Address(-1, -1)
_numbers = count()
_locks = _Locks()
on_fork(partial(_Locks.__init__, _locks))
_conversations = Table[_Conversation](32 * 2**20, size_of=lambda conversation: conversation.size)
_addresses = Table[_Address](32_768)

# The garbage collector may end a reply at any point in any thread, so these two are used without a lock.
_open_replies: dict[_Reply, None] = {}
_ended_replies: deque[tuple[_Reply, set[int]]] = deque()
on_reset(_open_replies.clear)
on_reset(_ended_replies.clear)


def find_link(caller: Caller, history: History, text_hash: int) -> Continued | None:
    """The latest request that this one is known to continue."""
    _learn_issued_ids(caller.owner, history)
    for reply in islice(history.replies(), _REPLIES_TRIED):
        ids = filter(looks_random, ids_in(history.messages[reply.start : reply.stop]))
        names: list[Hashable] = [digest(caller.owner, each) for each in ids]
        if caller.key is not None:
            names += _names_under_key(caller, history.hash(reply.start), text_hash)
        for name in names:
            link = _look_up(name, caller)
            if link and link.pin.length == reply.start and link.pin.history_hash == history.hash(reply.start):
                return link
    return None


def remember(caller: Caller, pin: Pin, link: Continued | None, response: HttpResponse) -> None:
    """Keep a request that the server took, and learn its reply's ids as the caller reads them."""
    address = _store(caller, pin, link)
    if caller.key is not None:
        for name in _names_under_key(caller, pin.history_hash, pin.text_hash):
            _addresses.put(name, address)

    reply = _Reply(caller.owner, address, pin)

    def on_end(read_events: Callable[[], list[Json]]) -> None:
        _ended_replies.append((reply, _issued_names(reply, read_events)))
        _open_replies.pop(reply, None)

    if len(_open_replies) < _MOST_OPEN_REPLIES:
        _open_replies[reply] = None
    reply.read_events = response.follow(on_end)


def _store(caller: Caller, pin: Pin, link: Continued | None) -> _Address:
    with _locks.lock:
        conversation = _conversations.get(link.conversation) if link else None
        if link and conversation:
            number = link.conversation
            conversation.size += _PIN_BYTES + pin.size_beyond(link.pin)
        else:
            number = next(_numbers)
            conversation = _Conversation(caller, _CONVERSATION_BYTES + _PIN_BYTES + pin.size_beyond(None))
        conversation.pins.append(pin)
        _conversations.put(number, conversation)
        return _Address(number, len(conversation.pins) - 1)


def _look_up(name: Hashable, caller: Caller) -> Continued | None:
    address = _addresses.get(name)
    if address is None:
        return None
    conversation = _conversations.get(address.conversation)
    if conversation is None or conversation.caller != caller:
        return None
    return Continued(address.conversation, conversation.pins[address.request])


def _names_under_key(caller: Caller, history_hash: int, text_hash: int) -> list[Hashable]:
    """Two agents under one key may be given the same input. The one with this very system text is the likelier."""
    return [(caller, history_hash, text_hash), (caller, history_hash)]


def _learn_issued_ids(owner: int, history: History) -> None:
    # A caller may go on before it closes the stream. Open replies come first, since one may end meanwhile.
    issued = []
    for reply in _open_replies.copy():
        length = reply.pin.length
        if reply.owner == owner and length < len(history) and reply.pin.history_hash == history.hash(length):
            issued.append((reply, _issued_names(reply, reply.read_events)))

    with _locks.lock:
        while _ended_replies:
            issued.append(_ended_replies.popleft())
        for reply, names in issued:
            for name in names:
                is_first = _addresses.get(name) in (None, reply.address)
                _addresses.put(name, reply.address if is_first else _ISSUED_TWICE)


def _issued_names(reply: _Reply, read_events: Callable[[], list[Json]]) -> set[int]:
    try:
        return {digest(reply.owner, each) for each in ids_in(read_events())}
    except Exception:
        return set()  # A reply that is not understood links nothing, and reading it must not fail for the caller.
