"""Every way in which a request fails to extend the one before it, by name."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, count
from operator import attrgetter, ne
from typing import Any, NamedTuple

from warmprefix.toolkit import Location, compare
from warmprefix_record import Piece

from .pieces import content_bytes, first_message, in_section, is_models

_segment_hash = attrgetter("section", "index", "hash", "size")
_spelling = attrgetter("index", "hash")
_gist = attrgetter("index", "gist")


class Difference(NamedTuple):
    cause: str
    section: str
    index_in_body: int
    old_position: int
    new_position: int
    """Positions count the pieces of each request."""
    setting: str | None = None


def first_difference(old: Sequence[Piece], new: Sequence[Piece]) -> tuple[int, Location | None]:
    """How many pieces two requests share, and where `new` breaks off."""
    shared = shared_length(old, new)
    was = [_segment_hash(piece) for piece in old[shared : shared + 1]]
    now = [_segment_hash(piece) for piece in new[shared : shared + 1]]
    _, location = compare(was, now)
    return shared, location


def shared_length(old: Sequence[Piece], new: Sequence[Piece]) -> int:
    if new[: len(old)] == old:
        return len(old)  # The usual case, and far quicker to see.
    for position in _unequal(old, new):
        if _as_cached(old[position]) != _as_cached(new[position]):
            return position
    return min(len(old), len(new))


def _unequal(old: Iterable[object], new: Iterable[object]) -> Iterator[int]:
    """The positions at which the two differ."""
    return compress(count(), map(ne, old, new))


def _as_cached(piece: Piece) -> tuple[str, int, int, int]:
    """A deferred tool, or a cut in an earlier block, gives the same piece another number in the body."""
    index = 0 if piece.section in ("tools", "system") else piece.index
    return piece.section, index, piece.hash, piece.size


def find_differences(old: Sequence[Piece], new: Sequence[Piece], kept: int) -> list[Difference]:
    """In cache order, each cause once. The first `kept` pieces of `new` stand for what `old` had."""
    shared, location = first_difference(old, new)
    if location is None:
        return []
    setting = None
    if location.section == "settings":
        setting = in_section([*new[shared : shared + 1], old[shared]], "settings")[0].label
    cause = cause_of(location.section, old[shared:], new[shared:], kept - shared, setting)
    first = Difference(cause, location.section, location.index, shared, shared, setting)

    found = {(first.cause, first.setting): first}
    was, now = old[: first_message(old)], new[: first_message(new)]
    later = [*_in_settings(was, now), *_in_tools(was, now), *_in_system(was, now), *_in_history(old, new, kept)]
    for difference in sorted(later, key=attrgetter("old_position")):
        found.setdefault((difference.cause, difference.setting), difference)
    return list(found.values())


def cause_of(section: str, old: Sequence[Piece], new: Sequence[Piece], kept: int, setting: str | None) -> str:
    """`old` and `new` begin where two requests part. The first `kept` of `new` stand for what `old` had."""
    if section == "settings":
        return _setting_cause(setting)
    if section == "system":
        return "system_changed"
    if section == "tools":
        return _tools_cause(in_section(old, "tools"), in_section(new, "tools"))
    return _history_cause(old, new, kept)


def _setting_cause(setting: str | None) -> str:
    return "model_changed" if setting == "model" else "setting_changed"


def _tools_cause(old: Sequence[Piece], new: Sequence[Piece]) -> str:
    was = [piece.gist for piece in old]
    now = [piece.gist for piece in new]
    if was == now:
        return "tools_reserialised"
    if sorted(was) == sorted(now):
        return "tools_reordered"
    if set(was) < set(now):
        return "tools_added"
    if set(now) < set(was):
        return "tools_removed"
    return "tools_edited"


def _history_cause(old: Sequence[Piece], new: Sequence[Piece], kept: int) -> str:
    if old and new and _gist(old[0]) == _gist(new[0]):
        return "history_reserialised"
    next_turn = next((position for position, piece in enumerate(new) if is_models(piece)), None)
    was_the_tail = next_turn is not None and not any(is_models(piece) for piece in old)
    if was_the_tail and content_bytes(new[:next_turn]) < content_bytes(old):
        return "tail_dropped"
    return "history_trimmed" if _has_fewer_messages(old, new[: max(kept, 0)]) else "history_rewritten"


def _has_fewer_messages(old: Sequence[Piece], kept: Sequence[Piece]) -> bool:
    if not old or not kept:
        return not kept
    said = [piece for piece in old if is_models(piece)]
    said_again = [piece for piece in kept if is_models(piece)]
    if said and said_again:
        # Count up to the model's last turn, so that a dropped reminder after it does not pass for a cut.
        return said_again[-1].index < said[-1].index
    return kept[-1].index < old[-1].index


def _common_length(old: Sequence[Piece], new: Sequence[Piece], key: Callable[[Piece], Any]) -> int:
    return next(_unequal(map(key, old), map(key, new)), min(len(old), len(new)))


def _positions(pieces: Sequence[Piece], section: str) -> list[int]:
    return [position for position, piece in enumerate(pieces) if piece.section == section]


def _in_settings(old: Sequence[Piece], new: Sequence[Piece]) -> Iterator[Difference]:
    by_name = {new[position].label: position for position in _positions(new, "settings")}
    for position in _positions(old, "settings"):
        was = old[position]
        if was.label in by_name and new[by_name[was.label]].hash != was.hash:
            yield Difference(_setting_cause(was.label), "settings", was.index, position, by_name[was.label], was.label)


def _in_tools(old: Sequence[Piece], new: Sequence[Piece]) -> Iterator[Difference]:
    """What a change of the set of tools can hide: those that both requests have, moved or spelled anew."""
    was_at = {old[position].gist: position for position in _positions(old, "tools")}
    now_at = {new[position].gist: position for position in _positions(new, "tools")}
    old_order = [gist for gist in was_at if gist in now_at]
    new_order = [gist for gist in now_at if gist in was_at]
    for was, now in zip(old_order, new_order, strict=True):
        index = new[now_at[now]].index
        if was != now:
            yield Difference("tools_reordered", "tools", index, was_at[was], now_at[now])
        if old[was_at[now]].hash != new[now_at[now]].hash:
            yield Difference("tools_reserialised", "tools", index, was_at[now], now_at[now])


def _in_system(old: Sequence[Piece], new: Sequence[Piece]) -> Iterator[Difference]:
    was = in_section(old, "system")
    now = in_section(new, "system")
    shared = _common_length(was, now, attrgetter("hash"))
    if shared == len(was) == len(now):
        return
    index = (now[shared:] or was[shared:])[0].index
    yield Difference("system_changed", "system", index, _system_start(old) + shared, _system_start(new) + shared)


def _system_start(pieces: Sequence[Piece]) -> int:
    positions = _positions(pieces, "system")
    return positions[0] if positions else first_message(pieces)


def _in_history(old: Sequence[Piece], new: Sequence[Piece], kept: int) -> Iterator[Difference]:
    old_start = first_message(old)
    new_start = first_message(new)
    was = old[old_start:]
    now = new[new_start:]
    if not was or not now:
        return
    # Where system text is among the messages, more or less of it shifts their numbers.
    shift = now[0].index - was[0].index
    if shift:
        was = [piece._replace(index=piece.index + shift) for piece in was]
    kept -= new_start

    def difference(cause: str, was_at: int, now_at: int) -> Difference:
        return Difference(cause, "messages", was[was_at].index, old_start + was_at, new_start + now_at)

    same_spelling = _common_length(was, now, _spelling)
    same_gist = _common_length(was, now, _gist)
    if same_spelling < same_gist:
        yield difference("history_reserialised", same_spelling, same_spelling)
    if same_gist == len(was):
        return
    yield difference(_history_cause(was[same_gist:], now[same_gist:], kept - same_gist), same_gist, same_gist)

    # Past a real change positions no longer agree, so go on from the last thing that the model had said.
    said = [position for position in range(same_gist + 1, len(was)) if is_models(was[position])]
    if not said:
        return
    again = [position for position, piece in enumerate(now[:kept]) if piece.gist == was[said[-1]].gist]
    if not again:
        return
    old_tail = was[said[-1] + 1 :]
    new_tail = now[again[-1] + 1 : kept]
    if len(new_tail) < len(old_tail) and _common_length(old_tail, new_tail, attrgetter("gist")) == len(new_tail):
        yield difference("tail_dropped", said[-1] + 1 + len(new_tail), kept)
