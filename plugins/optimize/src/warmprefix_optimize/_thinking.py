"""Thinking that the server has refused as bound to another prefix. The caller goes on sending it."""

from itertools import compress, count
from operator import attrgetter

from warmprefix.toolkit import Table, WireFormat, digest

from ._history import Groups, History
from ._target import Target

BOUND_THINKING = "bound_blocks"
"""The feature that such a refusal names."""

_refused = Table[bool](4096)


def refused_end(target: Target, history: History) -> int:
    """How many messages must go without their thinking. What was thought later is bound to the prefix without it."""
    if not _refused:
        return 0
    for index in reversed(_with_thinking(history)):
        key = _key(target, history, index)
        if key in _refused:
            _refused.put(key, True)  # For as long as the caller goes on.
            return index + 1
    return 0


def remember_refused(target: Target, history: History) -> None:
    for index in _with_thinking(history)[-1:]:
        _refused.put(_key(target, history, index), True)


def without_thinking(api: WireFormat, history: History, end: int) -> Groups:
    indexes = _with_thinking(history) if end else []
    return {index: api.without_thinking(history.messages[index]) for index in indexes if index < end}


def _with_thinking(history: History) -> list[int]:
    return list(compress(count(), map(attrgetter("has_thinking"), history.items)))


def _key(target: Target, history: History, index: int) -> int:
    return digest(target.owner, target.format.signature_of(history.messages[index]))
