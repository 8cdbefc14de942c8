"""Finding the installed wire formats, by name or by a request's path."""

import logging
import re
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote

from . import _entry_points
from ._errors import ConfigError
from ._wire_format import WireFormat

logger = logging.getLogger("warmprefix")


class Routed(NamedTuple):
    """The API of a model request."""

    format: type[WireFormat]
    model: str
    """Empty unless the path names it."""
    path: str
    """Without the verb that follows a model, which differs for a stream."""


def find_format(name: str) -> type[WireFormat]:
    """The installed format of that name. Raises `ConfigError` if there is none."""
    found = _entry_points.load("formats", name)
    if not isinstance(found, type) or not issubclass(found, WireFormat) or getattr(found, "name", None) != name:
        raise ConfigError(f"The entry point {name!r} of warmprefix.formats is not a WireFormat class of that name.")
    return found


@cache
def installed_formats() -> tuple[type[WireFormat], ...]:
    """Every installed format, by name. One that cannot be loaded is warned of and left out."""
    formats = []
    for name in sorted(_entry_points.installed("formats")):
        try:
            formats.append(find_format(name))
        except ConfigError as error:
            logger.warning("%s", error)
    return tuple(formats)


def route_path(path: str) -> Routed | None:
    """The API whose model requests have this path, or None. Of several, it is the one that matches most of it."""
    path = unquote(path)
    matches = [(re.search(pattern, path), each) for each in installed_formats() for pattern in each.paths]
    found = [(match, each) for match, each in matches if match]
    if not found:
        return None
    match, format = max(found, key=lambda pair: len(pair[0][0]))
    model = match.groupdict().get("model")
    return Routed(format, model, path[: match.end("model")]) if model else Routed(format, "", path)


def stored_cache_format(path: str) -> type[WireFormat] | None:
    """The API whose stored caches have this path, or None."""
    for each in installed_formats():
        if each.stored_cache_path and re.search(each.stored_cache_path, path):
            return each
    return None
