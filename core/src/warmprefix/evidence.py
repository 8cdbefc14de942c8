"""Fingerprints of requests, where two of them part, and the verdict on a reply."""

import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from fnv_hash_fast import fnv1a_32

from ._model import Frozen
from .contracts import Usage, Verdict

Section = Literal["tools", "system", "messages", "settings"]
Print = tuple[Section, int, int, int]
"""A segment without its content: section, index, hash and size."""

_ORDER = ("tools", "system", "settings", "messages")
_HIT_SHARE = 0.8
_to_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=str).encode


class Segment(NamedTuple):
    """One piece of a request body, in the provider's cache order."""

    section: Section
    index: int  # type: ignore[assignment]
    """Of the tool, system block or message in the body. The blocks of one message share an index."""
    hash: int
    size: int
    value: Any
    """The content, without its cache marker. A setting is `{name: value}`."""
    marker: Any

    @classmethod
    def of(cls, section: Section, index: int, value: Any, marker: Any = None) -> "Segment":
        # Providers parse the outer keys, so only the order of nested ones reaches the prompt.
        data = _to_json(_sorted(value)).encode(errors="surrogatepass")
        return cls(section, index, fnv1a_32(data), len(data), value, marker)

    @classmethod
    def settings(cls, first_index: int, **settings: Any) -> list["Segment"]:
        """One segment for each setting, absent ones included, so that positions never shift."""
        return [
            _absent(index, name) if value is None else cls.of("settings", index, {name: _sorted(value)})
            for index, (name, value) in enumerate(settings.items(), first_index)
        ]


@lru_cache(maxsize=256)
def _absent(index: int, name: str) -> Segment:
    return Segment.of("settings", index, {name: None})


def _sorted(value: Any) -> Any:
    return dict(sorted(value.items())) if isinstance(value, dict) else value


def fingerprint(segments: Iterable[Segment]) -> tuple[Print, ...]:
    return tuple([segment[:4] for segment in segments])


class Location(Frozen):
    section: Section
    index: int
    layer: str | None = None
    setting: str | None = None


def compare(previous: Sequence[Print], current: Sequence[Print]) -> tuple[int, Location | None]:
    """How many segments two requests share, and where `current` breaks off if it is no extension."""
    if previous == current[: len(previous)]:
        return len(previous), None
    pairs = enumerate(zip(previous, current, strict=False))
    shared = next((n for n, (old, new) in pairs if old != new), min(len(previous), len(current)))
    if shared == len(previous):
        return shared, None
    # Where one request has more of a section than the other, the break is in that section.
    section, index, *_ = min([previous[shared], *current[shared : shared + 1]], key=_position)
    return shared, Location(section=section, index=index)


def _position(segment: Print) -> tuple[int, int]:
    return _ORDER.index(segment[0]), segment[1]


def judge(usage: Usage, *, broke: bool, expected: int, expired: bool, minimum: int = 0, slack: int = 0) -> Verdict:
    """Explain reported cache figures.

    `expected` is the size of the entry that an earlier request should have left: 0 for none, and 1 for
    one of unknown size. `slack` is how much of it the provider may process again on a hit.
    """
    read = usage.cached_input_tokens
    if broke:
        return "prefix_changed"
    if read and read >= _HIT_SHARE * min(expected, usage.input_tokens) - slack:
        return "hit"
    if not read and not usage.cache_creation_input_tokens and usage.input_tokens < minimum:
        return "too_short"
    if not expected or 1 < expected < minimum:
        return "cold"
    return "expired" if expired else "provider_miss"
