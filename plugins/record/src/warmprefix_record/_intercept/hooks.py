"""Hooking a method of another library, and saying so where that cannot be done."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from wrapt import wrap_function_wrapper

Wrapper = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]
"""Is given the bound method, its object, and the arguments and keywords of the call."""

logger = logging.getLogger("warmprefix")

_tried: WeakKeyDictionary[type, dict[str, object]] = WeakKeyDictionary()


def hook(owner: type, name: str, wrapper: Wrapper) -> None:
    """Wrap a method, in the class that defines it, unless that has been done."""
    defining = next((kind for kind in owner.__mro__ if name in vars(kind)), None)
    claim = object()
    if _tried.setdefault(defining or owner, {}).setdefault(name, claim) is not claim:
        return
    if defining is None:
        warn_of_missing(f"{owner.__module__}.{owner.__name__}.{name}")
    else:
        wrap_function_wrapper(defining, name, wrapper)


@cache
def warn_of_missing(what: str) -> None:
    logger.warning(
        "This version of the library has no %s, so its requests may go unrecorded or unoptimized. Upgrade warmprefix.",
        what,
    )
