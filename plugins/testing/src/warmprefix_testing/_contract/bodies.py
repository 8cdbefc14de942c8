"""Compares request bodies without knowing their protocol."""

from collections.abc import Container, Iterator
from typing import Any


def rewrites(old: Any, new: Any, path: str = "body", *, may_grow: bool = True) -> Iterator[str]:
    """The places where `new` does more than add to the end of `old`. Only the last item of a list may grow."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from rewrites(value, new.get(key), f"{path}[{key!r}]", may_grow=may_grow)
        for key in new:
            if key not in old and not may_grow:
                yield f"{path}[{key!r}]"
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple):
        for index, (before, after) in enumerate(zip(old, new, strict=False)):
            is_last = index == len(old) - 1
            yield from rewrites(before, after, f"{path}[{index}]", may_grow=may_grow and is_last)
        if len(new) < len(old) or (len(new) > len(old) and not may_grow):
            yield path
    elif isinstance(old, str) and isinstance(new, str) and may_grow:
        if not new.startswith(old):
            yield path
    elif old != new:
        yield path


def added_fields(plain: Any, cached: Any) -> list[str]:
    """The names of the outermost fields that `cached` has, and `plain` has nowhere."""
    known = {name for name, _ in _fields(plain)}
    spelling = repr(plain)
    added = []
    for name, value in _fields(cached, within=known):
        # To take a marker, a string may have become a typed block.
        holds_prompt = name == "type" or (isinstance(value, str) and repr(value) in spelling)
        if name not in known and not holds_prompt:
            added.append(name)
    return sorted(set(added))


def changed_fields(old: Any, new: Any) -> list[tuple[str, Any]]:
    """The fields of `new` with a plain value that `old` does not have under that name."""
    before = list(_fields(old))
    plain = [(name, value) for name, value in _fields(new) if not isinstance(value, dict | list | tuple)]
    return [field for field in plain if field not in before]


def has_field(body: Any, field: str) -> bool:
    return any(name == field for name, _ in _fields(body))


def _fields(value: Any, within: Container[str] | None = None) -> Iterator[tuple[str, Any]]:
    """At any depth, or only beneath the fields that are named in `within`."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _fields(item, within)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield name, item
            if within is None or name in within:
                yield from _fields(item, within)
