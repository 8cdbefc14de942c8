"""Fingerprints of requests, and where two of them part."""

import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from fnv_hash_fast import fnv1a_32

from ._model import Frozen

Section = Literal["tools", "system", "messages", "settings"]
SegmentHash = tuple[Section, int, int, int]
"""A segment without its content: section, index, hash and size. A plain tuple, since there are thousands."""

_SECTION_ORDER = ("tools", "system", "settings", "messages")
_without_content = itemgetter(0, 1, 2, 3)
_to_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=str).encode


class Segment(NamedTuple):
    """One piece of a request body, in the provider's cache order."""

    section: Section
    index: int  # type: ignore[assignment]
    """Of the tool, system block or message in the body. The blocks of one message share an index."""
    hash: int
    size: int
    """In bytes of JSON."""
    value: Any
    """The content, without its cache marker. A setting is `{name: value}`."""
    marker: Any
    """The cache marker that stood on it, or None."""

    @classmethod
    def of(cls, section: Section, index: int, value: Any, marker: Any = None) -> "Segment":
        """Hash `value`. Providers parse its outer keys, so only the order of nested ones counts."""
        data = _to_json(_with_sorted_keys(value)).encode(errors="surrogatepass")
        return cls(section, index, fnv1a_32(data), len(data), value, marker)

    @classmethod
    def settings(cls, first_index: int, **settings: Any) -> list["Segment"]:
        """One segment for each setting, absent ones included, so that positions never shift."""
        segments = []
        for index, (name, value) in enumerate(settings.items(), first_index):
            if value is None or type(value) in (str, bool):
                segments.append(_plain_setting(index, name, value))
            elif value == {}:
                segments.append(_empty_setting(index, name))
            else:
                segments.append(cls.of("settings", index, {name: _with_sorted_keys(value)}))
        return segments


@lru_cache(maxsize=256)
def _plain_setting(index: int, name: str, value: str | bool | None) -> Segment:
    return Segment.of("settings", index, {name: value})


@lru_cache(maxsize=256)
def _empty_setting(index: int, name: str) -> Segment:
    return Segment.of("settings", index, {name: {}})


def _with_sorted_keys(value: Any) -> Any:
    return dict(sorted(value.items())) if isinstance(value, dict) else value


def fingerprint(segments: Iterable[Segment]) -> tuple[SegmentHash, ...]:
    """The segments without their content: tuples of section, index, hash and size."""
    return tuple(map(_without_content, segments))


def without_settings(hashes: Iterable[SegmentHash]) -> list[SegmentHash]:
    return [(section, index, hash, size) for section, index, hash, size in hashes if section != "settings"]


class Location(Frozen):
    """Where a request breaks off from the one before, with the layer or setting to blame if that is known."""

    section: Section
    index: int
    layer: str | None = None
    setting: str | None = None


def compare(previous: Sequence[SegmentHash], current: Sequence[SegmentHash]) -> tuple[int, Location | None]:
    """How many segments two requests share, and where `current` breaks off if it is no extension."""
    if previous == current[: len(previous)]:
        return len(previous), None
    shared = 0
    for old, new in zip(previous, current, strict=False):
        if old != new:
            break
        shared += 1
    if shared == len(previous):
        return shared, None
    # Where one request has more of a section than the other, the break is in that section.
    differing = [previous[shared], *current[shared : shared + 1]]
    section, index, _, _ = min(differing, key=_position)
    return shared, Location(section=section, index=index)


def _position(segment: SegmentHash) -> tuple[int, int]:
    section, index, _, _ = segment
    return _SECTION_ORDER.index(section), index
