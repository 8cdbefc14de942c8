"""Thinking that the server has refused as bound to another prefix. The caller goes on sending it."""

from warmprefix.toolkit import Table, WireFormat, digest

from ._target import Json

_refused = Table[bool](4096)


def refused_end(api: WireFormat, owner: int, messages: list[Json]) -> int:
    """How many messages must go without their thinking. What was thought later is bound to the prefix without it."""
    if not _refused:
        return 0
    for index in reversed(range(len(messages))):
        signature = api.signature_of(messages[index])
        if signature and digest(owner, signature) in _refused:
            _refused.put(digest(owner, signature), True)  # For as long as the caller goes on.
            return index + 1
    return 0


def remember_refused(api: WireFormat, owner: int, messages: list[Json]) -> None:
    last = next(filter(None, map(api.signature_of, reversed(messages))), None)
    if last:
        _refused.put(digest(owner, last), True)
