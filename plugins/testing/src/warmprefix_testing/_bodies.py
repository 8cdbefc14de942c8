"""Compares request bodies without knowing their protocol."""

from collections.abc import Iterator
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
