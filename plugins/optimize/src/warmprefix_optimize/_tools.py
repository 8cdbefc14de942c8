"""Keeping a set of tools, and the keys of their schemas, in the order in which it was first seen."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from warmprefix.toolkit import Table, WireFormat, digest

from ._target import Json, Target

_ENTRY_BYTES = 300

_first_seen = Table[bytes](8 * 2**20, size_of=lambda tools: len(tools) + _ENTRY_BYTES)
_digests = Table[int](2048)


class Tools(NamedTuple):
    items: list[Json]
    """The caller's own list, if that was in order."""
    hash: int
    """Of those that are in the prefix, without their markers."""


def in_given_order(api: WireFormat, tools: list[Json]) -> Tools:
    return Tools(tools, _prefix_hash(api, _unmarked(api, tools)))


def in_first_order(target: Target, tools: list[Json]) -> Tools:
    """Only an equal set of tools is reordered, so a caller that keeps its own order is left alone."""
    api = target.format
    unmarked = _unmarked(api, tools)
    spelling = to_json(unmarked)
    key = digest(target.owner, *sorted(_digest_in_any_order(api, tool) for tool in unmarked))
    first = _first_seen.get(key) or spelling
    _first_seen.put(key, first)
    if first == spelling:
        return Tools(tools, _prefix_hash(api, unmarked))

    ordered: list[Json] = from_json(first)
    prefix_hash = _prefix_hash(api, ordered)
    # A marker says how far to cache, so it keeps its place and not its tool. That also keeps lifetimes in order.
    for given, tool in zip(_in_prefix(api, tools), _in_prefix(api, ordered), strict=True):
        tool.update({name: given[name] for name in api.marker_fields if name in given})
    for position, given in enumerate(tools):
        if api.is_marker(given):
            ordered.insert(position, given)
    return Tools(ordered, prefix_hash)


def _prefix_hash(api: WireFormat, unmarked: list[Json]) -> int:
    return digest(to_json(_in_prefix(api, unmarked)))


def _unmarked(api: WireFormat, tools: list[Json]) -> list[Json]:
    return [_without_marker(api, tool) for tool in tools if not api.is_marker(tool)]


def _without_marker(api: WireFormat, tool: Json) -> Json:
    """Only its own: a parameter may have a marker's name."""
    return {name: value for name, value in tool.items() if name not in api.marker_fields}


def _in_prefix(api: WireFormat, tools: list[Json]) -> list[Json]:
    return [tool for tool in tools if not api.is_deferred(tool) and not api.is_marker(tool)]


def _digest_in_any_order(api: WireFormat, tool: Json) -> int:
    as_spelt = digest(api.name, to_json(tool))
    found = _digests.get(as_spelt)
    if found is None:
        found = digest(_canonical_list([tool], api.unordered_fields))
        _digests.put(as_spelt, found)
    return found


def _canonical_list(items: list[Any], unordered: Collection[str]) -> str:
    return "\n".join(sorted(json.dumps(_canonical(item, unordered), sort_keys=True) for item in items))


def _canonical(value: Any, unordered: Collection[str]) -> Any:
    if isinstance(value, list):
        return [_canonical(item, unordered) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {}
    for name, item in value.items():
        is_set = name in unordered and isinstance(item, list)
        fields[name] = [_canonical_list(item, unordered)] if is_set else _canonical(item, unordered)
    return fields
